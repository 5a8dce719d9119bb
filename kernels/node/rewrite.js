// Turns a cell into the body of a function. Every line keeps its number.
//
// In every cell, imports are lifted out, `export` is dropped and the last expression is saved.
// A cell that others follow also has its top-level declarations turned into assignments, to
// variables that scope.js provides, so that they outlive it and can be declared again:
//
//   const { a } = f(), b = 2     0, { a } = f(), b = 2;
//   class C {}                   C = class C {};
//   function g() {}              function __berth_g() { g = function () {} }    (called first)
//   await p                      __berth.pass(yield [await p])                  (see cell.js)
//
// The last cell keeps its declarations, and with them exactly the meaning and speed of a script.
"use strict";

const { Edits } = require("./edits.js");
const { loadAcornWalk } = require("./system.js");

/** The name under which rewritten code finds its Hooks (cell.js). */
const HOOKS = "__berth";

const EXPORT_DEFAULT = /export(?:\s|\/\/.*|\/\*[^]*?\*\/)+default/y;

/** @typedef {import("acorn").Program["body"][number]} Statement */
/** @typedef {import("acorn").VariableDeclaration} VariableDeclaration */

/**
 * @typedef {object} Import
 * @property {string} specifier
 * @property {(string | null)[]} names the exports that it binds; null is the whole namespace
 * @property {number} start
 */

/**
 * @typedef {object} Rewritten
 * @property {string} prologue one line, to run before the body
 * @property {Edits} edits what makes the body of the cell's code
 * @property {Import[]} imports their values are expected in the hooks' `imported`, in order
 * @property {string[]} declared the variables that the body assigns and does not declare
 * @property {boolean} yields whether the body must be that of an async generator
 */

/**
 * @param {import("acorn").Pattern | null} pattern
 * @returns {string[]}
 */
function boundNames(pattern) {
  switch (pattern?.type) {
    case "Identifier":
      return [pattern.name];
    case "ObjectPattern":
      return pattern.properties.flatMap((p) => boundNames(p.type === "Property" ? p.value : p));
    case "ArrayPattern":
      return pattern.elements.flatMap(boundNames);
    case "AssignmentPattern":
      return boundNames(pattern.left);
    case "RestElement":
      return boundNames(pattern.argument);
    default:
      return [];
  }
}

/** @param {import("acorn").ImportDeclaration["specifiers"][number]} specifier */
function importedName(specifier) {
  if (specifier.type === "ImportNamespaceSpecifier") return null;
  if (specifier.type === "ImportDefaultSpecifier") return "default";
  const { imported } = specifier;
  return imported.type === "Identifier" ? imported.name : `${imported.value}`;
}

class Rewriter {
  #code;
  #persistent;
  #edits;
  #prologue = "";
  /** @type {Import[]} */
  #imports = [];
  /** @type {string[]} */
  #declared = [];
  #yields = false;

  /**
   * @param {string} code
   * @param {boolean} persistent
   */
  constructor(code, persistent) {
    this.#code = code;
    this.#persistent = persistent;
    this.#edits = new Edits(code);
  }

  /**
   * @param {import("acorn").Program} program
   * @returns {Rewritten}
   */
  rewrite(program) {
    const statements = program.body.filter((node) => node.type !== "EmptyStatement");
    if (statements.some((node) => "directive" in node && node.directive === "use strict")) {
      this.#prologue = '"use strict";';
    }
    const last = statements.at(-1);
    if (last?.type === "ExpressionStatement") this.#saveValue(last);
    for (const statement of statements) this.#topLevel(statement);
    if (this.#persistent) this.#outsideFunctions(program);
    if (/\bimport\s*\./.test(this.#code)) this.#importMeta(program);
    return {
      prologue: this.#prologue,
      edits: this.#edits,
      imports: this.#imports,
      declared: this.#declared,
      yields: this.#yields,
    };
  }

  /** @param {import("acorn").ExpressionStatement} node */
  #saveValue({ start, end }) {
    const expression = { start, end: this.#code[end - 1] === ";" ? end - 1 : end };
    // The comma keeps a function from being named after the property in stacks.
    this.#edits.wrap(expression, `${HOOKS}.value=(0,`, ")");
  }

  /**
   * @param {Statement} node
   * @returns {void}
   */
  #topLevel(node) {
    switch (node.type) {
      case "ImportDeclaration":
        return this.#import(node, node.source, node.specifiers);
      case "ExportAllDeclaration":
        return this.#import(node, node.source, []);
      case "ExportNamedDeclaration":
        return this.#exportNamed(node);
      case "ExportDefaultDeclaration":
        return this.#exportDefault(node);
      default:
        if (this.#persistent) this.#declaration(node);
    }
  }

  /**
   * @param {Statement} node
   * @param {import("acorn").Literal} source
   * @param {import("acorn").ImportDeclaration["specifiers"]} specifiers
   */
  #import({ start, end }, source, specifiers) {
    specifiers.forEach(({ local }, index) => {
      const value = `${HOOKS}.imported[${this.#imports.length}][${index}]`;
      this.#prologue += `${this.#persistent ? "" : "const "}${local.name}=${value};`;
      if (this.#persistent) this.#declared.push(local.name);
    });
    const names = specifiers.map(importedName);
    this.#imports.push({ specifier: `${source.value}`, names, start });
    this.#edits.replace(start, end, ";");
  }

  /** @param {import("acorn").ExportNamedDeclaration} node */
  #exportNamed(node) {
    if (node.source) return this.#import(node, node.source, []);
    this.#edits.replace(node.start, node.declaration?.start ?? node.end, ";");
    if (node.declaration) this.#topLevel(node.declaration);
  }

  /** @param {import("acorn").ExportDefaultDeclaration} node */
  #exportDefault(node) {
    const { declaration } = node;
    const declares =
      declaration.type === "FunctionDeclaration" || declaration.type === "ClassDeclaration";
    if (declares && declaration.id) {
      this.#edits.replace(node.start, declaration.start, ";");
      return this.#topLevel(declaration);
    }
    // The keywords are searched for because an expression's range leaves out its parentheses.
    EXPORT_DEFAULT.lastIndex = node.start;
    EXPORT_DEFAULT.test(this.#code);
    this.#edits.replace(node.start, EXPORT_DEFAULT.lastIndex, ";0,");
    this.#edits.wrap(node, "", ";");
  }

  /** @param {Statement} node */
  #declaration(node) {
    if (node.type === "FunctionDeclaration") {
      // Without its name, the function reaches itself through the variable, as a declared one does.
      const { name, start, end } = node.id;
      this.#edits.wrap(node, `function ${HOOKS}_${name}(){${name}=`, "}");
      this.#edits.replace(start, end, "");
      this.#prologue += `${HOOKS}_${name}();`;
      this.#declared.push(name);
    } else if (node.type === "ClassDeclaration") {
      this.#edits.wrap(node, `${node.id.name}=`, ";");
      this.#declared.push(node.id.name);
    } else if (node.type === "VariableDeclaration" && ["let", "const"].includes(node.kind)) {
      this.#edits.wrap(node, "", ";");
      this.#assignInstead(node, "0,");
      for (const each of node.declarations) if (!each.init) this.#edits.wrap(each, "", "=void 0");
    }
  }

  /**
   * @param {VariableDeclaration} node
   * @param {string} keyword its replacement; "0," makes an expression even of `{ a } = b`
   */
  #assignInstead(node, keyword) {
    this.#edits.replace(node.start, node.start + node.kind.length, keyword);
    for (const { id } of node.declarations) this.#declared.push(...boundNames(id));
  }

  /**
   * Rewrites what belongs to the top level however deep in blocks it is: `var` and `await`.
   * @param {import("acorn").Program} program
   */
  #outsideFunctions(program) {
    /** @type {Map<import("acorn").Node | null | undefined, string>} */
    const loopHeads = new Map();
    const walk = loadAcornWalk();
    const base = /** @type {Required<typeof walk.base>} */ (walk.base);
    walk.recursive(program, undefined, {
      Function() {},
      StaticBlock() {},
      ForStatement(node, state, visit) {
        loopHeads.set(node.init, "0,");
        base.ForStatement(node, state, visit);
      },
      ForInStatement(node, state, visit) {
        loopHeads.set(node.left, "");
        base.ForInStatement(node, state, visit);
      },
      ForOfStatement: (node, state, visit) => {
        loopHeads.set(node.left, "");
        if (node.await) this.#yieldAt(node.body, "{yield[];", "}");
        base.ForOfStatement(node, state, visit);
      },
      VariableDeclaration: (node, state, visit) => {
        if (node.kind === "var") {
          if (!loopHeads.has(node) && this.#code[node.end - 1] !== ";") {
            this.#edits.wrap(node, "", ";");
          }
          this.#assignInstead(node, loopHeads.get(node) ?? "0,");
          node.declarations.forEach((each) => this.#forgetEarlierEnum(each));
        }
        base.VariableDeclaration(node, state, visit);
      },
      ImportExpression: (node, state, visit) => {
        const literal = node.source.type === "Literal" && node.source.raw;
        if (literal) this.#edits.wrap(node, `${HOOKS}.noteImport(${literal},`, ")");
        base.ImportExpression(node, state, visit);
      },
      AwaitExpression: (node, state, visit) => {
        this.#yieldAt(node, `${HOOKS}.pass(yield[`, "])");
        base.AwaitExpression(node, state, visit);
      },
    });
  }

  /**
   * esbuild writes an enum as `var E = (...)(E || {})`, which would add to an earlier cell's.
   * @param {import("acorn").VariableDeclarator} node
   */
  #forgetEarlierEnum({ id, init }) {
    if (id.type !== "Identifier" || init?.type !== "CallExpression") return;
    const isEnum =
      init.callee.type === "ArrowFunctionExpression" &&
      this.#code.endsWith(`})(${id.name} || {})`, init.end);
    if (isEnum) this.#prologue += `${id.name}=void 0;`;
  }

  /**
   * @param {import("acorn").Node} node
   * @param {string} before
   * @param {string} after
   */
  #yieldAt(node, before, after) {
    this.#edits.wrap(node, before, after);
    this.#yields = true;
  }

  /** @param {import("acorn").Program} program */
  #importMeta(program) {
    loadAcornWalk().simple(program, {
      MetaProperty: ({ meta, start, end }) => {
        if (meta.name === "import") this.#edits.replace(start, end, `${HOOKS}.meta`);
      },
    });
  }
}

/**
 * @param {string} code
 * @param {import("acorn").Program} program the parsed code
 * @param {boolean} persistent whether other cells follow
 */
function rewrite(code, program, persistent) {
  return new Rewriter(code, persistent).rewrite(program);
}

module.exports = { HOOKS, boundNames, rewrite };
