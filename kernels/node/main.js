// The Node kernel: runs JavaScript and TypeScript cells, one at a time, for the guest.
//
//   guest --fd 3--> channel.js --> kernel.js --> cell.js --> typescript.js, parse.js, rewrite.js
//   guest <--fd 3-- ready, result, done          the cell's output goes to fds 1 and 2 (stdio.js)
//
// A kernel starts while a request waits, so what few cells need is required where it is used.
"use strict";

const { Channel } = require("./channel.js");
const { Kernel } = require("./kernel.js");

const CHANNEL_FD = 3;

/** Cells cannot pass flags to Node, so a warning about an experimental feature is only noise. */
function hideExperimentalWarnings() {
  const printers = process.listeners("warning");
  process.removeAllListeners("warning");
  process.on("warning", (warning) => {
    if (warning.name !== "ExperimentalWarning") printers.forEach((print) => print(warning));
  });
}

hideExperimentalWarnings();
new Kernel(new Channel(CHANNEL_FD)).start();
