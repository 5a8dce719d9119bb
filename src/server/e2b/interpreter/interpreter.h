/* What the files of this folder share. */
#pragma once

#include "server/e2b/e2b.h"

http_handler interpreter_execute;
http_handler interpreter_list_contexts;
http_handler interpreter_create_context;
http_handler interpreter_restart_context;
http_handler interpreter_delete_context;

/* The body's `language` by its full name; Python if it has none. */
int interpreter_read_language(const json_t *body, const char **language, struct error *err);
