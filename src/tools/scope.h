/* A scope: who is calling a tool, and in which session. It belongs to one thread.
 *
 * It takes the session's sandbox only when that is first needed. A call inside another, from a cell
 * or a sub-agent, works on a copy of the scope, and so borrows the same lease. */
#pragma once

#include "session/session.h"

enum tool_reach {
    REACH_CLIENT,   /* the outer agent, whose user can confirm a call */
    REACH_DELEGATE, /* a sub-agent */
    REACH_CELL,     /* code, whose results no model reads */
};

struct tool_scope {
    struct toolbox *box;
    const json_t *role; /* {account, admin, run, tools} */
    struct caller caller;
    const char *session; /* NULL if none is bound */
    const char *turn;    /* a turn's id or its step id, or NULL */
    const char *step;    /* tells apart the logs of steps that share an id; or NULL */
    enum tool_reach reach;
    bool unlisted_too;   /* it may call tools that its toolset does not list */
    const char *purpose; /* of the files that are written, for their receipts; or NULL */
    json_t *written;     /* if set, an array that gets those files' absolute paths */

    /* A delegation's count of tokens returned inline. If NULL, the turn's is used, if any. */
    int64_t *inline_tokens;

    /* If set, it is told on the scope's thread what a long call is doing. `total` is 0 if it is not
     * known, and `done` negative if only the message is. */
    void (*on_progress)(void *context, double done, double total, const char *message);
    void *progress_context;

    struct scope_lease *lease; /* private */
};

/* Joins the turn, if one is named. After success, scope_end must follow. */
int scope_begin(struct tool_scope *scope, struct error *err);
/* Outside a turn, commits if the sandbox was used. Returns as session_leave, which has the rest. */
int scope_end(struct tool_scope *scope, int result, json_t *reply, struct error *err);

/* Whether a session is bound, and the role may run code. */
bool scope_has_sandbox(const struct tool_scope *scope);

/* Borrowed until the scope ends. There is no private sandbox to fall back on. */
int scope_sandbox(struct tool_scope *scope, struct sandbox **sandbox, struct error *err);
/* Whether the last scope_sandbox failed, which is nothing that a model can mend. */
bool scope_was_refused(const struct tool_scope *scope);
/* NULL outside a turn until the sandbox is taken. */
struct visit *scope_visit(const struct tool_scope *scope);

/* These take the sandbox. Paths are clean, as sandbox_path_clean leaves them. A file of more than
 * `limit` bytes is ERROR_TOO_LARGE, and a folder is ERROR_INVALID. */
int scope_read_file(struct tool_scope *scope, const char *path, size_t limit, struct buf *out,
                    struct error *err);
int scope_write_file(struct tool_scope *scope, const char *path, struct span data,
                     struct error *err);

/* Adds a clean path to `written`, if the scope has that. */
void scope_note_written(const struct tool_scope *scope, const char *path);

/* Counts `tokens` toward SANDBOX_INLINE_RESULT_BUDGET_TOKENS if they fit, and says whether they do.
 */
bool scope_spend_inline(struct tool_scope *scope, int64_t tokens);

void scope_progress(const struct tool_scope *scope, double done, double total, const char *message);
