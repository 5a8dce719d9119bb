import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { Sandbox, SandboxNotFoundError } from "e2b";

import { create, expireIntoPause, output, stateOf } from "./support.mjs";

async function commandsOf(sandbox) {
  return (await sandbox.commands.list()).map((it) => it.args.at(-1));
}

async function startWork(sandbox) {
  await sandbox.files.write("note", "kept");
  const options = { background: true, stdin: true, timeoutMs: 0 };
  const command = await sandbox.commands.run("cat", options);
  await command.disconnect();
  return command.pid;
}

// Side by side, because several wait for a time to live.
describe("pausing", { concurrency: true }, () => {
  test("a pause keeps files and processes", async (t) => {
    const sandbox = await create(t, { envs: { COLOUR: "teal" } });
    const pid = await startWork(sandbox);

    assert.equal(await sandbox.pause(), true);
    assert.equal(await sandbox.pause(), false);
    assert.equal(await stateOf(sandbox), "paused");
    assert.equal(await sandbox.isRunning(), false);

    await sandbox.connect();
    assert.equal(await output(sandbox, "echo $COLOUR $(cat note)"), "teal kept");
    const command = await sandbox.commands.connect(pid);
    await sandbox.commands.sendStdin(pid, "still here");
    await sandbox.commands.closeStdin(pid);
    assert.equal((await command.wait()).stdout, "still here");
  });

  test("a pause without memory keeps only files", async (t) => {
    const sandbox = await create(t, { envs: { COLOUR: "teal" } });
    await startWork(sandbox);
    await sandbox.pause({ keepMemory: false });

    const resumed = await Sandbox.connect(sandbox.sandboxId);
    assert.deepEqual(await commandsOf(resumed), []);
    assert.equal(await output(resumed, "echo $COLOUR $(cat note)"), "teal kept");
  });

  test("a paused sandbox can be killed", async (t) => {
    const sandbox = await create(t);
    await sandbox.pause();
    assert.equal(await sandbox.kill(), true);
    await assert.rejects(sandbox.connect(), SandboxNotFoundError);
  });

  test("auto-pause waits for connect", async (t) => {
    const sandbox = await create(t, { lifecycle: { onTimeout: "pause" } });
    await startWork(sandbox);
    await expireIntoPause(sandbox);

    await assert.rejects(sandbox.files.read("note"));
    assert.equal(await stateOf(sandbox), "paused");
    await sandbox.connect();
    assert.deepEqual(await commandsOf(sandbox), ["cat"]);
  });

  test("auto-pause can leave memory out", async (t) => {
    const onTimeout = { action: "pause", keepMemory: false };
    const sandbox = await create(t, { lifecycle: { onTimeout } });
    await startWork(sandbox);
    await expireIntoPause(sandbox);

    await sandbox.connect();
    assert.deepEqual(await commandsOf(sandbox), []);
    assert.equal(await sandbox.files.read("note"), "kept");
  });

  test("auto-resume wakes the sandbox for the next call", async (t) => {
    const lifecycle = { onTimeout: "pause", autoResume: true };
    const sandbox = await create(t, { lifecycle });
    await startWork(sandbox);
    await expireIntoPause(sandbox);

    assert.equal(await sandbox.files.read("note"), "kept");
    const info = await sandbox.getInfo();
    assert.equal(info.state, "running");
    assert.deepEqual(info.lifecycle, lifecycle);
  });
});
