import assert from "node:assert/strict";
import { createHash, randomBytes } from "node:crypto";
import { test } from "node:test";

import { FileNotFoundError, InvalidArgumentError } from "e2b";

import { create, output, waitFor } from "./support.mjs";

function digest(bytes) {
  return createHash("sha256").update(bytes).digest("hex");
}

test("every form of upload stores the same bytes", async (t) => {
  const sandbox = await create(t);
  const bytes = randomBytes(1_000_003);
  const blob = new Blob([bytes]);
  const forms = {
    multipart: [blob],
    stream: [blob.stream()],
    octets: [blob, { useOctetStream: true }],
    gzip: [blob, { gzip: true }],
  };
  for (const [name, upload] of Object.entries(forms)) {
    await sandbox.files.write(name, ...upload);
    assert.equal(await output(sandbox, `sha256sum ${name}`), `${digest(bytes)}  ${name}`);
  }
  assert.equal(digest(await sandbox.files.read("gzip", { format: "bytes" })), digest(bytes));
  const stream = await sandbox.files.read("stream", { format: "stream" });
  assert.equal(digest(Buffer.from(await new Response(stream).arrayBuffer())), digest(bytes));
});

test("several files go in one call, into folders that are made for them", async (t) => {
  const sandbox = await create(t);
  const files = [
    { path: "/home/user/new/deep/résumé 1+1.txt", data: "é" },
    { path: "/tmp/empty", data: "" },
  ];
  const written = await sandbox.files.write(files);
  for (const [index, { path, data }] of files.entries()) {
    assert.equal(written[index].path, path);
    assert.equal(await sandbox.files.read(path), data);
  }
});

test("info gives a file's size, owner and metadata", async (t) => {
  const sandbox = await create(t);
  await sandbox.files.write("note", "12345", { metadata: { origin: "test" } });
  const { path, type, size, permissions, owner, metadata } = await sandbox.files.getInfo("note");
  assert.deepEqual(
    [path, type, size, permissions, owner, metadata],
    ["/home/user/note", "file", 5, "-rw-r--r--", "user", { origin: "test" }],
  );
});

test("folders are made, listed, moved and removed", async (t) => {
  const { files } = await create(t);
  const tree = async (path, depth) =>
    (await files.list(path, { depth })).map((it) => `${it.type} ${it.path}`);

  assert.equal(await files.makeDir("/tmp/a/b"), true);
  assert.equal(await files.makeDir("/tmp/a/b"), false);
  await files.write("/tmp/a/b/c", "");
  assert.deepEqual(await tree("/tmp/a", 1), ["dir /tmp/a/b"]);
  await files.rename("/tmp/a", "/tmp/z");
  assert.deepEqual(await tree("/tmp/z", 2), ["dir /tmp/z/b", "file /tmp/z/b/c"]);
  await files.remove("/tmp/z");
  assert.equal(await files.exists("/tmp/z"), false);
});

test("a missing file and a folder give the SDK's own errors", async (t) => {
  const { files } = await create(t);
  await assert.rejects(files.read("missing"), FileNotFoundError);
  await assert.rejects(files.list("missing"), FileNotFoundError);
  await assert.rejects(files.rename("missing", "other"), FileNotFoundError);
  await assert.rejects(files.watchDir("missing", assert.fail), FileNotFoundError);
  await assert.rejects(files.read("/tmp"), InvalidArgumentError);
});

test("a watcher sees what a command does, in subfolders if it asks", async (t) => {
  const sandbox = await create(t);
  await sandbox.files.makeDir("watched/sub");
  const shallow = new Set();
  const deep = new Set();
  const watch = (seen, options) =>
    sandbox.files.watchDir("watched", (event) => seen.add(`${event.type} ${event.name}`), options);
  const watchers = [await watch(shallow), await watch(deep, { recursive: true })];

  await output(sandbox, "cd watched; echo 1 >sub/inner; echo 2 >outer; rm outer");
  await waitFor("the last event", () => shallow.has("remove outer") && deep.has("remove outer"));
  for (const watcher of watchers) await watcher.stop();
  assert.deepEqual([...shallow], ["create outer", "write outer", "remove outer"]);
  assert.deepEqual([...deep], ["create sub/inner", "write sub/inner", ...shallow]);
});

test("a signed URL works with no other credential, for its own path and time", async (t) => {
  const sandbox = await create(t);
  const body = new FormData();
  body.append("file", new Blob(["signed"]), "ignored");
  const upload = await fetch(await sandbox.uploadUrl("a b.txt"), { method: "POST", body });
  assert.equal(upload.status, 200);

  const url = new URL(await sandbox.downloadUrl("a b.txt", { useSignatureExpiration: 600 }));
  assert.equal(await (await fetch(url)).text(), "signed");
  url.searchParams.set("path", "/etc/passwd");
  assert.equal((await fetch(url)).status, 401);

  const expired = await fetch(await sandbox.downloadUrl("a b.txt", { useSignatureExpiration: -9 }));
  assert.deepEqual(await expired.json(), { code: 401, message: "signature is already expired" });
});
