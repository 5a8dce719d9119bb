// What the scenarios share.

import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";

import { Sandbox } from "e2b";

const PATIENCE_MS = 60_000;

/** A new sandbox, which is killed when the test ends. */
export async function create(t, options = {}, Kind = Sandbox) {
  const sandbox = await Kind.create(options);
  t.after(() => sandbox.kill());
  return sandbox;
}

export async function waitFor(what, condition) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    const result = await condition();
    if (result) return result;
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
    await delay(20);
  }
}

/** What a command that must succeed prints, without the last newline. */
export async function output(sandbox, command, options) {
  return (await sandbox.commands.run(command, options)).stdout.trimEnd();
}

export async function stateOf(sandbox) {
  return (await sandbox.getInfo()).state;
}

/** Lets the time to live run out, and waits until that has paused the sandbox. */
export async function expireIntoPause(sandbox) {
  await sandbox.setTimeout(1000);
  await waitFor("the pause", async () => (await stateOf(sandbox)) === "paused");
}
