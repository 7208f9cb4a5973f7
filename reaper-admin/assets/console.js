"use strict";
const { base, refresh } = document.body.dataset;
const FOCUSABLE = "a, button, summary, select, input";
const REFRESH_MS = 4000;
// A part that has gone this long without being brought up to date says so.
const OLD_MS = 10000;
// Longer than a stop by hand may take.
const POST_TIMEOUT_MS = 90000;

document.body.classList.add("scripted");
const byId = (id) => document.getElementById(id);
const liveParts = () => [...document.querySelectorAll("[data-live]")];
// A parsed copy of the page would otherwise bring these to life.
const dropNoscript = (page) => page.querySelectorAll("noscript").forEach((each) => each.remove());

// Gives the status, which is 0 if there was no answer, and the page.
async function load(path, timeout, options) {
  try {
    // From the origin, because an address that was opened with credentials in it cannot be fetched.
    const reply = await fetch(location.origin + path, {
      ...options,
      headers: { "X-Reaper-Console": "1", Accept: "text/html" },
      signal: AbortSignal.timeout(timeout),
    });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    dropNoscript(page);
    return { status: reply.status, page };
  } catch {
    return { status: 0 };
  }
}

function trouble({ status, page }) {
  if (status === 0) return "The gateway does not answer.";
  if (status === 401 || status === 429) return "Your key is no longer accepted. Reload the page to sign in.";
  if (status === 413) return "The form is too large. A waiting page may have 256 KiB.";
  return page.querySelector(".empty h1")?.textContent ?? `The gateway answers with status ${status}.`;
}

// Live parts are replaced by those of a fresh copy of the page, unless someone is using them.
dropNoscript(document);
const shown = new Map(liveParts().map((part) => [part.id, { html: part.innerHTML, at: Date.now() }]));

function isInUse(part) {
  const selection = getSelection();
  return part.querySelector(":is(input, select, textarea):focus, .confirm[open], :active") ||
    (!selection.isCollapsed && selection.containsNode(part, true));
}

function replace(part, fresh) {
  for (const select of part.querySelectorAll("select[id]:not(#settings *)")) {
    const twin = fresh.querySelector("#" + select.id);
    if (twin) twin.value = select.value;
  }
  for (const open of part.querySelectorAll("details[id][open]")) {
    fresh.querySelector("#" + open.id)?.setAttribute("open", "");
  }
  const focused = document.activeElement;
  const rank = [...part.querySelectorAll(FOCUSABLE)].indexOf(focused);
  part.replaceChildren(...fresh.childNodes);
  const heir = part.querySelectorAll(FOCUSABLE)[rank];
  if (heir && heir.tagName === focused.tagName && heir.id === focused.id) heir.focus({ preventScroll: true });
}

// `sent` is the form whose post this page answers, if any.
function show(page, sent) {
  for (const part of liveParts()) {
    const fresh = page.getElementById(part.id);
    const last = shown.get(part.id);
    const isAnswer = part.contains(sent);
    const hasTyping = !isAnswer && part.querySelector("[data-unsaved]");
    if (!fresh) continue;
    if (!hasTyping && (isAnswer || last.html !== fresh.innerHTML)) {
      if (!sent && isInUse(part)) continue;
      last.html = fresh.innerHTML;
      replace(part, fresh);
    }
    last.at = Date.now();
  }
  markOldParts();
}

function markOldParts() {
  for (const part of liveParts()) {
    const age = Date.now() - shown.get(part.id).at;
    const words = age < 90e3 ? `${Math.round(age / 1e3)} s` : `${Math.round(age / 60e3)} min`;
    if (age > OLD_MS && part.hasChildNodes()) part.dataset.age = `Not updated for ${words}`;
    else delete part.dataset.age;
  }
}

let timer;
let isRefreshing = false;
let isPosting = false;
let posts = 0;
let keystrokes = 0;

function updateIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(update, delay);
}

async function update() {
  if (document.hidden || isRefreshing || isPosting) return updateIn(1000);
  const postsBefore = posts;
  isRefreshing = true;
  const answer = await load(refresh, 5000);
  isRefreshing = false;
  const isFresh = answer.status === 200;
  byId("offline").hidden = isFresh;
  byId("offline").textContent = isFresh ? "" : `${trouble(answer)} What you see may be out of date.`;
  // A copy from before a post would undo what that post has shown.
  if (isFresh && posts === postsBefore) show(answer.page);
  if (isFresh) listen();
  if (answer.status !== 401) updateIn(REFRESH_MS);
}

let events;
let promptedAt = 0;

function listen() {
  if (events && events.readyState !== EventSource.CLOSED) return;
  events = new EventSource(location.origin + base + "/api/events");
  // The next refresh that succeeds opens it again.
  events.onerror = () => events.close();
  events.addEventListener("transition", ({ data }) => {
    const isElsewhere = byId("settings") && !JSON.parse(data).app.routes.some((id) => refresh.endsWith("/" + id));
    if (isElsewhere || Date.now() - promptedAt < 300) return;
    promptedAt = Date.now();
    updateIn(300);
  });
}

if (refresh) {
  if (/[?&](done|result)=/.test(location.search)) history.replaceState(null, "", refresh);
  listen();
  updateIn(REFRESH_MS);
  setInterval(markOldParts, 1000);
  // A hidden tab gives its connection back: browsers allow only six to a host.
  document.addEventListener("visibilitychange", () => (document.hidden ? events.close() : updateIn(0)));
  addEventListener("pagehide", () => events.close());
}

// Forms are posted without leaving the page, so that nothing typed is lost, whatever the answer.
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post" || submitter?.formTarget) return;
  event.preventDefault();
  if (isPosting) return;
  isPosting = true;
  posts += 1;
  const keystrokesBefore = keystrokes;
  report("note", "Working…");
  const body = new URLSearchParams(new FormData(form, submitter));
  const answer = await load(form.getAttribute("action"), POST_TIMEOUT_MS, { method: "POST", body });
  isPosting = false;
  if (answer.status !== 200) {
    const isRefusal = answer.status >= 400 && answer.status < 500;
    return report("bad", `${isRefusal ? "Nothing was done." : "This may not have been done."} ${trouble(answer)}`);
  }
  // An outcome that was lost comes with the saved settings, which must not replace the typed ones.
  const hasLostForm = answer.page.querySelector("#outcome .bad") && !answer.page.querySelector("[data-unsaved]");
  const keepsTyping = form.id === "settings" && (hasLostForm || keystrokes !== keystrokesBefore);
  show(answer.page, keepsTyping ? document.body : form);
  byId("outcome").replaceChildren(...answer.page.getElementById("outcome").childNodes);
  document.querySelector("#settings [autofocus]")?.focus();
  fadeGoodNews();
});

function report(tone, text) {
  const banner = document.createElement("p");
  banner.className = `banner ${tone}`;
  banner.role = tone === "bad" ? "alert" : "status";
  banner.textContent = text;
  byId("outcome").replaceChildren(banner);
}

function fadeGoodNews() {
  const banner = document.querySelector("#outcome .good");
  setTimeout(() => banner?.remove(), 6000);
}
fadeGoodNews();

function noteTyping(target) {
  keystrokes += 1;
  target.closest("#settings")?.setAttribute("data-unsaved", "");
}
document.addEventListener("input", ({ target }) => noteTyping(target));

document.addEventListener("click", (event) => {
  const { target } = event;
  // By the second click of a double-click, another button may be in the place of the first.
  if (event.detail > 1 && target.closest("button:not([type=button]), .confirm summary")) return event.preventDefault();
  for (const open of document.querySelectorAll(".confirm[open]")) open.open = open.contains(target);
  const rows = target.closest(".rows");
  if (target.matches("[data-add], [data-remove]")) noteTyping(target);
  if (target.matches("[data-add]")) {
    target.before(rows.querySelector("template").content.cloneNode(true));
    target.previousElementSibling.querySelector(FOCUSABLE).focus();
  } else if (target.matches("[data-remove]")) {
    target.closest(".row").remove();
    rows.querySelector("[data-add]").focus();
  }
});

document.addEventListener("keydown", ({ key }) => {
  const open = document.querySelector(".confirm[open]");
  if (key !== "Escape" || !open) return;
  open.open = false;
  open.querySelector("summary").focus();
});

// The list of apps costs calls to the cloud, so it is read only when someone wants it.
async function listApps(field) {
  if (!field?.matches("[list=cloud-apps]") || field.list.options.length > 0) return;
  const reply = await fetch(location.origin + base + "/api/cloud/apps").catch(() => null);
  const apps = reply?.ok ? await reply.json() : [];
  field.list.replaceChildren(...apps.map((app) => new Option(app.name, app.app_id)));
}
document.addEventListener("focusin", ({ target }) => listApps(target));
listApps(document.activeElement);
