// What surrounds the page in its tests: the browser, the way to the service, and a model.

import { once } from "node:events";
import http from "node:http";
import net from "node:net";
import { chromium } from "playwright-core";

export const KEY = process.env.SANDBOX_API_KEY;
export const PATIENCE_MS = 60_000;
const SERVICE = new URL(process.env.SANDBOX_URL);

export function launch() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu", "--disable-quic"],
  });
}

export function call(method, path, body, headers = {}, signal = undefined) {
  return fetch(new URL(path, SERVICE), {
    method,
    body: JSON.stringify(body),
    headers: { Authorization: `Bearer ${KEY}`, ...headers },
    signal,
  });
}

export async function ok(...request) {
  const response = await call(...request);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function listen(server, port = 0) {
  await once(server.listen(port, "127.0.0.1").unref(), "listening");
  return server.address().port;
}

/** The browser's way to the service, which a test can cut. */
export async function openLine() {
  const sockets = new Set();
  const server = net.createServer((near) => {
    const far = net.connect(SERVICE.port, SERVICE.hostname);
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from.unref());
      from.on("error", () => to.destroy()).pipe(to);
    }
  });
  const port = await listen(server);
  return {
    url: `http://127.0.0.1:${port}`,
    mend: () => listen(server, port),
    cut() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

/** A server that nothing should connect to. */
export async function openTrap() {
  const trap = { connections: 0 };
  const server = net.createServer((socket) => {
    trap.connections++;
    socket.destroy();
  });
  return Object.assign(trap, { url: `http://127.0.0.1:${await listen(server)}` });
}

/** Delegates a task to a model that makes one call and then answers. */
export async function delegate(session, task, tool, input, answer) {
  const request = { name: tool, arguments: JSON.stringify(input) };
  const messages = [
    { content: null, tool_calls: [{ id: "call_1", type: "function", function: request }] },
    { content: answer },
  ];
  const server = http.createServer((incoming, response) => {
    const message = { role: "assistant", ...messages.shift() };
    const choices = [{ message, finish_reason: message.content ? "stop" : "tool_calls" }];
    const usage = { prompt_tokens: 1200, completion_tokens: 34 };
    response.writeHead(200, { "Content-Type": "application/json", Connection: "close" });
    incoming.resume().on("end", () => response.end(JSON.stringify({ choices, usage })));
  });
  await listen(server, Number(process.env.MODEL_PORT));
  await ok("POST", `/v1/sessions/${encodeURIComponent(session)}/tools/delegate`, { task });
  server.close();
}

/** Runs in the page: the visible text whose contrast is below WCAG's 4.5 to 1. */
export function faintText() {
  const { document, getComputedStyle, OffscreenCanvas } = globalThis;
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (colours) => {
    for (canvas.fillStyle of colours) canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = Array.from(canvas.getImageData(0, 0, 1, 1).data, (byte) =>
      byte <= 10 ? byte / 3294 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (one) =>
    one ? [...behind(one.parentElement), getComputedStyle(one).backgroundColor] : [];
  return [...document.querySelectorAll("body *")]
    .filter((one) => one.checkVisibility() && !one.childElementCount && one.textContent.trim())
    .filter((one) => {
      const ratio = luminance(behind(one)) / luminance([getComputedStyle(one).color]);
      return Math.max(ratio, 1 / ratio) < 4.5;
    })
    .map((one) => one.textContent);
}
