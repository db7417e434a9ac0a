// Every action is a request to the same routes that programs use.

/** The few sentences that scripts show, in the page's language. */
export const words = document.body.dataset;

export const SEPARATORS = /[\s,;，；、]+/;

let fading = null;

export function toast(text) {
  const box = document.querySelector("#toast");
  box.textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => (box.textContent = ""), 2500 + text.length * 50);
}

/** Sends `"POST /v1/jobs"` and the like. Throws an error whose message is fit to show. */
export async function send(request, body, headers = {}) {
  const [method, url] = request.split(" ");
  if (body && !(body instanceof FormData)) {
    body = JSON.stringify(body);
    headers = { ...headers, "Content-Type": "application/json" };
  }
  const reply = await fetch(url, { method, body, headers }).catch(() => null);
  if (!reply) throw new Error(words.offline);
  const answer = await reply.json().catch(() => ({}));
  if (reply.status === 401) throw new Error(words.signedOut);
  if (!reply.ok) throw new Error(answer.error?.message ?? `${reply.status} ${reply.statusText}`);
  return answer;
}

export function lines(text, separator = /\n/) {
  return text.split(separator).map((line) => line.trim()).filter(Boolean);
}

/** A form's filled fields as JSON, over its `data-base`. */
export function values(form) {
  const found = JSON.parse(form.dataset.base ?? "{}");
  for (const field of form.elements) {
    const { name, type, value, checked, dataset } = field;
    if (!name || field.disabled || type === "file") continue;
    if (type === "checkbox" && !field.hasAttribute("value")) found[name] = checked || undefined;
    else if (type === "checkbox") checked && (found[name] ??= []).push(value);
    else if (type === "radio") checked && (found[name] = value);
    else if (!value.trim()) continue;
    else if (dataset.type === "lines") found[name] = lines(value);
    else if (dataset.type === "words") found[name] = lines(value, SEPARATORS);
    else if (dataset.type === "json") found[name] = parsed(field);
    else found[name] = type === "number" ? Number(value) : value;
  }
  return found;
}

function parsed(field) {
  try {
    return JSON.parse(field.value);
  } catch (error) {
    throw new Error(`${field.labels[0].firstElementChild.textContent}: ${error.message}`);
  }
}
