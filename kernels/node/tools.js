// The calls that cells make to the service's tools. src/wire/tool_calls.h describes the lines.
"use strict";

const { Buffer } = require("node:buffer");

const { parse, stringify } = JSON;

const CALL_MAX_BYTES = 1024 * 1024;
const SETTING = "SANDBOX_CELL_TOOL_CALLS_MAX";

class ToolError extends Error {}
ToolError.prototype.name = "ToolError";

/**
 * @typedef {object} Waiting
 * @property {Promise<unknown>} promise
 * @property {(value: unknown) => void} resolve
 * @property {(error: unknown) => void} reject
 */

class ToolCalls {
  #channel;
  /** @type {Map<number, Waiting>} */
  #waiting = new Map();
  #running;
  #made = 0;
  #lastId = 0;

  /**
   * @param {import("./channel.js").Channel} channel
   * @param {() => import("./channel.js").Request | undefined} running that of the current cell
   */
  constructor(channel, running) {
    this.#channel = channel;
    this.#running = running;
    channel.onAnswer = (line) => this.#settle(line);
  }

  /** @param {boolean} interrupted if so, nothing is rejected, since that would resume the cell */
  endCell(interrupted) {
    this.#made = 0;
    for (const { promise, reject } of interrupted ? [] : this.#waiting.values()) {
      promise.catch(() => {}); // Or the next cell's output would report it.
      reject(new ToolError("the cell ended before the answer came; await the call in its cell"));
    }
    this.#waiting.clear();
  }

  /**
   * @param {unknown} name
   * @param {unknown} args
   */
  call(name, args) {
    if (typeof name === "string") return this.#make({ name, arguments: args });
    return Promise.reject(new TypeError("a tool's name must be a string"));
  }

  list() {
    return this.#make({});
  }

  #refusal() {
    const request = this.#running();
    if (!request) return "tools can be called only while a cell runs";
    const { setup, tool_calls: limit } = request;
    if (setup) return "tools cannot be called through E2B's API, or on the e2b provider";
    if (!limit) return `calling tools from code is off (${SETTING})`;
    return this.#made < limit ? "" : `a cell may make ${limit} tool calls (${SETTING})`;
  }

  /** @param {object} fields */
  #make(fields) {
    const id = ++this.#lastId;
    let call;
    try {
      call = stringify({ id, ...fields });
      const refusal = this.#refusal();
      if (refusal) throw new ToolError(refusal);
      if (Buffer.byteLength(call) > CALL_MAX_BYTES)
        throw new ToolError(`the arguments are larger than ${CALL_MAX_BYTES >> 20} MiB`);
    } catch (error) {
      return Promise.reject(error);
    }
    this.#made++;
    const waiting = /** @type {Waiting} */ ({});
    waiting.promise = new Promise((resolve, reject) => {
      waiting.resolve = resolve;
      waiting.reject = reject;
    });
    this.#waiting.set(id, waiting);
    // Later, because SIGINT can end the cell's code anywhere, and so leave half a line.
    queueMicrotask(() => {
      if (!this.#waiting.has(id)) return;
      this.#channel.keepAlive(true);
      this.#channel.sendCall(call);
    });
    return waiting.promise;
  }

  /** @param {Buffer} line */
  #settle(line) {
    const [head, id, kind] = /^answer (\d+) (\w+) /.exec(line.toString("latin1", 0, 64)) ?? [""];
    const waiting = this.#waiting.get(Number(id));
    if (!waiting) return;
    this.#waiting.delete(Number(id));
    if (this.#waiting.size === 0) this.#channel.keepAlive(!this.#running()?.last);
    try {
      const value = parse(line.toString("utf8", head.length));
      if (kind === "error") throw new ToolError(value);
      waiting.resolve(value);
    } catch (error) {
      waiting.reject(error);
    }
  }
}

module.exports = { ToolCalls };
