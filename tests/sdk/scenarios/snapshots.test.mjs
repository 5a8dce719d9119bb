import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";

import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { Sandbox, SandboxNotFoundError } from "e2b";

import { create } from "./support.mjs";

test("a snapshot holds the files of its moment, and outlives its source", async (t) => {
  const source = await create(t);
  await source.files.write("note", "before");
  const { snapshotId } = await source.createSnapshot();
  await source.files.write("note", "after");
  const listed = await source.listSnapshots().nextItems();
  assert.deepEqual(
    listed.map((it) => it.snapshotId),
    [snapshotId],
  );
  await source.kill();

  const copy = await create(t, { template: snapshotId });
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), false);
  assert.equal(await copy.files.read("note"), "before");
  await assert.rejects(Sandbox.create(snapshotId), /template/i);
});

test("a snapshot's name is a template, which a later snapshot replaces", async (t) => {
  const name = `named-${randomUUID()}`;
  const source = await create(t);
  for (const note of ["first", "second"]) {
    await source.files.write("note", note);
    const { names } = await source.createSnapshot({ name });
    assert.ok(names.some((it) => it.includes(name)));
    const copy = await create(t, { template: name });
    assert.equal(await copy.files.read("note"), note);
  }
});

test("forks start with their source's files and variables, then go their own ways", async (t) => {
  const source = await create(t, {}, Interpreter);
  await source.files.write("note", "shared");
  await source.runCode("seen = ['source']");

  const forks = await source.fork({ count: 2 });
  assert.equal(forks.length, 2);
  for (const fork of forks) {
    assert.ok(fork instanceof Interpreter, fork);
    t.after(() => fork.kill());
  }
  await forks[0].files.write("note", "changed");
  assert.equal((await forks[0].runCode("seen.append('fork'); seen")).text, "['source', 'fork']");
  for (const sandbox of [forks[1], source]) {
    assert.equal(await sandbox.files.read("note"), "shared");
    assert.equal((await sandbox.runCode("seen")).text, "['source']");
  }
});

test("a killed sandbox has no fork and no snapshot", async (t) => {
  const sandbox = await create(t);
  await sandbox.kill();
  await assert.rejects(sandbox.fork(), SandboxNotFoundError);
  await assert.rejects(sandbox.createSnapshot(), SandboxNotFoundError);
});
