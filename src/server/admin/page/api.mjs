// Calling the service with the admin's key.

import { capital } from "./format.mjs";

const STORED_AS = "berth-admin-key";
const PATIENCE_MS = 15_000;

class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export function explain(error) {
  if (!(error instanceof Refusal)) return "The service cannot be reached.";
  return /^\w*_/.test(error.message) ? `${error.message}.` : `${capital(error.message)}.`;
}

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof Refusal ? error.status : 0);

/**
 * A browser that blocks storage throws. The key then lasts until the page is left.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

let key = withStorage((storage) => storage.getItem(STORED_AS)) ?? "";

export const hasKey = () => key !== "";

/** @param {string} given "" forgets it */
export function keepKey(given) {
  key = given;
  withStorage((storage) => (key ? storage.setItem(STORED_AS, key) : storage.removeItem(STORED_AS)));
}

/** @typedef {{method?: string, body?: object, accept?: string, key?: string, signal?: AbortSignal}} Options */

/**
 * @param {string} path with no leading slash, so that a proxy's prefix is kept
 * @param {Options} options
 */
export async function send(path, options = {}) {
  const response = await fetch(path, {
    method: options.method,
    body: options.body && JSON.stringify(options.body),
    headers: { Authorization: `Bearer ${options.key ?? key}`, Accept: options.accept ?? "*/*" },
    signal: options.signal,
    cache: "no-store",
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  throw new Refusal(response.status, reply?.error?.message ?? `the answer was ${response.status}`);
}

/**
 * @param {string} path
 * @param {Options} options
 * @returns {Promise<any>}
 */
export async function ask(path, options = {}) {
  return (await send(path, { signal: AbortSignal.timeout(PATIENCE_MS), ...options })).json();
}

/**
 * The pieces of a body. Leaving the loop ends the transfer.
 * @param {Response} response
 */
export async function* pieces(response) {
  const reader = response.body?.getReader();
  if (!reader) return;
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } finally {
    reader.cancel().catch(() => {});
  }
}

/**
 * @param {Response} response
 * @returns {AsyncGenerator<RunEvent>}
 */
export async function* events(response) {
  const decoder = new TextDecoder();
  let unfinished = "";
  for await (const piece of pieces(response)) {
    const lines = decoder.decode(piece, { stream: true }).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line);
  }
}

/** @param {string[]} segments */
export const joinPath = (segments) => segments.map(encodeURIComponent).join("/");

/** Of calls made one after another, only the last may show its answer. */
export function latestOnly() {
  let latest = 0;
  return () => {
    const mine = ++latest;
    return () => mine === latest;
  };
}
