// The overview: the diagnosis, workers, charts and sizing.

import { Chart } from "./chart.mjs";
import { byId, el, empty, fill, fillIfChanged, table, terms } from "./dom.mjs";
import { capital, count, duration, words } from "./format.mjs";
import { propose } from "./policy.mjs";

/** @type {[WorkerState, string][]} */
const STATES = [
  ["leased", "blue"],
  ["parked", "violet"],
  ["idle", "green"],
  ["resetting", "amber"],
  ["creating", "cyan"],
  ["retiring", "grey"],
];
const MOST_SLOTS = 64; // a larger pool is drawn in proportion, not worker by worker
const REPLICA_MEMORY_MS = 60_000;

/**
 * @param {string} title
 * @param {"wait_seconds" | "execution_seconds"} field
 */
function latencyChart(title, field) {
  return new Chart({
    title,
    format: duration,
    own: true,
    series: [
      { label: "Median", colour: "blue", of: (sample) => sample[field]?.p50 },
      { label: "p95", colour: "amber", of: (sample) => sample[field]?.p95 },
    ],
  });
}

const charts = [
  new Chart({
    title: "Workers by state",
    format: count,
    whole: true,
    stacked: true,
    series: STATES.map(([state, colour]) => ({ label: words(state), colour, of: (s) => s[state] })),
  }),
  new Chart({
    title: "Queue",
    own: true,
    format: count,
    whole: true,
    series: [
      { label: "Waiting", colour: "blue", of: (sample) => sample.queued },
      { label: "Arrived in 2 s", colour: "grey", of: (sample) => sample.arrivals },
      { label: "Refused", colour: "red", of: (sample) => sample.refusals },
    ],
  }),
  latencyChart("Wait for a worker", "wait_seconds"),
  latencyChart("Execution time", "execution_seconds"),
];
fill(byId("charts"), ...charts.map((chart) => chart.element));

/**
 * A load balancer gives each poll to any replica, so the latest word of each is kept.
 * @type {Map<string, {now: number, pool: Pool, history: Sample[]}>}
 */
const replicas = new Map();
const replicaChoice = byId("replica", HTMLSelectElement);
const adviceButton = byId("take-advice", HTMLButtonElement);

/** @param {Pool} pool */
function showWorkers(pool) {
  const ceiling = pool.policy.pool_max_allocated;
  byId("allocation").textContent =
    `${count(pool.allocated)} allocated, of at most ${count(ceiling)}`;
  const shares = STATES.map(([state, colour]) => ({ colour, workers: pool[state] }));
  shares.push({ colour: "", workers: Math.max(ceiling - pool.allocated, 0) });
  const slots = shares.flatMap(({ colour, workers }) => {
    const length = Math.max(ceiling, pool.allocated) > MOST_SLOTS ? Math.min(workers, 1) : workers;
    return Array.from({ length }, () => {
      const slot = el("span", { class: colour });
      slot.style.flex = String(workers / length);
      return slot;
    });
  });
  fill(byId("capacity"), ...slots);
  const figures = STATES.flatMap(([state, colour]) =>
    terms([[el("span", { class: `key ${colour}` }, words(state)), count(pool[state])]]),
  );
  fill(byId("states"), ...figures, ...terms([["Queued", count(pool.queued)]]));
}

/**
 * A remedy names settings. Those that the form can change with no restart become links to it.
 * @param {string} remedy
 * @param {Policy} policy
 */
function withLinks(remedy, policy) {
  return remedy.split(/(SANDBOX_\w+)/).map((part) => {
    const name = part.replace("SANDBOX_", "").toLowerCase();
    return Object.hasOwn(policy, name) ? el("a", { href: "#policy" }, name) : part;
  });
}

/** @param {Pool} pool */
function showDiagnosis({ symptom, policy }) {
  byId("diagnosis").className = `notice ${symptom ? "warn" : "good"}`;
  const scope = replicaChoice.value ? " at this replica" : "";
  fillIfChanged(
    byId("diagnosis"),
    el("strong", {}, symptom ? `${words(symptom.code)}.` : "Healthy."),
    ...(symptom
      ? withLinks(` ${capital(symptom.message)}. ${capital(symptom.remedy)}.`, policy)
      : [` The pool has shown no sign of trouble${scope} in the last five minutes.`]),
  );
}

/** @param {Pool} pool */
function showSizing({ sizing, policy }) {
  const rows = [
    ["Peak arrivals a second", count(sizing.peak_arrivals_per_second)],
    ["Workers that they occupy", count(sizing.demand)],
    ["Headroom", count(sizing.headroom)],
    ["Suggested ceiling", count(sizing.suggested_ceiling)],
  ];
  fill(byId("sizing"), table([["Last five minutes"], ["Count", "number"]], rows));
  const short = sizing.suggested_ceiling > policy.pool_max_allocated;
  const verdict = short ? "is below that. Raise it if the host can carry more." : "covers that.";
  const others = replicaChoice.value ? " Other replicas add their own demand." : "";
  byId("advice").textContent =
    `The ceiling of ${count(policy.pool_max_allocated)} ${verdict}${others}`;
  adviceButton.hidden = !short;
  adviceButton.value = String(sizing.suggested_ceiling);
  adviceButton.textContent = `Edit the ceiling to ${count(sizing.suggested_ceiling)}`;
}

/** @param {Pool} pool */
function showTimings(pool) {
  const timings = {
    Wait: pool.wait_seconds,
    Execution: pool.execution_seconds,
    Reset: pool.reset_seconds,
  };
  const rows = Object.entries(timings).map(([name, timing]) => [
    name,
    ...[timing.p50, timing.p95, timing.p99].map((value) => (timing.count ? duration(value) : "–")),
  ]);
  fill(
    byId("timings"),
    table([["Stage"], ["Median", "number"], ["p95", "number"], ["p99", "number"]], rows),
  );
}

/** @param {Pool} pool */
function showLosses(pool) {
  const rows = Object.entries({ Refused: pool.refusals, Evicted: pool.evictions }).flatMap(
    ([kind, totals]) =>
      Object.entries(totals)
        .filter(([, total]) => total > 0)
        .map(([reason, total]) => [`${kind}: ${reason.replaceAll("_", " ")}`, count(total)]),
  );
  const none = empty("None since the service started.");
  fill(
    byId("losses"),
    rows.length ? table([["Since the start"], ["Count", "number"]], rows) : none,
  );
}

function showOwnFigures() {
  const chosen = replicas.get(replicaChoice.value);
  if (!chosen) return;
  for (const show of [showDiagnosis, showSizing, showTimings, showLosses]) show(chosen.pool);
  for (const chart of charts) chart.show(chosen.history);
}

/** @param {number} now */
function listReplicas(now) {
  for (const [name, heard] of replicas)
    if (now - heard.now > REPLICA_MEMORY_MS) replicas.delete(name);
  for (const option of [...replicaChoice.options]) if (!replicas.has(option.value)) option.remove();
  const listed = [...replicaChoice.options].map((option) => option.value);
  for (const name of replicas.keys())
    if (!listed.includes(name)) replicaChoice.add(new Option(name, name));
}

/** @param {Overview} overview */
export function showOverview({ now, replica, pool, pool_error, history }) {
  fillIfChanged(byId("no-pool"), pool_error && `${capital(pool_error)}.`);
  byId("pool").hidden = !pool;
  byId("replica-choice").hidden = !replica || !pool;
  document.body.classList.toggle("replicated", replica !== null);
  if (!pool) return;
  if (replica)
    replicas.delete(""); // It has been restarted as a replica.
  else replicas.clear();
  replicas.set(replica ?? "", { now, pool, history });
  listReplicas(now);
  showWorkers(pool);
  showOwnFigures();
}

replicaChoice.addEventListener("change", showOwnFigures);
adviceButton.addEventListener("click", () => propose("pool_max_allocated", adviceButton.value));
