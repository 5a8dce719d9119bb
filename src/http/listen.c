/* Opening sockets. */
#include "http/listen.h"

#include <stdio.h>
#include <string.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/socket.h"
#include "base/util.h"

#define LOCAL_PREFIX "berth-"

static void free_addresses(struct addrinfo **list)
{
    if (*list)
        freeaddrinfo(*list);
}

static int resolve(const char *address, struct addrinfo **out, struct error *err)
{
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : address;
    size_t host_length = colon ? (size_t)(colon - address) : 0;
    size_t bracket = host_length >= 2 && address[0] == '[' && colon[-1] == ']';
    if (!*port || port[strspn(port, "0123456789")] || strlen(port) > 5 ||
        strtol(port, NULL, 10) > 65535)
        return error_set(err, ERROR_INVALID, "expected HOST:PORT, with a port from 0 to 65535");

    cleanup_free char *host = strndup(address + bracket, host_length - 2 * bracket);
    if (!host)
        return error_no_memory(err);
    /* IPv4 for "localhost", which is what most clients try. */
    bool loopback = !*host || strcmp(host, "localhost") == 0;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(loopback ? "127.0.0.1" : host, port, &hints, out);
    return failure ? error_set(err, ERROR_INVALID, "%s", gai_strerror(failure)) : 0;
}

static int describe(int fd, struct http_address *address, struct error *err)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char *host = address->host;
    if (getsockname(fd, (struct sockaddr *)&bound, &size) < 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof address->host, address->port,
                    sizeof address->port, NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_errno(err, "read the bound address");

    address->exposed = strncmp(host, "127.", 4) != 0 && strcmp(host, "::1") != 0;
    if (strcmp(host, "::") == 0 || strcmp(host, "0.0.0.0") == 0)
        snprintf(host, sizeof address->host, "%s", *host == ':' ? "::1" : "127.0.0.1");
    return 0;
}

int http_listen(const char *address, struct http_address *bound, struct error *err)
{
    __attribute__((cleanup(free_addresses))) struct addrinfo *found = NULL;
    if (resolve(address, &found, err) < 0)
        return error_wrap(err, "cannot listen on \"%s\"", address);

    const int yes = 1;
    cleanup_close int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on %s (choose another with --listen)", address);
    return describe(fd, bound, err) < 0 ? -1 : take_fd(&fd);
}

int http_connect_to(const char *address, int64_t deadline_ms, struct error *err)
{
    __attribute__((cleanup(free_addresses))) struct addrinfo *found = NULL;
    if (resolve(address, &found, err) < 0)
        return -1;
    int failure = ECONNREFUSED; /* only if each of its addresses says so */
    for (const struct addrinfo *peer = found; peer; peer = peer->ai_next) {
        cleanup_close int fd = socket_begin_connect(peer->ai_addr, peer->ai_addrlen, err);
        if (fd >= 0 && socket_await_connect(fd, -1, deadline_ms, err) == 0)
            return take_fd(&fd);
        failure = err->errnum == ECONNREFUSED ? failure : err->errnum;
    }
    errno = failure;
    error_format_errno(err, "connect to %s", address);
    err->kind = failure == ECONNREFUSED ? ERROR_GONE : ERROR_UNAVAILABLE;
    return -1;
}

void http_address_url(const struct http_address *address, const char *scheme, struct buf *out)
{
    buf_printf(out, strchr(address->host, ':') ? "%s://[%s]:%s" : "%s://%s:%s", scheme,
               address->host, address->port);
}

int http_local_name(char name[HTTP_LOCAL_NAME_SIZE], struct error *err)
{
    memcpy(name, LOCAL_PREFIX, sizeof LOCAL_PREFIX);
    return random_hex(name + strlen(name), HTTP_LOCAL_NAME_SIZE - strlen(name), err);
}

int http_listen_locally(const char *name, struct error *err)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, name, strlen(name));
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
    cleanup_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "listen on a private socket");
    return take_fd(&fd);
}
