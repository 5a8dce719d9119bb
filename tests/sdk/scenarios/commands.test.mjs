import assert from "node:assert/strict";
import { test } from "node:test";

import { AuthenticationError, InvalidArgumentError, NotFoundError, TimeoutError } from "e2b";

import { create, output, waitFor } from "./support.mjs";

async function isListed(sandbox, pid) {
  return (await sandbox.commands.list()).some((it) => it.pid === pid);
}

test("a failing command gives its exit code and both outputs", async (t) => {
  const sandbox = await create(t);
  await assert.rejects(sandbox.commands.run("printf 'a\\n\\né'; echo oh >&2; exit 3"), {
    name: "CommandExitError",
    exitCode: 3,
    stdout: "a\n\né",
    stderr: "oh\n",
  });
});

test("large output arrives whole", async (t) => {
  const sandbox = await create(t);
  const numbers = Array.from({ length: 300_000 }, (_, i) => i + 1);
  assert.ok((await output(sandbox, "seq 300000")) === numbers.join("\n"));
});

test("a command's variables go over the sandbox's", async (t) => {
  const sandbox = await create(t, { envs: { A: "sandbox", B: "sandbox" } });
  assert.equal(await output(sandbox, "echo $A $B", { envs: { B: "$(own)" } }), "sandbox $(own)");
  assert.equal(await output(sandbox, "echo $B $E2B_SANDBOX_ID"), `sandbox ${sandbox.sandboxId}`);
});

test("a command runs as `user`, at home or in the folder that it names", async (t) => {
  const sandbox = await create(t);
  const where = "echo $(whoami) $PWD";
  assert.equal(await output(sandbox, where), "user /home/user");
  assert.equal(await output(sandbox, where, { cwd: "/tmp" }), "user /tmp");
  await assert.rejects(output(sandbox, where, { cwd: "/no/such" }), InvalidArgumentError);
  await assert.rejects(output(sandbox, where, { user: "stranger" }), AuthenticationError);
});

test("a sandbox has a root if the service was started as root", async (t) => {
  const sandbox = await create(t);
  const root = { user: "root" };
  if (process.getuid() === 0) {
    await sandbox.files.write("note", "private", root);
    assert.equal(await output(sandbox, "echo $(whoami) $PWD $(<note)", root), "root /root private");
  } else {
    await assert.rejects(sandbox.commands.run("true", root), /start Berth as root/);
  }
});

test("a background command takes input, and streams to each of its listeners", async (t) => {
  const sandbox = await create(t);
  let streamed = "";
  const onStdout = (text) => (streamed += text);
  const first = await sandbox.commands.run("cat", { background: true, stdin: true, onStdout });
  await sandbox.commands.sendStdin(first.pid, "one\n");
  await waitFor("the first line", () => streamed === "one\n");

  const second = await sandbox.commands.connect(first.pid);
  await sandbox.commands.sendStdin(first.pid, "two\n");
  await sandbox.commands.closeStdin(first.pid);
  assert.equal((await first.wait()).stdout, "one\ntwo\n");
  assert.equal((await second.wait()).stdout, "two\n");
});

test("a command outlives its listener, until it is killed", async (t) => {
  const sandbox = await create(t);
  const command = await sandbox.commands.run("sleep 600", { background: true });
  await command.disconnect();
  assert.equal(await output(sandbox, `kill -0 ${command.pid} && echo alive`), "alive");
  assert.equal(await isListed(sandbox, command.pid), true);

  assert.equal(await sandbox.commands.kill(command.pid), true);
  await waitFor("its end", async () => !(await isListed(sandbox, command.pid)));
  assert.equal(await sandbox.commands.kill(999_999), false);
  await assert.rejects(sandbox.commands.connect(999_999), NotFoundError);
});

test("a command that passes its time limit is ended", async (t) => {
  const sandbox = await create(t);
  await assert.rejects(sandbox.commands.run("sleep 600", { timeoutMs: 500 }), TimeoutError);
  await waitFor("its end", async () => (await sandbox.commands.list()).length === 0);
});

test("a terminal takes keys, a new size and a new listener", async (t) => {
  const sandbox = await create(t);
  let screen = "";
  const onData = (bytes) => (screen += Buffer.from(bytes));
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData });
  const type = (keys) => sandbox.pty.sendInput(terminal.pid, Buffer.from(keys));

  await type("stty size\n");
  await waitFor("the first size", () => screen.includes("24 80"));
  await terminal.disconnect();
  const again = await sandbox.pty.connect(terminal.pid, { onData });
  await sandbox.pty.resize(terminal.pid, { cols: 132, rows: 50 });
  await type("stty size; exit 7\n");
  await assert.rejects(again.wait(), { exitCode: 7 });
  assert.match(screen, /50 132/);
});

test("git works through the SDK's own calls", async (t) => {
  const sandbox = await create(t);
  const path = "/home/user/project";
  await sandbox.git.init(path, { initialBranch: "main" });
  await sandbox.files.write(`${path}/README`, "hello");
  await sandbox.git.add(path);
  await sandbox.git.commit(path, "Begin", { authorName: "Ada", authorEmail: "ada@example.com" });
  assert.equal(await output(sandbox, "git log --format='%an: %s'", { cwd: path }), "Ada: Begin");
});
