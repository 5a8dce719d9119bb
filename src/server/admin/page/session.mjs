// One session: its facts, ledger and delegations.

import { ask, explain, joinPath, latestOnly } from "./api.mjs";
import { badge, byId, el, empty, fill, foreign, problem, table, terms } from "./dom.mjs";
import { fileLink, showFiles } from "./files.mjs";
import { count, duration, moment, size, words } from "./format.mjs";
import { ownerOf, stateOf } from "./sessions.mjs";

const begin = latestOnly();
/** The address of the session whose facts are on the page, or on their way. */
let shown = "";

/** @param {Session} session */
function factsOf(session) {
  const facts = terms([
    ["State", stateOf(session)],
    ["Owner", ownerOf(session)],
    ["Template", session.template ?? "None yet"],
    ["Size", size(session.bytes)],
    ["Created", moment(session.created_at)],
    ["Last used", moment(session.updated_at)],
    ["Sandbox", session.sandbox_id ? el("code", {}, session.sandbox_id) : "None yet"],
  ]);
  return el("dl", { class: "figures" }, ...facts);
}

/**
 * @param {string} address
 * @param {SessionDetail} detail
 */
function ledgerOf(address, { receipts, episodes, skills }) {
  const saved = receipts.map(({ path, purpose, shape, bytes }) => [
    fileLink(address, path.split("/"), path),
    foreign(purpose),
    foreign(shape),
    size(bytes),
  ]);
  const tasks = episodes.map(({ task, findings }) => [foreign(task), foreign(findings)]);
  const loaded = skills.map(({ name, tools }) => [foreign(name), foreign(tools.join(", "))]);
  const tables = [
    saved.length > 0 &&
      table([["Saved file"], ["Purpose"], ["Shape", "minor"], ["Size", "number"]], saved),
    tasks.length > 0 && table([["Earlier task"], ["Findings"]], tasks),
    loaded.length > 0 && table([["Skill"], ["Tools that it disclosed"]], loaded),
  ];
  return tables.some(Boolean) ? tables : [empty("No saved results, tasks or skills yet.")];
}

/** @param {Step} step */
function stepRow(step) {
  const time = duration(step.milliseconds / 1000);
  if (step.kind === "model")
    return ["Model", `${count(step.input)} tokens in, ${count(step.output)} out`, "", time];
  const saved = step.saved_to && el("p", { class: "hint" }, "Saved to ", foreign(step.saved_to));
  const detail = el("div", {}, el("code", {}, step.arguments), saved);
  const name = el("span", {}, foreign(step.name), " ", step.is_error && badge("Error", "bad"));
  return [name, detail, size(step.bytes), time];
}

/** @param {Trace} trace */
function traceOf(trace) {
  const outcome = badge(words(trace.outcome), trace.outcome === "complete" ? "good" : "warn");
  const facts = terms([
    ["Started", moment(trace.started_at)],
    ["Took", duration(trace.milliseconds / 1000)],
    ["Model calls", count(trace.model_calls)],
    ["Tokens in", `${count(trace.tokens.input)} (${count(trace.tokens.cache_read)} cached)`],
    ["Tokens out", count(trace.tokens.output)],
  ]);
  const body = el(
    "div",
    { class: "stack" },
    el("dl", { class: "figures" }, ...facts),
    table(
      [["Step"], ["Detail"], ["Result", "number minor"], ["Time", "number"]],
      trace.steps.map(stepRow),
    ),
    trace.steps_left_out > 0 &&
      empty(`${count(trace.steps_left_out)} steps in the middle were not kept.`),
  );
  return el("details", {}, el("summary", {}, outcome, foreign(trace.task)), body);
}

/**
 * @param {string} owner
 * @param {string} name
 * @param {string[]} path of the file or folder to show
 * @param {boolean} arriving from another view
 */
export async function showSession(owner, name, path, arriving) {
  const address = joinPath([owner, name]);
  const browsing = !arriving && address === shown;
  if (!browsing) for (const id of ["session-facts", "files", "ledger", "traces"]) fill(byId(id));
  showFiles(address, path, browsing);
  if (browsing) return;

  const isLatest = begin();
  shown = address;
  fill(byId("session-name"), foreign(name));
  try {
    /** @type {SessionDetail} */
    const detail = await ask(`v1/admin/sessions/${address}`);
    if (!isLatest()) return;
    const traces = detail.traces.length
      ? detail.traces.map(traceOf)
      : [empty("No delegations yet.")];
    fill(byId("session-facts"), factsOf(detail.session));
    fill(byId("ledger"), ...ledgerOf(address, detail));
    fill(byId("traces"), ...traces);
  } catch (error) {
    if (!isLatest()) return;
    shown = "";
    fill(byId("session-facts"), problem(explain(error)));
  }
}
