// Strips types with esbuild, and maps positions in the result back to the TypeScript.
//
// The program is run directly: its JavaScript API would first start a worker thread, and then
// leave a process behind in the sandbox.
"use strict";

const { Buffer } = require("node:buffer");
const { spawnSync } = require("node:child_process");
const { SourceMap } = require("node:module");
const { ParseError } = require("./errors.js");
const { Interrupted } = require("./interrupt.js");
const { findEsbuild } = require("./system.js");

const { parse, stringify } = JSON;

const MAP_COMMENT = "//# sourceMappingURL=data:application/json;base64,";

/** @typedef {import("./errors.js").Position} Position */
/** @typedef {{code: string, original: (position: Position) => Position}} Stripped */

/**
 * @param {string} report what esbuild wrote to stderr
 * @param {string} source
 */
function errorFromReport(report, source) {
  const match = /\[ERROR\] (.*)\n\s*<stdin>:(\d+):(\d+):/.exec(report);
  if (!match) return new Error(`esbuild failed: ${report.trim()}`);
  const line = Number(match[2]);
  // esbuild counts columns in bytes.
  const before = Buffer.from(source.split("\n")[line - 1] ?? "").subarray(0, Number(match[3]));
  return new ParseError(match[1], { line, column: before.toString().length + 1 });
}

/**
 * @param {string} source
 * @param {boolean} keepImports
 * @returns {Stripped}
 */
function runEsbuild(source, keepImports) {
  const compilerOptions = {
    experimentalDecorators: true,
    preserveValueImports: keepImports,
    useDefineForClassFields: true,
  };
  const args = [
    "--loader=ts",
    "--charset=utf8",
    "--sourcemap=inline",
    "--sources-content=false",
    "--log-level=error",
    "--color=false",
    `--tsconfig-raw=${stringify({ compilerOptions })}`,
  ];
  const run = spawnSync(findEsbuild(), args, {
    input: source,
    encoding: "utf8",
    maxBuffer: Infinity,
    cwd: "/",
    env: { PATH: "/usr/local/bin:/usr/bin:/bin" },
  });
  if (run.signal === "SIGINT") throw new Interrupted();
  if (run.error) throw run.error;
  if (run.status !== 0) throw errorFromReport(run.stderr, source);

  const split = run.stdout.lastIndexOf(MAP_COMMENT);
  if (split < 0) return { code: run.stdout, original: (position) => position };
  const encodedMap = run.stdout.slice(split + MAP_COMMENT.length);
  /** @type {SourceMap | undefined} */
  let map;
  return {
    code: run.stdout.slice(0, split),
    original(position) {
      map ??= new SourceMap(parse(Buffer.from(encodedMap, "base64").toString()));
      const entry = map.findEntry(position.line - 1, position.column - 1);
      if (!("originalLine" in entry)) return position;
      return { line: entry.originalLine + 1, column: entry.originalColumn + 1 };
    },
  };
}

/**
 * @param {string} source
 * @param {boolean} keepImports whether imports that look unused stay, for later cells to use
 * @returns {Stripped}
 */
function stripTypes(source, keepImports) {
  // esbuild would read a cell such as `{a: 1}` as a block.
  if (source.trimStart().startsWith("{") && /\};?$/.test(source.trimEnd())) {
    try {
      const object = runEsbuild(`(\n${source.trimEnd().replace(/;$/, "")}\n)`, keepImports);
      return {
        code: object.code,
        original(position) {
          const { line, column } = object.original(position);
          return { line: line - 1, column };
        },
      };
    } catch (error) {
      if (!(error instanceof ParseError)) throw error;
    }
  }
  return runEsbuild(source, keepImports);
}

module.exports = { stripTypes };
