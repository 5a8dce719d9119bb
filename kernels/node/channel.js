// The line protocol with the guest: requests and answers in; ready, result, call and done out.
"use strict";

const { Buffer } = require("node:buffer");
const { readSome, writeAll } = require("./io.js");

// Taken now, because a cell may replace the globals.
const { parse, stringify } = JSON;
const exit = process.exit.bind(process);

const NEWLINE = 0x0a;
const OPENING_BRACE = 0x7b;
const READ_BYTES = 64 * 1024;
const MAX_ERROR_FIELD_BYTES = 60 * 1024;
const MAX_RESULT_BYTES = 1024 * 1024;

/**
 * @typedef {object} Request
 * @property {"javascript" | "typescript"} language
 * @property {string} code
 * @property {Record<string, string>} [env] for this cell only
 * @property {string} [filename] the code is a script, saved under this name in the home folder
 * @property {string[]} [args]
 * @property {number} [tool_calls] how many the cell may make
 * @property {boolean} [last] no cell follows
 * @property {{cwd: string, env: Record<string, string>}} [setup] what a context starts with
 */

/** @typedef {{name: string, value: string, traceback: string}} Failure */

/**
 * A JSON string of about `limit` bytes at most. The cut is in the middle, since a traceback ends
 * with its frames. Passing through UTF-8 replaces lone surrogates, which the guest would refuse.
 * Messages are put together from such strings so that no toJSON on a prototype has a say.
 * @param {string} text
 * @param {number} limit
 */
function quote(text, limit) {
  const bytes = Buffer.from(text);
  if (bytes.length <= limit) return stringify(bytes.toString());
  const head = bytes.toString("utf8", 0, limit / 2);
  const tail = bytes.toString("utf8", bytes.length - limit / 2);
  return stringify(`${head}\n[... ${bytes.length - limit} bytes cut ...]\n${tail}`);
}

class Channel {
  #fd;
  /** @type {Buffer[]} the start of a line whose end has not come yet */
  #partial = [];
  /** @type {Request[]} */
  #requests = [];
  /** @type {import("node:net").Socket | undefined} */
  #socket;
  /** @type {((request: Request) => void) | undefined} */
  #receiver;
  /** @type {((line: Buffer) => void) | undefined} gets the lines that are not requests */
  onAnswer;

  /** @param {number} fd Node marks it close-on-exec at start, so children do not inherit it. */
  constructor(fd) {
    this.#fd = fd;
  }

  sendReady() {
    this.#send("ready {}");
  }

  /** @param {string} json */
  sendCall(json) {
    this.#send(`call ${json}`);
  }

  /** @param {string} text */
  sendResult(text) {
    this.#send(`result {"text":${quote(text, MAX_RESULT_BYTES)},"is_main_result":true}`);
  }

  /**
   * @param {Failure | undefined} failure
   * @param {number} exitCode
   */
  sendDone(failure, exitCode) {
    let fields = exitCode ? `"exit_code":${exitCode}` : "";
    if (failure) {
      const name = quote(failure.name, MAX_ERROR_FIELD_BYTES);
      const value = quote(failure.value, MAX_ERROR_FIELD_BYTES);
      const traceback = quote(failure.traceback, MAX_ERROR_FIELD_BYTES);
      if (fields) fields += ",";
      fields += `"error":{"name":${name},"value":${value},"traceback":${traceback}}`;
    }
    this.#send(`done {${fields}}`);
  }

  /** @param {import("./checkpoints.js").Report} report */
  sendReport({ lost, notices }) {
    const list = (/** @type {string[]} */ texts) => texts.map((text) => quote(text, Infinity));
    this.#send(`done {"lost":[${list(lost)}],"notices":[${list(notices)}]}`);
  }

  /**
   * Waits for a request with the event loop stopped, which spares a one-off sandbox the loading of
   * node:net. Like `receive`, it ends the process when the guest hangs up.
   * @returns {Request}
   */
  receiveBlocking() {
    for (;;) {
      const request = this.#requests.shift();
      if (request) return request;
      const buffer = Buffer.allocUnsafe(READ_BYTES);
      const length = readSome(this.#fd, buffer);
      if (length === 0) exit(0);
      this.#take(buffer.subarray(0, length));
    }
  }

  /**
   * Waits for one request while the timers and servers of earlier cells go on running.
   * @param {(request: Request) => void} receiver
   */
  receive(receiver) {
    this.#receiver = receiver;
    this.keepAlive(true);
    this.#deliver();
  }

  /** @param {boolean} wanted whether the event loop goes on when the cells leave it no work */
  keepAlive(wanted) {
    if (wanted) (this.#socket ??= this.#openSocket()).ref();
    else this.#socket?.unref();
  }

  #openSocket() {
    const { Socket } = require("node:net");
    const socket = new Socket({ fd: this.#fd, readable: true, writable: false });
    socket.on("data", (chunk) => {
      this.#take(chunk);
      this.#deliver();
    });
    socket.on("end", () => exit(0));
    socket.on("error", () => exit(1));
    return socket;
  }

  /** @param {Buffer} chunk */
  #take(chunk) {
    let start = 0;
    for (let end; (end = chunk.indexOf(NEWLINE, start)) >= 0; start = end + 1) {
      this.#partial.push(chunk.subarray(start, end));
      const line = Buffer.concat(this.#partial);
      this.#partial = [];
      if (line[0] === OPENING_BRACE) this.#requests.push(parse(line.toString()));
      else if (line.length > 0) this.onAnswer?.(line);
    }
    this.#partial.push(chunk.subarray(start));
  }

  #deliver() {
    const receiver = this.#receiver;
    const request = receiver && this.#requests.shift();
    if (!request) return;
    this.#receiver = undefined;
    receiver(request);
  }

  /** @param {string} line */
  #send(line) {
    try {
      writeAll(this.#fd, Buffer.from(`${line}\n`));
    } catch {
      exit(1); // Nobody is left to tell.
    }
  }
}

module.exports = { Channel };
