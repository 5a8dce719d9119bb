// Numbers, times and sizes as people read them.

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} value */
const rounded = (value) => count(Number(value.toPrecision(value < 10 ? 2 : 3)));

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds === 0) return "0";
  if (seconds < 0.001) return `${rounded(seconds * 1e6)} µs`;
  return seconds < 1 ? `${rounded(seconds * 1000)} ms` : `${rounded(seconds)} s`;
}

/** @param {number} bytes */
export function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${power ? rounded(bytes / 1024 ** power) : bytes} ${units[power]}`;
}

/** @param {number} milliseconds since 1970 */
export const clock = (milliseconds) => new Date(milliseconds).toLocaleTimeString();

/** @param {number} milliseconds since 1970 */
export const moment = (milliseconds) =>
  new Date(milliseconds).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * A code or a message of the API, made to stand at the start of a line.
 * @param {string} text
 */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} code */
export const words = (code) => capital(code.replaceAll("_", " "));

// eslint-disable-next-line no-control-regex
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;

/**
 * Output without a terminal's escape codes, and with only the last state of a progress bar.
 * @param {string} text
 */
export function plain(text) {
  const lines = text.replace(ESCAPES, "").split("\n");
  return lines.map((line) => line.split("\r").filter(Boolean).at(-1) ?? "").join("\n");
}
