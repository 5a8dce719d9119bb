/* A turn's sandbox: opening it at first use, and what becomes of it at the turn's end. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/util.h"
#include "sandbox/takeover.h"
#include "session/live.h"
#include "session/network.h"

/* Idle time runs from the end of a call. A short one is spared the second write. */
#define LONG_CALL_MS 1000

static int store_sandbox_id(const struct visit *visit, const char *expected, const char *id,
                            struct error *err)
{
    return records_session_set_sandbox(visit->sessions->records, visit->live->id, expected, id,
                                       clock_wall_ms(), err);
}

static void kill_sandbox(struct sessions *sessions, const char *id)
{
    struct error err;
    if (backend_kill(sessions->sandboxes, id, &err) < 0)
        log_warn("the sandbox %s is left for the reaper: %s", id, err.message);
}

static void destroy(struct sessions *sessions, struct sandbox **sandbox)
{
    char id[BACKEND_ID_SIZE];
    snprintf(id, sizeof id, "%s", backend_id(*sandbox));
    backend_close(sandbox);
    kill_sandbox(sessions, id);
}

static void leave(struct sessions *sessions, struct sandbox **sandbox)
{
    if (*sandbox)
        sandbox_disown(sessions->sandboxes, backend_id(*sandbox));
    backend_close(sandbox);
}

/* Fills in the sandbox, `created` and `replaced` of *opened. */
static int open_sandbox(struct visit *visit, const struct caller *caller, struct turn *opened,
                        struct error *err)
{
    struct sessions *sessions = visit->sessions;
    const struct live *live = visit->live;
    struct session_record record;
    int found = records_session_get(sessions->records, live->owner, live->name, &record, err);
    if (found < 0 ? err->kind == ERROR_NOT_FOUND : strcmp(record.id, live->id) != 0)
        return live_refuse_deleted(live, err);
    if (found < 0 || live_check_home(visit->live, err) < 0)
        return -1;

    if (*record.sandbox_id) {
        if (backend_open(sessions->sandboxes, record.sandbox_id, caller, &opened->sandbox, err) ==
            0)
            return 0;
        /* After a timeout or a refusal the old one is still there. A new id must mean it is not. */
        if (err->kind != ERROR_NOT_FOUND || live_check_home(visit->live, err) < 0 ||
            backend_kill(sessions->sandboxes, record.sandbox_id, err) < 0)
            return -1;
        opened->replaced = true;
    }
    if (backend_open(sessions->sandboxes, NULL, caller, &opened->sandbox, err) < 0)
        return -1;
    opened->created = true;
    if (live_check_home(visit->live, err) == 0 &&
        store_sandbox_id(visit, record.sandbox_id, backend_id(opened->sandbox), err) >= 0)
        return 0;
    destroy(sessions, &opened->sandbox);
    return -1;
}

int turn_use_sandbox(struct visit *visit, bool may_open, const struct caller *caller,
                     struct error *err)
{
    struct live *live = visit->live;
    struct turn *turn = &live->turn;
    pthread_mutex_t *mutex = &visit->sessions->mutex;
    SCOPED_LOCK(mutex);
    while (turn->opening)
        pthread_cond_wait(&live->changed, mutex);

    int result = 0;
    if (!turn->sandbox && !may_open)
        return error_set(err, ERROR_CONFLICT,
                         "a step only attaches, and the turn's sandbox is not open; begin the turn "
                         "with \"open\": true, or let its owner run something first");
    if (!turn->sandbox) {
        struct turn opened = {0};
        bool outlasts_call = *turn->id;
        turn->opening = true;
        pthread_mutex_unlock(mutex);
        result = open_sandbox(visit, caller, &opened, err);
        if (opened.sandbox)
            session_let_out(visit->sessions, live->id, opened.sandbox);
        if (opened.sandbox && outlasts_call)
            sandbox_entrust(opened.sandbox);
        pthread_mutex_lock(mutex);
        turn->sandbox = opened.sandbox;
        turn->created = opened.created;
        turn->replaced |= opened.replaced;
        turn->opening = false;
        pthread_cond_broadcast(&live->changed);
    }
    if (live->deleted)
        return live_refuse_deleted(live, err);
    if (result == 0 && backend_is_lost(turn->sandbox))
        return error_set(err, ERROR_CONFLICT,
                         "the turn's worker was lost, with all work since the last commit; end the "
                         "turn and begin another");
    return result < 0 ? -1 : backend_check_template(turn->sandbox, caller, err);
}

static json_t *notices_of(json_t *reply)
{
    if (!json_object_get(reply, "notices"))
        json_object_set_new(reply, "notices", json_array());
    return json_object_get(reply, "notices");
}

void turn_describe(struct visit *visit, json_t *reply)
{
    SCOPED_LOCK(&visit->sessions->mutex);
    struct turn *turn = &visit->live->turn;
    /* What happened at the resume comes before what the code caused. */
    json_t *notices = json_array();
    if (turn->replaced && turn->sandbox)
        json_push_text(notices,
                       "The session's sandbox is gone for good, so this is a new, empty one.");
    if (turn->adopted)
        json_push_text(
            notices,
            "Another replica has taken this turn over. Its files, variables and processes are as "
            "they were, but its receipts and traces so far are lost, and its budgets start anew.");
    turn->replaced = turn->adopted = false;
    if (turn->sandbox)
        backend_take_notices(turn->sandbox, notices);
    json_array_extend(notices, notices_of(reply));
    json_object_set_new(reply, "notices", notices);
    json_object_set_new(reply, "sandbox_id",
                        turn->sandbox ? json_string(backend_id(turn->sandbox)) : json_null());
    json_object_set_new(reply, "committed", json_false());
}

/* `sandbox` may already be closed. */
static void forget_sandbox(struct visit *visit, const char *id, struct sandbox **sandbox,
                           json_t *reply)
{
    /* The id first. If we stop in between, the sandbox is an orphan and not a false promise. */
    struct error ignored;
    bool ours = live_is_ours(visit->live);
    if (ours)
        store_sandbox_id(visit, id, "", &ignored);
    backend_close(sandbox);
    if (ours)
        kill_sandbox(visit->sessions, id);
    json_object_set_new(reply, "kept", json_false());
}

static void report_not_committed(json_t *reply, const struct error *why)
{
    json_object_set_new(reply, "commit_error", json_ctext(why->message));
    json_push_text(notices_of(reply), "Not committed: %s.", why->message);
    log_warn("a commit failed: %s", why->message);
}

static int settle_sandbox(struct visit *visit, struct sandbox *sandbox, bool created,
                          struct turn_ending how, json_t *reply, struct error *err)
{
    /* A resumed sandbox holds earlier turns' work, and one failed turn must not cost that. One that
     * this turn made holds nothing that anybody was promised. */
    bool lost = backend_is_lost(sandbox);
    char id[BACKEND_ID_SIZE];
    snprintf(id, sizeof id, "%s", backend_id(sandbox));
    if (!visit->sessions->settings->session_persist || (created && (!how.ok || lost))) {
        forget_sandbox(visit, id, &sandbox, reply);
        if (!lost)
            return 0;
        error_format(err, ERROR_LOST, "the worker was lost, and the sandbox with it");
        report_not_committed(reply, err);
        return -1;
    }

    cleanup_json json_t *notices = json_array();
    int committed = backend_suspend(&sandbox, how.keep_memory, notices, err);
    json_object_set_new(reply, "committed", json_boolean(committed > 0));
    if (committed < 0)
        report_not_committed(reply, err);
    json_array_extend(notices_of(reply), notices);
    lost = committed < 0 && err->kind == ERROR_LOST;
    if (lost && created)
        forget_sandbox(visit, id, &sandbox, reply);
    return lost ? -1 : 0;
}

/* A turn that ran nothing has none of its own, but an earlier failed commit may have left some. */
static bool has_uncommitted_work(const struct visit *visit)
{
    struct session_view view;
    struct error ignored;
    return session_look(visit->sessions, visit->live->owner, visit->live->name, &view, &ignored) ==
               0 &&
           view.has_sandbox && view.sandbox.uncommitted;
}

static void await_calls(struct visit *visit, bool interrupt)
{
    struct live *live = visit->live;
    SCOPED_LOCK(&visit->sessions->mutex);
    visit->inside = false;
    /* The timer leaves alone a turn that is ending, so its time limit is kept here. */
    live_interrupt(live, INTERRUPT_TERMINALS);
    while (!interrupt && live_has_calls(live))
        interrupt =
            !clock_cond_wait(&live->changed, &visit->sessions->mutex, live->turn.deadline_ms);
    live_interrupt(live, INTERRUPT_INSIDE);
    while (live_has_calls(live))
        pthread_cond_wait(&live->changed, &visit->sessions->mutex);
}

/* Returns whether the session has gone to another replica. A single call that went well is spared
 * the question, since its commit was fenced. */
static bool has_moved(struct live *live, bool ask)
{
    if (ask)
        live_is_ours(live);
    SCOPED_LOCK(&live->sessions->mutex);
    return live->moved;
}

static void record_end(struct visit *visit, const struct turn *turn, enum turn_state state,
                       bool kept)
{
    const struct live *live = visit->live;
    struct error ignored; /* A late call is then told that the turn's work may be lost. */
    if (*turn->id)
        records_session_set_turn(visit->sessions->records, live->id, turn->id, turn->step, state,
                                 clock_wall_ms(), &ignored);
    else if (clock_now_ms() - turn->began_ms >= LONG_CALL_MS)
        session_touch(visit->sessions, live->owner, live->name, &ignored);
    live_note_end(live, kept);
}

int turn_finish(struct visit *visit, struct turn_ending how, json_t *given, struct error *err)
{
    cleanup_json json_t *reply = given ? json_incref(given) : json_object();
    struct sessions *sessions = visit->sessions;
    struct live *live = visit->live;
    await_calls(visit, how.interrupt);
    turn_describe(visit, reply);

    pthread_mutex_lock(&sessions->mutex);
    struct turn turn = live->turn;
    bool deleted = live->deleted;
    live->turn.sandbox = NULL;
    cleanup_json json_t *log = TAKE(live->turn.log);
    json_decref(TAKE(live->turn.memo));
    pthread_mutex_unlock(&sessions->mutex);

    int result = 0;
    if (has_moved(live, *turn.id))
        leave(sessions, &turn.sandbox);
    else if (turn.sandbox && deleted)
        destroy(sessions, &turn.sandbox);
    else if (turn.sandbox)
        result = settle_sandbox(visit, turn.sandbox, turn.created, how, reply, err);
    else
        json_object_set_new(reply, "committed", json_boolean(!has_uncommitted_work(visit)));
    bool commit_failed = json_object_get(reply, "commit_error") != NULL;
    if (how.state == TURN_TIMED_OUT && commit_failed)
        how.state = TURN_UNCOMMITTED;
    bool committed = json_is_true(json_object_get(reply, "committed"));
    if (!has_moved(live, commit_failed)) {
        ledger_settle(visit, log, !commit_failed);
        record_end(visit, &turn, result < 0 ? TURN_LOST : how.state, result == 0 && !committed);
    }
    SCOPED_LOCK(&sessions->mutex);
    live->turn = (struct turn){0};
    visit->own_turn = false;
    pthread_cond_broadcast(&live->changed);
    return live->deleted ? live_refuse_deleted(live, err) : result;
}
