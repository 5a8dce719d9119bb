/* One connection from a sandbox. It carries one request or one tunnel, so a client that would keep
 * it alive has to connect again, and is judged anew. */
#include <linux/tcp.h> /* glibc has a tcp_info without the counts of bytes */
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "egress/state.h"
#include "wire/dial.h"

#define HEAD_MS 30000
#define TUNNEL_IS_OPEN "HTTP/1.1 200 Connection established\r\n\r\n"

int64_t connection_deadline(const struct connection *connection)
{
    return clock_now_ms() + connection->outlet->egress->settings->egress_idle_seconds * 1000;
}

/* To close before the guest does would abort what it is still delivering. */
static void await_done(struct wire_stream *stream, int64_t deadline_ms)
{
    cleanup_buf struct buf message = {0};
    struct error ignored;
    int type = MESSAGE_DATA;
    while ((type == MESSAGE_DATA || type == MESSAGE_END) && clock_now_ms() < deadline_ms)
        type = wire_receive(stream, FRAME_MAX_BYTES, &message, deadline_ms, &ignored);
}

void connection_refuse(struct wire_stream *stream, const struct error *why)
{
    message_send_failure(stream, why);
    await_done(stream, clock_now_ms() + EGRESS_PATIENCE_MS);
}

static int tunnel(struct connection *connection, struct error *err)
{
    struct link *client = &connection->client.link;
    int64_t idle_ms = connection->outlet->egress->settings->egress_idle_seconds * 1000;
    const struct dial_bridge bridge = {.stream = connection->stream,
                                       .socket = connection->socket,
                                       .to_stream = &connection->server.link.input,
                                       .to_socket = &client->input,
                                       .silence_ms = idle_ms,
                                       .half_closed_ms = idle_ms};
    link_compact(client);
    buf_puts(bridge.to_stream, TUNNEL_IS_OPEN);
    connection->replying = true;
    return buf_check(bridge.to_stream, err) < 0 ? -1 : dial_carry(&bridge, err);
}

static int read_request(struct connection *connection, struct buf *lines,
                        struct proxy_request *request, struct error *err)
{
    struct link *client = &connection->client.link;
    if (link_read_lines(client, lines, clock_now_ms() + HEAD_MS, err) == 0 &&
        request_read(lines, request, err) == 0)
        return 0;
    /* Clients open connections ahead, and may never use them. */
    if (!client->input.length && !lines->length)
        err->kind = ERROR_CANCELLED;
    if (err->kind == ERROR_TIMEOUT)
        error_format(err, ERROR_INVALID, "its head took longer than %d seconds", HEAD_MS / 1000);
    return error_wrap(err, "Berth's proxy refused a malformed request");
}

static enum outcome outcome_of(const struct error *why)
{
    return why->kind == ERROR_FORBIDDEN ? OUTCOME_REFUSED
           : why->kind == ERROR_BUSY    ? OUTCOME_LIMITED
           : why->kind == ERROR_INVALID ? OUTCOME_MALFORMED
                                        : OUTCOME_UNREACHABLE;
}

static int serve(struct connection *connection, struct error *err)
{
    cleanup_buf struct buf lines = {0};
    struct proxy_request request;
    if (read_request(connection, &lines, &request, err) < 0)
        return -1;
    const struct target *target = &request.target;
    if (connection_reach(connection, target, err) < 0)
        return err->kind == ERROR_FORBIDDEN ? -1
                                            : error_wrap(err, "Berth could not reach %s, port %u",
                                                         target->host, target->port);
    connection->outlet->egress->outcomes[OUTCOME_ALLOWED]++;
    if (request.is_tunnel)
        return tunnel(connection, err);
    if (connection_forward(connection, &request, err) < 0)
        return error_wrap(err, "Berth could not pass a request on to %s", target->host);
    return 0;
}

static void count_bytes(const struct connection *connection)
{
    struct egress *egress = connection->outlet->egress;
    struct tcp_info info = {0};
    getsockopt(connection->socket, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    egress->bytes_sent += (int64_t)info.tcpi_bytes_sent;
    egress->bytes_received += (int64_t)info.tcpi_bytes_received;
}

void connection_serve(struct connection *connection)
{
    struct error err;
    int result = serve(connection, &err);
    if (connection->socket >= 0)
        count_bytes(connection);
    if (result == 0) {
        await_done(connection->stream, connection_deadline(connection));
        return;
    }
    bool is_over = err.kind == ERROR_CANCELLED || err.kind == ERROR_GONE || err.kind == ERROR_LOST;
    if (is_over || connection->replying)
        return;
    if (connection->socket < 0)
        outlet_report(connection->outlet, outcome_of(&err), &err);
    connection_refuse(connection->stream, &err);
}
