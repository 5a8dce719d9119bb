/* Scopes, and their lease on the session's sandbox. */
#include <string.h>

#include "base/settings.h"
#include "base/util.h"
#include "session/ledger.h"
#include "tools/tool.h"
#include "wire/messages.h"

struct scope_lease {
    struct visit *visit;
    bool has_sandbox;
    bool refused;
};

static int need_sessions(const struct tool_scope *scope, struct error *err)
{
    if (!scope->session || !scope->box->sessions)
        return error_set(err, ERROR_INVALID,
                         "no session is bound, and there is no sandbox without one; use /mcp/NAME");
    return 0;
}

int scope_begin(struct tool_scope *scope, struct error *err)
{
    cleanup_free struct scope_lease *lease = calloc(1, sizeof *lease);
    if (!lease)
        return error_no_memory(err);
    if (scope->turn && (need_sessions(scope, err) < 0 ||
                        session_join(scope->box->sessions, scope->session, scope->turn,
                                     &scope->caller, &lease->visit, err) < 0))
        return -1;
    scope->lease = TAKE(lease);
    return 0;
}

int scope_end(struct tool_scope *scope, int result, json_t *reply, struct error *err)
{
    cleanup_free struct scope_lease *lease = TAKE(scope->lease);
    return lease->visit ? session_leave(lease->visit, result, reply, err) : result;
}

bool scope_has_sandbox(const struct tool_scope *scope)
{
    return scope->session && scope->box->sessions &&
           json_is_true(json_object_get(scope->role, "run"));
}

static int take_sandbox(struct tool_scope *scope, struct error *err)
{
    struct scope_lease *lease = scope->lease;
    if (need_sessions(scope, err) < 0)
        return -1;
    if (!scope_has_sandbox(scope))
        return error_set(err, ERROR_FORBIDDEN, "this key's role lacks \"run\"; see `berth key`");
    return lease->visit ? visit_open(lease->visit, &scope->caller, err)
                        : session_enter(scope->box->sessions, scope->session, NULL, VISIT_CODE,
                                        &scope->caller, &lease->visit, err);
}

int scope_sandbox(struct tool_scope *scope, struct sandbox **sandbox, struct error *err)
{
    struct scope_lease *lease = scope->lease;
    lease->has_sandbox = lease->has_sandbox || take_sandbox(scope, err) == 0;
    lease->refused = !lease->has_sandbox;
    if (lease->refused)
        return -1;
    *sandbox = visit_sandbox(lease->visit);
    return 0;
}

bool scope_was_refused(const struct tool_scope *scope)
{
    return scope->lease->refused;
}

struct visit *scope_visit(const struct tool_scope *scope)
{
    return scope->lease ? scope->lease->visit : NULL;
}

int scope_read_file(struct tool_scope *scope, const char *path, size_t limit, struct buf *out,
                    struct error *err)
{
    struct sandbox *sandbox;
    cleanup_json json_t *listing = NULL;
    struct kept_file file = {.bytes = out, .room = limit, .listing = &listing};
    const struct file_sink sink = file_sink_of(&file);
    if (scope_sandbox(scope, &sandbox, err) < 0 || backend_read_file(sandbox, path, &sink, err) < 0)
        return file.is_too_large ? error_set(err, ERROR_TOO_LARGE,
                                             "%.300s is too large to read this way; use code", path)
                                 : -1;
    return listing ? error_set(err, ERROR_INVALID, "%.300s is a folder; use list_files", path) : 0;
}

int scope_write_file(struct tool_scope *scope, const char *path, struct span data,
                     struct error *err)
{
    struct sandbox *sandbox;
    const struct file_source source = file_source_of(&data, -1);
    return scope_sandbox(scope, &sandbox, err) < 0
               ? -1
               : backend_write_file(sandbox, path, &source, err);
}

void scope_note_written(const struct tool_scope *scope, const char *path)
{
    if (scope->written)
        json_push_text(scope->written, "%s/%s", SANDBOX_HOME, path);
}

bool scope_spend_inline(struct tool_scope *scope, int64_t tokens)
{
    int64_t budget = scope->box->settings->inline_result_budget_tokens;
    if (!budget || (!scope->inline_tokens && !scope->turn))
        return true;
    if (!scope->inline_tokens)
        return visit_spend(scope_visit(scope), "inline_tokens", tokens, budget);
    bool fits = *scope->inline_tokens + tokens <= budget;
    *scope->inline_tokens += fits ? tokens : 0;
    return fits;
}

void scope_progress(const struct tool_scope *scope, double done, double total, const char *message)
{
    if (scope->on_progress)
        scope->on_progress(scope->progress_context, done, total, message);
}
