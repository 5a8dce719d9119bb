/* The control plane: a sandbox's life from create to kill. A pause is the commit.
 *
 * A session's sandbox pauses itself at its deadline, so whatever becomes of this service, the next
 * connect finds all that it held. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/random.h"
#include "base/timestamp.h"
#include "base/util.h"
#include "sandbox/e2b/call.h"

#define TAG_OWNER "berth_owner"

/* The most that E2B's smallest plan allows. A longer turn renews it as it goes. */
#define LONGEST_LIFE_MS INT64_C(3600000)
#define LIFE_MARGIN_MS 60000
#define PAUSE_PATIENCE_MS 300000 /* it writes all of the machine's memory */
#define PROBE_PATIENCE_MS 5000

#define ID_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
#define PATH_SIZE (sizeof "/sandboxes//connect" + BACKEND_ID_SIZE)

static int malformed(struct error *err, const char *what)
{
    return error_set(err, ERROR_UNAVAILABLE, "the e2b provider sent a sandbox with %s", what);
}

static bool copy_word(char *out, size_t size, const char *text, const char *characters)
{
    size_t length = strspn(text, characters);
    if (text[length] || length >= size)
        return false;
    memcpy(out, text, length + 1);
    return true;
}

static int read_id(const json_t *object, char id[BACKEND_ID_SIZE], struct error *err)
{
    return copy_word(id, BACKEND_ID_SIZE, json_get_text(object, "sandboxID"), ID_CHARACTERS) && *id
               ? 0
               : malformed(err, "no usable id");
}

static bool copy_secret(char out[REMOTE_SECRET_SIZE], const char *text)
{
    return remote_is_secret(text) && snprintf(out, REMOTE_SECRET_SIZE, "%s", text) >= 0;
}

static struct remote_call call_about(struct remote *remote, const char *method, const char *id,
                                     const char *action, char path[PATH_SIZE])
{
    snprintf(path, PATH_SIZE, "/sandboxes/%s%s", id, action);
    return (struct remote_call){
        .remote = remote, .method = method, .path = path, .repeatable = true};
}

static json_int_t in_seconds(int64_t ms)
{
    return (ms + 999) / 1000;
}

static int64_t life_of_a_turn(const struct remote *remote)
{
    return MIN(remote->base.settings->session_timeout_seconds * 1000 + LIFE_MARGIN_MS,
               LONGEST_LIFE_MS);
}

/* Makes the handle from the reply to a create or a connect. */
static int adopt(struct remote *remote, const char *id, const json_t *reply, int64_t expires_ms,
                 struct remote_sandbox **out, struct error *err)
{
    cleanup_free struct remote_sandbox *sandbox = calloc(1, sizeof *sandbox);
    if (!sandbox)
        return error_no_memory(err);
    if (!copy_word(sandbox->domain, sizeof sandbox->domain, json_get_text(reply, "domain"),
                   ID_CHARACTERS "._:[]") ||
        !copy_secret(sandbox->access_token, json_get_text(reply, "envdAccessToken")) ||
        !copy_secret(sandbox->traffic_token, json_get_text(reply, "trafficAccessToken")))
        return malformed(err, "an unusable domain or token");
    snprintf(sandbox->id, sizeof sandbox->id, "%s", id);
    sandbox->base = (struct sandbox){&e2b_provider, sandbox->id, NULL};
    sandbox->remote = remote;
    sandbox->expires_ms = expires_ms;

    SCOPED_LOCK(&remote->mutex);
    LIST_INSERT_HEAD(&remote->open, sandbox, entry);
    *out = TAKE(sandbox);
    return 0;
}

void remote_close(struct sandbox *handle)
{
    cleanup_free struct remote_sandbox *sandbox = remote_sandbox_of(handle);
    SCOPED_LOCK(&sandbox->remote->mutex);
    LIST_REMOVE(sandbox, entry);
}

/* With the mutex held. */
static struct remote_sandbox *find_open(struct remote *remote, const char *id)
{
    struct remote_sandbox *sandbox = LIST_FIRST(&remote->open);
    while (sandbox && strcmp(sandbox->id, id) != 0)
        sandbox = LIST_NEXT(sandbox, entry);
    return sandbox;
}

int remote_kill(struct sandboxes *all, const char *id, struct error *err)
{
    struct remote *remote = remote_of(all);
    char path[PATH_SIZE];
    struct remote_call call = call_about(remote, "DELETE", id, "", path);
    if (remote_call(&call, err) < 0 && err->kind != ERROR_NOT_FOUND)
        return error_wrap(err, "kill the sandbox");
    SCOPED_LOCK(&remote->mutex);
    struct remote_sandbox *sandbox = find_open(remote, id);
    if (sandbox)
        sandbox->lost = true;
    return 0;
}

int remote_create(struct remote *remote, const struct caller *caller, bool throwaway,
                  int64_t life_ms, struct remote_sandbox **out, struct error *err)
{
    const struct settings *settings = remote->base.settings;
    char header[] = "Idempotency-Key: 0123456789abcdef0123456789abcdef";
    char *key = strchr(header, ' ') + 1;
    if (random_hex(key, strlen(key) + 1, err) < 0)
        return -1;
    json_t *request =
        json_pack("{s:o, s:I, s:b, s:b, s:b, s:{s:b}, s:{s:o, s:s}}", "templateID",
                  json_ctext(settings->provider_template), "timeout", in_seconds(life_ms),
                  "autoPause", !throwaway, "secure", true, "allow_internet_access", false,
                  "network", "allowPublicTraffic", false, "metadata", REMOTE_TAG_DEPLOYMENT,
                  json_ctext(settings->deployment_id), TAG_OWNER, caller->owner);
    struct remote_call call = {.remote = remote,
                               .method = "POST",
                               .path = "/sandboxes",
                               .header = header,
                               .repeatable = true,
                               .caller = caller};
    int64_t expires_ms = clock_now_ms() + life_ms;
    cleanup_json json_t *reply = NULL;
    char id[BACKEND_ID_SIZE];
    if (remote_call_json(&call, request, &reply, err) < 0 || read_id(reply, id, err) < 0) {
        /* It is the template that is missing, not the caller's session. */
        err->kind = err->kind == ERROR_NOT_FOUND ? ERROR_UNAVAILABLE : err->kind;
        return error_wrap(err, "create a sandbox");
    }
    if (adopt(remote, id, reply, expires_ms, out, err) == 0)
        return 0;
    struct error ignored;
    remote_kill(&remote->base, id, &ignored);
    return -1;
}

/* Resumes it if it is paused, and never shortens its life. */
static int connect_to(struct remote *remote, const char *id, const struct caller *caller,
                      int64_t life_ms, json_t **reply, struct error *err)
{
    char path[PATH_SIZE];
    struct remote_call call = call_about(remote, "POST", id, "/connect", path);
    call.caller = caller;
    return remote_call_json(&call, json_pack("{s:I}", "timeout", in_seconds(life_ms)), reply, err) <
                   0
               ? error_wrap(err, "resume the sandbox")
               : 0;
}

static int open_sandbox(struct sandboxes *all, const char *id, const struct caller *caller,
                        struct sandbox **out, struct error *err)
{
    struct remote *remote = remote_of(all);
    int64_t life_ms = life_of_a_turn(remote);
    int64_t expires_ms = clock_now_ms() + life_ms;
    cleanup_json json_t *reply = NULL;
    struct remote_sandbox *sandbox;
    if (!id ? remote_create(remote, caller, false, life_ms, &sandbox, err) < 0
            : connect_to(remote, id, caller, life_ms, &reply, err) < 0 ||
                  adopt(remote, id, reply, expires_ms, &sandbox, err) < 0)
        return -1;
    *out = &sandbox->base;
    return 0;
}

static int report_gone(struct error *err)
{
    return error_set(err, ERROR_LOST, "the e2b provider no longer has the sandbox");
}

int remote_keep_running(struct remote_sandbox *sandbox, int64_t ms, struct error *err)
{
    int64_t now = clock_now_ms();
    if (sandbox->lost)
        return report_gone(err);
    if (sandbox->expires_ms >= now + ms)
        return 0;
    int64_t life_ms = MAX(ms, life_of_a_turn(sandbox->remote));
    if (connect_to(sandbox->remote, sandbox->id, NULL, life_ms, NULL, err) == 0) {
        sandbox->expires_ms = now + life_ms;
        return 0;
    }
    if (err->kind != ERROR_NOT_FOUND)
        return -1;
    sandbox->lost = true;
    return report_gone(err);
}

int remote_read_info(const json_t *object, struct sandbox_info *info, struct error *err)
{
    const char *state = json_get_text(object, "state");
    *info = (struct sandbox_info){
        .state = strcmp(state, "paused") == 0 ? SANDBOX_PARKED : SANDBOX_RUNNING,
        .created_at = timestamp_parse(json_get_text(object, "startedAt"), NULL)};
    return info->created_at < 0 ? malformed(err, "no usable startedAt")
                                : read_id(object, info->id, err);
}

static int describe(struct sandboxes *all, const char *id, struct sandbox_info *info,
                    struct error *err)
{
    struct remote *remote = remote_of(all);
    char path[PATH_SIZE];
    struct remote_call call = call_about(remote, "GET", id, "", path);
    cleanup_json json_t *reply = NULL;
    if (remote_call_json(&call, NULL, &reply, err) < 0 || remote_read_info(reply, info, err) < 0)
        return error_wrap(err, "look at the sandbox");
    SCOPED_LOCK(&remote->mutex);
    info->uncommitted = info->state == SANDBOX_RUNNING && !find_open(remote, id);
    return 0;
}

int remote_checked(struct remote_sandbox *sandbox, int result, const struct error *err)
{
    if (result >= 0 || sandbox->lost || (err->kind != ERROR_LOST && err->kind != ERROR_TIMEOUT))
        return result;
    struct sandbox_info info;
    struct error why;
    if (describe(&sandbox->remote->base, sandbox->id, &info, &why) < 0 &&
        why.kind == ERROR_NOT_FOUND)
        sandbox->lost = true;
    /* It may have been paused behind our back, so the next operation connects first. */
    sandbox->expires_ms = 0;
    return result;
}

static bool is_lost(struct sandbox *handle)
{
    return remote_sandbox_of(handle)->lost;
}

/* Always with its memory. Without, E2B boots it afresh and its interpreter does not come back. */
static int pause_sandbox(struct remote_sandbox *sandbox, struct error *err)
{
    char path[PATH_SIZE];
    struct remote_call call = call_about(sandbox->remote, "POST", sandbox->id, "/pause", path);
    call.patience_ms = PAUSE_PATIENCE_MS;
    if (remote_call_json(&call, json_pack("{s:b}", "memory", true), NULL, err) == 0)
        return 0;
    /* It may have paused itself, or an attempt whose reply was lost may have. */
    struct sandbox_info info;
    struct error ignored;
    return call.status == 409 &&
                   describe(&sandbox->remote->base, sandbox->id, &info, &ignored) == 0 &&
                   info.state == SANDBOX_PARKED
               ? 0
               : error_wrap(err, "pause the sandbox");
}

static int suspend(struct sandbox *handle, bool keep_memory, json_t *notices, struct error *err)
{
    (void)keep_memory; /* The API refuses to go without. */
    struct remote_sandbox *sandbox = remote_sandbox_of(handle);
    bool lost = sandbox->lost;
    bool paused = !lost && pause_sandbox(sandbox, err) == 0;
    remote_close(handle);
    if (paused)
        return 1;
    if (lost || err->kind == ERROR_NOT_FOUND)
        return report_gone(err);
    json_push_text(notices, "The sandbox is still running. It pauses itself when its time is up, "
                            "and the next call tries again.");
    return -1;
}

/* A wrong key or address is a bad setting. A provider that is down for now is not. */
static int probe(struct remote *remote, struct error *err)
{
    struct remote_call call = {.remote = remote,
                               .method = "GET",
                               .path = "/v2/sandboxes?limit=1",
                               .repeatable = true,
                               .no_retry = true,
                               .patience_ms = PROBE_PATIENCE_MS};
    if (remote_call(&call, err) == 0)
        return 0;
    if (call.status == 401 || call.status == 403)
        return -1;
    if (call.status / 100 == 3 || call.status == 404)
        return error_wrap(err, "SANDBOX_PROVIDER_URL is not a control plane");
    log_warn("calls will fail until this is mended: %s", err->message);
    return 0;
}

static void stop(struct sandboxes *all)
{
    struct remote *remote = remote_of(all);
    while (remote->idle_count)
        http_client_close(remote->idle[--remote->idle_count]);
    buf_free(&remote->control_url);
    buf_free(&remote->sandbox_url);
    buf_free(&remote->domain);
    free(remote);
}

static int start(const struct sandboxes_config *config, struct sandboxes **out, struct error *err)
{
    struct remote *remote = malloc(sizeof *remote);
    if (!remote)
        return error_no_memory(err);
    *remote = (struct remote){.base = {&e2b_provider, config->settings},
                              .mutex = PTHREAD_MUTEX_INITIALIZER};
    if (remote_configure(remote, err) < 0 || probe(remote, err) < 0) {
        stop(&remote->base);
        return -1;
    }
    *out = &remote->base;
    return 0;
}

const struct provider e2b_provider = {
    .name = "e2b",
    .start = start,
    .stop = stop,
    .open = open_sandbox,
    .kill = remote_kill,
    .describe = describe,
    .list_paused = remote_list_paused,
    .check_run = remote_check_run,
    .run_once = remote_run_once,
    .is_lost = is_lost,
    .run_python = remote_run,
    .run_bash = remote_run,
    .read_file = remote_read_file,
    .write_file = remote_write_file,
    .remove_file = remote_remove_file,
    .suspend = suspend,
    .close = remote_close,
};
