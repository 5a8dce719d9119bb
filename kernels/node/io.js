// Blocking reads and writes on descriptors that may have been made non-blocking.
"use strict";

const { readSync, writeSync } = require("node:fs");

const { wait } = Atomics;
const neverSignalled = new Int32Array(new SharedArrayBuffer(4));

/**
 * O_NONBLOCK is shared with every process that inherits a pipe, and a child Node sets it. Node has
 * no blocking poll, so this tries again each millisecond.
 * @param {() => number} transfer
 */
function whenReady(transfer) {
  for (;;) {
    try {
      return transfer();
    } catch (error) {
      const { code } = /** @type {NodeJS.ErrnoException} */ (error);
      if (code !== "EAGAIN" && code !== "EINTR") throw error;
      wait(neverSignalled, 0, 0, 1);
    }
  }
}

/**
 * @param {number} fd
 * @param {Uint8Array} bytes
 */
function writeAll(fd, bytes) {
  let written = 0;
  while (written < bytes.length) written += whenReady(() => writeSync(fd, bytes, written));
}

/**
 * @param {number} fd
 * @param {Uint8Array} buffer
 * @returns {number} how many bytes were read; 0 at the end of the file
 */
function readSome(fd, buffer) {
  return whenReady(() => readSync(fd, buffer));
}

module.exports = { readSome, writeAll };
