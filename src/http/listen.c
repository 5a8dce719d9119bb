/* Opening the listening socket. */
#include "http/listen.h"

#include <netdb.h>
#include <string.h>

#include "base/util.h"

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

static int describe(int fd, struct buf *url, bool *exposed, struct error *err)
{
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST];
    char port[NI_MAXSERV];
    if (getsockname(fd, (struct sockaddr *)&bound, &size) < 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return error_errno(err, "read the bound address");

    *exposed = strncmp(host, "127.", 4) != 0 && strcmp(host, "::1") != 0;
    if (bound.ss_family == AF_INET6)
        buf_printf(url, "http://[%s]:%s", strcmp(host, "::") == 0 ? "::1" : host, port);
    else
        buf_printf(url, "http://%s:%s", strcmp(host, "0.0.0.0") == 0 ? "127.0.0.1" : host, port);
    return buf_check(url, err);
}

int http_listen(const char *address, struct buf *url, bool *exposed, struct error *err)
{
    __attribute__((cleanup(free_addresses))) struct addrinfo *found = NULL;
    if (resolve(address, &found, err) < 0)
        return error_wrap(err, "cannot listen on \"%s\"", address);

    const int yes = 1;
    cleanup_close int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on %s (choose another with --listen)", address);
    return describe(fd, url, exposed, err) < 0 ? -1 : take_fd(&fd);
}
