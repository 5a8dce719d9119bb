// What a host does with Berth, which has the reference servers behind it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";

import { connect, stateless, textOf } from "./connect.mjs";

const { DATA } = process.env;
const { client, call, complaints } = await connect();
after(() => client.close());

async function text(name, args) {
  const result = await call(name, args);
  assert.ok(!result.isError, textOf(result));
  return textOf(result);
}

test("the newest revision that the client knows is spoken", async () => {
  assert.equal(client.getServerVersion().name, "berth");
  assert.match(client.getInstructions(), /\/home\/user/);
  if (stateless) assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");
  else assert.deepEqual(await client.ping(), {});
});

// The client checks later results against this list.
test("the tools are Berth's own and the upstream ones, with their annotations", async () => {
  const tools = new Map((await client.listTools()).tools.map((tool) => [tool.name, tool]));
  for (const name of ["run_code", "edit_workspace", "piped__echo", "remote__echo"]) {
    assert.ok(tools.get(name)?.description, name);
  }
  assert.equal(tools.get("files__write_file").annotations.destructiveHint, true);
});

test("variables last, and failing code is a result", async () => {
  await text("run_code", { code: "x = 6" });
  assert.match(await text("run_code", { code: "x * 7" }), /42/);
  const failed = await call("run_code", { code: "x / 0" });
  assert.ok(failed.isError);
  assert.match(textOf(failed), /ZeroDivisionError/);
  await assert.rejects(call("absent"), { code: -32602 });
});

test("a plot is an image", async () => {
  const code = "import matplotlib.pyplot as plt; plt.figure(figsize=(1, 1)); plt.plot([1, 2])";
  const image = (await call("run_code", { code })).content.find(({ type }) => type === "image");
  assert.equal(image.mimeType, "image/png");
  assert.equal(Buffer.from(image.data, "base64").toString("latin1", 1, 4), "PNG");
});

test("a file that a tool wrote is a resource", async () => {
  await text("write_file", { path: "notes/é 1.md", content: "héllo\n" });
  const { uri } = (await client.listResources()).resources.find((r) => r.name === "notes/é 1.md");
  const { contents } = await client.readResource({ uri });
  assert.deepEqual(contents, [{ uri, mimeType: "text/markdown", text: "héllo\n" }]);

  const [{ uriTemplate }] = (await client.listResourceTemplates()).resourceTemplates;
  const { completion } = await client.complete({
    ref: { type: "ref/resource", uri: uriTemplate },
    argument: { name: "path", value: "not" },
  });
  assert.deepEqual(completion.values, ["notes/"]);
  const unescaped = uriTemplate.replace("{+path}", "notes/é 1.md");
  assert.equal((await client.readResource({ uri: unescaped })).contents[0].text, "héllo\n");
});

test("a skill is a prompt, and its script runs", async () => {
  const [prompt] = (await client.listPrompts()).prompts;
  const args = { [prompt.arguments[0].name]: "words.txt" };
  const { messages } = await client.getPrompt({ name: prompt.name, arguments: args });
  assert.match(messages[0].content.text, /with the path words\.txt/);
  await assert.rejects(client.getPrompt({ name: "absent" }), { code: -32602 });

  await text("write_file", { path: "words.txt", content: "ebb flow ebb" });
  const script = { skill: prompt.name, script: "scripts/count.py", args: ["words.txt"] };
  assert.match(await text("run_script", script), /2\s+ebb/);
});

for (const server of ["piped", "remote"]) {
  test(`every kind of content comes through from the ${server} server`, async () => {
    assert.match(await text(`${server}__get-sum`, { a: 2, b: 0 }), /is 2/);
    for (const [tool, args, kind] of [
      ["get-tiny-image", {}, "image"],
      ["get-resource-links", { count: 1 }, "resource_link"],
      ["get-resource-reference", { resourceType: "Blob" }, "resource"],
    ]) {
      const kinds = (await call(`${server}__${tool}`, args)).content.map(({ type }) => type);
      assert.ok(kinds.includes(kind), `${tool} gave ${kinds}`);
    }
    const weather = await call(`${server}__get-structured-content`, { location: "Chicago" });
    assert.equal(typeof weather.structuredContent.temperature, "number");
  });

  test(`a long call to the ${server} server ends, with its progress in order`, async () => {
    const seen = [];
    const onprogress = ({ progress, total }) => seen.push(`${progress}/${total}`);
    const tool = `${server}__trigger-long-running-operation`;
    const result = await call(tool, { duration: 0.3, steps: 3 }, { onprogress });
    assert.match(textOf(result), /completed/);
    // The clients drop a notification that they read together with the response.
    assert.deepEqual(seen, ["1/3", "2/3", "3/3"].slice(0, seen.length));
  });
}

test("a large result costs a receipt, and is there for Python", async () => {
  const answer = await text("files__read_text_file", { path: `${DATA}/rows.json` });
  const receipt = JSON.parse(answer);
  assert.deepEqual([receipt.status, receipt.rows], ["too_large_to_return", 5000]);
  assert.ok(answer.length < 1500, answer);
  const code = `import json; sum(row["n"] for row in json.load(open("${receipt.saved_to}")))`;
  assert.match(await text("run_code", { code }), /12497500/);
  const digest = await client.readResource({ uri: "berth://digest" });
  assert.ok(digest.contents[0].text.includes(receipt.saved_to));
});

test("the outer client may call a tool that changes things", async () => {
  const path = `${DATA}/${process.pid}.txt`;
  await text("files__write_file", { path, content: "written" });
  assert.equal(readFileSync(path, "utf8"), "written");
  assert.ok((await call("files__read_text_file", { path: `${DATA}/absent` })).isError);
});

test("the client has had no complaint, but of progress that it dropped itself", () => {
  const others = complaints.filter((text) => !/progress notification for an unknown/.test(text));
  assert.deepEqual(others, []);
});

test("aborting a call interrupts its code, and keeps the variables", async () => {
  const abort = new AbortController();
  const code = "import time; y = 41; print('waiting', flush=True); time.sleep(600)";
  const onprogress = ({ message }) => message?.includes("waiting") && abort.abort();
  await assert.rejects(call("run_code", { code }, { signal: abort.signal, onprogress }));
  assert.ok(abort.signal.aborted);
  assert.match(await text("run_code", { code: "y + 1" }), /42/);
});
