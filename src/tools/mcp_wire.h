/* What MCP's three speakers here share: the server, the relay, and the client of upstream servers.
 * Pure. */
#pragma once

#include "base/json.h"
#include "base/json_scan.h"

/* Revisions are dates, and compare as text. */
#define MCP_STATELESS "2026-07-28"
#define MCP_LAST_WITH_HANDSHAKE "2025-11-25"
#define MCP_LAST_WITH_BATCHES "2025-03-26"
/* Those that begin with `initialize`, the newest first. */
#define MCP_HANDSHAKE_REVISIONS \
    MCP_LAST_WITH_HANDSHAKE, "2025-06-18", MCP_LAST_WITH_BATCHES, "2024-11-05"

#define MCP_META(name) "io.modelcontextprotocol/" name
#define MCP_CLIENT_HEADER "Mcp-Session-Id"
#define MCP_REVISION_HEADER "MCP-Protocol-Version"

enum rpc_code {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_SUCH_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_NO_SUCH_RESOURCE = -32002, /* only in revisions with a handshake */
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_REVISION = -32022,
};

/* Append a response. With no `id` it is null. `member` is "result" or "error". `data` may be NULL.
 */
void rpc_respond(struct buf *out, struct span id, const char *member, const json_t *value);
void rpc_respond_text(struct buf *out, struct span id, const char *member, struct span json);
void rpc_fail(struct buf *out, struct span id, enum rpc_code code, const char *message,
              json_t *data);

/* Append the value of a header that repeats part of a message: in base64 if HTTP would spoil it. */
void mcp_header_encode(struct buf *out, struct span text);
/* Fails on broken base64. */
int mcp_header_decode(struct buf *out, struct span value, struct error *err);
