// Signing in, choosing the view, and polling the service.

import { ask, explain, hasKey, keepKey, statusOf } from "./api.mjs";
import { byId, fillIfChanged } from "./dom.mjs";
import { clock } from "./format.mjs";
import { showOverview } from "./overview.mjs";
import { showPolicy } from "./policy.mjs";
import { offerTemplates } from "./run.mjs";
import { showSession } from "./session.mjs";
import { showSessions } from "./sessions.mjs";

const OVERVIEW = "v1/admin/overview";
const POLL_MS = 2000;
const VIEWS = ["overview", "policy", "sessions", "session", "run"];

const keyInput = byId("key", HTMLInputElement);
let polling = false;
let lastHeard = 0;
let away = false;

/** The address after "#" is a view, and for a session its owner, name and a path. */
function place() {
  try {
    const [view, ...rest] = location.hash.slice(1).split("/").map(decodeURIComponent);
    if (VIEWS.includes(view) && (view !== "session" || rest.length >= 2)) return { view, rest };
  } catch {
    // An address that cannot be decoded leads to the overview, like any unknown one.
  }
  return { view: "overview", rest: [] };
}

function showView() {
  if (!hasKey()) return;
  const { view, rest } = place();
  const arriving = byId(view).hidden;
  for (const name of VIEWS) byId(name).hidden = name !== view;
  for (const link of document.querySelectorAll(".top nav a")) {
    const current = link.getAttribute("href") === `#${view === "session" ? "sessions" : view}`;
    link.ariaCurrent = current ? "page" : null;
  }
  if (view === "run") offerTemplates();
  if (view === "sessions") showSessions();
  if (view === "session") showSession(rest[0], rest[1], rest.slice(2), arriving);
  const heading = byId(view).querySelector("h1");
  document.title = `${heading?.textContent} · Berth`;
  if (arriving && !byId(view).contains(document.activeElement)) heading?.focus();
}

/**
 * The views stay as they are behind it, so that a revoked key loses no typing.
 * @param {string} reason
 */
function showGate(reason) {
  keepKey("");
  byId("app").hidden = true;
  byId("gate").hidden = false;
  byId("key-error").textContent = reason;
  keyInput.ariaInvalid = String(reason !== "");
  keyInput.focus();
  keyInput.select();
}

/** @param {unknown} error */
function faultOfKey(error) {
  if (statusOf(error) === 401) return "The service does not know this key.";
  return statusOf(error) === 403 ? "This key is valid, but it is not an admin key." : "";
}

/** @param {string} trouble "" if the service answers */
function showConnection(trouble) {
  const returned = away && !trouble;
  away = trouble !== "";
  byId("connection").textContent = away ? "Offline" : "Live";
  byId("connection").className = `badge ${away ? "bad" : "good"}`;
  document.body.classList.toggle("stale", away);
  const age = lastHeard ? ` What you see is from ${clock(lastHeard)}.` : "";
  fillIfChanged(byId("outage"), away && `${trouble}${age} Trying again.`);
  if (returned) showView();
}

async function poll() {
  if (polling || !hasKey() || document.hidden) return;
  polling = true;
  const askedAt = performance.now();
  /** @type {Overview} */
  let overview;
  try {
    overview = await ask(OVERVIEW);
  } catch (error) {
    return faultOfKey(error) ? showGate(faultOfKey(error)) : showConnection(explain(error));
  } finally {
    polling = false;
  }
  lastHeard = Date.now();
  byId("version").textContent = overview.version;
  showConnection("");
  showOverview(overview);
  showPolicy(overview, askedAt);
}

function enter() {
  byId("gate").hidden = true;
  byId("app").hidden = false;
  showView();
  poll();
}

byId("sign-in").addEventListener("submit", async (event) => {
  event.preventDefault();
  const key = keyInput.value.trim();
  if (!/^[ -~]+$/.test(key)) return showGate("That is not a key: a key is plain ASCII text.");
  try {
    await ask(OVERVIEW, { key });
  } catch (error) {
    return showGate(faultOfKey(error) || explain(error));
  }
  keepKey(key);
  keyInput.value = "";
  enter();
});

byId("sign-out").addEventListener("click", () => {
  keepKey("");
  location.reload();
});

addEventListener("hashchange", showView);
document.addEventListener("visibilitychange", poll);
setInterval(poll, POLL_MS);
if (hasKey()) enter();
else showGate("");
