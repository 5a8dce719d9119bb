/* MCP's endpoint: a POST holds a message or a batch, and gets JSON or a stream of events. */
#include <string.h>

#include "base/hex.h"
#include "base/random.h"
#include "base/utf8.h"
#include "base/util.h"
#include "server/mcp/mcp.h"

#define BATCH_MAX_MESSAGES 20
#define CLIENT_ID_SIZE 33

static bool claims(void *context, const struct http_call *call)
{
    (void)context;
    return strcmp(http_path(call), "/mcp") == 0 || starts_with(http_path(call), "/mcp/");
}

static int authorize(void *context, const struct http_call *call, enum http_access access,
                     json_t **identity, struct error *err)
{
    const struct api *api = context;
    return mcp_check_caller(api->settings, call, err) < 0
               ? -1
               : api_authorize(context, call, access, identity, err);
}

static void refuse(struct http_call *call, unsigned status, const struct error *failure)
{
    cleanup_buf struct buf body = {0};
    struct error ignored;
    rpc_fail(&body, (struct span){0}, status >= 500 ? RPC_INTERNAL_ERROR : RPC_INVALID_REQUEST,
             failure->message, NULL);
    http_reply(call, status, "application/json", &body, &ignored);
    if (failure->kind == ERROR_UNAUTHORIZED)
        http_reply_header(call, "WWW-Authenticate", "Bearer");
}

static int check_batch(const struct http_call *call, struct span batch, struct error *err)
{
    size_t count = 0;
    struct span message;
    for (struct json_walk walk = json_walk_of(batch); json_walk_next(&walk, NULL, &message);)
        count++;
    const char *revision = http_header(call, MCP_REVISION_HEADER);
    if (revision && strcmp(revision, MCP_LAST_WITH_BATCHES) > 0)
        return error_set(err, ERROR_INVALID, "revisions after %s have no batches",
                         MCP_LAST_WITH_BATCHES);
    if (!count || count > BATCH_MAX_MESSAGES)
        return error_set(err, ERROR_INVALID, "a batch holds from 1 to %d messages",
                         BATCH_MAX_MESSAGES);
    return 0;
}

static int answer_batch(const struct mcp_request *blank, struct span batch, struct buf *out,
                        struct error *err)
{
    struct span message;
    if (check_batch(blank->call, batch, err) < 0)
        return -1;
    for (struct json_walk walk = json_walk_of(batch); json_walk_next(&walk, NULL, &message);) {
        struct mcp_request request = *blank;
        size_t before = out->length;
        buf_puts(out, before ? "," : "[");
        mcp_answer(&request, message, out);
        if (out->length == before + 1)
            buf_truncate(out, before);
    }
    if (out->length)
        buf_puts(out, "]");
    return 0;
}

static int send_answer(const struct mcp_request *request, struct buf *answer, struct error *err)
{
    struct http_call *call = request->call;
    if (!http_events_forgo(call)) {
        if (answer->length || answer->failed)
            http_event_text(call, answer);
        return 0;
    }
    if (!answer->length && !answer->failed)
        return http_reply_empty(call, 202, err);

    /* The id is kept nowhere. It only tells whose request a cancellation means. */
    char client[CLIENT_ID_SIZE];
    if ((request->greeted && random_hex(client, sizeof client, err) < 0) ||
        http_reply(call, request->status, "application/json", answer, err) < 0)
        return -1;
    if (request->greeted)
        http_reply_header(call, MCP_CLIENT_HEADER, client);
    return 0;
}

static int post(void *context, struct http_call *call, struct error *err)
{
    struct mcp_request request = {.api = context, .call = call, .status = 200};
    if (api_scope(context, call, &request.scope, err) < 0)
        return -1;

    struct span body = span_without_bom(span_of(http_body(call)));
    cleanup_buf struct buf answer = {0};
    if (json_scan_type(json_scan(body)) != SCAN_ARRAY)
        mcp_answer(&request, body, &answer);
    else if (answer_batch(&request, body, &answer, err) < 0)
        return -1;
    return send_answer(&request, &answer, err);
}

/* Without a session, a client's requests still meet at one replica, where one can cancel another.
 */
static void name_subject(void *context, const struct http_call *call, struct buf *subject)
{
    (void)context;
    const char *client = http_header(call, MCP_CLIENT_HEADER);
    if (!http_identity(call))
        return;
    api_session_subject(call, http_param(call, "name"), subject);
    if (subject->length || !client)
        return;
    struct key_digest digest = key_digest(client);
    char hex[CLIENT_ID_SIZE];
    hex_encode(hex, sizeof hex, digest.bytes);
    buf_printf(subject, "mcp/%s/%s", json_get_text(http_identity(call), "owner"), hex);
}

/* GET and DELETE get 405, which tells a client that there is no stream to hold, and nothing to end.
 */
static const struct http_route routes[] = {
    {"POST", "/mcp/{name*}", HTTP_KEY, post, HTTP_SSE},
    {"OPTIONS", "/mcp/{name*}", HTTP_PUBLIC, mcp_preflight, HTTP_PLAIN},
    {0},
};

const struct http_face mcp_face = {.claims = claims,
                                   .routes = routes,
                                   .authorize = authorize,
                                   .refuse = refuse,
                                   .add_headers = mcp_add_cors,
                                   .subject = name_subject};
