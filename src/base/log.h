/* The log, on standard error; docs/logs.md describes its lines. Control characters are escaped, so
 * text from a user or a sandbox can neither forge a line nor drive the terminal. Any thread may
 * call. Never pass a secret, code, a file's content or a tool's arguments. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct json_t;

enum log_level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARNING,
    LEVEL_ERROR,
    LEVEL_AUDIT, /* no setting hides it */
};

/* For a daemon, before it forks or starts a thread. From then on a reader that stalls loses lines,
 * in place of holding up their writers. A command does not call it, and loses none. */
int log_configure(const char *format, const char *level, struct error *err);
/* Whether lines of this level are written by a process that has called that. */
bool log_keeps(enum log_level level);
bool log_is_json(void);

void log_message(enum log_level level, const char *fmt, ...) PRINTF_LIKE(2, 3);
#define log_info(...) log_message(LEVEL_INFO, __VA_ARGS__)
#define log_warn(...) log_message(LEVEL_WARNING, __VA_ARGS__)
#define log_error(...) log_message(LEVEL_ERROR, __VA_ARGS__)
/* A message that no level hides, behind a label such as "incomplete: " or "". */
void log_line(const char *label, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* A line of named values. Takes the object `fields`. */
void log_event(enum log_level level, const char *event, struct json_t *fields);
/* An action that is not a request's own; for those, see http_audit. `by` is who acted, such as
 * "reaper", and `failure` is NULL if it was done. */
void log_audit(const char *action, const char *target, const char *by, const struct error *failure);
/* A field's value from outside text: repaired, cut, and without what has the form of a key. NULL
 * gives NULL, which json_pack's "o*" leaves out. */
struct json_t *log_text(const char *text);

#define REQUEST_ID_SIZE (64 + 1)

/* This thread's lines bear a copy of `id` from now on; "" ends that. */
void log_set_request(const char *id);
const char *log_request(void);
