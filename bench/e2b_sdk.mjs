// The client of e2b_sdk.py. It prints each caller's time in milliseconds, as {ours, theirs}.

import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";

import { Sandbox } from "e2b";

/** @type {{callers: number, warmUps: number, turns: number, settleMs: number}} */
const plan = JSON.parse(process.argv[2]);

/** Waits until no worker is being made or removed, and then as the other parts do. */
async function settle() {
  const headers = { Authorization: `Bearer ${process.env.E2B_API_KEY}` };
  for (;;) {
    const response = await fetch(`${process.env.E2B_API_URL}/v1/pool`, { headers });
    const pool = /** @type {Record<string, number>} */ (await response.json());
    if (pool.idle > 0 && pool.idle + pool.leased === pool.allocated) break;
    await delay(5);
  }
  await delay(plan.settleMs);
}

/**
 * Starts all callers at once, and counts each one's time from that moment.
 * @template T
 * @param {(caller: number) => Promise<T>} work
 * @param {number[]} times
 */
async function together(work, times) {
  await settle();
  const start = performance.now();
  return Promise.all(
    Array.from({ length: plan.callers }, async (_, caller) => {
      const result = await work(caller);
      times.push(performance.now() - start);
      return result;
    }),
  );
}

async function createAndRun() {
  const sandbox = await Sandbox.create();
  assert.equal((await sandbox.commands.run("echo hello")).stdout, "hello\n");
  return sandbox;
}

/**
 * As in createAndRun, one request goes to the control plane and one to the sandbox's address.
 * @param {Sandbox} sandbox
 */
async function askTrivially(sandbox) {
  assert.equal((await sandbox.getInfo()).state, "running");
  assert.ok(await sandbox.isRunning());
}

/** @param {number} turns */
async function takeTurns(turns) {
  /** @type {{ours: number[], theirs: number[]}} */
  const times = { ours: [], theirs: [] };
  for (let turn = 0; turn < turns; turn++) {
    const sandboxes = await together(createAndRun, times.ours);
    await together((caller) => askTrivially(sandboxes[caller]), times.theirs);
    await Promise.all(sandboxes.map((sandbox) => sandbox.kill()));
  }
  return times;
}

await takeTurns(plan.warmUps);
console.log(JSON.stringify(await takeTurns(plan.turns)));
