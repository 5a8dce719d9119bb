// Takes cells from the guest, decides when each is over, and answers each with one `done`.
"use strict";

const { Buffer } = require("node:buffer");
const { setImmediate } = require("node:timers");
const { inspect, types } = require("node:util");
const { Cell } = require("./cell.js");
const { StackFormatter, describe, plainFailure } = require("./errors.js");
const { Interrupted, interruptibly } = require("./interrupt.js");
const { writeAll } = require("./io.js");
const { Scope } = require("./scope.js");
const { StandardStream } = require("./stdio.js");

// Taken now, because a cell may replace the globals.
const { Number, Promise, process } = globalThis;
const { entries } = Object;

const STDOUT_FD = 1;
const STDERR_FD = 2;

/** @typedef {import("./channel.js").Failure} Failure */
/** @typedef {import("./channel.js").Request} Request */

/**
 * @typedef {object} Run A cell between its request and its `done`.
 * @property {Request} request
 * @property {Cell} cell
 * @property {boolean} last
 * @property {boolean} reachedEnd its last statement has run
 * @property {boolean} [drained] the event loop ran out of work
 * @property {() => void} restoreEnvironment
 */

/**
 * @param {Record<string, string>} variables
 * @returns {() => void} puts back what was there
 */
function overrideEnvironment(variables) {
  const saved = entries(variables).map(([name, value]) => {
    const before = process.env[name];
    process.env[name] = value;
    return { name, before };
  });
  return () => {
    for (const { name, before } of saved) {
      if (before === undefined) delete process.env[name];
      else process.env[name] = before;
    }
  };
}

class Kernel {
  #channel;
  #scope = new Scope();
  #stacks = new StackFormatter();
  #streams = [new StandardStream("stdout", STDOUT_FD), new StandardStream("stderr", STDERR_FD)];
  #cellCount = 0;
  /** @type {Record<string, string>} what was added to the environment before any cell */
  #given = {};
  /** @type {Run | undefined} */
  #current;
  /** @type {import("./checkpoints.js").Checkpoints | undefined} */
  #checkpoints;
  /** @type {import("./tools.js").ToolCalls | undefined} */
  #toolCalls;

  /** @param {import("./channel.js").Channel} channel */
  constructor(channel) {
    this.#channel = channel;
  }

  start() {
    this.#stacks.install();
    this.#offerTools();
    process.on("SIGINT", () => this.#current && this.#fail(this.#current, new Interrupted()));
    // Node also raises here the rejections that nothing handles.
    process.on("uncaughtException", (error) => this.#onUncaught(error));
    this.#channel.sendReady();
    const first = this.#channel.receiveBlocking();
    if (first.setup) this.#setUp(first.setup);
    this.#accept(first);
  }

  /**
   * The global object inherits `tools`. So it is no variable and is not saved, and a variable of
   * that name hides it and is like any other.
   */
  #offerTools() {
    const calls = () => {
      const { ToolCalls } = require("./tools.js");
      return (this.#toolCalls ??= new ToolCalls(this.#channel, () => this.#current?.request));
    };
    const value = {
      call: (/** @type {unknown} */ name, args = {}) => calls().call(name, args),
      list: () => calls().list(),
    };
    const property = { value, writable: true, configurable: true };
    Object.defineProperty(Object.getPrototypeOf(globalThis), "tools", property);
  }

  /** @param {NonNullable<Request["setup"]>} setup */
  #setUp({ cwd, env }) {
    this.#given = env;
    overrideEnvironment(env);
    try {
      process.chdir(cwd);
    } catch {
      writeAll(STDERR_FD, Buffer.from(`[berth] ${cwd} cannot be entered\n`));
    }
  }

  /** @param {Request} request */
  #accept(request) {
    // A turn of the loop first delivers any SIGINT that came while idle: it is not for this cell.
    setImmediate(() => ("op" in request ? this.#operate(request) : this.#execute(request)));
  }

  /** @param {any} request for a checkpoint or a restore */
  async #operate(request) {
    this.#channel.keepAlive(true);
    try {
      this.#checkpoints ??= new (require("./checkpoints.js").Checkpoints)(this.#scope, this.#given);
      const report = await this.#checkpoints.answer(request);
      this.#cellCount = Math.max(this.#cellCount, this.#checkpoints.cellCount);
      if (report) this.#channel.sendReport(report);
      else this.#channel.sendDone(undefined, 0);
    } catch (error) {
      this.#channel.sendDone(describe(error), 0);
    }
    this.#channel.receive((next) => this.#accept(next));
  }

  /** @param {Request} request */
  async #execute(request) {
    const cell = new Cell(request, ++this.#cellCount, this.#scope, this.#stacks);
    const restoreEnvironment = overrideEnvironment(request.env ?? {});
    const last = request.last === true;
    const run = { request, cell, last, reachedEnd: false, restoreEnvironment };
    this.#current = run;
    process.argv = [process.execPath, cell.path, ...(request.args ?? [])];
    this.#channel.keepAlive(!run.last);
    if (run.last) this.#finishWhenDrained(run);

    try {
      let { value } = await cell.run();
      run.reachedEnd = true;
      // Not any thenable: to await a query builder or the like would run it.
      // Nor in a script with its own handler for rejections, which would never hear of this one.
      const handled = run.last && process.listenerCount("unhandledRejection") > 0;
      if (types.isPromise(value)) value = handled ? undefined : await value;
      if (this.#current !== run) return;
      if (value !== undefined) this.#channel.sendResult(interruptibly(() => inspect(value)));
    } catch (error) {
      return this.#fail(run, error);
    }
    if (run.last) return;
    // Node reports unhandled rejections between turns, and this cell's belong in its own output.
    await new Promise((resolve) => setImmediate(resolve));
    this.#finish(run, undefined);
  }

  /**
   * Lets Node decide that the script is over, and steps in as it is about to exit.
   * @param {Run} run
   */
  #finishWhenDrained(run) {
    process.on("beforeExit", () => (run.drained = true));
    process.prependOnceListener("exit", () => {
      if (!run.drained) return; // The cell called process.exit(), or has failed.
      const stuck = plainFailure("Error", "A top-level await is waiting, but nothing is running");
      this.#finish(run, this.#runExitListeners(0) ?? (run.reachedEnd ? undefined : stuck));
    });
  }

  /**
   * Runs them ahead of Node, so that their output comes before `done`.
   * @param {number} defaultCode
   * @returns {Failure | undefined}
   */
  #runExitListeners(defaultCode) {
    const listeners = process.listeners("exit");
    process.removeAllListeners("exit");
    const code = Number(process.exitCode) || defaultCode;
    try {
      for (const listener of listeners) interruptibly(() => listener.call(process, code));
      return undefined;
    } catch (error) {
      return describe(error);
    }
  }

  /** @param {unknown} error */
  #onUncaught(error) {
    if (process.listenerCount("uncaughtException") > 1) return; // The user handles them.
    if (this.#current?.last) return this.#fail(this.#current, error);
    writeAll(STDERR_FD, Buffer.from(`${describe(error).traceback}\n`));
  }

  /**
   * @param {Run} run
   * @param {unknown} error
   */
  #fail(run, error) {
    if (this.#current !== run) return;
    run.drained = false;
    const failure = describe(error);
    if (run.last && failure.name !== "Interrupted") this.#runExitListeners(1);
    this.#finish(run, failure);
  }

  /**
   * @param {Run} run
   * @param {Failure | undefined} failure
   */
  #finish(run, failure) {
    if (this.#current !== run) return;
    this.#current = undefined;
    run.cell.abandon();
    this.#toolCalls?.endCell(failure?.name === "Interrupted");
    run.restoreEnvironment();
    for (const stream of this.#streams) stream.reset();
    this.#channel.sendDone(failure, Number(process.exitCode) | 0);
    process.exitCode = undefined;

    if (!run.last) return this.#channel.receive((request) => this.#accept(request));
    // Nothing of a finished script may run again, yet an exit could reach the guest before `done`
    // does and be taken for a crash. So the kernel stands still until the guest hangs up.
    process.removeAllListeners("exit");
    for (;;) this.#channel.receiveBlocking();
  }
}

module.exports = { Kernel };
