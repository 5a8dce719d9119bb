// A session's files: a folder's entries, or the start of a file.

import { explain, joinPath, latestOnly, pieces, send } from "./api.mjs";
import { byId, el, empty, fill, foreign, problem, table } from "./dom.mjs";
import { count, moment, size } from "./format.mjs";
import { picture, textBlock } from "./output.mjs";

const TEXT_MAX_BYTES = 64 << 10;
const PICTURE_MAX_BYTES = 8 << 20;
const DOWNLOAD_MAX_BYTES = 512 << 20; // it passes through the browser's memory

const begin = latestOnly();

/**
 * @param {string} session its owner and name, encoded
 * @param {string[]} path
 * @param {string} text
 */
export function fileLink(session, path, text) {
  const href = path.length ? `#session/${session}/${joinPath(path)}` : `#session/${session}`;
  return el("a", { href }, foreign(text));
}

/**
 * @param {string} session
 * @param {string[]} path
 */
function trailOf(session, path) {
  const steps = path.flatMap((name, i) => [" / ", fileLink(session, path.slice(0, i + 1), name)]);
  return el("nav", { "aria-label": "Path" }, fileLink(session, [], "/home/user"), ...steps);
}

/**
 * @param {string} session
 * @param {string[]} path
 * @param {{entries: Entry[], truncated: boolean}} listing
 */
function folderOf(session, path, { entries, truncated }) {
  if (!entries.length) return [empty("This folder is empty.")];
  const isFolder = (/** @type {Entry} */ entry) => entry.type === "folder";
  entries.sort((a, b) => Number(isFolder(b)) - Number(isFolder(a)));
  const rows = entries.map((entry) => {
    const label = entry.name + (isFolder(entry) ? "/" : "");
    const name = entry.escaped_name
      ? foreign(entry.escaped_name)
      : fileLink(session, [...path, entry.name], label);
    const target = entry.target && el("span", { class: "hint" }, " → ", foreign(entry.target));
    return [
      el("span", {}, name, target),
      entry.type === "file" && size(entry.size),
      moment(entry.modified * 1000),
    ];
  });
  return [
    table([["Name"], ["Size", "number"], ["Modified", "number minor"]], rows),
    truncated && empty(`Only the first ${count(entries.length)} entries are listed.`),
  ];
}

/**
 * @param {Response} response
 * @param {number} limit
 */
async function startOf(response, limit) {
  const parts = [];
  let length = 0;
  for await (const piece of pieces(response)) {
    parts.push(piece);
    if ((length += piece.length) >= limit) break;
  }
  return new Uint8Array(await new Blob(parts).slice(0, limit).arrayBuffer());
}

/**
 * @param {Response} response
 * @param {string} name
 * @param {number} length
 */
async function previewOf(response, name, length) {
  const ending = /\.(png|jpe?g|gif|webp)$/i.exec(name)?.[1].toLowerCase();
  if (ending && length <= PICTURE_MAX_BYTES) {
    const bytes = await startOf(response, PICTURE_MAX_BYTES);
    const base64 = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
    return [picture(ending.replace("jpg", "jpeg"), base64, name)];
  }
  const bytes = await startOf(response, TEXT_MAX_BYTES);
  if (!bytes.length) return [empty("This file is empty.")];
  if (bytes.includes(0)) return [empty("This file is not text.")];
  const rest = length > bytes.length && empty(`This is the first ${size(bytes.length)}.`);
  // In a cell's output a lone CR redraws the line. In a file it may be how every line ends.
  return [textBlock(new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n")), rest];
}

/**
 * @param {string} url
 * @param {string} name
 * @param {number} length
 */
function downloadButton(url, name, length) {
  if (length > DOWNLOAD_MAX_BYTES)
    return empty(`At ${size(length)}, it is too large to download here.`);
  const button = el("button", {}, `Download (${size(length)})`);
  button.addEventListener("click", async () => {
    try {
      // A blob has this page's origin, so it must never have a type that a browser would run.
      const blob = new Blob([await (await send(url)).blob()], { type: "application/octet-stream" });
      const href = URL.createObjectURL(blob);
      el("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      button.after(problem(explain(error)));
    }
  });
  return el("div", { class: "row" }, button);
}

/**
 * @param {string} session
 * @param {string[]} path
 */
async function contentOf(session, path) {
  const url = `v1/admin/sessions/${session}/files/${joinPath(path)}`;
  const response = await send(url);
  if (!response.headers.has("Berth-Mode")) return folderOf(session, path, await response.json());
  const name = path.at(-1) ?? "";
  const length = Number(response.headers.get("Content-Length"));
  return [...(await previewOf(response, name, length)), downloadButton(url, name, length)];
}

/**
 * @param {string} session
 * @param {string[]} path
 * @param {boolean} takeFocus because the link that had it is about to go
 */
export async function showFiles(session, path, takeFocus) {
  const isLatest = begin();
  const content = await contentOf(session, path).catch((error) => [problem(explain(error))]);
  if (!isLatest()) return;
  fill(byId("files"), trailOf(session, path), ...content);
  if (takeFocus) byId("files").focus();
}
