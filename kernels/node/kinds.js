// The built-in kinds of object: how to tell each, what it holds, and how to make one.
"use strict";

const { Buffer } = require("node:buffer");
const { URL, URLSearchParams } = require("node:url");
const { types } = require("node:util");

const { getOwnPropertyDescriptor, getPrototypeOf } = Object;

const TypedArray = getPrototypeOf(Uint8Array);
/** @type {Record<string, any>} */
const VIEWS = {
  ...{ Int8Array, Int16Array, Int32Array, BigInt64Array, Float32Array, Float64Array },
  ...{ Uint8Array, Uint8ClampedArray, Uint16Array, Uint32Array, BigUint64Array, DataView },
};

/**
 * Reads with the built-in getter, whatever a subclass has put in its way.
 * @param {{prototype: object}} type
 * @param {PropertyKey} key
 * @param {object} thing
 */
const read = (type, key, thing) => getOwnPropertyDescriptor(type.prototype, key)?.get?.call(thing);

/**
 * @typedef {object} Kind
 * @property {(thing: object) => boolean} is
 * @property {(thing: any) => unknown[]} [parts] the arguments of `make`
 * @property {(...parts: any[]) => object} make
 * @property {(thing: any) => unknown[]} [items] added once it exists, so they may refer to it
 * @property {(thing: any, items: unknown[]) => void} [fill]
 * @property {boolean} [bare] its own properties are not saved
 */

/** @param {ArrayBufferView} view */
function viewParts(view) {
  const type = types.isDataView(view) ? DataView : TypedArray;
  const name = type === DataView ? "DataView" : read(type, Symbol.toStringTag, view);
  const [buffer, offset, bytes] = ["buffer", "byteOffset", "byteLength"].map((key) =>
    read(type, key, view),
  );
  const length = bytes / (VIEWS[name].BYTES_PER_ELEMENT ?? 1);
  // Small Buffers are cut from a pool, whose other bytes are not the user's and keep changing.
  const pooled = Buffer.isBuffer(view) && buffer.byteLength === Buffer.poolSize;
  if (pooled) return [name, buffer.slice(offset, offset + bytes), 0, length];
  return [name, buffer, offset, length];
}

/** @type {Record<string, Kind>} Their names are part of the format. */
const KINDS = {
  map: {
    is: types.isMap,
    make: () => new Map(),
    items: (map) => [...Map.prototype.entries.call(map)].flat(),
    fill(map, items) {
      for (let at = 0; at < items.length; at += 2) {
        Map.prototype.set.call(map, items[at], items[at + 1]);
      }
    },
  },
  set: {
    is: types.isSet,
    make: () => new Set(),
    items: (set) => [...Set.prototype.values.call(set)],
    fill: (set, items) => items.forEach((item) => Set.prototype.add.call(set, item)),
  },
  date: {
    is: types.isDate,
    parts: (date) => [Date.prototype.getTime.call(date)],
    make: (time) => new Date(time),
  },
  regexp: {
    is: types.isRegExp,
    parts: (regexp) => [read(RegExp, "source", regexp), read(RegExp, "flags", regexp)],
    make: (source, flags) => new RegExp(source, flags),
  },
  error: {
    is: types.isNativeError,
    parts: (error) => [error.stack],
    make: (stack) => Object.assign(new Error(), { stack }),
  },
  boxed: {
    is: types.isBoxedPrimitive,
    parts: (box) => [box.valueOf()],
    make: (primitive) => Object(primitive),
    bare: true,
  },
  view: {
    is: ArrayBuffer.isView,
    parts: viewParts,
    make: (name, buffer, offset, length) => new VIEWS[name](buffer, offset, length),
    bare: true,
  },
  url: {
    is: (thing) => getPrototypeOf(thing) === URL.prototype,
    parts: (url) => [url.href],
    make: (href) => new URL(href),
    bare: true,
  },
  query: {
    is: (thing) => getPrototypeOf(thing) === URLSearchParams.prototype,
    parts: (query) => [`${query}`],
    make: (text) => new URLSearchParams(text),
    bare: true,
  },
};

/** The built-in classes whose instances, and those of their subclasses, have no other state. */
const TRANSPARENT = new Set([
  ...[Object, Array, Map, Set, Date, RegExp, Boolean, Number, String, BigInt, Symbol],
  ...[Error, AggregateError, EvalError, RangeError, ReferenceError, SyntaxError, TypeError],
  ...[URIError, Buffer, TypedArray, ...Object.values(VIEWS), require("node:events")],
]);

/** The bits of a property's attributes. An ordinary property has none. */
const FLAGS = { readOnly: 1, hidden: 2, fixed: 4, accessor: 8 };

module.exports = { FLAGS, KINDS, TRANSPARENT };
