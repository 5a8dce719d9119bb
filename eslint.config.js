"use strict";

const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  { ignores: ["build/", "build-*/", "**/.venv/"] },
  js.configs.recommended,
  {
    // The syntax of Node 18, the oldest that the kernel runs on.
    languageOptions: { ecmaVersion: 2022, sourceType: "commonjs", globals: globals.node },
    rules: {
      eqeqeq: "error",
      "no-var": "error",
      "prefer-const": "error",
      strict: ["error", "global"],
    },
  },
  { files: ["**/*.mjs"], languageOptions: { sourceType: "module" } },
  { files: ["src/server/admin/page/*.mjs"], languageOptions: { globals: globals.browser } },
];
