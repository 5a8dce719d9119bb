// The variables that cells share.
//
// They are properties of the global object, so a function from an earlier cell sees a later
// definition. The exception is a name that Node itself provides: `const URL = "..."` must not take
// URL away from libraries and the kernel. Such a shadow is a parameter of each cell, handed from
// one to the next.
//
// Constants are writable like the rest. An assignment to a read-only property is silently ignored
// outside strict mode, and an accessor that throws makes loops over a constant 14 times slower.
"use strict";

const { hasOwn, keys } = Object;
const globals = /** @type {Record<string, unknown>} */ (globalThis);

/** What CommonJS gives to each cell, as to any module. */
const MODULE_NAMES = ["exports", "require", "module", "__filename", "__dirname"];

class Scope {
  #provided = new Set([...Object.getOwnPropertyNames(globalThis), ...MODULE_NAMES]);
  /** @type {() => Record<string, unknown>} Reads the shadows out of the latest cell. */
  readShadows = () => ({});
  /** @type {import("./definitions.js").Compilation[]} What checkpoints look for functions in. */
  compilations = [];
  /** @type {import("./origins.js").Load[]} The modules that cells have loaded. */
  loads = [];

  /** The names of the variables that are not shadows. */
  globalNames() {
    return Object.getOwnPropertyNames(globals).filter((name) => !this.#provided.has(name));
  }

  /**
   * Notes what the code of `module` requires.
   * @param {NodeJS.Module} module
   */
  watch(module) {
    const load = module.require.bind(module);
    const seen = new Set();
    module.require = (specifier) => {
      const value = load(specifier);
      if (!seen.has(value))
        this.loads.push({ how: "require", path: module.filename, specifier, value });
      seen.add(value);
      return value;
    };
  }

  /**
   * The shadows of a cell that declares `names`: its own and those of the cells before it.
   * @param {string[]} names
   */
  shadowNames(names) {
    const own = names.filter((name) => this.#provided.has(name));
    return [...new Set([...keys(this.readShadows()), ...own])];
  }

  /**
   * Makes each name assignable. It keeps its value, so a cell that fails early loses nothing.
   * @param {string[]} names
   */
  declare(names) {
    for (const name of names) {
      if (!this.#provided.has(name) && !hasOwn(globals, name)) globals[name] = undefined;
    }
  }
}

module.exports = { Scope };
