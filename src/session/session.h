/* Sessions and their turns. A session has at most one sandbox, and one turn at a time. A call
 * outside any turn is a turn of its own, which commits before its reply.
 *
 * This layer sees a sandbox only through sandbox/backend.h, and network.h and takeover.h beside
 * it. Any thread may call. */
#pragma once

#include "sandbox/backend.h"
#include "store/records.h"

_Static_assert(BACKEND_ID_SIZE == SESSION_SANDBOX_ID_SIZE, "a record holds any provider's id");

struct replicas;
struct sessions;

/* Borrows all. With `replicas`, a call that names a session must hold that one's home. */
int sessions_open(const struct settings *settings, struct records *records,
                  struct sandboxes *sandboxes, struct replicas *replicas, struct sessions **out,
                  struct error *err);
/* Interrupts every call, and commits every open turn. Returns whether there was a call.
 * Accepts NULL, as does sessions_close. */
bool sessions_shut_down(struct sessions *sessions);
/* Shuts down if that has not been done. No call may be in progress. */
void sessions_close(struct sessions *sessions);

int session_check_name(const char *name, struct error *err);

/* What replica/home.h calls it. The name must have been checked. */
struct session_subject {
    char text[sizeof "session/" + OWNER_SIZE + SESSION_NAME_MAX];
};
struct session_subject session_subject(const char *owner, const char *name);

/* A visit is one call's use of the session's sandbox. */
struct visit;

enum visit_kind {
    VISIT_CODE, /* session_interrupt ends it */
    VISIT_FILES,
    VISIT_REMOVAL,  /* needs a session that exists, as does a download */
    VISIT_DOWNLOAD, /* may be stuck writing to its caller, so ending it shuts that side too */
    VISIT_TERMINAL, /* may last for hours, so others are refused in place of waiting behind it */
};

/* Counts as use of a session that exists, for a call that needs no visit. */
int session_touch(struct sessions *sessions, const char *owner, const char *name,
                  struct error *err);

/* Creates the session at its first use, waits for earlier calls, and opens the sandbox. `turn` is a
 * turn's id or its step id, or NULL. To end a visit from outside, the session shuts down the
 * reading side of caller->cancel_fd, as the caller would by leaving. */
int session_enter(struct sessions *sessions, const char *name, const char *turn,
                  enum visit_kind kind, const struct caller *caller, struct visit **out,
                  struct error *err);
struct sandbox *visit_sandbox(const struct visit *visit);
/* Never used again, unlike its name. */
const char *visit_session_id(const struct visit *visit);

/* session_enter in two steps, for a call in a turn that may turn out not to need the sandbox. */
int session_join(struct sessions *sessions, const char *name, const char *turn,
                 const struct caller *caller, struct visit **out, struct error *err);
int visit_open(struct visit *visit, const struct caller *caller, struct error *err);

/* Ends the visit, and outside a turn commits. `result` is that of the work; if it failed, its error
 * is in *err and is what this returns. Otherwise `reply` gets sandbox_id, committed, notices, and
 * after a failed commit commit_error. It may be NULL. */
int session_leave(struct visit *visit, int result, json_t *reply, struct error *err);

struct turn_terms {
    bool open;           /* its sandbox at once */
    const json_t *tools; /* the array that the host names for its sub-agents, or NULL */
    int64_t idle_ms;     /* after so long without a call it is ended, as at its deadline; or 0 */
};
/* `reply` gets turn and step, and with `open` also sandbox_id and notices. */
int session_begin_turn(struct sessions *sessions, const char *name, struct turn_terms terms,
                       const struct caller *caller, json_t *reply, struct error *err);

/* Waits for the turn's calls until its time is up, or if it has failed interrupts them. Terminals
 * are hung up either way. Fills `reply` as session_leave. */
int session_end_turn(struct sessions *sessions, const char *name, const char *turn, bool ok,
                     const struct caller *caller, json_t *reply, struct error *err);

/* An open turn is ended if `turn` is its id, or with `force`, which also interrupts whatever call
 * or terminal is using the sandbox. */
int session_suspend(struct sessions *sessions, const char *name, const char *turn, bool force,
                    bool keep_memory, const struct caller *caller, json_t *reply,
                    struct error *err);

/* Returns how many cells it interrupted. */
int session_interrupt(struct sessions *sessions, const char *owner, const char *name,
                      struct error *err);

/* Returns once the record, the sandbox and the session's calls are gone. */
int session_delete(struct sessions *sessions, const char *owner, const char *name,
                   struct error *err);

struct session_view {
    struct session_record record;
    bool has_sandbox;
    struct sandbox_info sandbox;
    bool turn_open;
};

/* None of these four counts as use. */
int session_look(struct sessions *sessions, const char *owner, const char *name,
                 struct session_view *view, struct error *err);
/* Fills in the rest of a view that has its record. */
int session_complete_view(struct sessions *sessions, struct session_view *view, struct error *err);
json_t *session_view_json(const struct session_view *view);
/* `reply` gets sessions, and next if there may be more. */
int session_list(struct sessions *sessions, const char *owner, const char *after, int64_t limit,
                 json_t *reply, struct error *err);

/* Makes a session that owns `sandbox_id`, which may be "". It has the owner of `source`, and from
 * its first moment the same egress terms. */
int session_adopt(struct sessions *sessions, const struct session_record *source, const char *name,
                  const char *sandbox_id, struct error *err);

/* Whether a call or a turn is using the session, at any replica; or that cannot be told. */
bool session_is_busy(struct sessions *sessions, const struct session_record *record);
