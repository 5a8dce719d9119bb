// The one line of configuration, on a machine where no service runs.

import assert from "node:assert/strict";
import { test } from "node:test";

import { connect, textOf } from "./connect.mjs";

test("a file is there when the editor is opened again", async () => {
  for (const [code, expected] of [
    ["echo kept | tee note", /kept/],
    ["rev note", /tpek/],
  ]) {
    const { client, call } = await connect();
    try {
      assert.match(textOf(await call("run_code", { language: "bash", code })), expected);
    } finally {
      await client.close();
    }
  }
});
