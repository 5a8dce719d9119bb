// The form for the pool's policy. What has been typed is never replaced, except by "Discard".

import { ask, explain, statusOf } from "./api.mjs";
import { byId, el, fill, fillIfChanged } from "./dom.mjs";
import { capital, count, words } from "./format.mjs";

const PATH = "v1/pool/policy";
const CEILING = "pool_max_allocated";
const UNDER_CEILING = ["warm_pool_min", "pool_target_idle"];

/** @type {Record<string, string>} */
const LABELS = {
  warm_pool_min: "Warm minimum",
  pool_max_allocated: "Ceiling",
  pool_target_idle: "Idle reserve",
  burst_idle_ttl_seconds: "Cooldown, in seconds",
  max_concurrent_creates: "Creates at once",
  acquire_wait_seconds: "Longest wait, in seconds",
  acquire_queue_max: "Queue length",
  max_concurrent_per_member: "Workers for one member",
};

/** @typedef {PolicyField & {input: HTMLInputElement, note: HTMLElement}} Field */

/** @type {Field[]} */
let fields = [];
/** @type {Policy} what the typing is an edit of */
let base = {};
/** @type {Policy} */
let latest = {};
let savedAt = 0;
let saving = false;

/** @param {Field} field */
const typed = (field) => field.input.value.trim();
/** @param {Field} field */
const isChanged = (field) => typed(field) !== String(base[field.name]);

/**
 * @param {string} tone
 * @param {string} text
 */
function tell(tone, text) {
  byId("policy-outcome").className = `notice ${tone}`;
  byId("policy-outcome").textContent = text;
}

/** @param {Field} field */
function faultOf(field) {
  const value = Number(typed(field));
  if (!/^\d+$/.test(typed(field)) || value < field.min || value > field.max)
    return `Enter a whole number from ${count(field.min)} to ${count(field.max)}.`;
  const ceiling = Number(byId(CEILING, HTMLInputElement).value || NaN);
  if (UNDER_CEILING.includes(field.name) && value > ceiling)
    return `This is above the ceiling of ${count(ceiling)}. Lower it, or raise the ceiling.`;
  return "";
}

/** Marks each field, and returns the first that is at fault. */
function validate() {
  for (const field of fields) {
    field.note.textContent = faultOf(field);
    field.input.ariaInvalid = String(faultOf(field) !== "");
    field.input.classList.toggle("changed", isChanged(field));
  }
  return fields.find(faultOf);
}

/**
 * @param {Policy} policy
 * @param {Field[]} kept those whose text stays
 */
function rebase(policy, kept) {
  base = latest = policy;
  for (const field of fields)
    if (!kept.includes(field) && isChanged(field)) field.input.value = String(policy[field.name]);
  byId("policy-version").textContent = `Version ${policy.version}`;
  validate();
}

async function mergeConflict() {
  /** @type {Policy} */
  const theirs = await ask(PATH);
  const changes = fields
    .filter(({ name }) => theirs[name] !== base[name])
    .map(({ name }) => ` ${LABELS[name]} went from ${base[name]} to ${theirs[name]}.`);
  rebase(theirs, fields.filter(isChanged));
  const kept = "What you typed is still here: save again to apply it.";
  tell(
    "warn",
    `Not saved: somebody else saved version ${theirs.version} first.${changes.join("")} ${kept}`,
  );
}

async function save() {
  const faulty = validate();
  if (faulty) {
    tell("bad", "Not saved: mend the marked settings first.");
    return faulty.input.focus();
  }
  // A field that an edit names stops following the environment, so the others are left out.
  const edit = fields.filter(isChanged).map((field) => [field.name, Number(typed(field))]);
  if (!edit.length) return tell("", "Nothing has changed.");
  const sent = fields.map(typed);
  try {
    const body = { version: base.version, ...Object.fromEntries(edit) };
    const saved = await ask(PATH, { method: "PUT", body });
    rebase(
      saved,
      fields.filter((field, i) => typed(field) !== sent[i]),
    );
    tell("good", `Saved as version ${saved.version}, and in effect now.`);
  } catch (error) {
    if (statusOf(error) !== 409) throw error;
    await mergeConflict();
  }
}

/** @param {PolicyField} described */
function addField(described) {
  const { name, help } = described;
  const describers = `${name}-help ${name}-note`;
  const input = el("input", {
    id: name,
    inputmode: "numeric",
    autocomplete: "off",
    "aria-describedby": describers,
  });
  const note = el("p", { id: `${name}-note`, class: "error" });
  const label = el("label", { for: name }, LABELS[name] ?? words(name));
  const hint = el("p", { id: `${name}-help`, class: "hint" }, help, el("br"), el("code", {}, name));
  byId("policy-fields").append(el("div", { class: "setting" }, label, hint, input, note));
  return { ...described, input, note };
}

/**
 * @param {Overview} overview
 * @param {number} askedAt by performance.now(); an answer from before a save is out of date
 */
export function showPolicy({ pool, pool_error, policy_fields }, askedAt) {
  fillIfChanged(byId("no-policy"), pool_error && `${capital(pool_error)}.`);
  if (!pool || saving || askedAt < savedAt) return;
  latest = pool.policy;
  if (fields.length && fields.some(isChanged)) return;
  if (!fields.length) fields = policy_fields.map(addField);
  byId("policy-form").hidden = false;
  rebase(latest, []);
}

/**
 * Types a value into the form, and goes there.
 * @param {string} name
 * @param {string} value
 */
export function propose(name, value) {
  const input = byId(name, HTMLInputElement);
  input.value = value;
  validate();
  addEventListener("hashchange", () => input.focus(), { once: true });
  location.hash = "policy";
}

byId("policy-form").addEventListener("input", () => {
  fill(byId("policy-outcome"));
  validate();
});

byId("policy-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (saving) return;
  saving = true;
  await save().catch((error) => tell("bad", `${explain(error)} What you typed is still here.`));
  saving = false;
  savedAt = performance.now();
});

byId("policy-discard").addEventListener("click", () => {
  fill(byId("policy-outcome"));
  rebase(latest, []);
});
