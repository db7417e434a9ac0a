// Buttons and forms say in their markup what to send. This sends it and shows the result.

import "./evidence.js";
import { forms } from "./forms.js";
import { refresh } from "./live.js";
import { send, toast, values, words } from "./requests.js";

function confirmed({ confirm: question, verb }) {
  const dialog = document.querySelector("#confirm");
  dialog.querySelector("#question").textContent = question;
  dialog.querySelector(".primary").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((done) => (dialog.onclose = () => done(dialog.returnValue === "yes")));
}

/** Runs `work` once at a time, then goes where `data-then` says, with the answer's fields filled in. */
async function act(element, work) {
  if (element.ariaBusy) return;
  const problem = element.querySelector(":scope > .problem");
  const { then, done } = element.dataset;
  const dialog = element.closest("dialog");
  element.ariaBusy = "true";
  if (problem) problem.hidden = true;
  try {
    const answer = await work();
    // It stays busy while the next page loads, so that a second click starts no second job.
    if (then && answer) return location.assign(then.replace(/{(\w+)}/g, (_, name) => encodeURIComponent(answer[name])));
    // A preview changes nothing, and waiting for a redraw would swallow the next click.
    if (!then) await refresh();
    if (done) toast(done);
    // What had the focus may have gone with the change.
    if (document.activeElement === document.body) {
      (dialog?.querySelector("button") ?? document.querySelector("main")).focus({ preventScroll: true });
    }
  } catch (error) {
    if (problem) Object.assign(problem, { textContent: error.message, hidden: false }).scrollIntoView({ block: "nearest" });
    else toast(error.message);
  }
  element.ariaBusy = null;
}

// A page that the Back button restores would be stale, and perhaps still busy.
addEventListener("pageshow", (event) => event.persisted && location.reload());

function remember(name, value) {
  document.cookie = `citewell_${name}=${value}; path=/; max-age=31536000; samesite=lax`;
}

async function copy(element) {
  // The clipboard is closed to pages served over plain HTTP, so the text is selected in any case.
  element.select ? element.select() : getSelection().selectAllChildren(element);
  await navigator.clipboard?.writeText(element.value ?? element.textContent).then(() => toast(words.copied), () => {});
}

/** A plain link would save an error as if it were the report. */
async function download(link) {
  const reply = await fetch(link.href).catch(() => null);
  if (!reply?.ok) return toast((await reply?.json().catch(() => null))?.error.message ?? words.offline);
  const href = URL.createObjectURL(await reply.blob());
  Object.assign(document.createElement("a"), { href, download: link.download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const clicks = {
  "button[data-send]": async (button) => {
    const { dataset } = button;
    const request = dataset.send;
    if (!dataset.confirm || (await confirmed(dataset))) act(button, () => send(request));
  },
  "[data-open]": (button) => document.getElementById(button.dataset.open).showModal(),
  "[data-close]": (button) => button.closest("dialog").close(),
  "[data-copy]": (button) => copy(document.getElementById(button.dataset.copy)),
  "a[download]": (link, event) => {
    event.preventDefault();
    download(link);
  },
  "[data-language]": (button) => {
    remember("language", button.dataset.language);
    location.reload();
  },
  "#theme": () => {
    const { dataset } = document.documentElement;
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    remember("theme", (dataset.theme = dark ? "light" : "dark"));
  },
};

document.addEventListener("click", (event) => {
  for (const [selector, handle] of Object.entries(clicks)) {
    const element = event.target.closest(selector);
    if (element) handle(element, event);
  }
  if (!event.target.closest(".menu > summary")) closeMenu();
});

function closeMenu() {
  const menu = document.querySelector(".menu[open]");
  if (menu?.contains(document.activeElement)) menu.firstElementChild.focus();
  menu?.removeAttribute("open");
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  const own = forms[form.dataset.form];
  if (!own && !form.dataset.send) return;
  event.preventDefault();
  act(form, () => (own ? own(form, event.submitter) : send(form.dataset.send, values(form))));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenu();
  // While Chinese is being composed, Enter picks the characters. Safari says so only by the key code.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  if (!event.target.matches("textarea[data-submits]")) return;
  event.preventDefault();
  event.target.form.requestSubmit();
});

document.addEventListener("change", ({ target }) => target.matches("input[data-submits]") && target.form.requestSubmit());

// A field that the browser refuses may be folded away.
document.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
