/* The reaper. */
#include "session/reaper.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/periodic.h"
#include "base/util.h"
#include "replica/home.h"
#include "session/live.h"
#include "store/blobs.h"

struct reaper {
    const struct settings *settings;
    struct records *records;
    struct blobs *blobs;
    struct sandboxes *sandboxes;
    struct sessions *sessions;

    pthread_mutex_t sweeping;
    struct periodic schedule;
};

struct sweep {
    struct reaper *reaper;
    bool dry_run;
    json_t *sessions, *orphans, *errors;
};

/* A sweep of a provider that is down would hold up the service's end for hours. */
static bool is_closing(void *context)
{
    struct reaper *reaper = context;
    return periodic_is_stopping(&reaper->schedule);
}

/* Returns 0 if its user came back first. The record goes last: until then it is what lets the next
 * pass finish the job. */
static int retire(struct reaper *reaper, const struct session_record *session, struct error *err)
{
    char sandbox_id[BACKEND_ID_SIZE];
    int claimed = records_session_claim(reaper->records, session->id, session->updated_at,
                                        clock_wall_ms(), err);
    if (claimed <= 0)
        return claimed;
    if (*session->sandbox_id && backend_kill(reaper->sandboxes, session->sandbox_id, err) < 0)
        return -1;
    return records_session_delete(reaper->records, session->id, sandbox_id, err) < 0 ? -1 : 1;
}

static int retire_idle(const struct sweep *sweep, struct error *err)
{
    struct reaper *reaper = sweep->reaper;
    /* 0 is off. Taken as "at once", it would mean every session there is. */
    int64_t idle_ms = reaper->settings->session_reap_idle_seconds * 1000;
    cleanup_buf struct buf idle = {0};
    if (records_session_list_idle(reaper->records, idle_ms ? clock_wall_ms() - idle_ms : INT64_MIN,
                                  REAP_MAX_PER_PASS, &idle, err) < 0)
        return -1;

    for (size_t i = 0; i < BUF_COUNT(&idle, struct session_record) && !is_closing(reaper); i++) {
        const struct session_record *session = &BUF_ITEMS(&idle, struct session_record)[i];
        if (session_is_busy(reaper->sessions, session))
            continue;
        int retired = sweep->dry_run ? 1 : retire(reaper, session, err);
        if (retired && !sweep->dry_run)
            log_audit("session.delete", session->name, "reaper", retired < 0 ? err : NULL);
        if (retired < 0)
            json_push_text(sweep->errors, "retire %s: %s", session->name, err->message);
        else if (retired)
            json_array_append_new(sweep->sessions,
                                  json_pack("{s:s, s:I}", "name", session->name, "updated_at",
                                            (json_int_t)session->updated_at));
    }
    return 0;
}

/* Returns 1 if it was an orphan. A young one may only be waiting for its session's record. */
static int remove_if_orphan(const struct sweep *sweep, const struct sandbox_info *listed,
                            struct error *err)
{
    struct reaper *reaper = sweep->reaper;
    if (listed->created_at > clock_wall_ms() - reaper->settings->session_timeout_seconds * 1000)
        return 0;
    int owned = records_sandbox_is_owned(reaper->records, listed->id, err);
    if (owned)
        return owned < 0 ? -1 : 0;
    struct sandbox_info now;
    if (backend_describe(reaper->sandboxes, listed->id, &now, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    if (now.state == SANDBOX_RUNNING)
        return 0;
    return sweep->dry_run || backend_kill(reaper->sandboxes, listed->id, err) == 0 ? 1 : -1;
}

static int remove_orphans(const struct sweep *sweep, struct error *err)
{
    const struct reaper *reaper = sweep->reaper;
    cleanup_buf struct buf cursor = {0};
    for (int more = 1; more && !is_closing(sweep->reaper);) {
        cleanup_buf struct buf page = {0};
        if ((more = backend_list_paused(reaper->sandboxes, reaper->settings->deployment_id, &cursor,
                                        &page, err)) < 0)
            return -1;
        for (size_t i = 0; i < BUF_COUNT(&page, struct sandbox_info); i++) {
            const struct sandbox_info *listed = &BUF_ITEMS(&page, struct sandbox_info)[i];
            if (json_array_size(sweep->orphans) + json_array_size(sweep->errors) >=
                    REAP_MAX_PER_PASS ||
                is_closing(sweep->reaper))
                return 0;
            int removed = remove_if_orphan(sweep, listed, err);
            if (removed && !sweep->dry_run)
                log_audit("sandbox.kill", listed->id, "reaper", removed < 0 ? err : NULL);
            if (removed < 0)
                json_push_text(sweep->errors, "remove the sandbox %s: %s", listed->id,
                               err->message);
            else if (removed)
                json_push_text(sweep->orphans, "%s", listed->id);
        }
    }
    return 0;
}

int reaper_sweep(struct reaper *reaper, bool dry_run, json_t *report, struct error *err)
{
    struct sweep sweep = {reaper, dry_run, json_array(), json_array(), json_array()};
    if (json_object_update_new(report, json_pack("{s:b, s:o, s:o, s:o}", "dry_run", dry_run,
                                                 "sessions", sweep.sessions, "orphans",
                                                 sweep.orphans, "errors", sweep.errors)) < 0)
        return error_no_memory(err);
    if (pthread_mutex_trylock(&reaper->sweeping) != 0)
        return error_set(err, ERROR_CONFLICT,
                         "a sweep is already under way, so this one is skipped");
    if (retire_idle(&sweep, err) < 0)
        json_push_text(sweep.errors, "list the idle sessions: %s", err->message);
    if (remove_orphans(&sweep, err) < 0)
        json_push_text(sweep.errors, "list the sandboxes: %s", err->message);
    struct blob_sweep strays = {
        .now = clock_wall_ms(), .dry_run = dry_run, .should_stop = is_closing, .context = reaper};
    if (blobs_sweep(reaper->blobs, reaper->records, &strays, err) < 0)
        json_push_text(sweep.errors, "sweep the blobs: %s", err->message);
    json_object_set_new(report, "stray_blobs", json_integer(strays.removed));
    pthread_mutex_unlock(&reaper->sweeping);
    return 0;
}

/* Returns 1 if this replica is the one to sweep now. One sweep may outlast the interval. */
static int claim_sweep(const struct reaper *reaper, struct home **home, struct error *err)
{
    struct replicas *replicas = reaper->sessions->replicas;
    /* A little short, or the replica that swept last would just miss its next turn. */
    int64_t period_ms = reaper->settings->session_reap_interval_seconds * 900;
    int due = replicas_claim_duty(replicas, REAPER_SUBJECT, period_ms, err);
    return due <= 0 ? due : home_enter(replicas, REAPER_SUBJECT, home, err);
}

/* It sweeps at the start too, or a service restarted more often than the interval never would. */
static void *schedule_main(void *argument)
{
    struct reaper *reaper = argument;
    int64_t interval_ms = reaper->settings->session_reap_interval_seconds * 1000;
    do {
        cleanup_json json_t *report = json_object();
        struct error err;
        cleanup_home struct home *home = NULL;
        int ours = claim_sweep(reaper, &home, &err);
        if (ours < 0 || (ours && reaper_sweep(reaper, false, report, &err) < 0))
            log_warn("the reaper: %s", err.message);
        size_t sessions = json_array_size(json_object_get(report, "sessions"));
        size_t orphans = json_array_size(json_object_get(report, "orphans"));
        const json_t *errors = json_object_get(report, "errors");
        if (sessions || orphans)
            log_info("the reaper retired %zu session(s) and removed %zu orphan(s)", sessions,
                     orphans);
        if (json_array_size(errors))
            log_warn("the reaper met %zu error(s); the first: %s", json_array_size(errors),
                     json_string_value(json_array_get(errors, 0)));
    } while (periodic_wait(&reaper->schedule, interval_ms));
    return NULL;
}

int reaper_open(const struct settings *settings, struct records *records, struct blobs *blobs,
                struct sandboxes *sandboxes, struct sessions *sessions, struct reaper **out,
                struct error *err)
{
    cleanup_free struct reaper *reaper = malloc(sizeof *reaper);
    if (!reaper)
        return error_no_memory(err);
    *reaper = (struct reaper){.settings = settings,
                              .records = records,
                              .blobs = blobs,
                              .sandboxes = sandboxes,
                              .sessions = sessions,
                              .sweeping = PTHREAD_MUTEX_INITIALIZER};
    if (settings->session_reap_enabled &&
        periodic_start(&reaper->schedule, schedule_main, reaper, err) < 0)
        return -1;
    *out = TAKE(reaper);
    return 0;
}

void reaper_close(struct reaper *reaper)
{
    if (!reaper)
        return;
    periodic_stop(&reaper->schedule);
    free(reaper);
}
