/* Traffic to a sandbox's ports: who may send it, and how much at one time. */
#include "base/util.h"
#include "server/e2b/ports/link.h"

/* Each connection takes one of its sandbox's 256 streams, and commands and files need some too. */
#define SANDBOX_MAX_CONNECTIONS 192U
#define SANDBOX_MAX_ANONYMOUS 128U

static bool claims(void *context, const struct http_call *call)
{
    (void)context;
    return e2b_target_of(call).named;
}

static bool has_token(const struct http_call *call, const json_t *terms)
{
    return e2b_has_token(call, "E2B-Traffic-Access-Token", terms, "traffic_token");
}

static int authorize(void *context, const struct http_call *call, enum http_access access,
                     json_t **identity, struct error *err)
{
    (void)access;
    cleanup_json json_t *terms = NULL;
    if (e2b_find_terms(context, call, &terms, err) < 0)
        return -1;
    if (!json_is_true(json_object_get(terms, "public")) && !has_token(call, terms))
        return error_set(err, ERROR_FORBIDDEN,
                         "this sandbox's ports are private: send its trafficAccessToken as "
                         "E2B-Traffic-Access-Token, or create it with allowPublicTraffic");
    *identity = TAKE(terms);
    return 0;
}

static int take_place(struct http_call *call, const char *kind, unsigned limit, struct error *err)
{
    cleanup_buf struct buf quota = {0};
    buf_printf(&quota, "%s %s", json_get_text(http_identity(call), "id"), kind);
    if (http_take_quota(call, buf_text(&quota), limit))
        return 0;
    return error_set(err, ERROR_BUSY, "a sandbox's ports take at most %u %s at one time", limit,
                     kind);
}

static bool is_anonymous(const struct http_call *call)
{
    return !has_token(call, http_identity(call));
}

static int admit(struct http_call *call, struct error *err)
{
    if (is_anonymous(call) &&
        (take_place(call, "requests without the traffic token", SANDBOX_MAX_ANONYMOUS, err) < 0 ||
         http_admit_anonymous(call, err) < 0))
        return -1;
    return take_place(call, "requests", SANDBOX_MAX_CONNECTIONS, err);
}

/* The SDKs look for the words "port is not open". */
static int refuse_closed_port(const struct port_request *request, struct error *err)
{
    cleanup_json json_t *body =
        json_pack("{s:i, s:s, s:s, s:i}", "code", 502, "message",
                  "The sandbox is running, but the port is not open", "sandboxId",
                  request->target.id, "port", request->target.port);
    return http_reply_json(request->call, 502, body, err);
}

/* What a sandbox's server does wrong is its client's to hear, and must not fill our log. */
static int pass_on(const struct e2b *e2b, const struct port_request *request, struct error *err)
{
    struct stay stay;
    bool begun;
    if (admit(request->call, err) < 0 || e2b_stay(e2b, request->call, &stay, err) < 0)
        return -1;
    if (stay_end(&stay, link_relay(request, stay.channel, &begun, err), err) == 0)
        return 0;
    if (begun) /* The client gets what has come, and then the connection is cut. */
        return error_set(err, ERROR_CANCELLED, "the reply has broken off");
    if (err->kind == ERROR_NOT_FOUND)
        return refuse_closed_port(request, err);
    if (err->kind != ERROR_LOST && err->kind != ERROR_TIMEOUT)
        return -1;
    e2b_refuse(request->call, err->kind == ERROR_LOST ? 502 : 504, err);
    return 0;
}

static int handle(void *context, struct http_call *call, struct error *err)
{
    struct port_request request;
    int result =
        headers_for_server(context, call, &request, err) < 0 ? -1 : pass_on(context, &request, err);
    buf_free(&request.head);
    return result;
}

const struct http_face e2b_ports_face = {
    .claims = claims,
    .routes = (const struct http_route[]){{"*", "/{*}", HTTP_RUN, handle, HTTP_STREAMS}, {0}},
    .authorize = authorize,
    .refuse = e2b_refuse,
    .subject = e2b_subject,
    .is_anonymous = is_anonymous,
};
