// Turns values into a table that JSON can hold. Getters are saved, not called.
//
// A string, a boolean, null or an ordinary number stands for itself. [7] is entry 7 of the table;
// ["undefined"], ["number", "NaN"] and ["bigint", "1"] are the other primitives.
"use strict";

const { Buffer } = require("node:buffer");
const { URL, URLSearchParams } = require("node:url");
const { inspect, types } = require("node:util");
const { sourceOf } = require("./definitions.js");
const { FLAGS, KINDS, TRANSPARENT } = require("./kinds.js");
const { Damage, NotKept, reasonFor } = require("./losses.js");
const { isBuiltIn } = require("./origins.js");
const { LARGE_BYTES } = require("./state_folder.js");

const { getOwnPropertyDescriptor, getPrototypeOf, hasOwn, is } = Object;
const { isExtensible, isFrozen, isSealed } = Object;
const { ownKeys } = Reflect;

const KIND_LIST = Object.entries(KINDS);
const WELL_KNOWN = new Map(
  Object.getOwnPropertyNames(Symbol).map((name) => [/** @type {any} */ (Symbol)[name], name]),
);
const COME_WITH_A_FUNCTION = ["length", "arguments", "caller"];
const LONG_ARRAY = 1000;

/** @typedef {null | boolean | number | string | [number] | string[]} Encoded */

/**
 * @typedef {object} Entry
 * @property {string} [kind] "object" if absent
 * @property {Encoded[]} [parts] what is needed to make it
 * @property {Encoded[]} [items]
 * @property {Encoded} [proto] absent if it is made with the right one
 * @property {Encoded[]} [props] key, flags, value; or key, flags, getter, setter; and so on
 * @property {"freeze" | "seal" | "preventExtensions"} [lock]
 */

/** @param {object} thing */
function constructorOwning(thing) {
  const maker = getOwnPropertyDescriptor(thing, "constructor")?.value;
  if (typeof maker !== "function" || types.isProxy(maker)) return undefined;
  return getOwnPropertyDescriptor(maker, "prototype")?.value === thing ? maker : undefined;
}

/**
 * Whether a class gave the method this key, by the name that it got from it.
 * @param {Function} method
 * @param {PropertyKey} key
 * @param {string} prefix "get ", "set " or ""
 */
function isNamedAfter(method, key, prefix) {
  let name = key;
  if (typeof key === "symbol") name = key.description === undefined ? "" : `[${key.description}]`;
  return getOwnPropertyDescriptor(method, "name")?.value === prefix + String(name);
}

/**
 * Whether it has no holes and no other properties.
 * @param {unknown[]} array
 */
function isPlainList(array) {
  const { length } = array;
  if (length < LONG_ARRAY) {
    const keys = ownKeys(array);
    return keys.length === length + 1 && keys[length] === "length";
  }
  for (let at = 0; at < length; at++) if (!(at in array)) return false;
  // Listing the keys would make a string of each index. This lists only the others.
  const options = { maxArrayLength: 0, depth: 0, customInspect: false, colors: false };
  return inspect(array, options).endsWith("more items ]");
}

class Encoder {
  /** @type {Entry[]} */
  entries = [];
  /** @type {Uint8Array[]} */
  buffers = [];
  /** @type {Map<import("./definitions.js").Recipe, number>} */
  recipes = new Map();
  /** @type {Map<import("./origins.js").Source, number>} */
  sources = new Map();
  damage = new Damage();
  #definitions;
  #origins;
  /** @type {Map<unknown, number>} */
  #numbers = new Map();
  /** @type {any[]} */
  #things = [];
  /** @type {Set<object | null>} prototypes whose instances can be saved */
  #approved = new Set([null]);

  /**
   * @param {import("./definitions.js").Definitions} definitions
   * @param {import("./origins.js").Origins} origins
   */
  constructor(definitions, origins) {
    this.#definitions = definitions;
    this.#origins = origins;
  }

  /**
   * Adds a value and all that it holds, with no recursion.
   * @param {unknown} value
   */
  add(value) {
    const encoded = this.#encode(value, false);
    while (this.entries.length < this.#things.length) {
      const number = this.entries.length;
      try {
        this.entries.push(this.#describe(this.#things[number]));
      } catch (error) {
        this.damage.reasons.set(number, reasonFor(error, "saving"));
        this.entries.push({});
      }
    }
    return encoded;
  }

  /**
   * @param {any} value
   * @returns {Encoded}
   */
  #encode(value, held = true) {
    const type = typeof value;
    if (type === "string" || type === "boolean" || value === null) return value;
    if (type === "number") {
      if (is(value, -0)) return [type, "-0"];
      return Number.isFinite(value) ? value : [type, `${value}`];
    }
    if (type === "undefined") return [type];
    if (type === "bigint") return [type, `${value}`];
    let number = this.#numbers.get(value);
    if (number === undefined) this.#numbers.set(value, (number = this.#things.push(value) - 1));
    if (held) this.damage.link(number, this.entries.length);
    return [number];
  }

  /** @param {unknown[]} values */
  #encodeAll(values) {
    const encoded = [];
    for (let at = 0; at < values.length; at++) encoded.push(this.#encode(values[at]));
    return encoded;
  }

  /**
   * @param {any} thing
   * @returns {Entry}
   */
  #describe(thing) {
    if (typeof thing === "symbol") {
      const registered = Symbol.keyFor(thing) !== undefined;
      const parts = [thing.description, registered, WELL_KNOWN.get(thing)];
      return { kind: "symbol", parts: this.#encodeAll(parts) };
    }
    const isProxy = types.isProxy(thing);
    // Nearly everything in a large value is one of these, and needs none of the other questions.
    const proto = isProxy || getPrototypeOf(thing);
    const isOrdinary = proto === Object.prototype || proto === Array.prototype;
    if (isOrdinary && !hasOwn(thing, "constructor") && !this.#origins.of(thing)) {
      return this.#describeObject(thing);
    }
    const maker = isProxy
      ? undefined
      : typeof thing === "function"
        ? thing
        : constructorOwning(thing);
    const definition = maker && this.#definitions.of(maker);
    if (definition) return this.#describeDefined(thing, maker, definition);

    const origin = this.#origins.of(thing);
    if (origin) {
      if (!this.sources.has(origin.source)) this.sources.set(origin.source, this.sources.size);
      const source = this.sources.get(origin.source);
      return { kind: "named", parts: this.#encodeAll([source, typeof thing, ...origin.keys]) };
    }
    if (isProxy) throw new NotKept("a proxy cannot be saved");
    if (maker) throw new NotKept("a function that no cell defined or imported cannot be saved");
    if (types.isAnyArrayBuffer(thing)) return this.#describeBytes(thing);
    return this.#describeObject(thing);
  }

  /** @param {ArrayBufferLike} buffer */
  #describeBytes(buffer) {
    const bytes = Buffer.from(buffer);
    const place =
      bytes.length < LARGE_BYTES ? bytes.toString("base64") : this.buffers.push(bytes) - 1;
    return { kind: "bytes", parts: [place, types.isSharedArrayBuffer(buffer)] };
  }

  /**
   * A function or class from a cell, or its prototype.
   * @param {any} thing
   * @param {Function} maker
   * @param {import("./definitions.js").Definition} definition
   * @returns {Entry}
   */
  #describeDefined(thing, maker, { recipe, obstacle, methods, staticMethods, extends: hasParent }) {
    if (obstacle) throw new NotKept(obstacle);
    const sources = thing === maker ? staticMethods : methods;
    /** @type {(key: PropertyKey, property: PropertyDescriptor) => boolean} */
    const wanted = (key, { value, get, set }) => {
      const isOwnMethod = (/** @type {unknown} */ each, prefix = "") =>
        typeof each === "function" &&
        Boolean(sources?.has(sourceOf(each))) &&
        isNamedAfter(each, key, prefix);
      if (get && !isOwnMethod(get, "get ")) return true;
      if (get || set) return Boolean(set) && !isOwnMethod(set, "set ");
      if (thing !== maker) return !isOwnMethod(value);
      if (key === "prototype") return !types.isGeneratorFunction(thing);
      return !isOwnMethod(value) && !COME_WITH_A_FUNCTION.includes(/** @type {string} */ (key));
    };
    if (thing !== maker) {
      const proto = this.#encode(getPrototypeOf(thing));
      return this.#complete(
        { kind: "prototype", parts: [this.#encode(maker)], proto },
        thing,
        wanted,
      );
    }
    if (!this.recipes.has(recipe)) this.recipes.set(recipe, this.recipes.size);
    const parts = [this.recipes.get(recipe), ...(hasParent ? [getPrototypeOf(thing)] : [])];
    return this.#complete({ kind: "function", parts: this.#encodeAll(parts) }, thing, wanted);
  }

  /**
   * @param {any} thing
   * @returns {Entry}
   */
  #describeObject(thing) {
    const proto = getPrototypeOf(thing);
    if (Array.isArray(thing)) {
      /** @type {Entry} */
      const entry = { kind: "array" };
      if (proto !== Array.prototype) entry.proto = this.#encodePrototype(proto);
      if (!isPlainList(thing)) return this.#complete(entry, thing, () => true);
      entry.items = this.#encodeAll(thing);
      return this.#complete(entry, thing);
    }
    if (proto === Object.prototype) return this.#complete({}, thing, () => true);
    if (types.isGeneratorObject(thing)) throw new NotKept("a generator cannot be saved");
    if (types.isModuleNamespaceObject(thing)) {
      throw new NotKept("a module is kept only if the top level of a cell imports it by name");
    }
    const [name, kind] = KIND_LIST.find(([, each]) => each.is(thing)) ?? [];
    /** @type {Entry} */
    const entry = {
      kind: name,
      parts: kind?.parts && this.#encodeAll(kind.parts(thing)),
      items: kind?.items && this.#encodeAll(kind.items(thing)),
    };
    if (proto !== URL.prototype && proto !== URLSearchParams.prototype) {
      entry.proto = this.#encodePrototype(proto);
    }
    if (kind?.bare) return entry;
    // Node hides helpers of its own on its errors.
    return this.#complete(entry, thing, (key, { enumerable, value, get }) => {
      if (name !== "error" || enumerable) return true;
      return key !== "stack" && typeof key === "string" && !get && typeof value !== "function";
    });
  }

  /**
   * Refuses where an instance may have state that no property shows.
   * @param {object | null} proto
   */
  #encodePrototype(proto) {
    for (let each = proto; each && !this.#approved.has(each); each = getPrototypeOf(each)) {
      if (types.isProxy(each)) break;
      const maker = constructorOwning(each);
      if (!maker || TRANSPARENT.has(maker)) continue;
      const definition = this.#definitions.of(maker);
      const origin = this.#origins.of(maker);
      const name = getOwnPropertyDescriptor(maker, "name")?.value;
      const instance = `an instance of ${typeof name === "string" && name ? name : "a class"}`;
      if (definition ? definition.hasPrivateMembers : /\.#\w/.test(sourceOf(maker))) {
        throw new NotKept(`${instance} has private members, which cannot be read`);
      }
      if (definition) continue;
      if (!origin || isBuiltIn(origin.source) || sourceOf(maker).includes("[native code]")) {
        throw new NotKept(`${instance} cannot be saved`);
      }
    }
    this.#approved.add(proto);
    return this.#encode(proto);
  }

  /**
   * @param {Entry} entry
   * @param {object} thing
   * @param {(key: PropertyKey, property: PropertyDescriptor) => boolean} [wanted] none if absent
   */
  #complete(entry, thing, wanted) {
    const props = [];
    for (const key of wanted ? ownKeys(thing) : []) {
      const property = /** @type {PropertyDescriptor} */ (getOwnPropertyDescriptor(thing, key));
      if (!wanted?.(key, property)) continue;
      const flags =
        (property.enumerable ? 0 : FLAGS.hidden) | (property.configurable ? 0 : FLAGS.fixed);
      props.push(this.#encode(key));
      if ("value" in property) {
        props.push(flags | (property.writable ? 0 : FLAGS.readOnly), this.#encode(property.value));
      } else {
        props.push(flags | FLAGS.accessor, this.#encode(property.get), this.#encode(property.set));
      }
    }
    if (props.length > 0) entry.props = props;
    if (!isExtensible(thing)) {
      entry.lock = isFrozen(thing) ? "freeze" : isSealed(thing) ? "seal" : "preventExtensions";
    }
    return entry;
  }
}

/**
 * The number of the entry that it refers to, or -1.
 * @param {Encoded} encoded
 */
const entryNumber = (encoded) =>
  Array.isArray(encoded) && typeof encoded[0] === "number" ? encoded[0] : -1;

module.exports = { Encoder, entryNumber };
