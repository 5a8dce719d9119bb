// Finds the distribution's acorn and esbuild. The user's folder is never searched: a package
// installed there must not change how cells are read.
"use strict";

const { existsSync } = require("node:fs");

const LIBRARY_FOLDERS = [
  "/usr/share/nodejs",
  `/usr/lib/${process.arch === "arm64" ? "aarch64" : "x86_64"}-linux-gnu/nodejs`,
  "/usr/lib/node_modules",
  "/usr/local/lib/node_modules",
];

/**
 * @param {string[]} candidates
 * @param {string} name
 * @param {string} debianPackage
 */
function firstExisting(candidates, name, debianPackage) {
  const found = candidates.find((path) => existsSync(path));
  if (found) return found;
  throw new Error(
    `This cell needs ${name}, which the sandbox lacks. ` +
      `Install it on the host, or in the template's image: apt-get install ${debianPackage}`,
  );
}

/**
 * Names the file itself, which spares Node's resolver the reading of package.json.
 * @param {string} name
 * @param {string} file
 */
function requireAcornPackage(name, file) {
  const candidates = LIBRARY_FOLDERS.map((folder) => `${folder}/${name}/${file}`);
  return require(firstExisting(candidates, name, "node-acorn"));
}

/** @returns {typeof import("acorn")} */
function loadAcorn() {
  return requireAcornPackage("acorn", "dist/acorn.js");
}

/** @returns {typeof import("acorn-walk")} */
function loadAcornWalk() {
  return requireAcornPackage("acorn-walk", "dist/walk.js");
}

/** The path of the esbuild program. */
function findEsbuild() {
  const packaged = LIBRARY_FOLDERS.map((folder) => `${folder}/esbuild/bin/esbuild`);
  const candidates = ["/usr/bin/esbuild", "/usr/local/bin/esbuild", ...packaged];
  return firstExisting(candidates, "esbuild", "esbuild");
}

module.exports = { findEsbuild, loadAcorn, loadAcornWalk };
