/* A session in use, for the files of this folder. One that nobody is using is only a record.
 *
 * One mutex guards all of this, and is never held across a call to the backend or the records. The
 * session's lock is having its turn: callers line up for that, and only then ask the pool. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "session/session.h"

struct visit {
    struct sessions *sessions;
    struct live *live;
    int cancel_fd;
    enum visit_kind kind;
    bool waiting; /* in line for the session */
    bool inside;  /* using the turn's sandbox */
    bool own_turn;
    bool may_open; /* it is not a step */
    bool interrupted;
    bool sending; /* a download that has its sandbox */
    TAILQ_ENTRY(visit) entry;
};

struct turn {
    bool open;
    char id[RECORD_ID_SIZE]; /* "" for a single call's */
    char step[RECORD_ID_SIZE];
    bool is_terminal;
    int64_t began_ms;
    int64_t deadline_ms;
    int64_t idle_ms;         /* see struct turn_terms */
    int64_t used_ms;         /* when a call last left it */
    struct sandbox *sandbox; /* NULL until it is needed */
    bool opening;
    bool created;  /* the sandbox is this turn's making */
    bool replaced; /* and the caller has yet to hear that the one before is gone */
    bool adopted;  /* from another replica, and the caller has yet to hear that */
    bool ending;
    json_t *log, *memo; /* see ledger.h; NULL until they are used */
};

struct live {
    struct sessions *sessions;
    char id[RECORD_ID_SIZE];
    char owner[OWNER_SIZE];
    char name[SESSION_NAME_MAX + 1];
    bool deleted;
    bool moved; /* to another replica; here it counts as deleted, but nothing of it is destroyed */
    struct turn turn;
    TAILQ_HEAD(, visit)
    visits; /* in order of arrival; each keeps this alive, as an open turn does */
    pthread_cond_t changed;
    LIST_ENTRY(live) entry;
};

struct sessions {
    const struct settings *settings;
    struct records *records;
    struct sandboxes *sandboxes;
    struct replicas *replicas; /* or NULL */

    pthread_mutex_t mutex;
    pthread_cond_t closing_changed;
    LIST_HEAD(, live) lives;
    bool closing;
    pthread_t timer;
    size_t ending_turns; /* threads that the timer has started */
};

/* live.c. "Locked" ones are called with the mutex held. */

/* Counts as use, and creates the session unless it `must_exist`. *record may be stale at once. */
int visit_begin(struct sessions *sessions, const char *name, bool must_exist,
                const struct caller *caller, struct visit **out, struct session_record *record,
                struct error *err);
void visit_end(struct visit **visit);
#define cleanup_visit __attribute__((cleanup(visit_end)))

/* Locked. A visit of our own, which keeps a live session from being freed. */
void visit_join(struct visit *visit, struct sessions *sessions, struct live *live);
void visit_part(struct visit *visit);

/* Waits in line, and opens a turn with no id that the visit owns. */
int visit_take_turn(struct visit *visit, struct error *err);

/* Locked. */
struct live *live_find(struct sessions *sessions, const char *id);
struct live *live_find_or_add(struct sessions *sessions, const char *owner,
                              const struct session_record *record);

/* Locked. Whether any visit is inside its turn. */
bool live_has_calls(const struct live *live);
enum interruption {
    INTERRUPT_CODE,
    INTERRUPT_TERMINALS,
    INTERRUPT_INSIDE, /* whatever uses the sandbox */
    INTERRUPT_ALL,    /* those in line too */
};

/* Locked. Returns how many visits it interrupted. */
int live_interrupt(struct live *live, enum interruption whom);
/* Each starts an error, and returns -1. */
int live_refuse_deleted(const struct live *live, struct error *err);
int sessions_refuse_closing(struct error *err);

/* sessions.c: ends the turn of a session that counts as deleted, and waits for its calls. */
void sessions_see_out(struct sessions *sessions, const char *id);

/* homes.c */
void sessions_become_tenant(struct sessions *sessions);
/* These two tell a replica that may have to adopt the session what it holds. */
int live_note_turn(const struct live *live, const char *id, struct turn_terms terms,
                   struct error *err);
void live_note_end(const struct live *live, bool kept);
/* Whether it is certain that no other replica has taken it over. Sets `moved` if one has. */
bool live_is_ours(struct live *live);
/* Fails unless it is, but asks the records only if there is a doubt. */
int live_check_home(struct live *live, struct error *err);

/* ledger.c: puts the log of a turn that is ending into the ledger. */
void ledger_settle(struct visit *visit, json_t *log, bool files_held);

/* turn.c */

/* Makes sure that the turn has its sandbox, which only its owner may open. */
int turn_use_sandbox(struct visit *visit, bool may_open, const struct caller *caller,
                     struct error *err);

struct turn_ending {
    bool ok;
    bool keep_memory;
    bool interrupt;
    enum turn_state state;
};

/* For the one who has set turn.ending. Waits for the turn's calls, suspends or destroys its sandbox
 * and frees the session. Fails only if the worker was lost; `reply` is filled either way. */
int turn_finish(struct visit *visit, struct turn_ending how, json_t *reply, struct error *err);

/* Adds sandbox_id, and the notices so far, to the reply of a call inside a turn. */
void turn_describe(struct visit *visit, json_t *reply);
