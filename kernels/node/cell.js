// One cell: compiles its code as a CommonJS module and runs it.
"use strict";

const Module = require("node:module");
const { basename, dirname, join, resolve } = require("node:path");
const { pathToFileURL } = require("node:url");
const { types } = require("node:util");
const { ParseError, syntaxError } = require("./errors.js");
const { interruptibly } = require("./interrupt.js");
const { HOOKS, rewrite } = require("./rewrite.js");

const { process } = globalThis;
const HOME = process.cwd();

// Watching for SIGINT starts a thread, which is too dear for every turn of a loop that awaits.
const MAX_INTERRUPTIBLE_RESUMES = 100;

/** @typedef {import("./errors.js").Position} Position */

/**
 * @typedef {object} Hooks What rewritten code calls on.
 * @property {unknown} value that of the last expression
 * @property {unknown[][]} imported
 * @property {object} meta stands for import.meta
 * @property {Record<string, unknown>} shadows their values before the cell
 * @property {(read: () => Record<string, unknown>) => void} keepShadows
 * @property {(value: unknown) => unknown} pass
 * @property {(specifier: string, loading: Promise<unknown>) => Promise<unknown>} noteImport
 */

/**
 * @typedef {import("./imports.js").Loaders & {bind: (hooks: Hooks) => () => any}} Compiled
 *   `bind` gives the cell's body: an async function or an async generator function.
 */

/** Cells resolve modules from where the last one changed to, unless that folder is gone. */
function workingFolder() {
  try {
    return process.cwd();
  } catch {
    return HOME;
  }
}

/**
 * The text that goes before a cell's body, on its first line; "\n}}}" goes after.
 * @param {import("./rewrite.js").Rewritten} rewritten
 * @param {string[]} shadows
 */
function opening({ prologue, yields }, shadows) {
  const names = shadows.join();
  // Until it is assigned, a new shadow has the value that it hides.
  const hidden = shadows.map((name) => `${name}=${HOOKS}_hidden.${name}`).join();
  return (
    `const ${HOOKS}_hidden={${names}};` +
    `return{require,import:(specifier)=>import(specifier),bind(${HOOKS}){` +
    `let{${hidden}}=${HOOKS}.shadows;${HOOKS}.keepShadows(()=>({${names}}));` +
    `return async function${yields ? "*" : ""}(){${prologue}`
  );
}

class Cell {
  #request;
  #scope;
  #stacks;
  #source;
  #label;
  /** @type {(position: Position) => Position} from the JavaScript to what the user wrote */
  #original = (position) => position;
  #abandoned = false;

  /**
   * @param {import("./channel.js").Request} request
   * @param {number} number
   * @param {import("./scope.js").Scope} scope
   * @param {import("./errors.js").StackFormatter} stacks
   */
  constructor(request, number, scope, stacks) {
    const { code, filename } = request;
    this.#request = request;
    this.#scope = scope;
    this.#stacks = stacks;
    this.#source = code.replace(/^\uFEFF/, "").replace(/^#!/, "//");
    this.path = filename ? resolve(HOME, filename) : join(workingFolder(), `<cell ${number}>`);
    this.#label = filename ? this.path : basename(this.path);
  }

  /**
   * Runs the cell's statements. If it has no imports, it starts before this returns.
   * @returns {Promise<{value: unknown}>} the last expression, boxed because it may be a promise
   */
  async run() {
    const code = this.#toJavaScript();
    const rewritten = rewrite(code, this.#parse(code), !this.#request.last);
    const compiled = this.#compile(rewritten);

    // Imports load out here so that the body can start at once, under the watch for SIGINT.
    const imported = [];
    for (const each of rewritten.imports) imported.push(await this.#import(each, compiled, code));
    if (this.#abandoned) return { value: undefined };

    this.#scope.declare(rewritten.declared);
    const hooks = this.#hooks(imported);
    const body = compiled.bind(hooks);
    await (rewritten.yields ? this.#drive(body()) : interruptibly(body));
    return { value: hooks.value };
  }

  /** Keeps an interrupted cell from going on when what it awaits does arrive. */
  abandon() {
    this.#abandoned = true;
  }

  #toJavaScript() {
    if (this.#request.language !== "typescript") return this.#source;
    const { stripTypes } = require("./typescript.js");
    const stripped = this.#locatingErrors(() => stripTypes(this.#source, !this.#request.last));
    this.#original = stripped.original;
    return stripped.code;
  }

  /** @param {string} code */
  #parse(code) {
    // Required here so that a missing acorn is the cell's error, not the end of the kernel.
    const { parse } = require("./parse.js");
    return this.#locatingErrors(() => parse(code));
  }

  /**
   * @template T
   * @param {() => T} step
   */
  #locatingErrors(step) {
    try {
      return step();
    } catch (error) {
      throw error instanceof ParseError ? this.#syntaxError(error.message, error.position) : error;
    }
  }

  /**
   * @param {string} message
   * @param {Position} position
   */
  #syntaxError(message, position) {
    return syntaxError(message, this.#label, this.#source, this.#original(position));
  }

  /** @param {Position} position */
  #locate(position) {
    const { line, column } = this.#original(position);
    return `${this.#label}:${line}:${column}`;
  }

  /**
   * Uses the module loader's private methods: code compiled through node:vm cannot call import()
   * without a flag before Node 20.12.
   * @param {import("./rewrite.js").Rewritten} rewritten
   * @returns {Compiled}
   */
  #compile(rewritten) {
    const { edits, declared } = rewritten;
    const shadows = this.#scope.shadowNames(declared);
    const before = opening(rewritten, shadows);
    const text = `${before}${edits.apply()}\n}}}`;
    this.#stacks.register(this.path, (line, offset) =>
      this.#locate({ line, column: edits.originalColumn(offset - before.length) }),
    );

    /** @type {any} */
    const module = new Module(".");
    module.filename = this.path;
    module.path = dirname(this.path);
    module.paths = /** @type {any} */ (Module)._nodeModulePaths(module.path);
    process.mainModule = module; // Becomes require.main.
    this.#scope.compilations.push({ path: this.path, text, start: before.length, shadows });
    if (!this.#request.last) this.#scope.watch(module);
    try {
      return module._compile(text, this.path, "commonjs");
    } catch (error) {
      // V8 refused what acorn accepted. Its report would quote the rewritten line.
      const line = error instanceof SyntaxError && /^.*:(\d+)\n/.exec(error.stack ?? "")?.[1];
      if (!line) throw error;
      throw this.#syntaxError(error.message, { line: Number(line), column: 1 });
    }
  }

  /**
   * @param {import("./rewrite.js").Import} declaration
   * @param {Compiled} compiled
   * @param {string} code
   */
  async #import(declaration, compiled, code) {
    const { loadImport } = require("./imports.js");
    const mayBeTypes = this.#request.language === "typescript" && !this.#request.last;
    try {
      const values = await loadImport(declaration, compiled, mayBeTypes);
      this.#scope.loads.push({ how: "import", path: this.path, specifier: declaration.specifier });
      return values;
    } catch (error) {
      // The cell is not running yet, so it has no frame of its own in the stack.
      const lines = code.slice(0, declaration.start).split("\n");
      const position = { line: lines.length, column: lines[lines.length - 1].length + 1 };
      if (types.isNativeError(error)) error.stack += `\n    at ${this.#locate(position)}`;
      throw error;
    }
  }

  /**
   * @param {unknown[][]} imported
   * @returns {Hooks}
   */
  #hooks(imported) {
    const { path } = this;
    const scope = this.#scope;
    return {
      value: undefined,
      imported,
      meta: { url: pathToFileURL(path).href, filename: path, dirname: dirname(path), main: true },
      shadows: scope.readShadows(),
      keepShadows: (read) => (scope.readShadows = read),
      pass: (value) => value,
      noteImport: async (specifier, loading) => {
        const value = await loading;
        scope.loads.push({ how: "import", path, specifier, value });
        return value;
      },
    };
  }

  /**
   * Runs a body that yields after each top-level await. Code that the event loop resumes is beyond
   * the reach of SIGINT; resumed from here, it can be interrupted, or never resumed at all.
   * @param {AsyncGenerator<unknown[], unknown, unknown>} body
   */
  async #drive(body) {
    /** @type {unknown} */
    let awaited;
    const resume = () => body.next(awaited);
    for (let resumes = 0; !this.#abandoned; resumes++) {
      const step = await (resumes < MAX_INTERRUPTIBLE_RESUMES ? interruptibly(resume) : resume());
      if (step.done) return;
      awaited = step.value[0];
    }
  }
}

module.exports = { Cell };
