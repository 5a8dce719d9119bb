// Showing what came from a sandbox: as text, as a picture, or inside a frame that can do nothing.

import { el } from "./dom.mjs";
import { plain } from "./format.mjs";

/**
 * It can scroll, so the keyboard must be able to reach it.
 * @param {string} text
 * @param {string} [kind]
 */
export const textBlock = (text, kind = "") => el("pre", { class: kind, tabindex: 0 }, plain(text));

/**
 * @param {string} format one of pixels, never SVG
 * @param {string} base64
 * @param {string} alt
 */
export const picture = (format, base64, alt) =>
  el("img", { class: "picture", src: `data:image/${format};base64,${base64}`, alt });

/**
 * The frame's sandbox and policy stop scripts and requests. They do not stop a browser from
 * connecting ahead for a link or a frame, so those go before the markup enters the document.
 * @param {Document} inner
 * @param {string} markup
 */
function inert(inner, markup) {
  const template = inner.createElement("template");
  template.innerHTML = markup;
  const { content } = template;
  for (const one of content.querySelectorAll(
    "script, link, meta, base, iframe, object, embed, set, animate",
  ))
    one.remove();
  for (const link of content.querySelectorAll("a, area"))
    for (const name of ["href", "xlink:href"]) link.removeAttribute(name);
  return content;
}

/**
 * "allow-same-origin" lets the page fill and measure it. With "allow-scripts" it would be no sandbox.
 * @param {string} markup
 */
function framed(markup) {
  const frame = el("iframe", {
    sandbox: "allow-same-origin",
    src: "admin/frame.html",
    title: "Result",
  });
  frame.addEventListener("load", () => {
    const inner = frame.contentDocument;
    if (!inner) return frame.replaceWith(textBlock(markup));
    inner.body.replaceChildren(inert(inner, markup));
    const fit = () => {
      const scrollbar = frame.clientHeight - inner.documentElement.clientHeight;
      frame.style.height = `${inner.body.offsetHeight + scrollbar + 1}px`;
    };
    new ResizeObserver(fit).observe(inner.body);
    fit();
  });
  return frame;
}

/**
 * The richest form that a result has.
 * @param {Result} result
 */
export function resultOf({ png, jpeg, svg, html, markdown, json, text }) {
  if (png) return picture("png", png, text ?? "Picture");
  if (jpeg) return picture("jpeg", jpeg, text ?? "Picture");
  const markup = svg ?? html;
  return markup ? framed(markup) : textBlock(markdown ?? json ?? text ?? "");
}
