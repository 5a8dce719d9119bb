// A program written for E2B, which runs on Berth as it is. Export the E2B_API_URL, E2B_SANDBOX_URL
// and E2B_API_KEY that `berth serve` prints, copy this file to a folder of your own, and there:
//
//     npm install @e2b/code-interpreter
//     node e2b.mjs

import { Sandbox } from "@e2b/code-interpreter";

const sandbox = await Sandbox.create();
try {
  await sandbox.files.write("sales.csv", "region,units\nNorth,3\nSouth,5\nNorth,4\n");
  const lines = await sandbox.commands.run("wc -l sales.csv");
  console.log(lines.stdout.trim()); // 4 sales.csv

  await sandbox.runCode("import pandas as pd; sales = pd.read_csv('sales.csv')");

  // A paused sandbox keeps its files and variables, and any process can resume it by its id.
  await sandbox.pause();
  const resumed = await Sandbox.connect(sandbox.sandboxId);
  const totals = await resumed.runCode("sales.groupby('region').units.sum().to_dict()");
  console.log(totals.text); // {'North': 7, 'South': 5}
} finally {
  await sandbox.kill();
}
