// The `checkpoint` and `restore` requests: the cells' variables to a folder, and back.
//
//   checkpoint   saving.js (kinds.js, definitions.js, origins.js) --> state_folder.js
//   restore      state_folder.js --> loading.js
"use strict";

const { readFileSync } = require("node:fs");
const { Definitions } = require("./definitions.js");
const { Decoder } = require("./loading.js");
const { report } = require("./losses.js");
const { Origins } = require("./origins.js");
const { Encoder, entryNumber } = require("./saving.js");
const { StateError, StateFolder } = require("./state_folder.js");
const { CutOff, Watchdog } = require("./watchdog.js");

const { entries, fromEntries, getOwnPropertyDescriptor } = Object;
const process = require("node:process");
const globals = /** @type {Record<string, unknown>} */ (globalThis);

/** @typedef {{lost: string[], notices: string[]}} Report */
/** @typedef {{name: string, isShadow: boolean, value: any}} Variable */

/** Read only now, so that a kernel which is never saved does not pay for a copy when it starts. */
function initialEnvironment() {
  const pairs = readFileSync("/proc/self/environ", "utf8").split("\0");
  const split = pairs.map((pair) => /^([^=]+)=([^]*)$/.exec(pair));
  return new Map(split.flatMap((match) => (match ? [[match[1], match[2]]] : [])));
}

/** @returns {() => void} ends it */
function discardOutput() {
  const undo = [process.stdout, process.stderr].map((stream) => {
    const own = getOwnPropertyDescriptor(stream, "write");
    stream.write = () => true;
    return () => (own ? (stream.write = own.value) : Reflect.deleteProperty(stream, "write"));
  });
  return () => undo.forEach((step) => step());
}

function workingFolder() {
  try {
    return process.cwd();
  } catch {
    return null;
  }
}

class Checkpoints {
  /** After a restore, the highest number of a cell whose code came back. */
  cellCount = 0;
  #scope;
  #definitions;
  /** @type {Origins | undefined} */
  #origins;
  /** @type {Set<string>} */
  #memberNames = new Set();
  #environment = initialEnvironment();
  #folder = new StateFolder("");
  /** @type {WeakSet<object>} Values whose saving has hung. They may be mended, so are retried. */
  #hung = new WeakSet();

  /**
   * @param {import("./scope.js").Scope} scope
   * @param {Record<string, string>} given variables that count as part of the initial environment
   */
  constructor(scope, given) {
    for (const [name, value] of entries(given)) this.#environment.set(name, value);
    this.#scope = scope;
    this.#definitions = new Definitions(scope.compilations);
  }

  /**
   * @param {{op: string, dir: string, seconds: number}} request
   * @returns {Promise<Report | void>}
   */
  async answer({ op, dir, seconds }) {
    if (dir !== this.#folder.path) this.#folder = new StateFolder(dir);
    if (op === "checkpoint") return this.#checkpoint(new Watchdog(seconds, "saving"));
    if (op !== "restore") throw new Error(`the Node kernel has no operation ${op}`);
    const resume = discardOutput();
    return this.#restore(new Watchdog(seconds, "loading")).finally(resume);
  }

  /** @param {Watchdog} watchdog */
  async #checkpoint(watchdog) {
    const origins = (this.#origins ??= new Origins(this.#scope, this.#memberNames));
    await origins.update();
    let encoded = this.#encode(origins, watchdog);
    // What could not be saved may be a module's member that only a getter gives.
    if (encoded.lost.size > 0) {
      const resume = discardOutput();
      const called = origins.callMentionedGetters(watchdog);
      resume();
      if (called) encoded = this.#encode(origins, watchdog);
    }
    const { encoder, variables, lost } = encoded;
    const table = {
      entries: encoder.entries,
      recipes: [...encoder.recipes.keys()],
      sources: [...encoder.sources.keys()],
    };
    const surroundings = { folder: workingFolder(), environment: this.#environmentChanges() };
    this.#folder.write({ variables, lost: [...lost], ...surroundings, table }, encoder.buffers);
  }

  /**
   * @param {Map<string, string>} lost
   * @returns {Variable[]}
   */
  #variables(lost) {
    const shadows = entries(this.#scope.readShadows());
    const variables = shadows.map(([name, value]) => ({ name, isShadow: true, value }));
    for (const name of this.#scope.globalNames()) {
      const property = getOwnPropertyDescriptor(globals, name) ?? {};
      if ("value" in property) variables.push({ name, isShadow: false, value: property.value });
      else lost.set(name, "a global with a getter cannot be saved");
    }
    return variables;
  }

  /**
   * Starts again without what fails, so that nothing is stored for a variable that is lost.
   * @param {Origins} origins
   * @param {Watchdog} watchdog
   */
  #encode(origins, watchdog) {
    /** @type {Map<string, string>} */
    const lost = new Map();
    const all = this.#variables(lost);
    for (;;) {
      const encoder = new Encoder(this.#definitions, origins);
      /** @type {Variable[]} */
      const variables = [];
      const wanted = all.filter(({ name }) => !lost.has(name));
      // A watch costs a thread, so one covers them all, but for those that have hung before.
      const suspects = wanted.filter(({ value }) => this.#hung.has(value));
      const others = wanted.filter(({ value }) => !this.#hung.has(value));
      /** @type {Variable | undefined} */
      let current;
      const add = (/** @type {Variable} */ variable) => {
        current = variable;
        variables.push({ ...variable, value: encoder.add(variable.value) });
      };
      try {
        for (const suspect of suspects) watchdog.call(() => add(suspect), true);
        watchdog.call(() => others.forEach(add));
      } catch (error) {
        if (!(error instanceof CutOff) || !current) throw error;
        lost.set(current.name, error.message);
        if (Object(current.value) === current.value) this.#hung.add(current.value);
        continue;
      }
      const { damage } = encoder;
      const refused = damage.reasons.size;
      damage.spread();
      for (const { name, value } of variables) {
        const reason = damage.reasons.get(entryNumber(value));
        if (reason) lost.set(name, reason);
      }
      const kept = variables.filter(({ name }) => !lost.has(name));
      if (damage.reasons.size === refused) return { encoder, variables: kept, lost };
    }
  }

  /** Only the changes are kept, so that a new template's own settings show through. */
  #environmentChanges() {
    const now = new Map(entries(process.env));
    const changed = [...now].filter(([name, value]) => this.#environment.get(name) !== value);
    const removed = [...this.#environment.keys()].filter((name) => !now.has(name));
    return [...changed, ...removed.map((name) => [name, null])];
  }

  /**
   * @param {Watchdog} watchdog
   * @returns {Promise<Report>}
   */
  async #restore(watchdog) {
    const state = this.#folder.read();
    if (state === undefined) return report([], []);
    const { variables, lost, environment, table } = state ?? {};
    const lists = [variables, lost, environment, table?.entries, table?.recipes, table?.sources];
    if (!lists.every(Array.isArray)) throw new StateError("the saved Node state is damaged");

    const notices = this.#restoreSurroundings(state);
    // Later cells are numbered after these. The count itself is not stored, so that a cell which
    // changes nothing leaves the same bytes.
    for (const { path } of table.recipes) {
      this.cellCount = Math.max(this.cellCount, Number(/<cell (\d+)>$/.exec(path)?.[1] ?? 0));
    }
    const decoder = new Decoder(table, this.#scope, this.#folder, watchdog);
    this.#memberNames = decoder.memberNames;
    await decoder.loadModules();
    return report([...lost, ...this.#restoreVariables(variables, decoder)], notices);
  }

  /** @param {{folder: string | null, environment: [string, string | null][]}} state */
  #restoreSurroundings({ folder, environment }) {
    for (const [name, value] of environment) {
      if (value === null) delete process.env[name];
      else process.env[name] = value;
    }
    try {
      if (folder) process.chdir(folder);
      return [];
    } catch {
      return [`Node's working directory ${folder} was not kept: it cannot be entered`];
    }
  }

  /**
   * @param {Variable[]} variables
   * @param {Decoder} decoder
   * @returns {[string, string][]} the names that are lost, and why
   */
  #restoreVariables(variables, decoder) {
    /** @type {Record<string, unknown>} */
    const shadows = {};
    // One at a time, since the computed keys of a class may use an earlier variable.
    for (const { name, isShadow, value } of variables) {
      (isShadow ? shadows : globals)[name] = decoder.decode(value);
    }
    decoder.fill();
    /** @type {[string, string][]} */
    const lost = [];
    for (const { name, isShadow, value } of variables) {
      const reason = decoder.damage.reasons.get(entryNumber(value));
      if (!reason) continue;
      lost.push([name, reason]);
      delete (isShadow ? shadows : globals)[name];
    }
    decoder.setShadows(shadows);
    this.#scope.readShadows = () => fromEntries(entries(shadows));
    return lost;
  }
}

module.exports = { Checkpoints };
