// Finds a function's source in the cells, and works out whether that is enough to rebuild it.
//
// Top-level variables are globals, so it is, unless the function uses something of a function or
// block around it. Where the same text occurs more than once, all occurrences must pass.
"use strict";

const { Edits } = require("./edits.js");
const { parse } = require("./parse.js");
const { HOOKS, boundNames } = require("./rewrite.js");
const { loadAcornWalk } = require("./system.js");

/** Stands in a rebuilt class for its `extends` expression. */
const PARENT = `${HOOKS}_parent`;

/** @type {(thing: Function) => string} */
const sourceOf = Function.prototype.call.bind(Function.prototype.toString);

/**
 * @typedef {object} Compilation A cell, or a restored function, as it was given to V8.
 * @property {string} path
 * @property {string} text
 * @property {number} start where the kernel's wrapping ends and the user's code begins
 * @property {string[]} shadows
 */

/**
 * @typedef {object} Recipe What is saved of a definition.
 * @property {string} source an expression, or a method of an object literal
 * @property {boolean} isMethod
 * @property {boolean} strict
 * @property {string} path
 * @property {number} line
 * @property {number} column
 * @property {string[]} shadows
 */

/**
 * @typedef {object} Definition
 * @property {Recipe} recipe
 * @property {string} [obstacle] why it cannot be rebuilt
 * @property {boolean} [extends]
 * @property {boolean} [hasPrivateMembers] its instances do
 * @property {Set<string>} [methods] the sources of those that a class's prototype is made with
 * @property {Set<string>} [staticMethods] and the class itself
 */

/** @typedef {any} Node Acorn's union of node types would need a cast at every other step. */

const isFunction = (/** @type {Node} */ node) =>
  /Function(Declaration|Expression)$/.test(node.type);
const isClass = (/** @type {Node} */ node) => /^Class(Declaration|Expression)$/.test(node.type);
const isBlock = (/** @type {Node} */ node) => /Block|^For|^Switch(?!Case)|^Program/.test(node.type);
const isMethod = (/** @type {Node} */ node) =>
  node.type === "MethodDefinition" ||
  (node.type === "Property" && (node.method || node.kind !== "init"));
const hasOwnThis = (/** @type {Node} */ node) =>
  /^(Function(Declaration|Expression)|PropertyDefinition|StaticBlock)$/.test(node.type);
const saysStrict = (/** @type {Node} */ node) =>
  isClass(node) || (isFunction(node) && node.body.body?.[0]?.directive === "use strict");

/**
 * What a class runs when it is defined. A rebuilt one gets the saved results instead.
 * @param {Node} node
 * @returns {Node[]}
 */
function staticParts(node) {
  if (!isClass(node)) return [];
  return node.body.body.filter(
    (/** @type {Node} */ member) =>
      member.type === "StaticBlock" || (member.type === "PropertyDefinition" && member.static),
  );
}

/**
 * @param {Node} program
 * @returns {Map<Node, Set<string>>} the names that each scope declares
 */
function findDeclarations(program) {
  const scopes = new Map();
  const declare = (/** @type {Node} */ scope, /** @type {Node[]} */ patterns) => {
    if (!scopes.has(scope)) scopes.set(scope, new Set());
    for (const name of patterns.flatMap(boundNames)) scopes.get(scope).add(name);
  };
  loadAcornWalk().fullAncestor(program, (/** @type {Node} */ node, _state, ancestors) => {
    /** @type {(test: (node: Node) => boolean) => Node} */
    const nearest = (test) => [...ancestors].reverse().find((each) => each !== node && test(each));
    if (node.type === "VariableDeclaration") {
      const scope = nearest(node.kind === "var" ? (n) => isFunction(n) || hasOwnThis(n) : isBlock);
      declare(
        scope,
        node.declarations.map((/** @type {Node} */ each) => each.id),
      );
    } else if (node.type === "CatchClause") {
      declare(node, [node.param]);
    } else if (isFunction(node) || isClass(node)) {
      declare(node, [node.id, ...(node.params ?? [])]);
      if (node.type.endsWith("Declaration")) declare(nearest(isBlock), [node.id]);
      // Outside strict mode, a function in a block is also a variable of the function around it.
      if (node.type === "FunctionDeclaration") declare(nearest(isFunction)?.body, [node.id]);
    }
  });
  return scopes;
}

/**
 * @param {Node} program
 * @param {number} start
 * @returns {Map<Node, string>} for each function or class, a thing it takes from around it
 */
function findCaptures(program, start) {
  const scopes = findDeclarations(program);
  const captures = new Map();
  const body = loadAcornWalk().findNodeAround(
    program,
    start,
    (type, node) => type === "BlockStatement" && node.start < start,
  )?.node;
  /** @type {(use: Node, ancestors: Node[], name: string, binds: (n: Node) => unknown) => void} */
  const resolve = (use, ancestors, name, binds) => {
    let depth = ancestors.length - 1;
    while (depth >= 0 && !binds(ancestors[depth])) depth--;
    if (depth < 0) return;
    // The wrapping is rebuilt, all but its innermost block, which has the user's declarations.
    const binder = ancestors[depth];
    if (binder.start < start && binder !== body) return;
    for (const node of ancestors.slice(depth + 1)) {
      const replaced = [node.superClass, ...staticParts(node)];
      if (!replaced.some((part) => ancestors.includes(part) || part === use))
        captures.set(node, name);
    }
  };
  /** @type {(node: Node, state: unknown, ancestors: Node[]) => void} */
  const variable = (node, _state, ancestors) => {
    const { name } = node;
    const binds =
      name === "arguments" ? hasOwnThis : (/** @type {Node} */ n) => scopes.get(n)?.has(name);
    resolve(node, ancestors, name, binds);
  };
  /** @type {Record<string, typeof variable>} */
  const visitors = {
    Identifier: variable,
    VariablePattern: variable,
    ThisExpression: (node, _, ancestors) => resolve(node, ancestors, "this", hasOwnThis),
    MetaProperty: (node, _, ancestors) => resolve(node, ancestors, "new.target", hasOwnThis),
    Super: (node, _, ancestors) =>
      resolve(node, ancestors, "super", (n) => isMethod(n) || n.type === "PropertyDefinition"),
    MemberExpression(node, _, ancestors) {
      const { type, name } = node.property;
      if (type === "PrivateIdentifier") resolve(node, ancestors, `#${name}`, isClass);
    },
  };
  loadAcornWalk().ancestor(program, /** @type {any} */ (visitors));
  return captures;
}

/**
 * The text that toString() gives for the function, method or class `node`.
 * @param {string} text
 * @param {Node} node
 */
function textOf(text, node) {
  const whole = text.slice(node.start, node.end);
  return node.static ? whole.replace(/^static(?:\s|\/\/.*|\/\*[^]*?\*\/)*/, "") : whole;
}

/**
 * @param {string} text
 * @param {Node} node
 * @param {Recipe} recipe
 * @returns {Definition}
 */
function defineClass(text, node, recipe) {
  const edits = new Edits(recipe.source);
  const replace = (/** @type {Node} */ part, /** @type {string} */ replacement) =>
    edits.replace(part.start - node.start, part.end - node.start, replacement);
  if (node.superClass) replace(node.superClass, ` ${PARENT}`);
  for (const part of staticParts(node)) replace(part, ";");
  /** @type {Node[]} */
  const members = node.body.body;
  const hidden = members.filter((member) => member.key?.type === "PrivateIdentifier");
  const unreadable = hidden.find((member) => member.static && !isMethod(member));
  const methodsAmong = (/** @type {Node[]} */ some) =>
    new Set(some.filter(isMethod).map((member) => textOf(text, member)));
  return {
    recipe: { ...recipe, source: edits.apply() },
    obstacle: unreadable && `the private field #${unreadable.key.name} cannot be read`,
    extends: Boolean(node.superClass),
    hasPrivateMembers: hidden.some((member) => !member.static),
    methods: methodsAmong(members.filter((member) => !member.static)),
    staticMethods: methodsAmong(members.filter((member) => member.static)),
  };
}

/**
 * @param {Compilation} compilation
 * @returns {Map<string, Definition>} by source
 */
function analyse({ path, text, start, shadows }) {
  const program = parse(text);
  const captures = findCaptures(program, start);
  const definitions = new Map();
  loadAcornWalk().fullAncestor(program, (/** @type {Node} */ node, _state, ancestors) => {
    if (node.start < start || !(isFunction(node) || isClass(node))) return;
    /** @type {Node} */
    const parent = ancestors.at(-2);
    const whole = isMethod(parent) && parent.value === node ? parent : node;
    const source = textOf(text, whole);
    const lines = text.slice(start, whole.start).split("\n");
    /** @type {Recipe} */
    const recipe = {
      source,
      isMethod: whole !== node,
      strict: ancestors.slice(0, -1).some(saysStrict),
      path,
      line: lines.length,
      column: lines[lines.length - 1].length,
      shadows: shadows.filter((name) => source.includes(name)),
    };
    if (whole.computed || whole.key?.type === "PrivateIdentifier") {
      const kind = ["get", "set"].includes(whole.kind) ? `${whole.kind} ` : "";
      const modifiers = `${kind}${node.async ? "async " : ""}${node.generator ? "*" : ""}`;
      recipe.source = `${modifiers}method${text.slice(node.start, node.end)}`;
    }
    /** @type {Definition} */
    const definition = isClass(node) ? defineClass(text, node, recipe) : { recipe };
    const captured = captures.get(node);
    if (captured) definition.obstacle = `a closure over ${captured} cannot be saved`;
    if (!definitions.get(source)?.obstacle) definitions.set(source, definition);
  });
  return definitions;
}

class Definitions {
  #compilations;
  /** @type {WeakMap<Compilation, Map<string, Definition>>} */
  #analysed = new WeakMap();
  /** @type {WeakMap<Function, Definition | undefined>} */
  #found = new WeakMap();

  /** @param {Compilation[]} compilations grows as cells run */
  constructor(compilations) {
    this.#compilations = compilations;
  }

  /**
   * @param {Function} thing
   * @returns {Definition | undefined} undefined if no cell defined it
   */
  of(thing) {
    if (!this.#found.has(thing)) this.#found.set(thing, this.#search(sourceOf(thing)));
    return this.#found.get(thing);
  }

  /** @param {string} source */
  #search(source) {
    let found;
    for (const compilation of this.#compilations) {
      if (!compilation.text.includes(source, compilation.start)) continue;
      if (!this.#analysed.has(compilation)) this.#analysed.set(compilation, analyse(compilation));
      found = this.#analysed.get(compilation)?.get(source) ?? found;
      if (found?.obstacle) break;
    }
    if (found || !/^(async )?function\*? anonymous\([^]*\n\) \{\n/.test(source)) return found;
    // Made by `new Function`, which sees only globals.
    const place = { path: "/<anonymous>", line: 1, column: 0 };
    return { recipe: { source, isMethod: false, strict: false, ...place, shadows: [] } };
  }
}

module.exports = { Definitions, PARENT, sourceOf };
