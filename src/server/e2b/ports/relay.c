/* Passing a request on and its reply back. Each has a connection of its own, and the reply is taken
 * apart and framed anew, so a server cannot make one reply look like two. */
#include "server/e2b/ports/relay.h"

#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "server/e2b/ports/link.h"

#define HEAD_PATIENCE_MS ((int64_t)600 * 1000)
#define INTERIM_REPLIES_MAX 16
#define PIECE_BYTES (32 * KIB)

static int send_request(const struct port_request *request, struct link *link, struct error *err)
{
    char piece[PIECE_BYTES];
    cleanup_buf struct buf chunk = {0};
    if (link_send(link, request->head.data, request->head.length, err) < 0)
        return -1;
    for (ssize_t got = 1; got;) {
        if ((got = http_read(request->call, piece, sizeof piece, err)) < 0)
            return -1;
        buf_truncate(&chunk, 0);
        if (request->chunked)
            buf_printf(&chunk, "%zx\r\n", (size_t)got);
        buf_append(&chunk, piece, (size_t)got);
        if (request->chunked)
            buf_puts(&chunk, "\r\n");
        if (buf_check(&chunk, err) < 0 || link_send(link, chunk.data, chunk.length, err) < 0)
            return -1;
    }
    return 0;
}

/* Replaces `lines` with those up to an empty one. */
static int read_lines(struct link *link, struct buf *lines, int64_t deadline_ms, struct error *err)
{
    size_t before;
    buf_truncate(lines, 0);
    do {
        before = lines->length;
        if (link_read_line(link, lines, HEAD_MAX_BYTES, deadline_ms, err) < 0)
            return -1;
    } while (lines->data[before]);
    buf_truncate(lines, before);
    return 0;
}

/* Interim replies are passed over, since our server has no way to send them. */
static int read_head(const struct port_request *request, struct link *link, struct buf *lines,
                     struct reply_head *head, struct error *err)
{
    int64_t deadline = clock_now_ms() + HEAD_PATIENCE_MS;
    for (int count = 0; count <= INTERIM_REPLIES_MAX; count++) {
        if (read_lines(link, lines, deadline, err) < 0 || syntax_read_head(lines, head, err) < 0)
            return -1;
        const char *protocol = syntax_find_field(head, "Upgrade");
        if (head->status == 101 && !(protocol && syntax_list_has(request->upgrade, protocol)))
            return error_set(err, ERROR_INVALID, "it switches to a protocol that was not offered");
        if (head->status == 101 || head->status >= 200)
            return 0;
    }
    return error_set(err, ERROR_INVALID, "more than %d interim replies come before it",
                     INTERIM_REPLIES_MAX);
}

/* With LENGTH_UNKNOWN, all that comes. */
static int pass_bytes(struct link *link, struct http_call *call, int64_t length, struct error *err)
{
    for (size_t left = length == LENGTH_UNKNOWN ? SIZE_MAX : (size_t)length; left;) {
        const char *data = NULL;
        ssize_t got = link_read(link, left, &data, clock_now_ms() + LINK_SILENCE_MS, err);
        if (got == 0)
            return length == LENGTH_UNKNOWN ? 0 : error_set(err, ERROR_LOST, "it ends too soon");
        if (got < 0 || http_write(call, data, (size_t)got, err) < 0)
            return -1;
        left -= length == LENGTH_UNKNOWN ? 0 : (size_t)got;
    }
    return 0;
}

/* Trailers are left unread. */
static int pass_chunks(struct link *link, struct http_call *call, struct error *err)
{
    cleanup_buf struct buf line = {0};
    for (;; buf_truncate(&line, 0)) {
        int64_t size;
        if (link_read_line(link, &line, KIB, clock_now_ms() + LINK_SILENCE_MS, err) < 0 ||
            syntax_read_chunk_size(line.data, &size, err) < 0)
            return -1;
        if (!size)
            return 0;
        buf_truncate(&line, 0);
        if (pass_bytes(link, call, size, err) < 0 ||
            link_read_line(link, &line, strlen("\r\n"), clock_now_ms() + LINK_SILENCE_MS, err) < 0)
            return -1;
        if (*line.data)
            return error_set(err, ERROR_LOST, "a chunk is longer than its size");
    }
}

static int pass_reply(const struct port_request *request, struct link *link,
                      struct reply_head *head, struct error *err)
{
    struct http_call *call = request->call;
    struct client_headers headers;
    headers_for_client(request, head, &headers);
    if (head->status == 101) {
        cleanup_buf struct buf early = {0};
        int socket = http_switch(call, headers.list, &early, err);
        return socket < 0 ? -1 : link_join(link, socket, &early, err);
    }
    if (http_body_begin(call, head->status, head->length, headers.list, err) < 0)
        return -1;
    if (head->status == 204 || head->status == 304 || strcasecmp(http_method(call), "HEAD") == 0)
        return 0;
    return head->chunked ? pass_chunks(link, call, err) : pass_bytes(link, call, head->length, err);
}

int relay_request(const struct port_request *request, struct wire_channel *channel, bool *begun,
                  struct error *err)
{
    cleanup_link struct link link = {.call = request->call};
    cleanup_buf struct buf lines = {0};
    struct reply_head head;
    *begun = false;
    if (link_open(&link, channel, request->target.port, err) < 0 ||
        send_request(request, &link, err) < 0)
        return -1;
    if (read_head(request, &link, &lines, &head, err) < 0) {
        if (err->kind == ERROR_INVALID)
            err->kind = ERROR_LOST; /* The fault is not the client's. */
        return error_wrap(err, "the reply from port %d", request->target.port);
    }
    *begun = true;
    return pass_reply(request, &link, &head, err);
}
