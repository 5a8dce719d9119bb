import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { AuthenticationError, Sandbox, SandboxNotFoundError, TimeoutError } from "e2b";

import { create, output, waitFor } from "./support.mjs";

const HOUR_MS = 3_600_000;

async function deadlineOf(sandbox) {
  return (await sandbox.getInfo()).endAt.getTime();
}

async function pagesOf(options) {
  const paginator = Sandbox.list(options);
  const pages = [];
  while (paginator.hasNext) pages.push((await paginator.nextItems()).map((it) => it.sandboxId));
  return pages;
}

test("info describes the sandbox as it was asked for", async (t) => {
  const metadata = { "a b": "c&d=%20", owner: "Zoë" };
  const before = Date.now();
  const sandbox = await create(t, { metadata, timeoutMs: HOUR_MS });
  const info = await sandbox.getInfo();

  assert.equal(info.sandboxId, sandbox.sandboxId);
  assert.equal(info.state, "running");
  assert.deepEqual(info.metadata, metadata);
  assert.ok(info.startedAt >= before - 1000 && info.startedAt <= Date.now());
  assert.ok(info.endAt >= before - 1000 + HOUR_MS && info.endAt <= Date.now() + HOUR_MS);
  assert.ok(info.cpuCount >= 1 && info.memoryMB > 0);
  assert.equal(await sandbox.isRunning(), true);
});

test("connect reaches the same sandbox, and no other does", async (t) => {
  const [first, other] = await Promise.all([create(t), create(t)]);
  await first.files.write("note", "mine");

  const again = await Sandbox.connect(first.sandboxId);
  assert.equal(await again.files.read("note"), "mine");
  assert.equal(await other.files.exists("note"), false);
});

test("setTimeout moves the deadline either way, and connect only later", async (t) => {
  const sandbox = await create(t, { timeoutMs: 2 * HOUR_MS });
  const first = await deadlineOf(sandbox);
  await sandbox.connect({ timeoutMs: HOUR_MS });
  assert.equal(await deadlineOf(sandbox), first);

  await sandbox.setTimeout(HOUR_MS);
  assert.ok((await deadlineOf(sandbox)) < first);
  await sandbox.connect({ timeoutMs: 3 * HOUR_MS });
  assert.ok((await deadlineOf(sandbox)) > first);
});

test("a sandbox is gone when its time runs out", async (t) => {
  const sandbox = await create(t);
  await sandbox.setTimeout(1000);
  await waitFor("the end", async () => !(await sandbox.isRunning()));
  await assert.rejects(Sandbox.connect(sandbox.sandboxId), SandboxNotFoundError);
});

test("kill ends a running command, and the sandbox for good", async (t) => {
  const sandbox = await create(t);
  const command = await sandbox.commands.run("sleep 600", { background: true });
  const ended = assert.rejects(command.wait(), TimeoutError);

  assert.equal(await sandbox.kill(), true);
  await ended;
  assert.equal(await sandbox.kill(), false);
  assert.equal(await sandbox.isRunning(), false);
  await assert.rejects(sandbox.getInfo(), SandboxNotFoundError);
  await assert.rejects(sandbox.setTimeout(HOUR_MS), SandboxNotFoundError);
});

test("list filters by metadata and state, newest first, in pages", async (t) => {
  const batch = { "batch id": `${randomUUID()}&=%` };
  const made = [];
  for (const size of ["small", "large", "small"]) {
    made.push(await create(t, { metadata: { ...batch, size } }));
  }
  await create(t, { metadata: { size: "small" } });
  await made[0].pause();
  const [a, b, c] = made.map((sandbox) => sandbox.sandboxId);

  const query = { metadata: batch };
  assert.deepEqual(await pagesOf({ query, limit: 2 }), [[c, b], [a]]);
  assert.deepEqual(await pagesOf({ query, order: "asc" }), [[a, b, c]]);
  assert.deepEqual(await pagesOf({ query: { metadata: { ...batch, size: "small" } } }), [[c, a]]);
  assert.deepEqual(await pagesOf({ query: { ...query, state: ["paused"] } }), [[a]]);
  assert.deepEqual(await pagesOf({ query: { ...query, state: ["running"] } }), [[c, b]]);
  assert.deepEqual(await pagesOf({ query: { ...query, template: "no-such" } }), [[]]);
});

test("metrics follow what the sandbox uses", async (t) => {
  const size = 32 << 20;
  const sandbox = await create(t);
  await output(sandbox, `head -c ${size} /dev/zero >ballast`);

  const sample = await waitFor("a sample with the file in it", async () =>
    (await sandbox.getMetrics()).find((it) => it.diskUsed >= size),
  );
  assert.ok(sample.diskUsed < sample.diskTotal);
  assert.ok(sample.memUsed > 0 && sample.memUsed < sample.memTotal);
  assert.ok(sample.cpuCount >= 1 && sample.cpuUsedPct >= 0);
  assert.deepEqual(await sandbox.getMetrics({ start: new Date(1e6), end: new Date(2e6) }), []);
});

test("a wrong key is refused", async () => {
  await assert.rejects(Sandbox.create({ apiKey: `e2b_${"0".repeat(40)}` }), AuthenticationError);
});
