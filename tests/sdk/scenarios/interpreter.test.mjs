import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox, TimeoutError } from "@e2b/code-interpreter";

import { create, waitFor } from "./support.mjs";

async function run(sandbox, code, options) {
  const execution = await sandbox.runCode(code, options);
  assert.equal(execution.error, undefined);
  return execution;
}

async function printed(sandbox, code, options) {
  return (await run(sandbox, code, options)).logs.stdout.join("").trimEnd();
}

test("cells share variables, and give their output, value and count", async (t) => {
  const sandbox = await create(t, {}, Sandbox);
  const first = await run(sandbox, "import sys; x = 20; print('é'); print('oh', file=sys.stderr)");
  assert.deepEqual([first.logs.stdout.join(""), first.logs.stderr.join("")], ["é\n", "oh\n"]);
  assert.deepEqual(first.results, []);

  const second = await run(sandbox, "x + 22");
  assert.equal(second.text, "42");
  assert.equal(second.executionCount, first.executionCount + 1);
  assert.ok((await printed(sandbox, "print('日本語' * 50_000)")) === "日本語".repeat(50_000));
});

test("an exception is a result", async (t) => {
  const sandbox = await create(t, {}, Sandbox);
  const { error } = await sandbox.runCode("def f(): raise ValueError('no good')\nf()");
  assert.deepEqual([error.name, error.value], ["ValueError", "no good"]);
  assert.match(error.traceback, /no good/);
});

test("each language keeps its state, and sees the sandbox's and the run's envs", async (t) => {
  const sandbox = await create(t, { envs: { WHO: "sandbox" } }, Sandbox);
  const cells = {
    python: ["import os; n = 1", "print(n, os.environ['WHO'])"],
    javascript: ["const n = await Promise.resolve(1)", "console.log(`${n} ${process.env.WHO}`)"],
    typescript: ["const m: number = 1", "console.log(`${m} ${process.env.WHO as string}`)"],
    bash: ["n=1", "echo $n $WHO"],
  };
  for (const [language, [define, show]] of Object.entries(cells)) {
    await run(sandbox, define, { language });
    const once = await printed(sandbox, show, { language, envs: { WHO: "run" } });
    const after = await printed(sandbox, show, { language });
    assert.deepEqual([language, once, after], [language, "1 run", "1 sandbox"]);
  }
});

test("a context has its own folder and variables, until it is restarted or removed", async (t) => {
  const sandbox = await create(t, {}, Sandbox);
  const context = await sandbox.createCodeContext({ cwd: "/tmp" });
  const isListed = async () => (await sandbox.listCodeContexts()).some((c) => c.id === context.id);
  assert.equal(await isListed(), true);

  assert.equal((await run(sandbox, "import os; os.getcwd()", { context })).text, "/tmp");
  await run(sandbox, "mine = 1", { context });
  assert.equal((await sandbox.runCode("mine")).error.name, "NameError");
  await sandbox.restartCodeContext(context);
  assert.equal((await sandbox.runCode("mine", { context })).error.name, "NameError");

  await sandbox.removeCodeContext(context);
  assert.equal(await isListed(), false);
  await assert.rejects(sandbox.runCode("1", { context }), { name: "NotFoundError" });
});

test("a DataFrame comes as data, and a figure as a picture and a chart", async (t) => {
  const sandbox = await create(t, {}, Sandbox);
  await sandbox.files.write("sales.csv", "region,units\nNorth,3\nSouth,5\n");
  const table = await run(sandbox, "import pandas as pd; df = pd.read_csv('sales.csv'); df");
  assert.deepEqual(table.results[0].data, { region: ["North", "South"], units: [3, 5] });
  assert.match(table.results[0].html, /<table/);

  const plot = "plt.bar(df.region, df.units); plt.title('Sales'); plt.show()";
  const { results } = await run(sandbox, `import matplotlib.pyplot as plt; ${plot}`);
  assert.equal(results.length, 1);
  const [{ png, chart }] = results;
  assert.equal(Buffer.from(png, "base64").toString("latin1", 1, 4), "PNG");
  assert.deepEqual(
    [chart.type, chart.title, ...chart.elements.map((bar) => `${bar.label} ${bar.value}`)],
    ["bar", "Sales", "North 3", "South 5"],
  );
});

test("output arrives while the cell runs", async (t) => {
  const sandbox = await create(t, {}, Sandbox);
  let streamed = "";
  const code =
    "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.01)";
  const cell = run(sandbox, code, { onStdout: ({ line }) => (streamed += line) });
  await waitFor("the line", () => streamed === "waiting\n");
  await sandbox.files.write("go", "");
  await cell;
});

test("a cell that times out is interrupted, and the variables stay", async (t) => {
  const sandbox = await create(t, {}, Sandbox);
  await run(sandbox, "x = 1");
  await assert.rejects(sandbox.runCode("while True: pass", { timeoutMs: 500 }), TimeoutError);
  assert.equal((await run(sandbox, "x")).text, "1");
});

test("variables survive a pause, even those that cannot be stored", async (t) => {
  const sandbox = await create(t, {}, Sandbox);
  await run(sandbox, "squares = (n * n for n in range(2, 9)); next(squares)");
  await sandbox.pause();
  const resumed = await Sandbox.connect(sandbox.sandboxId);
  assert.equal((await run(resumed, "next(squares)")).text, "9");
});
