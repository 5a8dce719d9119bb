/* Plain HTTP. The request is framed anew, and nothing that follows it reaches the server: that
 * could be a request for another site at the same address. */
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "egress/state.h"

#define CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"
#define CHUNK_LINE_MAX_BYTES 1024

static struct connection *connection_of(struct link *link)
{
    return ((struct end *)link)->connection;
}

static int send_to_client(struct link *link, const char *data, size_t length, struct error *err)
{
    struct connection *connection = connection_of(link);
    for (size_t at = 0, step; at < length; at += step) {
        step = MIN(length - at, FRAME_MAX_BYTES);
        if (wire_send(connection->stream, MESSAGE_DATA, data + at, step,
                      connection_deadline(connection), err) < 0)
            return -1;
    }
    return 0;
}

static int receive_from_client(struct link *link, int64_t deadline_ms, struct error *err)
{
    cleanup_buf struct buf message = {0};
    int type =
        wire_receive(connection_of(link)->stream, FRAME_MAX_BYTES, &message, deadline_ms, err);
    if (type < 0)
        return err->kind == ERROR_TIMEOUT ? 0 : -1;
    if (type != MESSAGE_DATA && type != MESSAGE_END)
        return error_set(err, ERROR_CANCELLED, "the client has gone");
    link->ended = type == MESSAGE_END;
    link_compact(link);
    buf_append(&link->input, message.data, message.length);
    return buf_check(&link->input, err) < 0 ? -1 : 1;
}

/* What a server does not take is dropped: it may have answered without reading it all. */
static int send_to_server(struct link *link, const char *data, size_t length, struct error *err)
{
    struct connection *connection = connection_of(link);
    for (size_t at = 0; at < length;) {
        struct pollfd room = {.fd = connection->socket, .events = POLLOUT};
        if (clock_poll(&room, 1, connection_deadline(connection)) <= 0)
            return error_set(err, ERROR_TIMEOUT, "the server does not read it");
        ssize_t sent = send(connection->socket, data + at, length - at, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            break;
        at += (size_t)MAX(sent, 0);
    }
    return 0;
}

/* Meanwhile it drops what the client sends, and passes on only that the client has finished. */
static int receive_from_server(struct link *link, int64_t deadline_ms, struct error *err)
{
    struct connection *connection = connection_of(link);
    struct link *client = &connection->client.link;
    struct pollfd fds[] = {{connection->socket, POLLIN, 0},
                           {wire_stream_fd(connection->stream), POLLIN, 0}};
    if (clock_poll(fds, ARRAY_SIZE(fds), deadline_ms) <= 0)
        return 0;
    if (fds[1].revents) {
        client->taken = client->input.length;
        int came = receive_from_client(client, deadline_ms, err);
        if (client->ended)
            shutdown(connection->socket, SHUT_WR);
        return came;
    }
    link_compact(link);
    char *room = buf_reserve(&link->input, FRAME_MAX_BYTES);
    if (!room)
        return error_no_memory(err);
    ssize_t got = recv(connection->socket, room, FRAME_MAX_BYTES, 0);
    buf_grow(&link->input, (size_t)MAX(got, 0));
    link->ended = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    return 1;
}

const struct link_carrier client_carrier = {.send = send_to_client, .receive = receive_from_client};
const struct link_carrier server_carrier = {.send = send_to_server, .receive = receive_from_server};

/* With LENGTH_UNKNOWN, all that there is. */
static int pass_bytes(struct link *from, struct link *to, int64_t length, struct error *err)
{
    for (int64_t left = length == LENGTH_UNKNOWN ? INT64_MAX : length; left;) {
        const char *data;
        ssize_t got =
            link_read(from, (size_t)left, &data, connection_deadline(connection_of(from)), err);
        if (got == 0)
            return length == LENGTH_UNKNOWN ? 0 : error_set(err, ERROR_INVALID, "it ends too soon");
        if (got < 0 || to->carrier->send(to, data, (size_t)got, err) < 0)
            return -1;
        left -= got;
    }
    return 0;
}

static int send_text(struct link *to, const struct buf *text, struct error *err)
{
    return buf_check(text, err) < 0 ? -1 : to->carrier->send(to, text->data, text->length, err);
}

/* Returns 0 after the last. Extensions and trailers are dropped. */
static int pass_chunk(struct link *client, struct link *server, struct error *err)
{
    const struct connection *connection = connection_of(client);
    cleanup_buf struct buf line = {0};
    int64_t size;
    if (link_read_line(client, &line, CHUNK_LINE_MAX_BYTES, connection_deadline(connection), err) <
            0 ||
        syntax_read_chunk_size(line.data, &size, err) < 0)
        return -1;
    buf_truncate(&line, 0);
    buf_printf(&line, "%zx\r\n", (size_t)size);
    if (send_text(server, &line, err) < 0 || pass_bytes(client, server, size, err) < 0 ||
        link_read_lines(client, &line, connection_deadline(connection), err) < 0)
        return -1;
    if (size && line.length)
        return error_set(err, ERROR_INVALID, "a chunk is longer than it says");
    return send_to_server(server, "\r\n", 2, err) < 0 ? -1 : size > 0;
}

static int pass_request(struct link *client, struct link *server,
                        const struct proxy_request *request, struct error *err)
{
    cleanup_buf struct buf head = {0};
    request_write_head(request, &head);
    if (send_text(server, &head, err) < 0 ||
        (request->expects_continue && send_to_client(client, CONTINUE, strlen(CONTINUE), err) < 0))
        return -1;
    if (!request->head.chunked)
        return pass_bytes(client, server, MAX(request->head.length, 0), err);
    int more = 1;
    while (more > 0)
        more = pass_chunk(client, server, err);
    return more;
}

int connection_forward(struct connection *connection, const struct proxy_request *request,
                       struct error *err)
{
    struct link *client = &connection->client.link;
    struct link *server = &connection->server.link;
    cleanup_buf struct buf lines = {0};
    cleanup_buf struct buf text = {0};
    struct reply_head head;
    if (pass_request(client, server, request, err) < 0)
        return -1;
    if (relay_read_final_head(server, NULL, &lines, &head, connection_deadline(connection), err) <
        0) {
        err->kind = err->kind == ERROR_INVALID ? ERROR_DAMAGED : err->kind;
        return error_wrap(err, "its reply");
    }
    reply_write_head(lines.data, &head, &text);
    connection->replying = true;
    if (send_text(client, &text, err) < 0 || pass_bytes(server, client, head.length, err) < 0) {
        /* A reply to HEAD has a length and no body, and a client can tell if one is cut short. */
        if (err->kind != ERROR_INVALID)
            return -1;
    }
    return wire_send(connection->stream, MESSAGE_END, NULL, 0, connection_deadline(connection),
                     err);
}
