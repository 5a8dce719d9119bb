/* The code interpreter's port: its routes, credentials and errors. */
#include "base/util.h"
#include "sandbox/request.h"
#include "server/e2b/interpreter/interpreter.h"

int interpreter_read_language(const json_t *body, const char **language, struct error *err)
{
    const char *name = "python";
    if (json_field_string(body, "language", &name, err) < 0)
        return -1;
    if (run_language(name, language, err) == 0)
        return 0;
    /* The JavaScript SDK shows the text of a 404, and of no other refusal. */
    return error_set(err, ERROR_NOT_FOUND,
                     "the language \"%.40s\" is not served; Berth runs python, javascript, "
                     "typescript and bash",
                     name);
}

static int health(void *context, struct http_call *call, struct error *err)
{
    struct stay stay;
    if (e2b_stay(context, call, &stay, err) < 0 || stay_end(&stay, 0, err) < 0)
        return -1;
    cleanup_json json_t *body = json_string("OK");
    return http_reply_json(call, 200, body, err);
}

static bool claims(void *context, const struct http_call *call)
{
    (void)context;
    return e2b_is_for(call, E2B_INTERPRETER_PORT, "");
}

/* This port is never public. The SDKs send only the traffic token with calls about contexts, but
 * that is also given to a web server's visitors, so it does not do for running code. */
static int authorize(void *context, const struct http_call *call, enum http_access access,
                     json_t **identity, struct error *err)
{
    cleanup_json json_t *terms = NULL;
    if (e2b_find_terms(context, call, &terms, err) < 0)
        return -1;
    if (access == HTTP_RUN ||
        !e2b_has_token(call, "E2B-Traffic-Access-Token", terms, "traffic_token"))
        return e2b_authorize_daemon(context, call, access, identity, err);
    *identity = TAKE(terms);
    return 0;
}

/* The SDKs make the body an exception's message as it is, so it is plain text. */
static void refuse(struct http_call *call, unsigned status, const struct error *failure)
{
    if (failure->kind == ERROR_GONE) {
        e2b_refuse(call, status, failure);
        return;
    }
    cleanup_json json_t *message = json_ctext(failure->message);
    cleanup_buf struct buf text = {0};
    struct error ignored;
    buf_puts(&text, message ? json_string_value(message) : "");
    http_reply(call, status, "text/plain; charset=utf-8", &text, &ignored);
}

static const struct http_route routes[] = {
    {"POST", "/execute", HTTP_RUN, interpreter_execute, HTTP_STREAMS},
    {"GET", "/contexts", HTTP_KEY, interpreter_list_contexts, HTTP_PLAIN},
    {"POST", "/contexts", HTTP_KEY, interpreter_create_context, HTTP_PLAIN},
    {"POST", "/contexts/{id}/restart", HTTP_KEY, interpreter_restart_context, HTTP_PLAIN},
    {"DELETE", "/contexts/{id}", HTTP_KEY, interpreter_delete_context, HTTP_PLAIN},
    {"GET", "/health", HTTP_KEY, health, HTTP_PLAIN},
    {0},
};

const struct http_face e2b_interpreter_face = {.claims = claims,
                                               .routes = routes,
                                               .authorize = authorize,
                                               .refuse = refuse,
                                               .subject = e2b_subject};
