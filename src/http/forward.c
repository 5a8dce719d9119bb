/* Forwarding: the relay, over a socket to a peer that we trust. */
#include "http/forward.h"

#include <openssl/crypto.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "http/call.h"
#include "http/journal.h"
#include "http/listen.h"
#include "http/relay.h"

#define HOPS_HEADER "Berth-Hops"
#define CONNECT_MS 3000
#define CHECK_MS 250
#define PIECE_BYTES (64 * KIB)

struct forward {
    struct link link;
    int socket;
    struct http_peer peer; /* without its address and fingerprint */
    struct buf name;
    bool sent;        /* the whole request */
    bool half_closed; /* as the client's side is */
};

static struct forward *forward_of(struct link *link)
{
    return (struct forward *)link;
}

/* One short wait. Returns as poll does, or fails if the peer is not worth waiting for. */
static int wait_briefly(const struct forward *forward, struct pollfd fds[2], struct error *err)
{
    int ready = clock_poll(fds, 2, clock_now_ms() + CHECK_MS);
    if (ready < 0)
        return error_errno(err, "poll");
    return ready ? ready : forward->peer.check(forward->peer.context, forward->name.data, err);
}

/* Returns 0 at the deadline. A client that stops sending means to interrupt, and waits for the
 * reply; the peer must not hear of that before it has the whole request. */
static int await_peer(struct forward *forward, short event, int64_t deadline_ms, struct error *err)
{
    while (clock_now_ms() < deadline_ms) {
        struct pollfd fds[] = {{forward->socket, event, 0},
                               {forward->link.call->client_fd,
                                forward->sent && !forward->half_closed ? POLLRDHUP : 0, 0}};
        if (wait_briefly(forward, fds, err) < 0)
            return -1;
        if (fds[1].revents & (POLLHUP | POLLERR))
            return error_set(err, ERROR_CANCELLED, "the client has gone");
        if (fds[1].revents) {
            shutdown(forward->socket, SHUT_WR);
            forward->half_closed = true;
        }
        if (fds[0].revents)
            return 1;
    }
    return 0;
}

static int peer_send(struct link *link, const char *data, size_t length, struct error *err)
{
    struct forward *forward = forward_of(link);
    for (size_t at = 0; at < length;) {
        ssize_t sent = send(forward->socket, data + at, length - at, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return error_errno(err, "send");
        at += (size_t)MAX(sent, 0);
        int room =
            sent < 0 ? await_peer(forward, POLLOUT, clock_now_ms() + LINK_SILENCE_MS, err) : 1;
        if (room <= 0)
            return room ? -1 : error_set(err, ERROR_TIMEOUT, "it has stopped reading");
    }
    return 0;
}

/* Returns 0 if the socket has ended. */
static int read_some(int socket, struct buf *to, struct error *err)
{
    char *room = buf_reserve(to, PIECE_BYTES);
    if (!room)
        return error_no_memory(err);
    ssize_t got = recv(socket, room, PIECE_BYTES, MSG_DONTWAIT);
    if (got < 0)
        return errno == EAGAIN ? 1 : error_errno(err, "receive");
    buf_grow(to, (size_t)got);
    return got > 0;
}

static int peer_receive(struct link *link, int64_t deadline_ms, struct error *err)
{
    int ready = await_peer(forward_of(link), POLLIN, deadline_ms, err);
    if (ready <= 0)
        return ready;
    link_compact(link);
    int open = read_some(forward_of(link)->socket, &link->input, err);
    link->ended = open == 0;
    return open < 0 ? -1 : 1;
}

/* One direction of an upgraded connection. */
struct flow {
    struct pollfd *from, *to;
    struct buf *bytes;
    bool ended;
};

/* Moves what can move at once, and asks for the event that lets more. */
static int advance(struct flow *flow, struct error *err)
{
    struct buf *bytes = flow->bytes;
    int open = flow->ended || bytes->length ? 1 : read_some(flow->from->fd, bytes, err);
    if (open < 0)
        return -1;
    if (!open) {
        shutdown(flow->to->fd, SHUT_WR);
        flow->ended = true;
    }
    ssize_t sent = bytes->length
                       ? send(flow->to->fd, bytes->data, bytes->length, MSG_DONTWAIT | MSG_NOSIGNAL)
                       : 0;
    if (sent < 0 && errno != EAGAIN)
        return error_errno(err, "send");
    buf_consume(bytes, (size_t)MAX(sent, 0));
    if (bytes->length)
        flow->to->events |= POLLOUT;
    else if (!flow->ended)
        flow->from->events |= POLLIN;
    return 0;
}

/* The peer bounds silence, and it is over when the peer has had its say. */
static int peer_join(struct link *link, int socket, struct buf *early, struct error *err)
{
    struct forward *forward = forward_of(link);
    struct pollfd fds[2];
    struct flow up = {&fds[0], &fds[1], early, false};
    struct flow down = {&fds[1], &fds[0], &link->input, false};
    for (;;) {
        fds[0] = (struct pollfd){.fd = socket};
        fds[1] = (struct pollfd){.fd = forward->socket};
        if (advance(&down, err) < 0 || (!down.ended && advance(&up, err) < 0))
            return -1;
        if (down.ended)
            return 0;
        /* A hang-up is reported for good, also while the client has yet to take the rest. */
        fds[1].fd = fds[1].events ? fds[1].fd : -1;
        if (wait_briefly(forward, fds, err) < 0)
            return -1;
        if (fds[0].revents & (POLLHUP | POLLERR) && !(fds[0].events & POLLIN))
            return error_set(err, ERROR_CANCELLED, "the client has gone");
    }
}

static long hops_of(const struct http_call *call)
{
    const char *given = http_header(call, HOPS_HEADER);
    long hops = given ? strtol(given, NULL, 10) : 0;
    return MAX(hops, 0);
}

struct head_writer {
    const struct http_peer *peer;
    struct buf *head;
};

static int pass_header(void *context, const char *name, const char *value, struct error *err)
{
    const struct head_writer *writer = context;
    if (!syntax_is_token(name) || !syntax_is_text(value))
        return error_set(err, ERROR_INVALID, "the header \"%.100s\" is malformed", name);
    if (syntax_list_has(
            "Content-Length,Transfer-Encoding,Expect," HOPS_HEADER "," REQUEST_ID_HEADER, name))
        return 0;
    /* The others that are meant for one hop stay, since the peer stands in for us. */
    const char *word = strrchr(value, ' ') ? strrchr(value, ' ') + 1 : value;
    size_t length = strlen(word);
    if (length == strlen(writer->peer->own_key) &&
        CRYPTO_memcmp(word, writer->peer->own_key, length) == 0 &&
        syntax_list_has("Authorization,X-API-Key", name))
        buf_printf(writer->head, "%s: %.*s%s\r\n", name, (int)(word - value), value,
                   writer->peer->shared_key);
    else
        buf_printf(writer->head, "%s: %s\r\n", name, value);
    return 0;
}

static bool streams_body(const struct http_call *call)
{
    return call->route->style == HTTP_STREAMS && call_has_body(call);
}

static bool is_chunked(const struct http_call *call)
{
    return streams_body(call) && http_header(call, "Transfer-Encoding");
}

static int write_head(const struct http_call *call, struct buf *head, struct error *err)
{
    if (!syntax_is_token(call->method) || !syntax_is_text(call->target) ||
        strpbrk(call->target, " \t"))
        return error_set(err, ERROR_INVALID, "the path holds a blank or a control character");
    buf_printf(head, "%s %s HTTP/1.1\r\n" HOPS_HEADER ": %ld\r\n", call->method, call->target,
               hops_of(call) + 1);
    buf_printf(head, REQUEST_ID_HEADER ": %s\r\n", call->id);
    if (http_each_header(call, pass_header, &(struct head_writer){&call->forward->peer, head},
                         err) < 0)
        return -1;
    /* So that the peer can refuse an upload before the client has sent it, as we could. */
    if (streams_body(call))
        buf_puts(head, "Expect: 100-continue\r\n");
    const char *length = http_header(call, "Content-Length");
    if (is_chunked(call))
        buf_puts(head, "Transfer-Encoding: chunked\r\n");
    else if (streams_body(call))
        buf_printf(head, "Content-Length: %llu\r\n", strtoull(length, NULL, 10));
    else if (length || call->body.length)
        buf_printf(head, "Content-Length: %zu\r\n", call->body.length);
    buf_puts(head, "\r\n");
    return buf_check(head, err);
}

/* The peer bounds its handlers' time, so we wait for as long as it is alive. */
static int exchange(struct forward *forward, const struct buf *request, struct buf *lines,
                    struct reply_head *head, struct error *err)
{
    struct link *link = &forward->link;
    const struct http_call *call = link->call;
    if (peer_send(link, request->data, request->length, err) < 0 ||
        peer_send(link, call->body.data, call->body.length, err) < 0)
        return -1;
    if (streams_body(call)) {
        if (relay_read_head(link, lines, head, NO_DEADLINE, err) < 0)
            return -1;
        if (head->status != 100)
            return 0;
        if (relay_send_body(link, is_chunked(call), err) < 0)
            return -1;
    }
    forward->sent = true;
    return relay_read_final_head(link, http_header(call, "Upgrade"), lines, head, NO_DEADLINE, err);
}

static void choose_headers(const struct forward *forward, const struct reply_head *head,
                           struct client_headers *out)
{
    *out = (struct client_headers){0};
    for (size_t i = 0; i < head->count; i++) {
        const struct field *field = &head->fields[i];
        if (!relay_is_hop_by_hop(field->name) ||
            (head->status == 101 && strcasecmp(field->name, "Upgrade") == 0))
            client_headers_add(out, field->name, field->value);
    }
    /* After an interrupt there can be no next request. */
    if (forward->half_closed && head->status != 101)
        client_headers_add(out, "Connection", "close");
}

int forward_handle(struct http_call *call, struct error *err)
{
    struct forward *forward = call->forward;
    cleanup_buf struct buf request = {0};
    cleanup_buf struct buf lines = {0};
    struct reply_head head;
    struct client_headers headers;
    if (write_head(call, &request, err) < 0)
        return -1;
    int result = exchange(forward, &request, &lines, &head, err);
    if (result == 0) {
        choose_headers(forward, &head, &headers);
        result = relay_pass_reply(&forward->link, &head, &headers, err);
    }
    close_fd(&forward->socket);
    if (result == 0)
        return 0;
    /* The client of a reply that has begun gets what has come, and then the connection is cut. */
    err->kind =
        call->streaming || err->kind == ERROR_CANCELLED ? ERROR_CANCELLED : ERROR_UNAVAILABLE;
    return error_wrap(err, "the replica that was serving this call did not answer, so it may or "
                           "may not have taken effect");
}

int http_forward_to(struct http_call *call, const struct http_peer *peer, struct error *err)
{
    static const struct link_carrier carrier = {peer_send, peer_receive, peer_join};
    if (hops_of(call) >= FORWARD_MAX_HOPS)
        return error_set(err, ERROR_UNAVAILABLE,
                         "the call has been passed on %d times; check that each replica's "
                         "SANDBOX_REPLICA_URL is its own",
                         FORWARD_MAX_HOPS);
    cleanup_close int socket = http_connect_to(peer->address, clock_now_ms() + CONNECT_MS, err);
    /* Reset when it is closed, or a busy replica would run out of ports in TIME_WAIT. */
    if (socket >= 0)
        setsockopt(socket, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (socket >= 0 && *peer->fingerprint)
        socket = call_dial_tls(call, take_fd(&socket), peer->fingerprint, err);
    if (socket < 0)
        return -1;
    struct forward *forward = malloc(sizeof *forward);
    if (!forward)
        return error_no_memory(err);
    *forward = (struct forward){.link = {.carrier = &carrier, .call = call},
                                .socket = take_fd(&socket),
                                .peer = {.own_key = peer->own_key,
                                         .shared_key = peer->shared_key,
                                         .check = peer->check,
                                         .context = peer->context}};
    buf_puts(&forward->name, peer->name);
    call->forward = forward;
    return buf_check(&forward->name, err);
}

const char *forward_peer_name(const struct forward *forward)
{
    return forward ? buf_text(&forward->name) : NULL;
}

void forward_free(struct forward *forward)
{
    if (!forward)
        return;
    close_fd(&forward->socket);
    buf_free(&forward->link.input);
    buf_free(&forward->name);
    free(forward);
}
