// process.stdout and process.stderr, made synchronous.
//
// Node's own streams queue in memory once a pipe is full. Output would then arrive after `done`,
// be lost at process.exit(), and grow without bound in a loop that never yields.
"use strict";

const { writeAll } = require("./io.js");

/** @typedef {import("node:stream").Writable} Writable */

class StandardStream {
  #fd;
  /** @type {Writable | undefined} */
  #stream;

  /**
   * Replaces the stream on `process`. Like Node's, the new one is made at its first use.
   * @param {"stdout" | "stderr"} name
   * @param {number} fd
   */
  constructor(name, fd) {
    this.#fd = fd;
    Object.defineProperty(process, name, {
      configurable: true,
      enumerable: true,
      get: () => (this.#stream ??= this.#open()),
    });
  }

  /**
   * Writes what a cell left corked and makes the stream as new. An interrupt can land inside
   * write(), after which a stream would hold back all later output, waiting for that write to end.
   */
  reset() {
    const stream = this.#stream;
    if (!stream) return;
    for (let corks = stream.writableCorked; corks > 0; corks--) stream.uncork();
    // In place, because the console and the user's variables refer to this very object.
    require("node:stream").Writable.call(stream);
  }

  #open() {
    const { Writable } = require("node:stream");
    const stream = new Writable({
      write: (chunk, _encoding, callback) => {
        try {
          writeAll(this.#fd, chunk);
        } catch (error) {
          return callback(/** @type {Error} */ (error));
        }
        callback();
      },
    });
    return Object.assign(stream, { fd: this.#fd, _isStdio: true });
  }
}

module.exports = { StandardStream };
