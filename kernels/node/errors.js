// What the user is told about an error: stacks of their own frames, at the places they wrote.
"use strict";

const { inspect, types } = require("node:util");
const { Interrupted } = require("./interrupt.js");

const { Error, String, SyntaxError } = globalThis;

const EXCERPT_RADIUS = 60;

/** @typedef {{line: number, column: number}} Position Both count from 1. */
/** @typedef {import("./channel.js").Failure} Failure */

/** A syntax error found on the way to V8, before it is given a file name and an excerpt. */
class ParseError extends Error {
  /**
   * @param {string} message
   * @param {Position} position
   */
  constructor(message, position) {
    super(message);
    this.position = position;
  }
}

/**
 * @param {string} message
 * @param {string} label
 * @param {string} source
 * @param {Position} position
 */
function syntaxError(message, label, source, { line, column }) {
  const from = Math.max(0, column - 1 - EXCERPT_RADIUS);
  const text = source.split(/\r\n|[\n\r\u2028\u2029]/)[line - 1] ?? "";
  const excerpt = text.slice(from, column + EXCERPT_RADIUS).replaceAll("\t", " ");
  const caret = "^".padStart(column - from);
  const error = new SyntaxError(`${message} (${line}:${column})`);
  error.stack = `${error}\n    at ${label}:${line}:${column}\n\n${excerpt}\n${caret}`;
  return error;
}

/** Formats every stack in the process, so those that a cell prints itself are right too. */
class StackFormatter {
  /** @type {Map<string, (line: number, offset: number) => string>} */
  #locators = new Map();

  install() {
    // Where Node exposes its formatter, that is what puts an error's code in the heading.
    const standard = Error.prepareStackTrace;
    Error.prepareStackTrace = (error, frames) => {
      let stack = standard ? standard(error, []) : Error.prototype.toString.call(error);
      for (const frame of userFrames(frames)) stack += `\n    at ${this.#format(frame)}`;
      return stack;
    };
  }

  /**
   * @param {string} path the name under which rewritten code was compiled
   * @param {(line: number, offset: number) => string} locate gives the user's `file:line:column`
   */
  register(path, locate) {
    this.#locators.set(path, locate);
  }

  /** @param {NodeJS.CallSite} frame */
  #format(frame) {
    const path = frame.getFileName() ?? "";
    const line = frame.getLineNumber();
    const locate = this.#locators.get(path);
    if (!locate || !line) return String(frame);
    const compiled = `${path}:${line}:${frame.getColumnNumber()}`;
    return String(frame).replace(compiled, () => locate(line, frame.getPosition()));
  }
}

/**
 * Drops the frames of Node and the kernel, and of built-ins (which have no file) that they called.
 * @param {NodeJS.CallSite[]} frames innermost first
 */
function userFrames(frames) {
  const kept = [];
  let hidden = false;
  for (let index = frames.length - 1; index >= 0; index--) {
    const file = frames[index].getFileName();
    if (file) hidden = file.startsWith("node:") || file.startsWith(`${__dirname}/`);
    if (!hidden) kept.unshift(frames[index]);
  }
  return kept;
}

/**
 * @param {string} name
 * @param {string} value
 * @returns {Failure}
 */
function plainFailure(name, value) {
  return { name, value, traceback: `${name}: ${value}` };
}

/**
 * Describes anything that can be thrown, and never throws itself.
 * @param {unknown} thrown
 * @returns {Failure}
 */
function describe(thrown) {
  try {
    if (thrown instanceof Interrupted) return plainFailure("Interrupted", "The cell was stopped");
    if (!types.isNativeError(thrown) && !(thrown instanceof Error)) {
      return plainFailure("Uncaught", typeof thrown === "string" ? thrown : inspect(thrown));
    }
    // Unlike the bare stack, inspect shows the cause and properties such as `code`.
    return { name: String(thrown.name), value: String(thrown.message), traceback: inspect(thrown) };
  } catch {
    return plainFailure("Uncaught", "A value was thrown that cannot be shown");
  }
}

module.exports = { ParseError, StackFormatter, describe, plainFailure, syntaxError };
