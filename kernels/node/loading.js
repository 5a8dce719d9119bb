// Turns the table of saving.js back into values: first each is made, empty, and then filled.
"use strict";

const { Buffer } = require("node:buffer");
const { dirname } = require("node:path");
const { pathToFileURL } = require("node:url");
const { PARENT } = require("./definitions.js");
const { FLAGS, KINDS } = require("./kinds.js");
const { Damage, NotKept, reasonFor } = require("./losses.js");
const { isBuiltIn, load, runAsModule } = require("./origins.js");
const { HOOKS } = require("./rewrite.js");
const { entryNumber } = require("./saving.js");

const { defineProperty, getOwnPropertyDescriptor, setPrototypeOf } = Object;

/** @typedef {import("./saving.js").Encoded} Encoded */
/** @typedef {import("./saving.js").Entry} Entry */
/** @typedef {import("./definitions.js").Recipe} Recipe */

/**
 * @typedef {object} Table
 * @property {Entry[]} entries
 * @property {Recipe[]} recipes
 * @property {import("./origins.js").Source[]} sources
 */

/**
 * @typedef {object} Factory
 * @property {(hooks: object, parent: unknown) => any} make
 * @property {(shadows: Record<string, unknown>) => void} setShadows
 */

class Decoder {
  damage = new Damage();
  /** @type {Set<string>} of the members of modules that were looked up */
  memberNames = new Set();
  #table;
  #scope;
  #folder;
  #watchdog;
  /** @type {any[]} */
  #made = [];
  /** @type {({value: unknown} | {error: unknown})[]} */
  #modules = [];
  /** @type {Factory[]} by recipe */
  #factories = [];

  /**
   * @param {Table} table
   * @param {import("./scope.js").Scope} scope
   * @param {import("./state_folder.js").StateFolder} folder
   * @param {import("./watchdog.js").Watchdog} watchdog
   */
  constructor(table, scope, folder, watchdog) {
    this.#table = table;
    this.#scope = scope;
    this.#folder = folder;
    this.#watchdog = watchdog;
  }

  async loadModules() {
    for (const source of this.#table.sources) {
      try {
        const step = () => load(source);
        let value;
        if (source.how !== "import") value = this.#watchdog.call(step);
        else value = await (isBuiltIn(source) ? step() : this.#watchdog.wait(step));
        this.#modules.push({ value });
        if (source.how !== "global") this.#scope.loads.push({ ...source, value });
      } catch (error) {
        this.#modules.push({ error });
      }
    }
  }

  /**
   * The value, which is empty until `fill`; undefined if it could not be made.
   * @param {Encoded} encoded
   * @param {number} [holder]
   * @returns {any}
   */
  decode(encoded, holder) {
    if (!Array.isArray(encoded)) return encoded;
    const [number, text] = /** @type {[number | string, string]} */ (encoded);
    if (typeof number === "string") {
      return number === "number" ? Number(text) : number === "bigint" ? BigInt(text) : undefined;
    }
    if (holder !== undefined) this.damage.link(number, holder);
    if (this.#made[number] === undefined && !this.damage.reasons.has(number)) {
      this.#attempt(number, () => (this.#made[number] = this.#make(number)));
    }
    return this.#made[number];
  }

  /** Completes every value. */
  fill() {
    this.#table.entries.forEach((entry, number) => {
      const thing = this.decode([number]);
      if (thing !== undefined) this.#attempt(number, () => this.#fill(thing, entry, number));
    });
    this.damage.spread();
  }

  /** @param {Record<string, unknown>} shadows what the rebuilt functions see under these names */
  setShadows(shadows) {
    this.#factories.forEach((factory) => factory.setShadows(shadows));
  }

  /**
   * @param {number} number
   * @param {() => unknown} step
   */
  #attempt(number, step) {
    try {
      step();
    } catch (error) {
      this.damage.reasons.set(number, reasonFor(error, "loading"));
    }
  }

  /** @param {number} number */
  #make(number) {
    const { kind, parts: encoded = [] } = this.#table.entries[number];
    if (kind === undefined) return {};
    if (kind === "array") return [];
    const parts = encoded.map((part) => this.decode(part, number));
    for (const part of encoded) {
      const reason = this.damage.reasons.get(entryNumber(part));
      if (reason) throw new NotKept(reason);
    }
    switch (kind) {
      case "symbol":
        if (parts[2]) return /** @type {any} */ (Symbol)[parts[2]] ?? Symbol(parts[0]);
        return parts[1] ? Symbol.for(parts[0]) : Symbol(parts[0]);
      case "bytes":
        return this.#makeBytes(parts[0], parts[1]);
      case "named":
        return this.#findNamed(parts[0], parts[1], parts.slice(2));
      case "function":
        return this.#makeFunction(parts[0], parts[1]);
      case "prototype":
        return parts[0].prototype;
      default:
        return KINDS[kind].make(...parts);
    }
  }

  /**
   * @param {string | number} place the bytes in base64, or the number of their file
   * @param {boolean} shared
   */
  #makeBytes(place, shared) {
    const stored = typeof place === "number" ? this.#folder.readBuffer(place) : undefined;
    if (stored && !shared) return stored;
    const bytes = stored ? new Uint8Array(stored) : Buffer.from(`${place}`, "base64");
    const buffer = new (shared ? SharedArrayBuffer : ArrayBuffer)(bytes.length);
    new Uint8Array(buffer).set(bytes);
    return buffer;
  }

  /**
   * @param {number} source
   * @param {string} type
   * @param {string[]} keys
   */
  #findNamed(source, type, keys) {
    const module = this.#modules[source];
    if ("error" in module) throw module.error;
    /** @type {any} */
    const root = module.value;
    for (const key of keys) this.memberNames.add(key);
    const found = this.#watchdog.call(() => keys.reduce((thing, key) => thing?.[key], root));
    if (typeof found === type && found !== null) return found;
    const { specifier } = this.#table.sources[source];
    throw new NotKept(`${specifier || "Node"} no longer has ${keys.join(".")}`);
  }

  /**
   * @param {number} index
   * @param {unknown} parent
   */
  #makeFunction(index, parent) {
    const recipe = this.#table.recipes[index];
    const { path, source } = recipe;
    const { make } = (this.#factories[index] ??= this.#compile(recipe));
    const url = pathToFileURL(path).href;
    const hooks = {
      meta: { url, filename: path, dirname: dirname(path), main: true },
      // The fields of a class are outside any function, so their imports were rewritten.
      noteImport: (/** @type {string} */ _, /** @type {unknown} */ loading) => loading,
    };
    const step = () => make(hooks, parent);
    // Only a class runs anything here: its computed keys.
    const made = source.startsWith("class") ? this.#watchdog.call(step) : step();
    if (!recipe.isMethod) return made;
    const { value, get, set } = getOwnPropertyDescriptor(made, Reflect.ownKeys(made)[0]) ?? {};
    return value ?? get ?? set;
  }

  /**
   * Keeps the function on its line of its cell, for stacks.
   * @param {Recipe} recipe
   * @returns {Factory}
   */
  #compile({ source, isMethod, strict, path, line, column, shadows }) {
    const before =
      `{let{${shadows}}={};return{setShadows(${HOOKS}){({${shadows}}=${HOOKS})},` +
      `make(${HOOKS},${PARENT}){${strict ? '"use strict";' : ""}return(${isMethod ? "{" : ""}`;
    const padding = "\n".repeat(line - 1) + " ".repeat(column);
    const text = `${before}${padding}${source}${isMethod ? "}" : ""})}}}`;
    this.#scope.compilations.push({ path, text, start: before.length, shadows });
    return runAsModule(path, text, this.#scope);
  }

  /**
   * @param {any} thing
   * @param {Entry} entry
   * @param {number} number
   */
  #fill(thing, { kind = "object", items, proto, props = [], lock }, number) {
    const decode = (/** @type {Encoded} */ encoded) => this.decode(encoded, number);
    if (kind === "array") items?.forEach((item) => thing.push(decode(item)));
    else if (items) KINDS[kind].fill?.(thing, items.map(decode));
    for (let at = 0; at < props.length;) {
      const key = decode(props[at++]);
      const flags = Number(props[at++]);
      const value = decode(props[at++]);
      if (flags === 0 && kind === "object" && !(key in thing)) {
        thing[key] = value;
        continue;
      }
      const content =
        flags & FLAGS.accessor
          ? { get: value, set: decode(props[at++]) }
          : { value, writable: !(flags & FLAGS.readOnly) };
      const attributes = {
        enumerable: !(flags & FLAGS.hidden),
        configurable: !(flags & FLAGS.fixed),
      };
      defineProperty(thing, key, { ...content, ...attributes });
    }
    // Last, so that no setter of the user's class has run. A missing one is damage already.
    if (proto !== undefined) setPrototypeOf(thing, decode(proto) ?? null);
    if (lock) /** @type {(thing: object) => void} */ (Object[lock])(thing);
  }
}

module.exports = { Decoder };
