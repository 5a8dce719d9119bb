/* Lookups that a caller can walk away from. */
#include "egress/resolve.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/socket.h"
#include "base/thread.h"
#include "base/util.h"

/* The process's, because a lookup can outlast everything else. Without a bound, a sandbox that asks
 * a slow name server and ends could leave any number of threads behind. */
static _Atomic int lookups_running;

/* Its thread owns it, and shares nothing with the caller but the socket. */
struct lookup {
    char name[HOST_NAME_SIZE];
    int socket;
};

struct answer {
    int status; /* of getaddrinfo */
    size_t count;
    struct address addresses[RESOLVE_MAX_ADDRESSES];
};

static void *lookup_main(void *argument)
{
    cleanup_free struct lookup *lookup = argument;
    cleanup_close int socket = lookup->socket;
    struct addrinfo *found = NULL;
    struct answer answer = {.status = getaddrinfo(lookup->name, NULL,
                                                  &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                                                  &found)};
    for (struct addrinfo *each = found; each && answer.count < RESOLVE_MAX_ADDRESSES;
         each = each->ai_next)
        answer.count += address_of_socket(each->ai_addr, &answer.addresses[answer.count]);
    if (found)
        freeaddrinfo(found);
    lookups_running--;
    send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
    return NULL;
}

/* Returns the socket on which the answer will come. */
static int start_lookup(const char *name, struct error *err)
{
    cleanup_close int ours = -1;
    cleanup_close int theirs = -1;
    if (socket_pair(SOCK_SEQPACKET, &ours, &theirs, err) < 0)
        return -1;
    struct lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return error_no_memory(err);
    snprintf(lookup->name, sizeof lookup->name, "%s", name);
    lookup->socket = theirs;
    bool too_many = lookups_running++ >= RESOLVE_MAX_LOOKUPS;
    if (too_many)
        error_format(err, ERROR_BUSY, "%d other names are being looked up; try again",
                     RESOLVE_MAX_LOOKUPS);
    if (too_many || thread_start(NULL, lookup_main, lookup, err) < 0) {
        lookups_running--;
        free(lookup);
        return -1;
    }
    take_fd(&theirs);
    return take_fd(&ours);
}

int resolve_name(const char *name, int cancel_fd, int64_t deadline_ms, struct buf *out,
                 struct error *err)
{
    cleanup_close int socket = start_lookup(name, err);
    if (socket < 0)
        return -1;
    struct pollfd fds[] = {{socket, POLLIN, 0}, {cancel_fd, POLLIN, 0}};
    if (clock_poll(fds, ARRAY_SIZE(fds), deadline_ms) <= 0)
        return error_set(err, ERROR_TIMEOUT, "the lookup of its name took too long");
    if (fds[1].revents)
        return error_set(err, ERROR_CANCELLED, "the connection was ended");
    struct answer answer;
    if (recv(socket, &answer, sizeof answer, 0) != (ssize_t)sizeof answer)
        return error_set(err, ERROR_INTERNAL, "the lookup of its name gave no answer");
    if (!answer.count)
        return error_set(err, ERROR_NOT_FOUND, "its name has no address (%s)",
                         gai_strerror(answer.status));
    buf_append(out, answer.addresses, answer.count * sizeof(struct address));
    return buf_check(out, err);
}

int resolve_own(struct buf *out, struct error *err)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) < 0)
        return error_errno(err, "list the host's own addresses");
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        struct address address;
        if (each->ifa_addr && address_of_socket(each->ifa_addr, &address))
            buf_append(out, &address, sizeof address);
    }
    freeifaddrs(interfaces);
    return buf_check(out, err);
}
