// Run by tests/e2e/test_egress.py, which has the hosts that it asks for.

import assert from "node:assert/strict";
import { test } from "node:test";

import { ALL_TRAFFIC, Sandbox } from "e2b";

import { create, output } from "./support.mjs";

function reached(sandbox) {
  return output(sandbox, "for h in a b; do curl -sf $h.test/hello >/dev/null && printf $h; done; :");
}

test("a sandbox has what the operator allows, unless it asks for no internet", async (t) => {
  assert.equal(await reached(await create(t)), "ab");
  assert.equal(await reached(await create(t, { allowInternetAccess: false })), "");
});

test("allowOut prevails over denyOut, and both can be replaced", async (t) => {
  const sandbox = await create(t, { network: { allowOut: ["a.test"], denyOut: [ALL_TRAFFIC] } });
  assert.equal(await reached(sandbox), "a");
  assert.deepEqual((await sandbox.getInfo()).network.allowOut, ["a.test"]);
  await sandbox.updateNetwork({ allowOut: ["b.test"], denyOut: [ALL_TRAFFIC] });
  assert.equal(await reached(sandbox), "b");
  await sandbox.updateNetwork({});
  assert.equal(await reached(sandbox), "ab");
});

test("a host that the operator does not allow is refused at once", async () => {
  const network = { allowOut: ["unlisted.test"], denyOut: [ALL_TRAFFIC] };
  await assert.rejects(Sandbox.create({ network }), /SANDBOX_ALLOW/);
});
