// Running a cell, and showing its output as it comes.

import { ask, events, explain, send, statusOf } from "./api.mjs";
import { byId, el, empty, fill, problem } from "./dom.mjs";
import { capital, duration, plain, words } from "./format.mjs";
import { resultOf, textBlock } from "./output.mjs";

const BROKEN = "The connection broke, so it is not known how the cell ended.";

const form = byId("cell", HTMLFormElement);
const output = byId("output");
const templateChoice = byId("template", HTMLSelectElement);
/** @type {AbortController | undefined} */
let running;
/** @type {{kind: string, text: string, block: HTMLElement} | undefined} */
let stream;

/**
 * @param {string} text
 * @param {string} tone
 */
function showStatus(text, tone) {
  byId("run-status").textContent = text;
  byId("run-status").className = `badge ${tone}`;
}

/**
 * An escape code may be split between pieces, so a block is made anew from all of its text.
 * @param {string} kind
 * @param {string} text
 */
function addText(kind, text) {
  if (stream?.kind !== kind || stream.block !== output.lastChild)
    stream = { kind, text: "", block: output.appendChild(textBlock("", kind)) };
  const current = stream;
  const before = (current.text += text);
  requestAnimationFrame(() => {
    if (current.text === before) current.block.textContent = plain(before);
  });
}

/**
 * @param {Done} done
 * @param {number} seconds
 */
function showEnd({ status, error, exit_code, truncated, notices = [], commit_error }, seconds) {
  if (error?.message) output.append(problem(`${capital(error.message)}.`));
  else if (error)
    output.append(textBlock(error.traceback || `${error.name}: ${error.value}`, "traceback"));
  const remarks = [
    truncated && "Some output was left out.",
    commit_error && `Not committed: ${commit_error}`,
    ...notices,
  ];
  for (const remark of remarks)
    if (remark) output.append(el("p", { class: "notice warn" }, remark));
  if (!output.firstChild) output.append(empty("The cell had no output."));
  const ending = status === "ok" ? "Done" : exit_code ? `Exit code ${exit_code}` : words(status);
  showStatus(`${ending} · ${duration(seconds)}`, status === "ok" ? "good" : "bad");
}

/** @param {AbortSignal} signal */
async function run(signal) {
  const body = {
    code: byId("code", HTMLTextAreaElement).value,
    language: byId("language", HTMLSelectElement).value,
    template: templateChoice.value || undefined,
    session: byId("cell-session", HTMLInputElement).value.trim() || undefined,
  };
  const started = performance.now();
  const response = await send("v1/run", {
    method: "POST",
    body,
    accept: "application/x-ndjson",
    signal,
  });
  for await (const event of events(response)) {
    if (event.type === "done") return showEnd(event, (performance.now() - started) / 1000);
    if (event.type === "keepalive") continue;
    showStatus(
      event.type === "queued" ? `Number ${event.position} in the queue` : "Running",
      "busy",
    );
    if (event.type === "result") output.append(resultOf(event));
    else if (event.type !== "queued") addText(event.type, event.text);
  }
  throw new Error(BROKEN);
}

/** @param {AbortController | undefined} controller */
function setRunning(controller) {
  running = controller;
  if (document.activeElement === byId("stop")) byId("start").focus();
  byId("stop").hidden = !running;
  byId("start").ariaDisabled = String(Boolean(running));
}

/** If they cannot be listed, the choice stays as it is: a run will say what is wrong. */
export async function offerTemplates() {
  /** @type {{templates: {name: string}[]} | undefined} */
  const reply = await ask("v1/templates").catch(() => undefined);
  if (!reply) return;
  const chosen = templateChoice.value;
  const options = reply.templates.map(({ name }) => new Option(name, name, false, name === chosen));
  fill(templateChoice, templateChoice.options[0], ...options);
  byId("template-choice").hidden = options.length < 2;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (running) return;
  const controller = new AbortController();
  setRunning(controller);
  fill(output);
  showStatus("Running", "busy");
  await run(controller.signal).catch((error) => {
    if (controller.signal.aborted) return showStatus("Stopped", "warn");
    output.append(problem(statusOf(error) ? explain(error) : BROKEN));
    showStatus("Failed", "bad");
  });
  setRunning(undefined);
});

form.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.requestSubmit();
});

// Closing the connection interrupts the code.
byId("stop").addEventListener("click", () => running?.abort());
