// The forms that do more than send their fields. Each returns the server's answer.

import { batch } from "./batch.js";
import { SEPARATORS, lines, send, values } from "./requests.js";

// Workers look for new settings once a second, so a test waits for them.
const SPREAD_MS = 1500;
let workersKnow = null;

const attached = new Map();

/** One at a time, so that no request outgrows the server's limit and a failure names its file. */
async function upload(files, collection) {
  const ids = [];
  for (const file of files) {
    const body = new FormData();
    if (collection) body.append("collection", collection);
    else body.append("temporary", "true");
    body.append("file", file);
    const stored = await send("POST /v1/documents", body).catch((error) => {
      throw new Error(`${file.name}: ${error.message}`);
    });
    ids.push(stored.id);
  }
  return ids;
}

export const forms = {
  batch,

  budget: (form) => send(form.dataset.send, { budget: values(form) }),

  async research(form) {
    const request = values(form);
    if (attached.size) request.documents = await upload(attached.values());
    return send(form.dataset.send, request);
  },

  async upload(form) {
    const field = form.querySelector("input");
    await upload([...field.files], form.dataset.collection).finally(() => form.reset());
  },

  async settings(form, button) {
    const changes = {};
    for (const field of form.elements) {
      if (field.name && !field.disabled && field.value !== field.defaultValue) {
        // A list may be typed one to a line.
        changes[field.name] = field.name.endsWith("_BLOCKLIST") ? lines(field.value, SEPARATORS).join(", ") : field.value;
      }
      if (field.dataset.clears && field.checked) changes[field.dataset.clears] ??= "";
    }
    const output = form.parentElement.querySelector("output");
    const say = (text, kind) => Object.assign(output, { value: text, className: kind });
    say("", "");
    if (Object.keys(changes).length) {
      await send("PATCH /v1/settings", changes);
      workersKnow = new Promise((done) => setTimeout(done, SPREAD_MS));
    }
    const target = button?.dataset.check;
    if (!target) return void say(output.dataset.saved, "passed");
    say(output.dataset.testing, "");
    await workersKnow;
    const { ok, detail, hint } = await send("POST /v1/checks", { target }).catch((error) => ({ detail: error.message }));
    say([ok ? output.dataset.passed : output.dataset.failed, detail, hint].filter(Boolean).join(" "), ok ? "passed" : "failed");
  },

  async key(form) {
    const { key } = await send(form.dataset.send, values(form));
    form.reset();
    document.querySelector("#new-key").value = key;
    document.querySelector("#made").showModal();
  },

  plan(form) {
    const sections = [...form.querySelectorAll("ol > li")].map((section) => {
      const field = (name) => section.querySelector(`[name=${name}]`);
      return {
        title: field("title").value,
        questions: lines(field("questions").value),
        queries: lines(field("queries").value),
        closing: field("closing").checked,
      };
    });
    return send(form.dataset.send, { plan: { title: form.elements.report.value, sections } });
  },
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-plan]");
  if (!button) return;
  const list = button.form.querySelector("ol");
  const section = button.closest("li");
  if (button.dataset.plan === "add") {
    list.append(button.form.querySelector("template").content.cloneNode(true));
    list.lastElementChild.querySelector("input").focus();
  } else if (button.dataset.plan === "up") {
    if (section.previousElementSibling) section.after(section.previousElementSibling);
  } else {
    const neighbour = section.nextElementSibling ?? section.previousElementSibling;
    section.remove();
    (neighbour?.querySelector("input") ?? document.querySelector("[data-plan=add]")).focus();
  }
});

document.addEventListener("change", ({ target: field }) => {
  if (!field.matches("[data-attach]")) return;
  const list = field.form.querySelector(".attached");
  for (const file of field.files) {
    const item = list.appendChild(document.createElement("li"));
    const button = item.appendChild(document.createElement("button"));
    attached.set(item, file);
    Object.assign(button, { type: "button", textContent: file.name, ariaLabel: `${list.dataset.remove} ${file.name}` });
    button.onclick = () => {
      attached.delete(item);
      item.remove();
      field.focus();
    };
  }
  field.value = "";
});
