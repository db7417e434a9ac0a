// Keeps a page current. The server draws every state; the websocket only says when to ask again,
// so a reload or a dropped connection cannot lose anything.

const main = document.querySelector("main");
const PAUSE_MS = 400;

/** Makes `old` look like `fresh`, keeping focus, scroll, typing and whatever the person has unfolded. */
function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("form[id], [data-keep]") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" && (old.matches("dialog") || old.touched)) continue;
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  const children = [...fresh.childNodes];
  const place = (child, index) => {
    const here = old.childNodes[index];
    const twin = child.id ? [...old.children].find((other) => other.id === child.id) : here;
    if (!twin || twin.id !== child.id) return old.insertBefore(child, here ?? null);
    // What stands before a twin has gone, or will be drawn anew: moving the twin would drop its focus.
    while (old.childNodes[index] !== twin) old.childNodes[index].remove();
    morph(twin, child);
  };
  children.forEach(place);
  while (old.childNodes.length > children.length) old.lastChild.remove();
}

async function draw() {
  // The page is about to be left, perhaps because what it shows is being deleted.
  if (main.querySelector("[data-then][aria-busy]")) return;
  const reply = await fetch(location.href).catch(() => null);
  const page = await reply?.text().catch(() => null);
  const reachable = Boolean(page) && reply.status < 500;
  document.querySelector("#offline").hidden = reachable;
  if (!reachable) return;
  if (reply.redirected) return location.reload();
  const fresh = new DOMParser().parseFromString(page, "text/html");
  const focused = document.activeElement;
  morph(main, fresh.querySelector("main"));
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
  document.title = fresh.title;
  listen();
}

let drawing = Promise.resolve();
let queued = null;

/** Redraws the page. A burst of calls costs one request. */
export function refresh() {
  if (!queued) {
    queued = drawing.then(() => {
      queued = null;
      return draw();
    });
    drawing = queued.catch(reportError).then(() => new Promise((done) => setTimeout(done, PAUSE_MS)));
  }
  return queued;
}

let socket = null;
let timer = null;

function listen() {
  const { stream, pollSeconds } = main.dataset;
  if (stream && !socket) {
    socket = new WebSocket(location.origin.replace("http", "ws") + stream);
    socket.onmessage = () => document.hidden || refresh();
    // The next poll opens it again.
    socket.onclose = () => (socket = null);
  }
  poll(pollSeconds);
}

function poll(seconds) {
  clearInterval(timer);
  if (seconds) timer = setInterval(() => document.hidden || refresh(), seconds * 1000);
}

document.addEventListener("visibilitychange", () => !document.hidden && main.dataset.pollSeconds && refresh());
document.addEventListener("click", (event) => {
  const fold = event.target.closest("summary")?.parentElement;
  if (fold) fold.touched = true;
});
listen();
