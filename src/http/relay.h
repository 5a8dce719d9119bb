/* Passing a call on to another server, and its reply back. Each call has a connection of its own,
 * and the reply is taken apart and framed anew, so a server cannot make one reply look like two.
 * For handlers of the style HTTP_STREAMS. */
#pragma once

#include "http/server.h"
#include "http/syntax.h"

/* How long a reply's body or an upgraded connection may be silent. */
#define LINK_SILENCE_MS ((int64_t)3600 * 1000)

struct link;

struct link_carrier {
    int (*send)(struct link *link, const char *data, size_t length, struct error *err);
    /* Adds to `input`, or sets `ended`. Returns 0 if nothing has come by the deadline. */
    int (*receive)(struct link *link, int64_t deadline_ms, struct error *err);
    /* Joins it to `socket` until both have had their say. `early` has been read from that already,
     * as `input` has from the server. */
    int (*join)(struct link *link, int socket, struct buf *early, struct error *err);
};

/* The connection to the server. A carrier's own structure begins with it, and frees `input`. */
struct link {
    const struct link_carrier *carrier;
    struct http_call *call;
    struct buf input;
    size_t taken; /* of `input` */
    bool ended;   /* the server sends no more */
};

/* Drops the part of `input` that has been taken. */
void link_compact(struct link *link);

/* Points *data at up to `most` bytes, which last until the next call. Returns 0 at the end. */
ssize_t link_read(struct link *link, size_t most, const char **data, int64_t deadline_ms,
                  struct error *err);
/* Appends a line, with a NUL in place of its line break. */
int link_read_line(struct link *link, struct buf *out, size_t limit, int64_t deadline_ms,
                   struct error *err);
/* Replaces `lines` with those up to an empty one. */
int link_read_lines(struct link *link, struct buf *lines, int64_t deadline_ms, struct error *err);

/* Whether the header belongs to one connection, and so is never passed on. */
bool relay_is_hop_by_hop(const char *name);

/* Sends what http_read gives. */
int relay_send_body(struct link *link, bool chunked, struct error *err);

/* Reads one head, which points into `lines`. One that is malformed is ERROR_INVALID. */
int relay_read_head(struct link *link, struct buf *lines, struct reply_head *head,
                    int64_t deadline_ms, struct error *err);
/* The same for the first that is not interim, since our server has no way to send those. `upgrade`
 * has the protocols that the server may switch to, or is NULL. */
int relay_read_final_head(struct link *link, const char *upgrade, struct buf *lines,
                          struct reply_head *head, int64_t deadline_ms, struct error *err);

/* Names and values in turn, ended by NULL. Zero-initialise it. */
struct client_headers {
    const char *list[2 * (HEAD_MAX_FIELDS + 4) + 1];
    size_t length;
};

void client_headers_add(struct client_headers *headers, const char *name, const char *value);

/* Answers the call with the head's status, these headers, and all that follows the head. */
int relay_pass_reply(struct link *link, const struct reply_head *head,
                     const struct client_headers *headers, struct error *err);
