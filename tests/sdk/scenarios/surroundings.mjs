// Prints which SDKs a program here really loads, and which networks it can reach.

import { createRequire } from "node:module";
import { networkInterfaces } from "node:os";

const require = createRequire(import.meta.url);
const interpreterRequire = createRequire(require.resolve("@e2b/code-interpreter"));

const versions = {
  e2b: require("e2b/package.json").version,
  interpreter: require("@e2b/code-interpreter/package.json").version,
  "interpreter's e2b": interpreterRequire("e2b/package.json").version,
};
console.log(JSON.stringify({ versions, interfaces: Object.keys(networkInterfaces()) }));
