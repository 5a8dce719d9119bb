/* All sessions: looking at them, deleting one, and ending turns that are left open. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/util.h"
#include "replica/home.h"
#include "session/live.h"
#include "session/network.h"

#define TIMER_INTERVAL_MS 500
#define DELETE_PATIENCE_MS 30000

/* For the one who has set turn.ending, which keeps the turn open and so `live` alive. With the
 * mutex held, which it lets go of meanwhile. */
static void end_for_owner(struct sessions *sessions, struct live *live)
{
    struct visit ours;
    visit_join(&ours, sessions, live);
    pthread_mutex_unlock(&sessions->mutex);

    cleanup_json json_t *unused = json_object();
    struct error err;
    if (turn_finish(&ours, (struct turn_ending){true, true, true, TURN_TIMED_OUT}, unused, &err) <
            0 &&
        err.kind != ERROR_GONE && !live->moved)
        log_warn("a turn that was left open could not be committed: %s", err.message);
    pthread_mutex_lock(&sessions->mutex);
    visit_part(&ours);
}

static void *ender_main(void *argument)
{
    struct live *live = argument;
    struct sessions *sessions = live->sessions;
    SCOPED_LOCK(&sessions->mutex);
    end_for_owner(sessions, live);
    sessions->ending_turns--;
    pthread_cond_signal(&sessions->closing_changed);
    return NULL;
}

/* Each on a thread of its own, or one slow commit would hold up all the others. */
static void start_ending(struct sessions *sessions, struct live *live)
{
    struct error ignored;
    live->turn.ending = true;
    if (thread_start(NULL, ender_main, live, &ignored) == 0)
        sessions->ending_turns++;
    else
        end_for_owner(sessions, live);
}

static bool is_overdue(const struct live *live)
{
    const struct turn *turn = &live->turn;
    int64_t now = clock_now_ms();
    return turn->deadline_ms <= now ||
           (turn->idle_ms && turn->used_ms + turn->idle_ms <= now && !live_has_calls(live));
}

static struct live *find_overdue(struct sessions *sessions)
{
    struct live *live = LIST_FIRST(&sessions->lives);
    while (live &&
           !(*live->turn.id && !live->turn.ending && (sessions->closing || is_overdue(live))))
        live = LIST_NEXT(live, entry);
    return live;
}

static void *timer_main(void *argument)
{
    struct sessions *sessions = argument;
    SCOPED_LOCK(&sessions->mutex);
    for (;;) {
        struct live *overdue = find_overdue(sessions);
        if (overdue)
            start_ending(sessions, overdue);
        else if (sessions->closing && !sessions->ending_turns)
            return NULL;
        else
            clock_cond_wait(&sessions->closing_changed, &sessions->mutex,
                            clock_now_ms() + TIMER_INTERVAL_MS);
    }
}

int sessions_open(const struct settings *settings, struct records *records,
                  struct sandboxes *sandboxes, struct replicas *replicas, struct sessions **out,
                  struct error *err)
{
    cleanup_free struct sessions *sessions = malloc(sizeof *sessions);
    if (!sessions)
        return error_no_memory(err);
    *sessions = (struct sessions){.settings = settings,
                                  .records = records,
                                  .sandboxes = sandboxes,
                                  .replicas = replicas,
                                  .mutex = PTHREAD_MUTEX_INITIALIZER};
    clock_cond_init(&sessions->closing_changed);
    if (thread_start(&sessions->timer, timer_main, sessions, err) < 0)
        return -1;
    sessions_become_tenant(sessions);
    *out = TAKE(sessions);
    return 0;
}

bool sessions_shut_down(struct sessions *sessions)
{
    if (!sessions || sessions->closing)
        return false;
    int calls = 0;
    pthread_mutex_lock(&sessions->mutex);
    sessions->closing = true;
    for (struct live *live = LIST_FIRST(&sessions->lives); live; live = LIST_NEXT(live, entry))
        calls += live_interrupt(live, INTERRUPT_INSIDE);
    pthread_cond_signal(&sessions->closing_changed);
    pthread_mutex_unlock(&sessions->mutex);
    pthread_join(sessions->timer, NULL);
    return calls > 0;
}

void sessions_close(struct sessions *sessions)
{
    sessions_shut_down(sessions);
    free(sessions);
}

static int find_record(struct sessions *sessions, const char *owner, const char *name,
                       struct session_record *record, struct error *err)
{
    return session_check_name(name, err) < 0
               ? -1
               : records_session_get(sessions->records, owner, name, record, err);
}

/* The records show what another replica is doing, for as long as it is the session's home. */
static int view_from_afar(struct sessions *sessions, struct session_view *view, struct error *err)
{
    const struct session_record *record = &view->record;
    bool in_turn = record->turn_state == TURN_OPEN;
    bool opened = view->has_sandbox && view->sandbox.opened_since_commit;
    int elsewhere = in_turn || opened
                        ? home_is_elsewhere(sessions->replicas,
                                            session_subject(record->owner, record->name).text, err)
                        : 0;
    view->turn_open = elsewhere > 0 && in_turn;
    if (elsewhere > 0 && opened)
        view->sandbox.state = SANDBOX_RUNNING;
    return elsewhere;
}

int session_complete_view(struct sessions *sessions, struct session_view *view, struct error *err)
{
    view->has_sandbox = *view->record.sandbox_id;
    if (view->has_sandbox &&
        backend_describe(sessions->sandboxes, view->record.sandbox_id, &view->sandbox, err) < 0) {
        if (err->kind != ERROR_NOT_FOUND)
            return -1;
        view->has_sandbox = false;
    }
    int elsewhere = view_from_afar(sessions, view, err);
    if (elsewhere)
        return elsewhere < 0 ? -1 : 0;
    SCOPED_LOCK(&sessions->mutex);
    const struct live *live = live_find(sessions, view->record.id);
    view->turn_open = live && *live->turn.id;
    return 0;
}

int session_look(struct sessions *sessions, const char *owner, const char *name,
                 struct session_view *view, struct error *err)
{
    if (find_record(sessions, owner, name, &view->record, err) < 0)
        return -1;
    if (view->record.retiring)
        return error_set(err, ERROR_GONE, "the session has been retired; use another name");
    return session_complete_view(sessions, view, err);
}

json_t *session_view_json(const struct session_view *view)
{
    static const char *const states[] = {
        [SANDBOX_RUNNING] = "running", [SANDBOX_PARKED] = "parked", [SANDBOX_STORED] = "stored"};
    const struct session_record *record = &view->record;
    const char *template =
        view->has_sandbox && *view->sandbox.template ? view->sandbox.template : NULL;
    /* One that lost its worker before its first commit has an id, and nothing stored. */
    bool empty =
        !view->has_sandbox || (view->sandbox.state == SANDBOX_STORED && !view->sandbox.bytes);
    return json_pack("{s:s, s:s?, s:s?, s:s, s:I, s:b, s:I, s:I}", "name", record->name, "template",
                     template, "sandbox_id", view->has_sandbox ? record->sandbox_id : NULL, "state",
                     record->retiring ? "retired"
                     : empty          ? "empty"
                                      : states[view->sandbox.state],
                     "bytes", (json_int_t)(view->has_sandbox ? view->sandbox.bytes : 0),
                     "turn_open", view->turn_open, "created_at", (json_int_t)record->created_at,
                     "updated_at", (json_int_t)record->updated_at);
}

int session_list(struct sessions *sessions, const char *owner, const char *after, int64_t limit,
                 json_t *reply, struct error *err)
{
    cleanup_buf struct buf page = {0};
    if (records_session_list(sessions->records, owner, after, limit + 1, &page, err) < 0)
        return -1;
    const struct session_record *records = BUF_ITEMS(&page, struct session_record);
    size_t count = BUF_COUNT(&page, struct session_record);
    cleanup_json json_t *list = json_array();
    for (size_t i = 0; i < MIN(count, (size_t)limit); i++) {
        struct session_view view = {.record = records[i]};
        if (session_complete_view(sessions, &view, err) < 0)
            return -1;
        json_array_append_new(list, session_view_json(&view));
    }
    json_t *fields = json_pack("{s:O, s:s?}", "sessions", list, "next",
                               count > (size_t)limit ? records[limit - 1].name : NULL);
    return json_object_update_new(reply, fields) < 0 ? error_no_memory(err) : 0;
}

int session_adopt(struct sessions *sessions, const struct session_record *source, const char *name,
                  const char *sandbox_id, struct error *err)
{
    cleanup_json json_t *notes = NULL;
    if (session_check_name(name, err) < 0 ||
        session_egress_notes(sessions, source->id, &notes, err) < 0)
        return -1;
    return records_session_insert(sessions->records, source->owner, name, sandbox_id, notes,
                                  clock_wall_ms(), err);
}

int session_interrupt(struct sessions *sessions, const char *owner, const char *name,
                      struct error *err)
{
    struct session_view view;
    if (session_look(sessions, owner, name, &view, err) < 0)
        return -1;
    SCOPED_LOCK(&sessions->mutex);
    struct live *live = live_find(sessions, view.record.id);
    return live ? live_interrupt(live, INTERRUPT_CODE) : 0;
}

static void mark_deleted(struct sessions *sessions, const char *id)
{
    SCOPED_LOCK(&sessions->mutex);
    struct live *live = live_find(sessions, id);
    if (live) {
        live->deleted = true;
        live_interrupt(live, INTERRUPT_ALL);
    }
}

void sessions_see_out(struct sessions *sessions, const char *id)
{
    SCOPED_LOCK(&sessions->mutex);
    struct live *live = live_find(sessions, id);
    if (!live)
        return;
    struct visit ours;
    visit_join(&ours, sessions, live);
    if (*live->turn.id && !live->turn.ending) {
        live->turn.ending = true;
        end_for_owner(sessions, live);
    }
    int64_t deadline = clock_now_ms() + DELETE_PATIENCE_MS;
    while (live->turn.open && clock_cond_wait(&live->changed, &sessions->mutex, deadline))
        continue;
    visit_part(&ours);
}

/* The record goes first, so that the session vanishes at once; a user can see a failure and the
 * reaper finds the orphan. The reaper's own order is the opposite. */
int session_delete(struct sessions *sessions, const char *owner, const char *name,
                   struct error *err)
{
    struct session_record record;
    char sandbox_id[BACKEND_ID_SIZE];
    if (find_record(sessions, owner, name, &record, err) < 0 ||
        records_session_delete(sessions->records, record.id, sandbox_id, err) < 0)
        return -1;
    mark_deleted(sessions, record.id);
    int result = *sandbox_id ? backend_kill(sessions->sandboxes, sandbox_id, err) : 0;
    sessions_see_out(sessions, record.id);
    return result;
}
