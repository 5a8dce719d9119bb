/* Which revision of the protocol a request speaks. The stateless one says so in each request's
 * metadata, and repeats parts of the body in headers. The earlier ones have only a header. */
#include <string.h>

#include "base/util.h"
#include "server/mcp/mcp.h"

static const char *const revisions[] = {MCP_STATELESS, MCP_HANDSHAKE_REVISIONS};

static const char *find_revision(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(revisions); i++)
        if (strcmp(revisions[i], name) == 0)
            return revisions[i];
    return NULL;
}

json_t *mcp_revisions(void)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ARRAY_SIZE(revisions); i++)
        json_array_append_new(list, json_string(revisions[i]));
    return list;
}

const char *mcp_negotiate(const char *wanted)
{
    return find_revision(wanted) && strcmp(wanted, MCP_STATELESS) < 0 ? wanted
                                                                      : MCP_LAST_WITH_HANDSHAKE;
}

bool mcp_speaks(const struct mcp_request *request, const char *revision_or_later)
{
    return strcmp(request->revision, revision_or_later) >= 0;
}

static int adopt(struct mcp_request *request, const char *name, struct error *err)
{
    if ((request->revision = find_revision(name)))
        return 0;
    request->error_data =
        json_pack("{s:o, s:o}", "supported", mcp_revisions(), "requested", json_ctext(name));
    return mcp_fail(request, RPC_UNSUPPORTED_REVISION, err,
                    "unsupported protocol version \"%.40s\"; this server speaks %s to %s", name,
                    revisions[ARRAY_SIZE(revisions) - 1], revisions[0]);
}

/* Fails on broken base64. */
static int decode_header(const char *value, bool may_be_encoded, struct buf *out, struct error *err)
{
    size_t length = strlen(value);
    while (length && strchr(" \t", value[length - 1]))
        length--;
    if (may_be_encoded)
        return mcp_header_decode(out, (struct span){value, length}, err);
    buf_append(out, value, length);
    return 0;
}

/* A gateway may have judged the request by the header, so the body must not say otherwise. */
static int check_mirror(struct mcp_request *request, const char *header, const char *expected,
                        struct error *err)
{
    const char *given = http_header(request->call, header);
    cleanup_buf struct buf value = {0};
    if (!given)
        return mcp_fail(request, RPC_HEADER_MISMATCH, err, "the header %s is missing", header);
    if (decode_header(given, strcmp(header, "Mcp-Name") == 0, &value, err) < 0 ||
        value.length != strlen(expected) || strcmp(buf_text(&value), expected) != 0)
        return mcp_fail(request, RPC_HEADER_MISMATCH, err,
                        "the header %s says \"%.200s\", but the body \"%.200s\"", header, given,
                        expected);
    return 0;
}

/* The parameter that Mcp-Name repeats, or NULL. */
static const char *subject_of(const struct mcp_request *request)
{
    if (strcmp(request->method, "resources/read") == 0)
        return json_c_string(json_object_get(request->params, "uri"));
    if (strcmp(request->method, "tools/call") == 0 || strcmp(request->method, "prompts/get") == 0)
        return json_c_string(json_object_get(request->params, "name"));
    return NULL;
}

static int settle_by_metadata(struct mcp_request *request, const json_t *meta, struct error *err)
{
    const char *stated;
    if (mcp_need_string(meta, MCP_META("protocolVersion"), &stated, err) < 0)
        return error_wrap(err, "params._meta");
    if (check_mirror(request, MCP_REVISION_HEADER, stated, err) < 0 ||
        adopt(request, stated, err) < 0)
        return -1;
    if (!mcp_speaks(request, MCP_STATELESS))
        return 0;
    if (!json_is_object(json_object_get(meta, MCP_META("clientCapabilities"))))
        return error_set(err, ERROR_INVALID, "params._meta: \"%s\" must be an object",
                         MCP_META("clientCapabilities"));
    const char *subject = subject_of(request);
    if (check_mirror(request, "Mcp-Method", request->method, err) < 0)
        return -1;
    return subject ? check_mirror(request, "Mcp-Name", subject, err) : 0;
}

int mcp_settle_revision(struct mcp_request *request, struct error *err)
{
    const json_t *meta = json_object_get(request->params, "_meta");
    const char *header = http_header(request->call, MCP_REVISION_HEADER);
    if (json_object_get(meta, MCP_META("protocolVersion")))
        return settle_by_metadata(request, meta, err);
    /* Some clients put their wish in the header too, though nothing is agreed yet. */
    if (strcmp(request->method, "initialize") == 0)
        return adopt(request, MCP_LAST_WITH_HANDSHAKE, err);
    if (adopt(request, header ? header : MCP_LAST_WITH_BATCHES, err) < 0)
        return -1;
    return mcp_speaks(request, MCP_STATELESS) || strcmp(request->method, "server/discover") == 0
               ? settle_by_metadata(request, meta, err)
               : 0;
}
