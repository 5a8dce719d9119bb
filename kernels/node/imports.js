// Loads what a cell's import declarations name.
"use strict";

const { isAbsolute } = require("node:path");
const { pathToFileURL } = require("node:url");

/**
 * @typedef {object} Loaders Both resolve from the cell's folder.
 * @property {NodeJS.Require} require
 * @property {(specifier: string) => Promise<Record<string, any>>} import
 */

/**
 * Paths are resolved as by require(), because TypeScript's authors leave out extensions. So is
 * JSON loaded, for which each version of Node demands different attributes.
 * @param {string} specifier
 * @param {Loaders} loaders
 * @returns {Promise<Record<string, any>>}
 */
async function loadNamespace(specifier, loaders) {
  if (specifier.endsWith(".json")) return { default: loaders.require(specifier) };
  if (!specifier.startsWith(".") && !isAbsolute(specifier)) return loaders.import(specifier);
  let path;
  try {
    path = loaders.require.resolve(specifier);
  } catch {
    return loaders.import(specifier);
  }
  return loaders.import(pathToFileURL(path).href);
}

/**
 * The values that one declaration binds, in order.
 * @param {import("./rewrite.js").Import} declaration
 * @param {Loaders} loaders
 * @param {boolean} mayBeTypes a name that the module lacks may be that of a type, so is no error
 * @returns {Promise<unknown[]>}
 */
async function loadImport({ specifier, names }, loaders, mayBeTypes) {
  const namespace = await loadNamespace(specifier, loaders);
  return names.map((name) => {
    if (name === null) return namespace;
    if (name in namespace) return namespace[name];
    // Node finds a CommonJS module's names by reading its source, and misses the computed ones.
    if (name in Object(namespace.default)) return namespace.default[name];
    if (mayBeTypes) return undefined;
    throw new SyntaxError(
      `The requested module '${specifier}' does not provide an export named '${name}'`,
    );
  });
}

module.exports = { loadImport, loadNamespace };
