/* One-line messages on standard error. Control characters are escaped, so text from a user or a
 * sandbox can neither forge a line nor drive the terminal. Any thread may call. */
#pragma once

#include "base/error.h"

void log_line(const char *level, const char *fmt, ...) PRINTF_LIKE(2, 3);

#define log_info(...) log_line("", __VA_ARGS__)
#define log_warn(...) log_line("warning: ", __VA_ARGS__)
#define log_error(...) log_line("error: ", __VA_ARGS__)
