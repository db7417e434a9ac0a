// Opens a claim's passages beside the report. Each link also works as a page of its own.

import { toast, words } from "./requests.js";

const panel = document.querySelector("#evidence");
let latest = null;

async function open(link) {
  latest = link;
  const reply = await fetch(link.href).catch(() => null);
  if (!reply) return toast(words.offline);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (latest !== link) return;
  const evidence = page.querySelector(".evidence");
  if (!evidence) return location.assign(link.href);
  const step = panel.contains(link) && link.rel;
  const claim = document.getElementById(evidence.dataset.claim);
  document.querySelector(".claim.opened")?.classList.remove("opened");
  claim?.classList.add("opened");
  panel.lastElementChild.replaceWith(evidence);
  panel.hidden = false;
  panel.scrollTop = 0;
  ((step && panel.querySelector(`[rel=${step}]`)) || panel).focus({ preventScroll: true });
  const source = panel.querySelector(link.hash || "article");
  source?.querySelector("mark")?.scrollIntoView({ block: "nearest" });
  claim?.scrollIntoView({ block: "nearest" });
}

function close() {
  const claim = document.querySelector(".claim.opened");
  panel.hidden = true;
  claim?.classList.remove("opened");
  claim?.querySelector("a")?.focus();
}

document.addEventListener("click", (event) => {
  const { target } = event;
  if (event.metaKey || event.ctrlKey || event.shiftKey || !document.querySelector(".report-frame")) return;
  if (target.closest("#evidence > button")) return close();
  // Selecting words to copy them is not a click on the sentence.
  const claim = getSelection().isCollapsed && target.closest(".claim");
  const link = target.closest("a[data-evidence]") || (claim && claim.querySelector("a[data-evidence]"));
  if (!link) return;
  event.preventDefault();
  open(link);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !panel.hidden && !document.querySelector("dialog[open]")) close();
});
