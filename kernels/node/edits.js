// Changes to a text that leave every line at its number, and the way back from the changed text.
"use strict";

/** @typedef {{start: number, end: number, text: string, rank: number}} Edit */

class Edits {
  #source;
  /** @type {Edit[]} Of those at one offset, the lowest rank comes first. */
  #edits = [];

  /** @param {string} source */
  constructor(source) {
    this.#source = source;
  }

  /**
   * @param {number} start
   * @param {number} end
   * @param {string} text
   */
  replace(start, end, text) {
    const lineBreaks = this.#source.slice(start, end).replace(/[^\n\r\u2028\u2029]+/g, "");
    this.#edits.push({ start, end, text: text + lineBreaks, rank: Number.MAX_SAFE_INTEGER });
  }

  /**
   * Surrounds a range. Where two ranges share an edge, the one that was wrapped first is outside.
   * @param {{start: number, end: number}} range
   * @param {string} before
   * @param {string} after
   */
  wrap({ start, end }, before, after) {
    const rank = this.#edits.length + 1;
    this.#edits.push({ start, end: start, text: before, rank });
    this.#edits.push({ start: end, end, text: after, rank: -rank });
  }

  /** The changed text. */
  apply() {
    this.#edits.sort((a, b) => a.start - b.start || a.rank - b.rank);
    let changed = "";
    let copied = 0;
    for (const { start, end, text } of this.#edits) {
      changed += this.#source.slice(copied, start) + text;
      copied = end;
    }
    return changed + this.#source.slice(copied);
  }

  /**
   * The source's column, counted from 1, for an offset in the text that `apply` returned.
   * @param {number} offset
   */
  originalColumn(offset) {
    let original = Math.max(offset, 0);
    for (const { start, end, text } of this.#edits) {
      if (original < start) break;
      if (original < start + text.length) {
        original = start;
        break;
      }
      original += end - start - text.length;
    }
    return original - this.#source.slice(0, original).lastIndexOf("\n");
  }
}

module.exports = { Edits };
