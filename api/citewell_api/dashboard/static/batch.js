// A new batch is previewed first, and any change takes the preview, and its Start button, away.

import { send, values } from "./requests.js";

const SHOWN = 50;
let edits = 0;

const find = (id) => document.getElementById(id);
const fill = (text, n, reason) => text.replace("{n}", n.toLocaleString()).replace("{reason}", () => reason);
const items = (texts) => texts.map((text) => Object.assign(document.createElement("li"), { textContent: text }));

function multipart(fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) if (value !== undefined) body.append(name, value);
  return body;
}

function offer(select, names) {
  const chosen = select.value;
  select.replaceChildren(new Option(select.dataset.any, ""), ...names.map((name) => new Option(name, name, false, name === chosen)));
  select.parentElement.hidden = names.length < 2;
}

function show({ total, topics, duplicates, skipped, notes, estimate }) {
  const preview = find("preview");
  const words = preview.dataset;
  const remarks = [...notes, ...skipped.slice(0, SHOWN).map(({ row, reason }) => fill(words.skipped, row, reason))];
  if (skipped.length > SHOWN) remarks.push(fill(words.more, skipped.length - SHOWN));
  if (duplicates) remarks.push(fill(words.duplicates, duplicates));
  const cost = estimate.cost ? ` · $${estimate.cost.toFixed(2)}` : "";
  find("preview-title").textContent = fill(words.total, total);
  find("estimate").textContent = estimate.tokens ? fill(words.tokens, estimate.tokens) + cost : "";
  find("notes").replaceChildren(...items(remarks));
  find("topics").replaceChildren(...items(topics.slice(0, SHOWN)));
  find("rest").textContent = total > SHOWN ? fill(words.more, total - SHOWN) : "";
  preview.hidden = false;
  preview.focus();
}

export async function batch(form, button) {
  const [file] = form.querySelector("[type=file]").files;
  const { text, sheet, cost, ...options } = values(form);
  if (cost) options.budget = { cost };
  const submit = (dry_run) =>
    file
      ? send("POST /v1/batches/upload", multipart({ file, sheet, dry_run, options: JSON.stringify(options) }))
      : send("POST /v1/batches", { ...options, text: text ?? "", dry_run });
  if (button?.id === "start") return submit(false);
  const editsThen = edits;
  // What is wrong with the file is said by the preview.
  const table = await send("POST /v1/batches/columns", multipart(file ? { file, sheet } : { text })).catch(() => null);
  offer(form.elements.column, table?.columns ?? []);
  offer(form.elements.sheet, table?.sheets ?? []);
  const preview = await submit(true);
  if (edits === editsThen) show(preview);
}

document.addEventListener("input", ({ target }) => {
  const { form } = target;
  if (form?.id !== "batch") return;
  edits += 1;
  find("preview").hidden = true;
  if (target.matches("[data-topics], [name=sheet]")) offer(form.elements.column, []);
  if (!target.matches("[data-topics]")) return;
  offer(form.elements.sheet, []);
  // Topics come from the text or from the file, never both.
  if (target.type === "file") form.elements.text.disabled = target.files.length > 0;
});
