/* The framing of what is relayed. */
#include "http/relay.h"

#include <string.h>

#include "base/clock.h"
#include "base/util.h"

#define INTERIM_REPLIES_MAX 16
#define PIECE_BYTES (32 * KIB)

void link_compact(struct link *link)
{
    buf_consume(&link->input, link->taken);
    link->taken = 0;
}

/* Returns how many bytes are there to be taken, which is 0 only at the end. */
static ssize_t fill(struct link *link, int64_t deadline_ms, struct error *err)
{
    while (link->taken == link->input.length && !link->ended) {
        int came =
            clock_now_ms() < deadline_ms ? link->carrier->receive(link, deadline_ms, err) : 0;
        if (!came)
            return error_set(err, ERROR_TIMEOUT, "the server has not answered in time");
        if (came < 0)
            return -1;
    }
    return (ssize_t)(link->input.length - link->taken);
}

ssize_t link_read(struct link *link, size_t most, const char **data, int64_t deadline_ms,
                  struct error *err)
{
    ssize_t available = fill(link, deadline_ms, err);
    if (available <= 0)
        return available;
    size_t length = MIN((size_t)available, most);
    *data = link->input.data + link->taken;
    link->taken += length;
    return (ssize_t)length;
}

int link_read_line(struct link *link, struct buf *out, size_t limit, int64_t deadline_ms,
                   struct error *err)
{
    size_t start = out->length;
    for (const char *newline = NULL; !newline;) {
        ssize_t available = fill(link, deadline_ms, err);
        if (available <= 0)
            return available < 0 ? -1 : error_set(err, ERROR_INVALID, "it ends too soon");
        const char *data = link->input.data + link->taken;
        newline = memchr(data, '\n', (size_t)available);
        size_t length = newline ? (size_t)(newline + 1 - data) : (size_t)available;
        if (out->length + length > limit)
            return error_set(err, ERROR_INVALID, "its head is longer than %zu bytes", limit);
        buf_append(out, data, length);
        link->taken += length;
    }
    if (buf_check(out, err) < 0)
        return -1;

    size_t end = out->length - 1;
    end -= end > start && out->data[end - 1] == '\r';
    out->data[end] = '\0';
    buf_truncate(out, end + 1);
    if (strlen(out->data + start) != end - start || !syntax_is_text(out->data + start))
        return error_set(err, ERROR_INVALID, "a line holds a control character");
    return 0;
}

bool relay_is_hop_by_hop(const char *name)
{
    return strncasecmp(name, "Proxy-", strlen("Proxy-")) == 0 ||
           syntax_list_has(
               "Connection,Content-Length,Keep-Alive,TE,Trailer,Transfer-Encoding,Upgrade", name);
}

int relay_send_body(struct link *link, bool chunked, struct error *err)
{
    char piece[PIECE_BYTES];
    cleanup_buf struct buf chunk = {0};
    for (ssize_t got = 1; got;) {
        if ((got = http_read(link->call, piece, sizeof piece, err)) < 0)
            return -1;
        buf_truncate(&chunk, 0);
        if (chunked)
            buf_printf(&chunk, "%zx\r\n", (size_t)got);
        buf_append(&chunk, piece, (size_t)got);
        if (chunked)
            buf_puts(&chunk, "\r\n");
        if (buf_check(&chunk, err) < 0 ||
            link->carrier->send(link, chunk.data, chunk.length, err) < 0)
            return -1;
    }
    return 0;
}

int link_read_lines(struct link *link, struct buf *lines, int64_t deadline_ms, struct error *err)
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

int relay_read_head(struct link *link, struct buf *lines, struct reply_head *head,
                    int64_t deadline_ms, struct error *err)
{
    return link_read_lines(link, lines, deadline_ms, err) < 0 ? -1
                                                              : syntax_read_head(lines, head, err);
}

int relay_read_final_head(struct link *link, const char *upgrade, struct buf *lines,
                          struct reply_head *head, int64_t deadline_ms, struct error *err)
{
    for (int count = 0; count <= INTERIM_REPLIES_MAX; count++) {
        if (relay_read_head(link, lines, head, deadline_ms, err) < 0)
            return -1;
        const char *protocol = syntax_find_field(head, "Upgrade");
        if (head->status == 101 && !(protocol && syntax_list_has(upgrade, protocol)))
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

void client_headers_add(struct client_headers *headers, const char *name, const char *value)
{
    headers->list[headers->length++] = name;
    headers->list[headers->length++] = value;
    headers->list[headers->length] = NULL;
}

int relay_pass_reply(struct link *link, const struct reply_head *head,
                     const struct client_headers *headers, struct error *err)
{
    struct http_call *call = link->call;
    if (head->status == 101) {
        cleanup_buf struct buf early = {0};
        int socket = http_switch(call, headers->list, &early, err);
        link_compact(link);
        return socket < 0 ? -1 : link->carrier->join(link, socket, &early, err);
    }
    if (http_body_begin(call, head->status, head->length, headers->list, err) < 0)
        return -1;
    if (head->status == 204 || head->status == 304 || strcasecmp(http_method(call), "HEAD") == 0)
        return 0;
    return head->chunked ? pass_chunks(link, call, err) : pass_bytes(link, call, head->length, err);
}
