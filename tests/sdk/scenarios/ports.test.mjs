import assert from "node:assert/strict";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";

import { create, waitFor } from "./support.mjs";

const PORT = 8000;

async function createServing(t, options) {
  const sandbox = await create(t, options);
  await sandbox.files.write("server.cjs", await readFile("echo-server.cjs", "utf8"));
  const server = await sandbox.commands.run(`node server.cjs ${PORT}`, {
    background: true,
    timeoutMs: 0,
  });
  await waitFor("the server", () => server.stdout.includes("ready"));
  await server.disconnect();
  return sandbox;
}

function tokenOf(sandbox) {
  return { "E2B-Traffic-Access-Token": sandbox.trafficAccessToken };
}

/** Sends to the service as if the sandbox's host name resolved to it, which fetch cannot do. */
function send(host, headers, path = "/") {
  const url = new URL(path, process.env.E2B_SANDBOX_URL);
  return request(url, { headers: { Host: host, ...headers } }).end();
}

async function get(...args) {
  const [response] = await once(send(...args), "response");
  return { status: response.statusCode, ...(await json(response)) };
}

test("routing headers and the traffic token reach a server", async (t) => {
  const sandbox = await createServing(t);
  const response = await fetch(`${process.env.E2B_SANDBOX_URL}/a%20b?c=d`, {
    method: "PUT",
    headers: { "E2b-Sandbox-Id": sandbox.sandboxId, "E2b-Sandbox-Port": PORT, ...tokenOf(sandbox) },
    body: "sent",
  });
  const { method, url, body } = await response.json();
  assert.deepEqual([method, url, body], ["PUT", "/a%20b?c=d", "sent"]);
});

test("a port's host name needs that sandbox's traffic token", async (t) => {
  const [sandbox, other] = await Promise.all([createServing(t), create(t)]);
  const host = sandbox.getHost(PORT);
  assert.equal((await get(host, tokenOf(sandbox))).host, host);
  assert.equal((await get(host, {})).status, 403);
  assert.equal((await get(host, tokenOf(other))).status, 403);
});

test("a public port needs no token, and has none of Berth's own routes", async (t) => {
  const network = { allowPublicTraffic: true, maskRequestHost: "localhost:${PORT}" };
  const sandbox = await createServing(t, { network });
  const { url, host } = await get(sandbox.getHost(PORT), {}, "/v1/pool");
  assert.deepEqual([url, host], ["/v1/pool", `localhost:${PORT}`]);
});

test("a WebSocket's bytes travel both ways", async (t) => {
  const sandbox = await createServing(t);
  const headers = { Connection: "Upgrade", Upgrade: "websocket", ...tokenOf(sandbox) };
  const upgrade = send(sandbox.getHost(PORT), headers);
  upgrade.on("response", ({ statusCode }) => upgrade.emit("error", new Error(`got ${statusCode}`)));
  const [, socket] = await once(upgrade, "upgrade");
  t.after(() => socket.destroy());

  let echoed = "";
  socket.on("data", (bytes) => (echoed += bytes)).write("ping");
  await waitFor("the echo", () => echoed === "ping");
});

test("a request wakes a paused server that may resume", async (t) => {
  const sandbox = await createServing(t, { lifecycle: { onTimeout: "pause", autoResume: true } });
  await sandbox.pause();
  assert.equal((await get(sandbox.getHost(PORT), tokenOf(sandbox))).status, 200);
});

test("a closed port and a killed sandbox are told apart", async (t) => {
  const sandbox = await create(t);
  const closed = await get(sandbox.getHost(PORT), tokenOf(sandbox));
  await sandbox.kill();
  const gone = await get(sandbox.getHost(PORT), tokenOf(sandbox));

  assert.deepEqual([closed.status, gone.status], [502, 502]);
  assert.match(closed.message, /port is not open/);
  assert.equal(gone.message, "The sandbox was not found");
});
