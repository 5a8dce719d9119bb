// A checkpoint's files.
//
//   state           "berth-node-state VERSION", a line of JSON, and the values if they are small
//   SIZE-SAMPLE-N   one large buffer, or the values; never changed once `state` names it
//
// Renaming a new `state` into place is what switches from one checkpoint to the next. The guest
// skips files whose times have not changed, so what is right is neither written nor marked as read.
"use strict";

const { Buffer } = require("node:buffer");
const fs = require("node:fs");

const { parse, stringify } = JSON;

const VERSION = 1;
const SIGNATURE = "berth-node-state";
const STATE = "state";
const LARGE_BYTES = 128 * 1024;
const SAMPLE_BYTES = 1024;
const MAX_COMPARISONS = 4;
// Stays in the processor's cache between being read and being compared.
const piece = Buffer.allocUnsafeSlow(256 * 1024);

/** The checkpoint as a whole cannot be used. */
class StateError extends Error {
  name = "StateError";
}

/** @param {unknown} error */
const codeOf = (error) => /** @type {NodeJS.ErrnoException} */ (error).code;

/**
 * @this {Record<string, unknown>}
 * @param {string} key
 */
function asItIs(key) {
  return this[key];
}

/**
 * Overrules a toJSON that a cell has given to all objects or arrays, which would garble the state.
 * @param {object} value
 */
const serialize = (value) => stringify(value, "toJSON" in [] ? asItIs : undefined);

/**
 * @template T
 * @param {string} path
 * @param {(fd: number) => T} use
 */
function readUnnoticed(path, use) {
  let fd;
  try {
    fd = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NOATIME);
  } catch (error) {
    if (codeOf(error) !== "EPERM") throw error; // Only a file's owner may ask for that.
    fd = fs.openSync(path, "r");
  }
  try {
    return use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

/**
 * @param {string} path
 * @param {Uint8Array} bytes
 */
function holds(path, bytes) {
  try {
    return readUnnoticed(path, (fd) => {
      for (let at = 0, count; ; at += count) {
        count = fs.readSync(fd, piece);
        if (count === 0) return at === bytes.length;
        if (!piece.subarray(0, count).equals(bytes.subarray(at, at + count))) return false;
      }
    });
  } catch {
    return false;
  }
}

/**
 * Tells most different buffers of one size apart without reading them.
 * @param {Uint8Array} bytes
 */
function prefixFor(bytes) {
  let hash = 0;
  for (const part of [bytes.subarray(0, SAMPLE_BYTES), bytes.subarray(-SAMPLE_BYTES)]) {
    for (const byte of part) hash = (Math.imul(hash, 31) + byte) >>> 0;
  }
  return `${bytes.length}-${hash.toString(16)}-`;
}

class StateFolder {
  /** @type {string[]} those of the checkpoint last written or read, in order */
  #files = [];

  /** @param {string} path */
  constructor(path) {
    this.path = path;
  }

  /**
   * Replaces the checkpoint, or throws and leaves it as it was.
   * @param {object} contents
   * @param {Uint8Array[]} buffers
   */
  write(contents, buffers) {
    const body = Buffer.from(serialize(contents));
    const apart = body.length >= LARGE_BYTES;
    const present = new Set(fs.readdirSync(this.path));
    /** @type {Set<string>} */
    const created = new Set();
    const create = (/** @type {string} */ prefix, /** @type {Uint8Array} */ bytes) => {
      let number = created.size;
      while (present.has(prefix + number) || created.has(prefix + number)) number++;
      created.add(prefix + number);
      fs.writeFileSync(`${this.path}/${prefix}${number}`, bytes, { flag: "wx", mode: 0o600 });
      return prefix + number;
    };
    try {
      const unclaimed = new Set(this.#files);
      const files = (apart ? [...buffers, body] : buffers).map((bytes) => {
        const prefix = prefixFor(bytes);
        const alike = [...unclaimed].filter((name) => name.startsWith(prefix));
        const same = alike.slice(0, MAX_COMPARISONS).find((n) => holds(`${this.path}/${n}`, bytes));
        if (same) unclaimed.delete(same);
        return same ?? create(prefix, bytes);
      });
      const head = Buffer.from(`${SIGNATURE} ${VERSION}\n${serialize({ files, apart })}\n`);
      const state = apart ? head : Buffer.concat([head, body]);
      if (!holds(`${this.path}/${STATE}`, state)) {
        fs.renameSync(`${this.path}/${create("draft-", state)}`, `${this.path}/${STATE}`);
      }
      this.#files = files;
    } catch (error) {
      this.#remove(created);
      throw error;
    }
    for (const name of [STATE, ...this.#files]) present.delete(name);
    this.#remove(present);
  }

  /** @param {Set<string>} names */
  #remove(names) {
    for (const name of names) {
      try {
        fs.unlinkSync(`${this.path}/${name}`);
      } catch {
        // The next checkpoint tries again.
      }
    }
  }

  /** @returns {any} the contents; undefined if no checkpoint was ever completed here */
  read() {
    if (!fs.existsSync(`${this.path}/${STATE}`)) return undefined;
    const text = readUnnoticed(`${this.path}/${STATE}`, (fd) => fs.readFileSync(fd, "utf8"));
    const [first, header, body] = text.split("\n");
    const [signature, version] = first.split(" ");
    if (signature === SIGNATURE && Number(version) > VERSION) {
      throw new StateError(
        `the saved Node state has format version ${Number(version)}, and this Berth reads up to ` +
          `version ${VERSION}: upgrade Berth`,
      );
    }
    try {
      if (first !== `${SIGNATURE} ${VERSION}`) throw new Error("it does not start as one does");
      const { files, apart } = parse(header);
      this.#files = [...files];
      return parse(apart ? Buffer.from(this.readBuffer(files.length - 1)).toString() : body);
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      throw new StateError(`the saved Node state is damaged: ${message}`);
    }
  }

  /** @param {number} index */
  readBuffer(index) {
    const name = this.#files[index];
    const bytes = new Uint8Array(parseInt(name, 10));
    readUnnoticed(`${this.path}/${name}`, (fd) => {
      for (let at = 0, count; at < bytes.length; at += count) {
        count = fs.readSync(fd, bytes, at, Math.min(bytes.length - at, 2 ** 30), at);
        if (count === 0) throw new Error(`the file ${name} of the saved state is too short`);
      }
    });
    return bytes.buffer;
  }
}

module.exports = { LARGE_BYTES, StateError, StateFolder };
