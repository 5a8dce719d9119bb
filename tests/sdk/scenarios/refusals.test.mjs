// What Berth does not serve must reach the program as an error that says so.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Sandbox as Interpreter } from "@e2b/code-interpreter";
import { Sandbox, Secret, Template, Volume } from "e2b";

import { create } from "./support.mjs";

test("an unknown template's error lists the known ones", async () => {
  await assert.rejects(Sandbox.create("no-such"), /no-such.*base.*code-interpreter-v1/);
});

test("template builds are refused", async () => {
  await assert.rejects(Template.build(Template().fromBaseImage(), "mine"), /Berth.*template/i);
});

test("volumes are refused, also as mounts", async () => {
  await assert.rejects(Volume.create("mine"), /Berth.*volumes/i);
  await assert.rejects(Sandbox.create({ volumeMounts: { "/mnt": "mine" } }), /volume/i);
});

test("secrets are refused", async () => {
  await assert.rejects(Secret.create("mine", "value"), /Berth.*secrets/i);
});

test("network options that cannot be honoured are refused by name", async () => {
  const rules = { "example.test": [{ transform: { headers: { "X-Token": "value" } } }] };
  await assert.rejects(Sandbox.create({ network: { rules } }), /rules/);
  const egressProxy = { address: "proxy.test:1080" };
  await assert.rejects(Sandbox.create({ network: { egressProxy } }), /egressProxy/);
});

test("R and Java are refused, with the languages that there are", async (t) => {
  const sandbox = await create(t, {}, Interpreter);
  for (const language of ["r", "java"]) {
    await assert.rejects(sandbox.runCode("1", { language }), /python.*bash/i);
    await assert.rejects(sandbox.createCodeContext({ language }), /python.*bash/i);
  }
});
