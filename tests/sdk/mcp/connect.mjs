// Connects an official client as a host would, by an entry of examples/mcp.json.

import { readFileSync } from "node:fs";

const { GENERATION, ENTRY, MCP_JSON } = process.env;

async function load() {
  if (GENERATION === "v2") {
    return {
      ...(await import("@modelcontextprotocol/client")),
      ...(await import("@modelcontextprotocol/client/stdio")),
    };
  }
  return {
    ...(await import("@modelcontextprotocol/sdk/client/index.js")),
    ...(await import("@modelcontextprotocol/sdk/client/stdio.js")),
    ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
  };
}

const sdk = await load();

function transport() {
  const text = readFileSync(MCP_JSON, "utf8").replace(/\$\{(\w+)\}/g, (_, n) => process.env[n]);
  const { command, args, url, headers } = JSON.parse(text).mcpServers[ENTRY];
  if (url) return new sdk.StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
  return new sdk.StdioClientTransport({ command, args, env: process.env });
}

export const stateless = GENERATION === "v2";

/** `complaints` gathers what the client finds wrong outside any request. */
export async function connect() {
  const options = stateless ? { versionNegotiation: { mode: "auto" } } : {};
  const client = new sdk.Client({ name: "test", version: "1" }, options);
  const complaints = [];
  client.onerror = (error) => complaints.push(error.message);
  await client.connect(transport());
  const call = (name, args = {}, options = undefined) =>
    client.callTool({ name, arguments: args }, ...(stateless ? [options] : [undefined, options]));
  return { client, call, complaints };
}

export function textOf(result) {
  return result.content.map((block) => block.text ?? "").join("");
}
