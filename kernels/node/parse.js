// Parses a cell: a script that may also await, import, export and return at its top level.
"use strict";

const { ParseError } = require("./errors.js");
const { loadAcorn } = require("./system.js");

const acorn = loadAcorn();

/** @type {import("acorn").Options} */
const OPTIONS = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowImportExportEverywhere: true,
  allowReturnOutsideFunction: true,
};

/** Acorn's types leave out the methods that plugins override. @type {any} */
const Parser = acorn.Parser;

/** Lets through syntax that Node knows and a distribution's older acorn does not. */
class CellParser extends Parser {
  // V8 checks regular expressions when it compiles the cell.
  validateRegExpFlags() {}
  validateRegExpPattern() {}

  /** @param {import("acorn").ImportDeclaration} node */
  parseImport(node) {
    this.inImport = true;
    const parsed = super.parseImport(node);
    this.inImport = false;
    return parsed;
  }

  /** Skips the attributes in `import data from "./data.json" with { type: "json" }`. */
  semicolon() {
    const isKeyword = this.value === "with" || this.value === "assert";
    if (this.inImport && isKeyword && !this.canInsertSemicolon()) {
      this.next();
      this.parseObj(false);
    }
    super.semicolon();
  }

  /**
   * Allows a second argument.
   * @param {import("acorn").ImportExpression} node
   */
  parseDynamicImport(node) {
    this.next();
    node.source = this.parseMaybeAssign();
    this.eat(acorn.tokTypes.comma);
    this.parseExprList(acorn.tokTypes.parenR, true);
    return this.finishNode(node, "ImportExpression");
  }
}
const parser = /** @type {typeof acorn.Parser} */ (/** @type {unknown} */ (CellParser));

/**
 * Reads a cell such as `{a: 1}` as the object that its author meant, not as a block.
 * @param {string} code
 * @returns {import("acorn").Program | undefined}
 */
function parseAsObject(code) {
  if (!code.trimStart().startsWith("{")) return undefined;
  let expression;
  try {
    expression = parser.parseExpressionAt(code, 0, OPTIONS);
  } catch {
    return undefined;
  }
  const { start, end, type } = expression;
  const rest = code.slice(end).trim();
  if (type !== "ObjectExpression" || !/^;?\s*(\/\/.*)?$/.test(rest)) return undefined;
  /** @type {import("acorn").ExpressionStatement} */
  const statement = { type: "ExpressionStatement", start, end, expression };
  return { type: "Program", sourceType: "script", start, end, body: [statement] };
}

/**
 * @param {string} code
 * @returns {import("acorn").Program}
 * @throws {ParseError}
 */
function parse(code) {
  try {
    return parseAsObject(code) ?? parser.parse(code, OPTIONS);
  } catch (error) {
    const { message, loc } = /** @type {Error & {loc?: import("acorn").Position}} */ (error);
    if (!loc) throw error;
    const position = { line: loc.line, column: loc.column + 1 };
    throw new ParseError(message.replace(/ \(\d+:\d+\)$/, ""), position);
  }
}

module.exports = { parse };
