/* The admin page, and the routes under /v1/admin that it reads. docs/admin.md is the manual.
 *
 * All of it only looks: nothing here counts as use of a session, or takes a worker. */
#pragma once

#include "http/server.h"

/* The page's own files, which are the same for everybody and so need no key. It has no context. */
extern const struct http_face admin_page_face;

/* For the table of api/routes.c, whose context they take. */
http_handler admin_overview, admin_list_sessions, admin_get_session, admin_get_file;
