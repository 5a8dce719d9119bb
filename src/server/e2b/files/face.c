/* The routes of /files. */
#include <string.h>

#include "server/e2b/files/files.h"

static int serve(const struct e2b *e2b, struct http_call *call,
                 int (*perform)(const struct transfer *, struct error *), struct error *err)
{
    struct transfer transfer = {
        .call = call, .settings = e2b->settings, .path = api_query_text(call, "path")};
    struct stay stay;
    if (e2b_read_user(http_query(call, "username"), &transfer.root, err) < 0 ||
        e2b_stay(e2b, call, &stay, err) < 0)
        return -1;
    transfer.channel = stay.channel;
    return stay_end(&stay, perform(&transfer, err), err);
}

static int download(void *context, struct http_call *call, struct error *err)
{
    return serve(context, call, files_download, err);
}

static int upload(void *context, struct http_call *call, struct error *err)
{
    return serve(context, call, files_upload, err);
}

static int preflight(void *context, struct http_call *call, struct error *err)
{
    (void)context;
    if (http_reply_empty(call, 204, err) < 0)
        return -1;
    http_reply_header(call, FILES_ANY_ORIGIN);
    http_reply_header(call, "Access-Control-Allow-Headers", "*");
    return 0;
}

/* Nothing but the sandbox's disk limits a file's size. */
static void refuse(struct http_call *call, unsigned status, const struct error *failure)
{
    e2b_refuse(call, failure->kind == ERROR_TOO_LARGE ? 507 : status, failure);
    http_reply_header(call, FILES_ANY_ORIGIN);
}

/* A signed URL need not name its sandbox. */
static bool claims(void *context, const struct http_call *call)
{
    (void)context;
    struct e2b_target target = e2b_target_of(call);
    return strcmp(http_path(call), "/files") == 0 &&
           (!target.named || target.port == E2B_DAEMON_PORT);
}

static const struct http_route routes[] = {
    {"GET", "/files", HTTP_RUN, download, HTTP_STREAMS},
    {"POST", "/files", HTTP_RUN, upload, HTTP_STREAMS},
    {"OPTIONS", "/files", HTTP_PUBLIC, preflight, HTTP_PLAIN},
    {0},
};

const struct http_face e2b_files_face = {.claims = claims,
                                         .routes = routes,
                                         .authorize = files_authorize,
                                         .refuse = refuse,
                                         .subject = e2b_subject};
