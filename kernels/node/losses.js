// What was not kept and why, and how that spreads from a value to those that hold it.
"use strict";

const { Buffer } = require("node:buffer");
const { types } = require("node:util");

const MAX_NAMES = 1000;
const MAX_NAME_BYTES = 200;
const MAX_NOTICES = 20;
const MAX_NOTICE_BYTES = 480;

/** Its message is the reason that the user is given. */
class NotKept extends Error {}

/**
 * @param {unknown} error
 * @param {"saving" | "loading"} doing
 */
function reasonFor(error, doing) {
  if (!types.isNativeError(error)) return `${doing} it failed`;
  // Not through a getter, which nothing would cut off here.
  const message = Object.getOwnPropertyDescriptor(error, "message")?.value;
  const text = typeof message === "string" ? message.split("\n")[0] : "";
  return error instanceof NotKept ? text : `${doing} it failed: ${text}`;
}

/** Which of the numbered values are incomplete. */
class Damage {
  /** @type {Map<number, string>} */
  reasons = new Map();
  /** @type {number[]} part, holder, part, holder... */
  #links = [];

  /**
   * @param {number} part
   * @param {number} holder
   */
  link(part, holder) {
    this.#links.push(part, holder);
  }

  /** Gives each holder of a damaged value that value's reason. Call once all are linked. */
  spread() {
    if (this.reasons.size === 0) return;
    /** @type {number[][]} */
    const holders = [];
    const links = this.#links;
    for (let at = 0; at < links.length; at += 2) (holders[links[at]] ??= []).push(links[at + 1]);
    // A Map's iterator also visits what is added on the way.
    for (const [part, reason] of this.reasons) {
      for (const holder of holders[part] ?? []) {
        if (!this.reasons.has(holder)) this.reasons.set(holder, reason);
      }
    }
  }
}

/**
 * @param {string} text
 * @param {number} limit
 */
const shorten = (text, limit) => Buffer.from(text.slice(0, limit)).toString("utf8", 0, limit);

/**
 * @param {[string, string][]} lost names and reasons
 * @param {string[]} otherNotices
 */
function report(lost, otherNotices) {
  const names = lost.slice(0, MAX_NAMES).map(([name]) => shorten(name, MAX_NAME_BYTES));
  const notices = [...otherNotices, ...names.map((n, i) => `${n} was not kept: ${lost[i][1]}`)];
  if (notices.length > MAX_NOTICES) {
    const more = otherNotices.length + lost.length - (MAX_NOTICES - 1);
    notices.splice(MAX_NOTICES - 1, Infinity, `${more} more names were not kept`);
  }
  return { lost: names, notices: notices.map((notice) => shorten(notice, MAX_NOTICE_BYTES)) };
}

module.exports = { Damage, NotKept, reasonFor, report };
