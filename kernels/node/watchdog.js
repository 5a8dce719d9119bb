// Cuts off the user's code when it hangs while a value is saved or loaded.
"use strict";

const { clearTimeout, setTimeout } = require("node:timers");
const { Script, createContext } = require("node:vm");
const { Worker, isMainThread, workerData } = require("node:worker_threads");
const { NotKept } = require("./losses.js");

const { now } = Date;

// For what has hung before, and for everything once the time is used up.
const BRIEF_MS = 100;
const STUCK_AFTER_MS = 50;

/** @type {{action?: () => unknown}} */
const slot = createContext({});
const callAction = new Script("action()", { filename: __filename });

class CutOff extends NotKept {}

/** A call may take a third of what is left of the time, so several can hang and leave some over. */
class Watchdog {
  #end;
  #doing;

  /**
   * @param {number} seconds
   * @param {"saving" | "loading"} doing
   */
  constructor(seconds, doing) {
    this.#end = now() + seconds * 700;
    this.#doing = doing;
  }

  #allowance() {
    return Math.ceil(Math.max(BRIEF_MS, (this.#end - now()) / 3));
  }

  #cutOff() {
    return new CutOff(`${this.#doing} it took too long`);
  }

  /**
   * @template T
   * @param {() => T} action
   * @returns {T}
   */
  call(action, briefly = false) {
    slot.action = action;
    try {
      const timeout = briefly ? BRIEF_MS : this.#allowance();
      return callAction.runInContext(slot, { timeout, displayErrors: false });
    } catch (error) {
      const code = /** @type {NodeJS.ErrnoException | undefined} */ (error)?.code;
      throw code === "ERR_SCRIPT_EXECUTION_TIMEOUT" ? this.#cutOff() : error;
    } finally {
      slot.action = undefined;
    }
  }

  /**
   * For an import, whose code the event loop runs. If that loops, only another thread can stop it.
   * @template T
   * @param {() => Promise<T>} action
   * @returns {Promise<T>}
   */
  async wait(action) {
    const allowance = this.#allowance();
    const over = new Int32Array(new SharedArrayBuffer(4));
    const workerData = { over, deadline: now() + allowance + STUCK_AFTER_MS };
    try {
      const options = { workerData, stdout: true, stderr: true, env: {} };
      new Worker(__filename, options).on("error", () => {}).unref();
    } catch {
      // Out of threads. The import is still worth trying.
    }
    let timer;
    /** @type {Promise<never>} */
    const late = new Promise((_, reject) => {
      timer = setTimeout(() => reject(this.#cutOff()), allowance);
    });
    try {
      return await Promise.race([action(), late]);
    } finally {
      clearTimeout(timer);
      Atomics.store(over, 0, 1);
      Atomics.notify(over, 0);
    }
  }
}

/** @param {{over: Int32Array, deadline: number}} watch */
function stopMainThreadIfStuck({ over, deadline }) {
  if (Atomics.wait(over, 0, 0, Math.max(deadline - now(), 0)) !== "timed-out") return;
  const session = new (require("node:inspector").Session)();
  session.connectToMainThread();
  session.post("Runtime.terminateExecution");
  Atomics.wait(over, 0, 0);
  session.disconnect();
}

if (!isMainThread) stopMainThreadIfStuck(workerData);

module.exports = { CutOff, Watchdog };
