// The list of all sessions, a page at a time.

import { ask, explain, joinPath, latestOnly } from "./api.mjs";
import { badge, byId, el, empty, fill, foreign, problem, table } from "./dom.mjs";
import { moment, size, words } from "./format.mjs";

const PAGE_SIZE = "25";

const begin = latestOnly();
/** @type {Record<string, string>} */
let filters = {};
/** The cursor of each page up to the one that is shown. */
let trail = [""];
/** @type {string | null} */
let next = null;

/** @param {Session} session */
export function stateOf({ state, turn_open }) {
  const tone = state === "running" || turn_open ? "busy" : state === "parked" ? "good" : "";
  return badge(turn_open ? "In a turn" : words(state), tone);
}

/** @param {Session} session */
export function ownerOf({ owner, account }) {
  return account ? foreign(account) : el("code", { title: owner }, owner.slice(0, 8));
}

/** @param {Session[]} sessions */
function listOf(sessions) {
  if (!sessions.length && (trail.length > 1 || Object.values(filters).some(Boolean)))
    return empty("No session matches. A member's sessions need both the account and the member.");
  if (!sessions.length) return empty("No sessions yet. The first call that names one creates it.");
  return table(
    [["Name"], ["Owner"], ["State"], ["Size", "number minor"], ["Last used", "number minor"]],
    sessions.map((session) => [
      el(
        "a",
        { href: `#session/${joinPath([session.owner, session.name])}` },
        foreign(session.name),
      ),
      ownerOf(session),
      stateOf(session),
      size(session.bytes),
      moment(session.updated_at),
    ]),
  );
}

export async function showSessions() {
  const isLatest = begin();
  const query = new URLSearchParams({ ...filters, limit: PAGE_SIZE, after: trail.at(-1) ?? "" });
  next = null;
  const page = await ask(`v1/admin/sessions?${query}`).catch((error) => ({ error }));
  if (!isLatest()) return;
  next = page.next ?? null;
  fill(byId("session-list"), page.error ? problem(explain(page.error)) : listOf(page.sessions));
  // Not `disabled`, which would drop the keyboard's focus on the last page.
  byId("newer").ariaDisabled = String(trail.length === 1);
  byId("older").ariaDisabled = String(!next);
  byId("page-number").textContent = `Page ${trail.length}`;
}

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const value = (/** @type {string} */ name) => byId(`search-${name}`, HTMLInputElement).value;
  filters = {
    name: value("name"),
    account: value("account").trim(),
    member: value("member").trim(),
  };
  trail = [""];
  showSessions();
});

byId("older").addEventListener("click", () => {
  if (!next) return;
  trail.push(next);
  showSessions();
});

byId("newer").addEventListener("click", () => {
  if (trail.length === 1) return;
  trail.pop();
  showSessions();
});
