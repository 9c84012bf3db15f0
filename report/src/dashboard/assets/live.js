// Keeps the page current, sends its forms without losing their text, and adds a few keys.

const PAUSE_MS = 1000;

// Storage is this port's alone, as a cookie is not. Keep the token out of the history and of copied links.
const address = new URL(location);
if (address.searchParams.has("token") && !document.querySelector("[data-signed-out]")) {
  localStorage.token = address.searchParams.get("token");
}
address.searchParams.delete("token");
history.replaceState(history.state, "", address);

const ask = (url, { headers, ...rest } = {}) =>
  fetch(url, { ...rest, headers: { ...headers, Authorization: `Bearer ${localStorage.token}` } });

/** The body alone: the head's nonce is another response's. */
const parse = (html) =>
  new DOMParser().parseFromString(html.slice(Math.max(0, html.indexOf("</head>\n<body>"))), "text/html");

/** A link is followed without the token, so the page that came is empty: ask for it again. */
async function signIn(notice) {
  const response = localStorage.token && (await ask(location.href).catch(() => null));
  if (!response || response.status === 401) return (notice.hidden = false);
  const html = await response.text();
  if (!response.headers.get("Content-Type")?.startsWith("text/html")) {
    return Object.assign(notice, { textContent: html, hidden: false });
  }
  document.title = parse(html.match(/<title>.*?<\/title>/s)[0]).title;
  document.body.replaceWith(parse(html).body);
  // The browser scrolled before there was anything to scroll.
  if (history.state?.top) scrollTo(0, history.state.top);
  else document.getElementById(location.hash.slice(1))?.scrollIntoView();
}
const notice = document.querySelector("[data-signed-out]");
if (notice) await signIn(notice);
addEventListener("scrollend", () => history.replaceState({ top: scrollY }, ""));

const main = document.querySelector("main");
const pulse = document.getElementById("pulse");

function say(state, words) {
  if (pulse.textContent !== words) Object.assign(pulse, { className: state, textContent: words });
}

/** Makes `old` like `fresh` in place, so that focus, scrolling, typed text and open folds stay. */
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.matches("textarea, select, output, [data-shown]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "disabled" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const key = (node) => `${node.nodeName}#${node.id ?? ""}`;
  const spare = new Map();
  for (const node of [...old.childNodes].reverse()) {
    if (!spare.has(key(node))) spare.set(key(node), []);
    spare.get(key(node)).push(node);
  }
  const pairs = [...fresh.childNodes].map((node) => [spare.get(key(node))?.pop(), node]);
  for (const node of [...spare.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    // To move an element takes its focus, so it is the text before it that gives way.
    while (kept?.nodeType === Node.ELEMENT_NODE && next?.nodeType === Node.TEXT_NODE) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
  }
  for (const [kept, node] of pairs) if (kept && !kept.isEqualNode(node)) morph(kept, node);
}

/** A decision is never swapped under the person's hand, nor taken away with their words in it. */
function isOvertaken(fresh) {
  const [shown, now] = [main, fresh].map((page) => page.querySelector("[data-shown]"));
  if (!shown || shown.dataset.shown === now?.dataset.shown || shown.ariaBusy) return false;
  if (!now && !shown.elements.reason.value) return false;
  for (const button of shown.querySelectorAll("button")) button.disabled = true;
  shown.querySelector("output").textContent = "This has been decided elsewhere. Reload to see where the run stands.";
  return true;
}

let version = "";
async function refresh() {
  const began = performance.now();
  try {
    if (!document.hidden && !main.querySelector("[aria-busy]") && getSelection().type !== "Range") {
      const response = await ask(location.href, { headers: version ? { "If-None-Match": version } : {} });
      if (response.status === 401) return say("off", "Signed out: open the address that pipe serve printed");
      if (response.status === 200) {
        const fresh = parse(await response.text()).querySelector("main");
        if (isOvertaken(fresh)) return say("off", "Paused");
        morph(main, fresh);
        version = response.headers.get("ETag");
      }
      say(response.status < 400 ? "on" : "off", response.status < 400 ? "Live" : "Not updating");
    }
  } catch {
    say("off", "Offline");
  }
  // A page that is slow to draw asks less often, and leaves the machine to the runs.
  setTimeout(refresh, Math.max(PAUSE_MS, 4 * (performance.now() - began)));
}
if ("live" in main.dataset) refresh();

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const output = form.querySelector("output");
  const body = new URLSearchParams(new FormData(form, event.submitter));
  [form.ariaBusy, output.textContent] = ["true", "Working…"];
  try {
    const response = await ask(form.action, { method: "POST", body });
    if (response.ok) return location.assign(response.url);
    const text = await response.text();
    output.textContent = parse(text).getElementById("problem")?.textContent ?? text;
  } catch {
    output.textContent = "The server does not answer. Is pipe serve still running?";
  }
  form.ariaBusy = null;
});

// Ticks outlast a search, so that runs from two searches can be compared.
const ticked = new Set(JSON.parse(sessionStorage.ticked ?? "[]"));
const compare = document.getElementById("compare");
function showTicks() {
  sessionStorage.ticked = JSON.stringify([...ticked]);
  for (const box of main.querySelectorAll("[name=run][type=checkbox]")) box.checked = ticked.has(box.value);
  if (!compare) return;
  compare.querySelector("output").textContent = ticked.size ? `${ticked.size} ticked` : "";
  compare.elements.clear.disabled = !ticked.size;
}
compare?.addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.submitter.id === "clear") ticked.clear();
  else if (ticked.size < 2 || ticked.size > 4) return (compare.querySelector("output").textContent = "Tick from 2 to 4 runs.");
  else location.assign(`/compare?${new URLSearchParams([...ticked].map((id) => ["run", id]))}`);
  showTicks();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("#filter select")) target.form.requestSubmit();
  if (!target.matches("[name=run][type=checkbox]")) return;
  ticked[target.checked ? "add" : "delete"](target.value);
  showTicks();
});

// After Back the browser restores what was last chosen, which is not what the list shows.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
showTicks();
if (location.hash === "#search") main.querySelector("[type=search]")?.focus();

function step(by) {
  const stops = [...main.querySelectorAll("[data-stop]")];
  const row = (node) => node.closest("tr") ?? node;
  const here = stops.findIndex((stop) => row(stop) === row(document.activeElement));
  stops[Math.max(0, Math.min(stops.length - 1, here + by))]?.focus();
}

function search() {
  const field = main.querySelector("[type=search]");
  if (field) field.focus();
  else location.assign("/runs#search");
}

const keys = {
  "/": search,
  j: () => step(1),
  k: () => step(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("[type=checkbox]")?.click(),
};
document.addEventListener("keydown", (event) => {
  if (event.target.matches("textarea, select, [type=search]") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
});
