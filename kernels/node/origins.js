// Values that are saved as the way to get them again: Node's globals, modules, and their members.
"use strict";

const Module = require("node:module");
const { dirname } = require("node:path");
const { types } = require("node:util");
const { loadNamespace } = require("./imports.js");

const { getOwnPropertyDescriptor, getOwnPropertyNames } = Object;

// A module, its members, and theirs: fs.promises.readFile, or events.EventEmitter.prototype.
const DEPTH = 2;
const MAX_MEMBERS = 5000;

/**
 * @typedef {object} Source
 * @property {"require" | "import" | "global"} how
 * @property {string} path that of the cell, which `specifier` is relative to
 * @property {string} specifier
 */
/** @typedef {Source & {value?: unknown}} Load */
/** @typedef {{source: Source, keys: string[]}} Origin */

/**
 * Compiles `text` as the body of a CommonJS module at `path`, and returns what it returns.
 * @param {string} path
 * @param {string} text
 * @param {import("./scope.js").Scope} [scope] is told what the code requires
 * @returns {any}
 */
function runAsModule(path, text, scope) {
  /** @type {any} */
  const module = new Module(".");
  module.filename = path;
  module.path = dirname(path);
  module.paths = /** @type {any} */ (Module)._nodeModulePaths(module.path);
  scope?.watch(module);
  return module._compile(text, path, "commonjs");
}

/**
 * @param {Source} source
 * @returns {any} for an import, a promise
 */
function load({ how, path, specifier }) {
  if (how === "global") return globalThis;
  const loaders = runAsModule(path, "return{require,import:(specifier)=>import(specifier)}");
  return how === "import" ? loadNamespace(specifier, loaders) : loaders.require(specifier);
}

const isBuiltIn = (/** @type {Source} */ { how, specifier }) =>
  how === "global" || Module.isBuiltin(specifier);

class Origins {
  #scope;
  /** @type {WeakMap<object, Origin>} */
  #known = new WeakMap();
  /** @type {Map<string, (() => void)[]>} by name, the getters that have not been called */
  #getters = new Map();
  #words;
  #compilationsRead = 0;

  /**
   * @param {import("./scope.js").Scope} scope
   * @param {Set<string>} words names of members that were in use before the last restore
   */
  constructor(scope, words) {
    this.#scope = scope;
    this.#words = words;
    /** @type {Source} */
    const source = { how: "global", path: "/", specifier: "" };
    this.#add(globalThis, { source, keys: [] }, DEPTH, new Set(scope.globalNames()));
    // By way of the prototype, since a variable may hide it.
    const { tools } = Object.getPrototypeOf(globalThis);
    this.#add(tools, { source, keys: ["__proto__", "tools"] }, 1);
    // These two are behind getters, which are otherwise left until they are needed.
    for (const name of ["Buffer", "process"]) this.#getters.get(name)?.shift()?.();
  }

  /** @param {object} value */
  of(value) {
    return this.#known.get(value);
  }

  /** Takes in the modules loaded since the last call. */
  async update() {
    for (const { value, ...source } of this.#scope.loads.splice(0)) {
      if (source.specifier.endsWith(".json")) continue; // It is data, and may have been changed.
      // It has been imported before, so nothing runs; but its file may be gone.
      const loaded =
        source.how === "import" ? (value ?? (await load(source).catch(() => {}))) : value;
      this.#add(loaded, { source, keys: [] }, source.how === "import" ? DEPTH + 1 : DEPTH);
    }
  }

  /**
   * A getter may load more code or print a warning, so only those that a cell names are called.
   * @param {import("./watchdog.js").Watchdog} watchdog
   * @returns {boolean} whether there were any
   */
  callMentionedGetters(watchdog) {
    const { compilations } = this.#scope;
    for (const { text, start } of compilations.slice(this.#compilationsRead)) {
      for (const word of text.slice(start).match(/[\w$]+/g) ?? []) this.#words.add(word);
    }
    this.#compilationsRead = compilations.length;
    let called = false;
    // The loop also visits the getters that it finds on the way.
    for (const [name, getters] of this.#getters) {
      if (!this.#words.has(name)) continue;
      this.#getters.delete(name);
      called = true;
      for (const getter of getters) {
        try {
          watchdog.call(getter);
        } catch {
          // Then no variable has its value either.
        }
      }
    }
    return called;
  }

  /**
   * Breadth first, so that each value gets its shortest way.
   * @param {unknown} root
   * @param {Origin} origin
   * @param {number} depth
   * @param {Set<string>} [skipped] members of the root
   */
  #add(root, origin, depth, skipped) {
    /** @type {[any, Origin, number][]} */
    const queue = [[root, origin, depth]];
    for (const [value, { source, keys }, left] of queue) {
      if (Object(value) !== value || (value !== root && this.#known.has(value))) continue;
      if (!this.#known.has(value)) this.#known.set(value, { source, keys });
      if (types.isProxy(value) || Array.isArray(value) || ArrayBuffer.isView(value)) continue;
      const names = left > 0 ? getOwnPropertyNames(value).slice(0, MAX_MEMBERS) : ["prototype"];
      for (const name of names) {
        if (value === root && skipped?.has(name)) continue;
        const member = { source, keys: [...keys, name] };
        const { get, value: content } = getOwnPropertyDescriptor(value, name) ?? {};
        if (!get) queue.push([content, member, left - 1]);
        else if (keys.at(-1) !== "prototype") {
          const step = () => this.#add(value[name], member, left - 1);
          this.#getters.set(name, [...(this.#getters.get(name) ?? []), step]);
        }
      }
    }
  }
}

module.exports = { Origins, isBuiltIn, load, runAsModule };
