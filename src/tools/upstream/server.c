/* Connecting to a server and reading its list, with back-off. */
#include "tools/upstream/server.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/util.h"
#include "tools/upstream/catalog.h"
#include "tools/upstream/secrets.h"

#define START_PATIENCE_MS 120000 /* npx may have a package to download */
#define LIST_WAIT_MS 10000
#define LIST_FRESH_MS 30000 /* not every server says when its list changes */
#define LIST_MAX_PAGES 200
#define LIST_MAX_BYTES (16 * MIB)
#define BACK_OFF_FIRST_MS 250
#define BACK_OFF_DOUBLINGS 7
#define WAIT_STEP_MS 50

int server_init(struct server *server, struct error *err)
{
    pthread_mutex_init(&server->lock, NULL);
    clock_cond_init(&server->refreshed);
    return peer_init(&server->peer, err);
}

void server_free(struct server *server)
{
    if (server->has_thread)
        pthread_join(server->thread, NULL);
    peer_free(&server->peer);
    json_decref(server->catalog);
    buf_free(&server->omissions);
}

static void log_omissions(struct server *server, const struct buf *omissions)
{
    if (!omissions->length || strcmp(omissions->data, buf_text(&server->omissions)) == 0)
        return;
    log_warn("tools of the MCP server %s are left out: %s", server->peer.config->prefix.data,
             omissions->data);
    buf_truncate(&server->omissions, 0);
    buf_puts(&server->omissions, omissions->data);
}

static int read_list(struct server *server, json_t *catalog, struct error *err)
{
    const struct server_config *config = server->peer.config;
    cleanup_json json_t *params = json_object();
    cleanup_json json_t *cursors = json_object();
    cleanup_buf struct buf omissions = {0};
    struct request request = {.method = "tools/list",
                              .params = params,
                              .deadline_ms = clock_now_ms() + server->timeout_ms};
    for (size_t bytes = 0; json_object_size(cursors) < LIST_MAX_PAGES;) {
        cleanup_buf struct buf page = {0};
        cleanup_buf struct buf cursor = {0};
        if (peer_request(&server->peer, &request, &page, err) < 0)
            return -1;
        if ((bytes += page.length) > LIST_MAX_BYTES)
            return error_set(err, ERROR_TOO_LARGE, "its list of tools is larger than %zu MiB",
                             LIST_MAX_BYTES / MIB);
        json_scan_unescape(&cursor, json_scan_member(span_of(&page), "nextCursor"));
        secrets_mask(config->secrets, SECRET_SURELY, &page);
        struct span tools = json_scan_member(span_of(&page), "tools");
        if (catalog_add(catalog, config, tools, &omissions, err) < 0)
            return -1;
        /* A cursor that comes round again has nothing new to show. */
        if (!cursor.length || json_object_get(cursors, cursor.data)) {
            log_omissions(server, &omissions);
            return 0;
        }
        if (json_object_set_new_nocheck(cursors, cursor.data, json_true()) < 0 ||
            json_object_set_new(params, "cursor", json_text(cursor.data, cursor.length)) < 0)
            return error_no_memory(err);
    }
    return error_set(err, ERROR_TOO_LARGE, "its list of tools has more than %d pages",
                     LIST_MAX_PAGES);
}

static int connect_and_list(struct server *server, json_t *catalog, struct error *err)
{
    struct peer *peer = &server->peer;
    if (peer->ready) {
        if (read_list(server, catalog, err) == 0)
            return 0;
        if (peer->ready)
            return -1;
        json_object_clear(catalog);
    }
    int64_t deadline = clock_now_ms() + MAX(server->timeout_ms, START_PATIENCE_MS);
    return peer_connect(peer, deadline, err) < 0 ? -1 : read_list(server, catalog, err);
}

/* Hold the lock. */
static void note_failure(struct server *server, const struct error *failure)
{
    if (failure->kind != ERROR_UNAVAILABLE &&
        (!server->failures || strcmp(failure->message, server->failure.message) != 0))
        log_warn("the MCP server %s is not available: %s", server->peer.config->prefix.data,
                 failure->message);
    int64_t pause = (int64_t)BACK_OFF_FIRST_MS << MIN(server->failures, BACK_OFF_DOUBLINGS);
    /* Whoever has just mended the credentials should not have to wait. */
    server->due_ms = clock_now_ms() + (failure->kind == ERROR_UNAUTHORIZED ? 0 : pause);
    server->failures = MIN(server->failures, BACK_OFF_DOUBLINGS) + 1;
    server->failure = *failure;
}

static void *refresh(void *argument)
{
    struct server *server = argument;
    cleanup_json json_t *catalog = json_object();
    struct error err;
    int result = connect_and_list(server, catalog, &err);
    /* One that answers, if only with an error, keeps its state and the calls it is working on. */
    if (result < 0 && (!server->peer.ready || err.kind == ERROR_TIMEOUT || err.kind == ERROR_LOST))
        peer_disconnect(&server->peer);

    SCOPED_LOCK(&server->lock);
    if (result < 0) {
        note_failure(server, &err);
    } else {
        json_decref(server->catalog);
        server->catalog = TAKE(catalog);
        server->failures = 0;
        server->due_ms = clock_now_ms() + LIST_FRESH_MS;
    }
    server->refreshing = false;
    pthread_cond_broadcast(&server->refreshed);
    return NULL;
}

void server_wake(struct server *server)
{
    SCOPED_LOCK(&server->lock);
    bool outdated = !server->failures && (!server->peer.ready || server->peer.list_changed);
    if (server->refreshing || (!outdated && clock_now_ms() < server->due_ms))
        return;
    if (server->has_thread)
        pthread_join(server->thread, NULL);
    struct error err;
    server->peer.list_changed = false;
    server->began_ms = clock_now_ms();
    server->missed = false;
    server->refreshing = server->has_thread =
        thread_start(&server->thread, refresh, server, &err) == 0;
    if (!server->refreshing)
        note_failure(server, &err);
}

void server_doubt(struct server *server)
{
    server->peer.list_changed = true;
}

/* Hold the lock. */
static int await_refresh(struct server *server, enum server_need need,
                         const struct tool_scope *scope, int64_t deadline_ms, struct error *err)
{
    /* A server that hung last time does not hold up every list again. */
    bool hung = server->failures && server->failure.kind == ERROR_TIMEOUT;
    int64_t brief = server->began_ms + (hung ? 0 : MIN(LIST_WAIT_MS, server->timeout_ms));
    while (server->refreshing) {
        bool usable = server->catalog && !server->failures && server->peer.ready;
        if (clock_now_ms() >= brief && usable)
            return 0;
        if (peer_check_patience(&server->peer, scope, need == NEED_LIST ? brief : deadline_ms,
                                err) < 0)
            return -1;
        clock_cond_wait(&server->refreshed, &server->lock, clock_now_ms() + WAIT_STEP_MS);
    }
    if (!server->failures)
        return 0;
    *err = server->failure;
    return -1;
}

int server_await(struct server *server, enum server_need need, const struct tool_scope *scope,
                 int64_t deadline_ms, json_t **catalog, struct error *err)
{
    SCOPED_LOCK(&server->lock);
    int result = await_refresh(server, need, scope, deadline_ms, err);
    if (result < 0 && need == NEED_LIST && err->kind == ERROR_TIMEOUT && !server->failures &&
        !server->missed) {
        log_warn("the MCP server %s has not answered yet, so tools are listed without its own",
                 server->peer.config->prefix.data);
        server->missed = true;
    }
    *catalog = json_incref(server->catalog);
    return result;
}

bool server_is_unauthorized(struct server *server)
{
    SCOPED_LOCK(&server->lock);
    return server->failures && server->failure.kind == ERROR_UNAUTHORIZED;
}
