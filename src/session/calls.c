/* What a caller does with a session: calls, and the beginning and end of turns. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/util.h"
#include "sandbox/takeover.h"
#include "session/ledger.h"
#include "session/live.h"

static const char *how_it_ended(enum turn_state state)
{
    switch (state) {
    case TURN_ENDED:
        return "has ended";
    case TURN_TIMED_OUT:
        return "was suspended for you: it passed SANDBOX_SESSION_TIMEOUT_SECONDS or its "
               "\"idle_seconds\", or the service stopped";
    case TURN_UNCOMMITTED:
        return "passed SANDBOX_SESSION_TIMEOUT_SECONDS or its \"idle_seconds\", or the service "
               "stopped, and its commit failed: the next call says what is left of its work";
    default: /* A record that says it is open has outlived the service that held it. */
        return "lost its worker, and with it all work since the last commit";
    }
}

static int refuse_closed_turn(const struct session_record *record, const char *id, bool is_ending,
                              struct error *err)
{
    bool latest = *id && (strcmp(id, record->turn) == 0 || strcmp(id, record->step) == 0);
    const char *why = latest ? how_it_ended(is_ending ? TURN_ENDED : record->turn_state)
                             : "is not the session's latest, or never was one";
    return error_set(err, ERROR_CONFLICT, "that turn %s; begin another", why);
}

/* Joins the open turn that `id` names: as a call inside it, or `to_end` it. Returns 1 for its
 * owner, and 0 for a step. */
static int join_turn(struct visit *visit, const char *id, bool to_end, struct error *err)
{
    struct live *live = visit->live;
    struct turn *turn = &live->turn;
    pthread_mutex_lock(&visit->sessions->mutex);
    bool is_owner = *id && strcmp(id, turn->id) == 0;
    bool is_open = is_owner || (*id && strcmp(id, turn->step) == 0);
    bool is_ending = is_open && turn->ending;
    bool joined = is_open && !is_ending;
    visit->inside = joined && !to_end;
    turn->ending |= joined && to_end && is_owner;
    pthread_mutex_unlock(&visit->sessions->mutex);

    struct session_record record;
    if (!joined)
        return records_session_get(visit->sessions->records, live->owner, live->name, &record,
                                   err) < 0
                   ? -1
                   : refuse_closed_turn(&record, id, is_ending, err);
    if (to_end && !is_owner)
        return error_set(err, ERROR_FORBIDDEN,
                         "a step cannot end or suspend its turn; only the turn's id can");
    return is_owner;
}

static void set_kind(struct visit *visit, enum visit_kind kind)
{
    SCOPED_LOCK(&visit->sessions->mutex);
    visit->kind = kind;
}

static int finish_own_turn(struct visit *visit, bool ok, bool keep_memory, json_t *reply,
                           struct error *err)
{
    pthread_mutex_lock(&visit->sessions->mutex);
    visit->live->turn.ending = true;
    pthread_mutex_unlock(&visit->sessions->mutex);
    return turn_finish(visit, (struct turn_ending){ok, keep_memory, false, TURN_ENDED}, reply, err);
}

/* With the mutex held. */
static int refuse_interrupted(const struct visit *visit, struct error *err)
{
    if (visit->sessions->closing)
        return sessions_refuse_closing(err);
    return error_set(err, ERROR_CONFLICT,
                     "the call was cut short by an interrupt, or by the end of its turn");
}

/* What a resume lost is told once, so an error must carry it if that is the only reply. */
static void append_notices(struct error *err, const json_t *notices)
{
    for (size_t i = 0; i < json_array_size(notices); i++) {
        size_t length = strlen(err->message);
        snprintf(err->message + length, sizeof err->message - length, "%s %s", i ? "" : ".",
                 json_string_value(json_array_get(notices, i)));
    }
}

/* Keeps *err, unless the real cause was that the session went away or ended the visit. */
static int abandon_own_turn(struct visit *visit, struct error *err)
{
    cleanup_json json_t *reply = json_object();
    struct error ignored;
    if (visit->own_turn)
        finish_own_turn(visit, false, true, reply, &ignored);
    else if (err->kind == ERROR_LOST || err->kind == ERROR_CONFLICT)
        live_is_ours(visit->live);
    append_notices(err, json_object_get(reply, "notices"));
    SCOPED_LOCK(&visit->sessions->mutex);
    if (visit->live->deleted)
        return live_refuse_deleted(visit->live, err);
    return visit->interrupted && err->kind == ERROR_CANCELLED ? refuse_interrupted(visit, err) : -1;
}

/* A download does not watch for an interrupt, so it must not start after one. */
static int start_sending(struct visit *visit, struct error *err)
{
    SCOPED_LOCK(&visit->sessions->mutex);
    visit->sending = !visit->interrupted;
    return visit->sending ? 0 : refuse_interrupted(visit, err);
}

int session_enter(struct sessions *sessions, const char *name, const char *turn,
                  enum visit_kind kind, const struct caller *caller, struct visit **out,
                  struct error *err)
{
    cleanup_visit struct visit *visit = NULL;
    struct session_record record;
    bool must_exist = turn || kind == VISIT_REMOVAL || kind == VISIT_DOWNLOAD;
    if (visit_begin(sessions, name, must_exist, caller, &visit, &record, err) < 0)
        return -1;
    set_kind(visit, kind);
    int may_open = turn                              ? join_turn(visit, turn, false, err)
                   : visit_take_turn(visit, err) < 0 ? -1
                                                     : 1;
    if (may_open < 0)
        return -1;
    if (turn_use_sandbox(visit, may_open, caller, err) < 0 ||
        (kind == VISIT_DOWNLOAD && start_sending(visit, err) < 0))
        return abandon_own_turn(visit, err);
    *out = TAKE(visit);
    return 0;
}

int session_join(struct sessions *sessions, const char *name, const char *turn,
                 const struct caller *caller, struct visit **out, struct error *err)
{
    cleanup_visit struct visit *visit = NULL;
    struct session_record record;
    if (visit_begin(sessions, name, true, caller, &visit, &record, err) < 0)
        return -1;
    set_kind(visit, VISIT_CODE);
    int is_owner = join_turn(visit, turn, false, err);
    if (is_owner < 0)
        return -1;
    visit->may_open = is_owner;
    *out = TAKE(visit);
    return 0;
}

int visit_open(struct visit *visit, const struct caller *caller, struct error *err)
{
    return turn_use_sandbox(visit, visit->may_open, caller, err);
}

const char *visit_session_id(const struct visit *visit)
{
    return visit->live->id;
}

struct sandbox *visit_sandbox(const struct visit *visit)
{
    return visit->live->turn.sandbox; /* It cannot change while a visit is inside. */
}

int session_leave(struct visit *given, int result, json_t *reply, struct error *err)
{
    cleanup_visit struct visit *visit = given;
    if (result < 0)
        return abandon_own_turn(visit, err);
    if (!visit->own_turn) {
        if (reply) /* Or the notices wait for the turn's next reply. */
            turn_describe(visit, reply);
        /* A delete interrupts the call before it kills the worker, so the call may end first. */
        SCOPED_LOCK(&visit->sessions->mutex);
        return visit->live->deleted ? live_refuse_deleted(visit->live, err) : 0;
    }
    /* Even if the worker was lost in the commit, the caller gets its output, and is told. */
    return finish_own_turn(visit, true, true, reply, err) < 0 && err->kind == ERROR_GONE ? -1 : 0;
}

/* A turn that runs nothing holds no worker, so the pool does not bound their number. */
static int check_open_turns(struct sessions *sessions, const char *owner, struct error *err)
{
    int64_t count = 0;
    SCOPED_LOCK(&sessions->mutex);
    for (struct live *live = LIST_FIRST(&sessions->lives); live; live = LIST_NEXT(live, entry))
        count += live->turn.open && *live->turn.id && strcmp(live->owner, owner) == 0;
    if (count < sessions->settings->max_turns_per_member)
        return 0;
    return error_set(err, ERROR_BUSY,
                     "this member has %lld open turns (SANDBOX_MAX_TURNS_PER_MEMBER); end one",
                     (long long)count);
}

int session_begin_turn(struct sessions *sessions, const char *name, struct turn_terms terms,
                       const struct caller *caller, json_t *reply, struct error *err)
{
    cleanup_visit struct visit *visit = NULL;
    struct session_record record;
    char id[RECORD_ID_SIZE];
    char step[RECORD_ID_SIZE];
    if (check_open_turns(sessions, caller->owner, err) < 0 || random_hex(id, sizeof id, err) < 0 ||
        random_hex(step, sizeof step, err) < 0 ||
        visit_begin(sessions, name, false, caller, &visit, &record, err) < 0 ||
        visit_take_turn(visit, err) < 0)
        return -1;
    if ((terms.open && turn_use_sandbox(visit, true, caller, err) < 0) ||
        live_note_turn(visit->live, id, terms, err) < 0 ||
        records_session_set_turn(sessions->records, record.id, id, step, TURN_OPEN, clock_wall_ms(),
                                 err) < 0)
        return abandon_own_turn(visit, err);

    if (terms.tools)
        visit_memo_set(visit, MEMO_TURN_TOOLS, json_deep_copy(terms.tools));
    json_object_update_new(reply, json_pack("{s:s, s:s}", "turn", id, "step", step));
    if (terms.open) {
        sandbox_entrust(visit_sandbox(visit));
        turn_describe(visit, reply);
        json_object_del(reply, "committed");
    }
    pthread_mutex_lock(&sessions->mutex);
    struct turn *turn = &visit->live->turn;
    bool too_late = visit->live->deleted || sessions->closing;
    if (!too_late) {
        memcpy(turn->id, id, sizeof id);
        memcpy(turn->step, step, sizeof step);
        turn->idle_ms = terms.idle_ms;
        turn->deadline_ms = clock_now_ms() + sessions->settings->session_timeout_seconds * 1000;
    }
    pthread_mutex_unlock(&sessions->mutex);
    if (!too_late)
        return 0;
    sessions_refuse_closing(err);
    return abandon_own_turn(visit, err);
}

static int end_named_turn(struct visit *visit, struct turn_ending how, json_t *reply,
                          struct error *err)
{
    if (turn_finish(visit, how, reply, err) == 0 || (err->kind == ERROR_LOST && !how.ok))
        return 0;
    err->kind = err->kind == ERROR_LOST ? ERROR_CONFLICT : err->kind;
    return error_wrap(err, "the turn has ended without a commit");
}

int session_end_turn(struct sessions *sessions, const char *name, const char *turn, bool ok,
                     const struct caller *caller, json_t *reply, struct error *err)
{
    cleanup_visit struct visit *visit = NULL;
    struct session_record record;
    if (visit_begin(sessions, name, true, caller, &visit, &record, err) < 0 ||
        join_turn(visit, turn, true, err) < 0)
        return -1;
    return end_named_turn(visit, (struct turn_ending){ok, true, !ok, TURN_ENDED}, reply, err);
}

/* Interrupts the turn. Returns true if it has an id, and so is now the caller's to finish. */
static bool seize_turn(struct visit *visit)
{
    SCOPED_LOCK(&visit->sessions->mutex);
    struct turn *turn = &visit->live->turn;
    bool seized = *turn->id && !turn->ending;
    turn->ending |= seized;
    turn->is_terminal = false; /* It is leaving, and so is worth waiting for. */
    live_interrupt(visit->live, INTERRUPT_INSIDE);
    return seized;
}

int session_suspend(struct sessions *sessions, const char *name, const char *turn, bool force,
                    bool keep_memory, const struct caller *caller, json_t *reply, struct error *err)
{
    cleanup_visit struct visit *visit = NULL;
    struct session_record record;
    if (visit_begin(sessions, name, true, caller, &visit, &record, err) < 0 ||
        (turn && join_turn(visit, turn, true, err) < 0))
        return -1;
    if (turn || (force && seize_turn(visit))) {
        if (end_named_turn(visit, (struct turn_ending){true, keep_memory, force, TURN_ENDED}, reply,
                           err) < 0)
            return -1;
        /* A turn that ran nothing has left a parked worker as it was. */
        if (json_is_string(json_object_get(reply, "sandbox_id")))
            return 0;
    }

    struct session_view view;
    if (visit_take_turn(visit, err) < 0)
        return -1;
    if (session_look(sessions, caller->owner, name, &view, err) < 0)
        return abandon_own_turn(visit, err);
    bool needs_worker =
        view.has_sandbox &&
        (view.sandbox.uncommitted || (view.sandbox.state == SANDBOX_PARKED && !keep_memory));
    if (needs_worker && turn_use_sandbox(visit, true, caller, err) < 0)
        return abandon_own_turn(visit, err);
    if (finish_own_turn(visit, true, keep_memory, reply, err) < 0)
        return -1;
    if (!needs_worker && view.has_sandbox)
        json_object_set_new(reply, "sandbox_id", json_string(view.sandbox.id));
    return 0;
}
