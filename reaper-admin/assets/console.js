"use strict";
const { base, refresh } = document.body.dataset;
// From the origin, because an address that was opened with credentials in it cannot be fetched.
const address = (path) => location.origin + path;
const FOCUSABLE = "a, button, summary, select, input";

document.body.classList.add("scripted");

// Live parts are replaced by those of a fresh copy of the page, unless someone is using them.
const shown = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));

function replace(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const selection = getSelection();
  const inUse = focused?.matches("input, select, textarea") || part.querySelector("details[open], :active") ||
    (!selection.isCollapsed && selection.containsNode(part, true));
  if (inUse || shown.get(part.id) === fresh.innerHTML) return;
  shown.set(part.id, fresh.innerHTML);
  for (const select of part.querySelectorAll("select[id]")) {
    const twin = fresh.querySelector("#" + select.id);
    if (twin) twin.value = select.value;
  }
  const rank = [...part.querySelectorAll(FOCUSABLE)].indexOf(focused);
  part.replaceChildren(...fresh.childNodes);
  const heir = part.querySelectorAll(FOCUSABLE)[rank];
  if (heir && heir.tagName === focused.tagName && heir.id === focused.id) heir.focus({ preventScroll: true });
}

let timer, fetching;
function updateIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(update, delay);
}

async function update() {
  if (document.hidden || fetching) return updateIn(1000);
  fetching = true;
  const text = await fetch(address(refresh)).then((reply) => reply.ok && reply.text()).catch(() => null);
  fetching = false;
  document.getElementById("offline").hidden = Boolean(text);
  const page = new DOMParser().parseFromString(text || "", "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh) replace(part, fresh);
  }
  updateIn(4000);
}

// A hidden tab gives its connection back: browsers allow only six to a host.
let events, prompted = 0;
function listen() {
  events?.close();
  if (document.hidden) return;
  events = new EventSource(address(base + "/api/events"));
  events.onopen = () => updateIn(300);
  events.addEventListener("transition", () => {
    if (Date.now() - prompted < 300) return;
    prompted = Date.now();
    updateIn(300);
  });
}

if (refresh) {
  listen();
  updateIn(4000);
  document.addEventListener("visibilitychange", listen);
  addEventListener("pagehide", () => events?.close());
}

document.addEventListener("click", ({ target }) => {
  for (const open of document.querySelectorAll("details.confirm[open]")) open.open = open.contains(target);
  const rows = target.closest(".rows");
  if (target.matches("[data-add]")) {
    target.before(rows.querySelector("template").content.cloneNode(true));
    target.previousElementSibling.querySelector(FOCUSABLE).focus();
  } else if (target.matches("[data-remove]")) {
    target.closest(".row").remove();
    rows.querySelector("[data-add]").focus();
  }
});

document.addEventListener("keydown", ({ key }) => {
  const open = document.querySelector("details.confirm[open]");
  if (key !== "Escape" || !open) return;
  open.open = false;
  open.querySelector("summary").focus();
});

// The list of apps costs calls to the cloud, so it is read only when someone wants it.
document.querySelector("[list=cloud-apps]")?.addEventListener("focus", async ({ target }) => {
  const apps = await fetch(address(base + "/api/cloud/apps")).then((reply) => (reply.ok ? reply.json() : []));
  target.list.replaceChildren(...apps.map((app) => new Option(app.name, app.app_id)));
}, { once: true });
