/* Sessions and their files, as operands name them and as the API reaches them. */
#pragma once

#include "cli/connection.h"

#define TEMPLATE_OPTION                                                              \
    {                                                                                \
        "template", 0, "NAME", "run on this template; see `berth template ls`", NULL \
    }
#define MEMBER_OPTION                                               \
    {                                                               \
        "member", 0, "NAME", "act on behalf of this end user", NULL \
    }

/* SESSION or SESSION:PATH. A colon in a session's name is written "\:". */
struct remote {
    struct buf session;
    const char *path; /* borrowed from the operand; "" is the home folder; NULL without a colon */
};

/* Fills a zeroed `remote`. An operand with a slash before its colon, or that begins with the colon,
 * has no path: `berth cp` takes it for a local one. */
void remote_parse(struct remote *remote, const char *operand);
void remote_free(struct remote *remote);
#define cleanup_remote __attribute__((cleanup(remote_free)))

/* Append a URL's path. */
void remote_session_url(struct buf *url, const char *session);
void remote_file_url(struct buf *url, const char *session, const char *path);

int remote_delete_session(struct connection *connection, const char *session, struct error *err);

/* Until the turn is ended, which it must be, remote_get and remote_put act inside it. Unless
 * `idle_seconds` is 0, the service ends it after so long without a call. */
int remote_begin_turn(struct connection *connection, const char *session, int idle_seconds,
                      struct error *err);
int remote_end_turn(struct connection *connection, const char *session, bool ok, json_t **reply,
                    struct error *err);

/* Writes a file, or with a NULL `upload` makes a folder. */
int remote_put(struct connection *connection, const char *session, const char *path, mode_t mode,
               const struct http_upload *upload, json_t **reply, struct error *err);

/* A folder gives *listing, which the caller owns. A file leaves it NULL and goes to `download`, or
 * is not fetched if that is NULL. */
int remote_get(struct connection *connection, const char *session, const char *path,
               const struct download *download, json_t **listing, struct error *err);

/* Appends the exact name of a listing's entry. Refuses one that is not a single, plain name. */
int remote_entry_name(const json_t *entry, struct buf *name, struct error *err);

/* Appends the name that a copy of `path` gets inside a folder: its last, or "." if it has none. */
void path_last_name(struct buf *out, const char *path);

/* Appends `name` to the path in `out`, with a slash if one is needed. */
void path_join(struct buf *out, const char *name);
