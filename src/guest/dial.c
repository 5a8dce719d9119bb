/* The dial operation: a connection to a server on the sandbox's loopback. */
#include "wire/dial.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/socket.h"
#include "base/util.h"
#include "guest/guest.h"
#include "guest/pod/pod.h"
#include "guest/shortage.h"

/* Returns the socket. ERROR_NOT_FOUND says that another address is worth trying. */
static int connect_to(const struct sockaddr *address, socklen_t size, struct wire_stream *stream,
                      struct error *err)
{
    cleanup_close int fd = socket_begin_connect(address, size, err);
    if (fd >= 0 && socket_await_connect(fd, wire_stream_fd(stream),
                                        clock_now_ms() + DIAL_CONNECT_MS, err) == 0)
        return take_fd(&fd);
    if (err->kind != ERROR_INTERNAL)
        return error_set(err, ERROR_TIMEOUT, "the server accepts no more connections");
    return is_shortage(err->errnum)
               ? -1
               : error_set(err, ERROR_NOT_FOUND, "nothing listens on that port");
}

static int connect_to_loopback(uint16_t port, struct wire_stream *stream, struct error *err)
{
    const struct sockaddr_in four = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const struct sockaddr_in6 six = {
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = connect_to((const struct sockaddr *)&four, sizeof four, stream, err);
    if (fd >= 0 || err->kind != ERROR_NOT_FOUND)
        return fd;
    return connect_to((const struct sockaddr *)&six, sizeof six, stream, err);
}

int guest_dial(struct guest *guest, struct wire_stream *stream, json_t *request, struct error *err)
{
    uint16_t port = (uint16_t)json_get_integer(request, "port");
    /* Or whoever can reach the sandbox's ports could use its way out. */
    if (port == EGRESS_PORT || (guest->setup.workload.in_pod && port == POD_PORT))
        return error_set(err, ERROR_NOT_FOUND, "that port belongs to the sandbox's supervisor");
    cleanup_buf struct buf to_stream = {0};
    cleanup_buf struct buf to_socket = {0};
    cleanup_close int fd = connect_to_loopback(port, stream, err);
    const struct dial_bridge bridge = {
        .stream = stream, .socket = fd, .to_stream = &to_stream, .to_socket = &to_socket};
    if (fd < 0 || message_send_json(stream, MESSAGE_EVENT, json_object(), NO_DEADLINE, err) < 0 ||
        dial_carry(&bridge, err) < 0)
        return -1;
    return message_send_json(stream, MESSAGE_DONE, json_object(), NO_DEADLINE, err);
}
