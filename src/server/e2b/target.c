/* What the faces of a sandbox share: which one a request names, its tokens, and its errors. */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/util.h"
#include "server/e2b/e2b.h"

struct e2b_target e2b_target_of(const struct http_call *call)
{
    return e2b_target_parse(http_header(call, "Host"), http_header(call, "E2b-Sandbox-Id"),
                            http_header(call, "E2b-Sandbox-Port"));
}

bool e2b_is_for(const struct http_call *call, int port, const char *prefix)
{
    return starts_with(http_path(call), prefix) && e2b_target_of(call).port == port;
}

int e2b_find_terms(const struct e2b *e2b, const struct http_call *call, json_t **terms,
                   struct error *err)
{
    if (rental_terms(e2b->rentals, e2b_target_of(call).id, terms, err) == 0)
        return 0;
    if (err->kind == ERROR_NOT_FOUND)
        err->kind = ERROR_GONE;
    return -1;
}

bool e2b_has_token(const struct http_call *call, const char *header, const json_t *terms,
                   const char *name)
{
    const char *given = http_header(call, header);
    if (!given || !*given)
        return false;
    struct key_digest one = key_digest(given);
    struct key_digest other = key_digest(json_get_text(terms, name));
    return key_digests_equal(&one, &other);
}

int e2b_authorize_daemon(void *context, const struct http_call *call, enum http_access access,
                         json_t **identity, struct error *err)
{
    (void)access;
    cleanup_json json_t *terms = NULL;
    if (e2b_find_terms(context, call, &terms, err) < 0)
        return -1;
    if (!e2b_has_token(call, "X-Access-Token", terms, "access_token"))
        return error_set(err, ERROR_UNAUTHORIZED,
                         "send the sandbox's envdAccessToken as X-Access-Token");
    *identity = TAKE(terms);
    return 0;
}

void e2b_subject(void *context, const struct http_call *call, struct buf *subject)
{
    (void)context;
    if (http_identity(call))
        buf_puts(subject, rental_subject(json_get_text(http_identity(call), "id")).text);
}

void e2b_refuse(struct http_call *call, unsigned status, const struct error *failure)
{
    /* The SDKs look for these very words. */
    bool gone = failure->kind == ERROR_GONE;
    cleanup_json json_t *body =
        gone
            ? json_pack("{s:i, s:s, s:s}", "code", 502, "message", "The sandbox was not found",
                        "sandboxId", e2b_target_of(call).id)
            : json_pack("{s:i, s:o}", "code", (int)status, "message", json_ctext(failure->message));
    struct error ignored;
    http_reply_json(call, gone ? 502 : status, body, &ignored);
}

int e2b_stay(const struct e2b *e2b, struct http_call *call, struct stay *stay, struct error *err)
{
    return stay_begin(e2b->rentals, json_get_text(http_identity(call), "id"), http_client_fd(call),
                      stay, err);
}

int e2b_read_user(const char *name, bool *root, struct error *err)
{
    *root = name && strcmp(name, "root") == 0;
    if (name && *name && !*root && strcmp(name, "user") != 0)
        return error_set(err, ERROR_UNAUTHORIZED,
                         "invalid username: '%.100s'; a sandbox has user and root", name);
    return 0;
}

json_t *e2b_environment(const json_t *terms)
{
    json_t *env =
        json_pack("{s:s, s:s, s:s}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID",
                  json_get_text(terms, "id"), "E2B_TEMPLATE_ID", json_get_text(terms, "template"));
    json_object_update(env, json_object_get(terms, "env"));
    return env;
}

json_t *e2b_time(int64_t wall_ms)
{
    char text[64] = "1970-01-01T00:00:00";
    struct tm parts;
    if (wall_ms >= 0 && gmtime_r(&(time_t){wall_ms / 1000}, &parts))
        strftime(text, sizeof text, "%FT%T", &parts);
    return json_sprintf("%s.%03dZ", text, (int)(MAX(wall_ms, 0) % 1000));
}
