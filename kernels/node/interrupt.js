// Lets SIGINT break into synchronous code, which a signal listener cannot do.
"use strict";

const { Script } = require("node:vm");

const { process } = globalThis;

// A script sees only globals, and no variable can have this name.
const SLOT = "berth:interruptible";
/** @type {{action?: () => unknown}} */
const slot = {};
Object.defineProperty(globalThis, SLOT, { value: slot });
const callAction = new Script(`(0, this["${SLOT}"].action)()`, { filename: __filename });

class Interrupted extends Error {}

/** @returns {NodeJS.SignalsListener[]} */
function takeSigintListeners() {
  const listeners = /** @type {NodeJS.SignalsListener[]} */ (process.rawListeners("SIGINT"));
  process.removeAllListeners("SIGINT");
  return listeners;
}

/**
 * Calls `action`, and throws Interrupted if SIGINT arrives before it returns.
 * @template T
 * @param {() => T} action
 * @returns {T}
 */
function interruptibly(action) {
  // vm leaves SIGINT fatal, and Node installs its handler only for a signal's first listener. vm
  // allows for that by setting listeners aside, but overlooks those that `action` adds.
  const listeners = takeSigintListeners();
  slot.action = action;
  try {
    return callAction.runInThisContext({ breakOnSigint: true, displayErrors: false });
  } catch (error) {
    const code = /** @type {NodeJS.ErrnoException | undefined} */ (error)?.code;
    throw code === "ERR_SCRIPT_EXECUTION_INTERRUPTED" ? new Interrupted() : error;
  } finally {
    slot.action = undefined;
    for (const listener of listeners.concat(takeSigintListeners())) process.on("SIGINT", listener);
  }
}

module.exports = { Interrupted, interruptibly };
