/* Sessions as a tenant of replicas' homes.
 *
 * The records have a turn's ids and its sandbox's lease. The rest that a new home needs is in the
 * home's note: {turn, deadline, idle, tools?} for an open turn, and {kept} for a worker that is
 * kept. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "replica/home.h"
#include "sandbox/takeover.h"
#include "session/ledger.h"
#include "session/live.h"
#include "session/network.h"

#define PREFIX "session/"

struct session_subject session_subject(const char *owner, const char *name)
{
    struct session_subject subject;
    snprintf(subject.text, sizeof subject.text, PREFIX "%s/%s", owner, name);
    return subject;
}

struct session_key {
    char owner[OWNER_SIZE];
    const char *name;
};

static struct session_key key_of(const char *text)
{
    size_t length = strcspn(text, "/");
    struct session_key key = {.name = text + length + (text[length] != '\0')};
    snprintf(key.owner, sizeof key.owner, "%.*s", (int)length, text);
    return key;
}

/* With the mutex held. */
static struct live *find_named(struct sessions *sessions, const struct session_key *key)
{
    struct live *live = LIST_FIRST(&sessions->lives);
    while (live && (strcmp(live->name, key->name) != 0 || strcmp(live->owner, key->owner) != 0))
        live = LIST_NEXT(live, entry);
    return live;
}

static bool is_live(struct sessions *sessions, const struct session_key *key)
{
    SCOPED_LOCK(&sessions->mutex);
    return find_named(sessions, key) != NULL;
}

int live_note_turn(const struct live *live, const char *id, struct turn_terms terms,
                   struct error *err)
{
    struct sessions *sessions = live->sessions;
    if (!sessions->replicas)
        return 0;
    int64_t deadline = clock_wall_ms() + sessions->settings->session_timeout_seconds * 1000;
    return home_set_note(sessions->replicas, session_subject(live->owner, live->name).text,
                         json_pack("{s:s, s:I, s:I, s:b, s:o*}", "turn", id, "deadline",
                                   (json_int_t)deadline, "idle", (json_int_t)terms.idle_ms, "kept",
                                   true, "tools", json_deep_copy(terms.tools)),
                         err);
}

void live_note_end(const struct live *live, bool kept)
{
    struct error ignored;
    if (live->sessions->replicas)
        home_set_note(live->sessions->replicas, session_subject(live->owner, live->name).text,
                      kept ? json_pack("{s:b}", "kept", true) : NULL, &ignored);
}

bool live_is_ours(struct live *live)
{
    struct sessions *sessions = live->sessions;
    struct error ignored;
    if (!sessions->replicas)
        return true;
    int ours =
        home_confirm(sessions->replicas, session_subject(live->owner, live->name).text, &ignored);
    SCOPED_LOCK(&sessions->mutex);
    live->moved |= ours == 0;
    live->deleted |= ours == 0;
    return ours > 0;
}

int live_check_home(struct live *live, struct error *err)
{
    struct replicas *replicas = live->sessions->replicas;
    return replicas && home_is_in_doubt(replicas, session_subject(live->owner, live->name).text) &&
                   !live_is_ours(live)
               ? home_refuse_moved(err)
               : 0;
}

static bool needs(void *context, const char *name, const json_t *note)
{
    struct session_key key = key_of(name);
    struct session_view view;
    struct error err;
    if (is_live(context, &key))
        return true;
    if (!json_object_get(note, "kept"))
        return false;
    if (session_look(context, key.owner, key.name, &view, &err) < 0)
        return err.kind != ERROR_NOT_FOUND && err.kind != ERROR_GONE;
    return view.has_sandbox && view.sandbox.uncommitted;
}

/* Takes the sandbox, which may be NULL. */
static int reopen_turn(struct sessions *sessions, const char *owner,
                       const struct session_record *record, const json_t *note,
                       struct sandbox **sandbox, struct error *err)
{
    struct sandbox_info info = {0};
    struct error ignored;
    if (*sandbox)
        backend_describe(sessions->sandboxes, record->sandbox_id, &info, &ignored);
    SCOPED_LOCK(&sessions->mutex);
    if (sessions->closing)
        return sessions_refuse_closing(err);
    struct live *live = live_find_or_add(sessions, owner, record);
    if (!live)
        return error_no_memory(err);
    if (live->turn.open || live->moved)
        return home_refuse_moved(err);
    struct turn *turn = &live->turn;
    *turn = (struct turn){
        .open = true,
        .adopted = true,
        .began_ms = clock_now_ms(),
        .deadline_ms = clock_now_ms() + json_get_integer(note, "deadline") - clock_wall_ms(),
        .idle_ms = json_get_integer(note, "idle"),
        .used_ms = clock_now_ms(),
        .sandbox = TAKE(*sandbox),
        .created = info.never_committed,
        .memo =
            json_pack("{s:o*}", MEMO_TURN_TOOLS, json_deep_copy(json_object_get(note, "tools")))};
    memcpy(turn->id, record->turn, sizeof turn->id);
    memcpy(turn->step, record->step, sizeof turn->step);
    return 0;
}

static int adopt(void *context, const char *name, const json_t *note, struct error *err)
{
    struct sessions *sessions = context;
    struct session_key key = key_of(name);
    struct session_record record;
    if (records_session_get(sessions->records, key.owner, key.name, &record, err) < 0)
        return err->kind == ERROR_NOT_FOUND ? 0 : -1;
    struct sandbox *sandbox = NULL;
    bool lost = *record.sandbox_id &&
                sandbox_take_over(sessions->sandboxes, record.sandbox_id, &sandbox, err) < 0;
    if (lost && err->kind != ERROR_LOST)
        return -1;

    if (sandbox)
        session_let_out(sessions, record.id, sandbox);
    int result = 0;
    bool in_turn =
        record.turn_state == TURN_OPEN && strcmp(record.turn, json_get_text(note, "turn")) == 0;
    if (in_turn && lost)
        result = records_session_set_turn(sessions->records, record.id, record.turn, record.step,
                                          TURN_LOST, clock_wall_ms(), err);
    else if (in_turn)
        result = reopen_turn(sessions, key.owner, &record, note, &sandbox, err);
    /* Otherwise it was running a single call, whose caller has been promised nothing. */
    if (sandbox && json_object_get(note, "kept"))
        sandbox_keep(&sandbox);
    backend_close(&sandbox);
    return result < 0 && err->kind != ERROR_GONE ? -1 : 0;
}

static void abandon(void *context, const char *name)
{
    struct sessions *sessions = context;
    struct session_key key = key_of(name);
    char id[RECORD_ID_SIZE] = "";
    pthread_mutex_lock(&sessions->mutex);
    struct live *live = find_named(sessions, &key);
    if (live) {
        live->moved = live->deleted = true;
        memcpy(id, live->id, sizeof id);
        if (live->turn.sandbox)
            sandbox_disown(sessions->sandboxes, backend_id(live->turn.sandbox));
        live_interrupt(live, INTERRUPT_ALL);
    }
    pthread_mutex_unlock(&sessions->mutex);
    sessions_see_out(sessions, id);

    struct session_record record;
    struct error ignored; /* A kept worker's time runs out then. */
    if (records_session_get(sessions->records, key.owner, key.name, &record, &ignored) > 0)
        sandbox_disown(sessions->sandboxes, record.sandbox_id);
}

void sessions_become_tenant(struct sessions *sessions)
{
    replicas_add_tenant(sessions->replicas,
                        (struct tenant){PREFIX, needs, adopt, abandon, sessions});
}
