/* What a session remembers for its agents: the files that it holds, and what was done before. */
#pragma once

#include "tools/scope.h"

#define RECALL_MAX_CHARACTERS 4000
#define DIGEST_MAX_CHARACTERS 2000

/* For a file that the scope has just written, by its clean path. `shape` says in a line what it
 * holds, and may be NULL. `purpose` is used unless the scope has one. */
void memory_note_file(struct tool_scope *scope, const char *path, size_t bytes, const char *shape,
                      const char *purpose);

/* The scope has moved a file, or with a NULL `to` removed it. Its receipt follows, if it has one.
 */
void memory_move_file(struct tool_scope *scope, const char *from, const char *to);

/* The scope must have its sandbox. */
void memory_note_episode(struct tool_scope *scope, const char *task, const char *findings);

/* The same holds for a delegation's trace, whose reference it takes. */
void memory_note_trace(struct tool_scope *scope, const char *id, json_t *trace);
/* Appends them to an array, newest first. It needs no scope_begin. */
int memory_traces(struct tool_scope *scope, json_t *traces, struct error *err);

/* A skill has been rendered in the session, and has declared the array `tools`. It opens no
 * sandbox, and does nothing if no session is bound. */
int memory_note_skill(struct tool_scope *scope, const char *skill, const json_t *tools,
                      struct error *err);
/* Appends the tools of those skills to an array. */
int memory_disclosed_tools(struct tool_scope *scope, json_t *tools, struct error *err);

/* Both are fenced as untrusted data, and append nothing if there is nothing to say. The digest is
 * for the outer agent, and needs no scope_begin. The recall is for a sub-agent, and takes the
 * sandbox first, so that it names no file of one that has been replaced. */
int memory_digest(struct tool_scope *scope, struct buf *out, struct error *err);
int memory_recall(struct tool_scope *scope, struct buf *out, struct error *err);
