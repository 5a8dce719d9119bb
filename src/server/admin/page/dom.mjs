// Making elements. A string always becomes a text node: nothing here parses markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [type]
 * @returns {T}
 */
export function byId(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof (type ?? HTMLElement))) throw new Error(`the page lacks #${id}`);
  return /** @type {T} */ (found);
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children) if (child) parent.append(child);
}

/**
 * @template {Element} T
 * @param {T} made
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function build(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  fill(made, ...children);
  return made;
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * For a live region, which would be read out again at each poll.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fillIfChanged(parent, ...children) {
  const next = el("div", {}, ...children);
  if (next.textContent !== parent.textContent) fill(parent, ...next.childNodes);
}

/**
 * Somebody's text, whose direction must not spill into what is around it.
 * @param {string} text
 */
export const foreign = (text) => el("bdi", {}, text);

/** @param {string} text */
export const empty = (text) => el("p", { class: "empty" }, text);

/** @param {string} text */
export const problem = (text) => el("p", { class: "notice bad", role: "alert" }, text);

/**
 * @param {string} text
 * @param {string} [tone]
 */
export const badge = (text, tone = "") => el("span", { class: `badge ${tone}` }, text);

/**
 * @param {[title: string, classes?: string][]} columns "number" aligns; "minor" is not for phones
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const style = (/** @type {number} */ i) => ({ class: columns[i][1] ?? "" });
  const head = columns.map(([title], i) => el("th", { scope: "col", ...style(i) }, title));
  const body = rows.map((row) => el("tr", {}, ...row.map((cell, i) => el("td", style(i), cell))));
  return el("table", {}, el("thead", {}, el("tr", {}, ...head)), el("tbody", {}, ...body));
}

/** @param {[Child, Child][]} pairs */
export function terms(pairs) {
  return pairs.map(([term, value]) => el("div", {}, el("dt", {}, term), el("dd", {}, value)));
}
