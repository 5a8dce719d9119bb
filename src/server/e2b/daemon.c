/* What the daemon's port serves beside its processes and files: GET /health. */
#include "server/e2b/e2b.h"

static int health(void *context, struct http_call *call, struct error *err)
{
    /* Anybody may ask whether it is running, but only its token wakes it. */
    const struct e2b *e2b = context;
    cleanup_json json_t *terms = NULL;
    if (e2b_find_terms(e2b, call, &terms, err) < 0)
        return -1;
    const char *id = json_get_text(terms, "id");
    if (e2b_has_token(call, "X-Access-Token", terms, "access_token")) {
        struct stay stay;
        if (stay_begin(e2b->rentals, id, http_client_fd(call), &stay, err) < 0)
            return -1;
        stay_end(&stay, 0, err);
    } else if (rental_check_running(e2b->rentals, id, err) < 0) {
        return -1;
    }
    return http_reply_empty(call, 204, err);
}

/* Without the token, the records have the answer. */
static void subject_of_health(void *context, const struct http_call *call, struct buf *subject)
{
    cleanup_json json_t *terms = NULL;
    struct error ignored;
    if (e2b_authorize_daemon(context, call, HTTP_RUN, &terms, &ignored) == 0)
        buf_puts(subject, rental_subject(json_get_text(terms, "id")).text);
}

static bool claims(void *context, const struct http_call *call)
{
    (void)context;
    return e2b_is_for(call, E2B_DAEMON_PORT, "");
}

const struct http_face e2b_daemon_face = {
    .claims = claims,
    .routes = (const struct http_route[]){{"GET", "/health", HTTP_PUBLIC, health, HTTP_PLAIN}, {0}},
    .refuse = e2b_refuse,
    .subject = subject_of_health,
};
