/* From a target to a connected socket. The name is looked up once, and what is dialled is an
 * address that has just been judged, so a second answer from DNS has nothing to change. */
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/socket.h"
#include "base/util.h"
#include "egress/resolve.h"
#include "egress/state.h"

#define REACH_MS 30000
/* For an address that has others behind it. */
#define ATTEMPT_MS 4000

static bool is_among(const struct buf *addresses, const struct address *address)
{
    struct address behind = address_behind(address);
    for (size_t i = 0; i < BUF_COUNT(addresses, struct address); i++) {
        const struct address *each = &BUF_ITEMS(addresses, struct address)[i];
        if (memcmp(each, address, sizeof *each) == 0 || memcmp(each, &behind, sizeof *each) == 0)
            return true;
    }
    return false;
}

/* One step under the mutex, so that new terms either decide it or find it. */
static int start_dialling(struct connection *connection, const struct target *target,
                          const struct address *address, bool is_own, struct error *err)
{
    SCOPED_LOCK(&connection->outlet->mutex);
    if (connection->cut)
        return error_set(err, ERROR_CANCELLED, "the connection was ended");
    if (outlet_judge(connection->outlet, target, address, is_own, err) < 0)
        return -1;
    struct sockaddr_storage peer;
    socklen_t size = address_to_socket(address, target->port, &peer);
    if ((connection->socket = socket_begin_connect((struct sockaddr *)&peer, size, err)) < 0)
        return -1;
    connection->target = *target;
    connection->address = *address;
    connection->is_own = is_own;
    return 0;
}

static int finish_dialling(struct connection *connection, int64_t deadline_ms, struct error *err)
{
    if (socket_await_connect(connection->socket, connection->cut_fd, deadline_ms, err) == 0)
        return 0;
    SCOPED_LOCK(&connection->outlet->mutex);
    close_fd(&connection->socket);
    return connection->cut ? error_set(err, ERROR_CANCELLED, "the connection was ended") : -1;
}

static int find_addresses(struct connection *connection, const struct target *target,
                          int64_t deadline_ms, struct buf *out, struct error *err)
{
    pthread_mutex_lock(&connection->outlet->mutex);
    int verdict = outlet_judge(connection->outlet, target, NULL, false, err);
    pthread_mutex_unlock(&connection->outlet->mutex);
    if (verdict < 0)
        return -1;
    if (!target->is_address)
        return resolve_name(target->host, connection->cut_fd, deadline_ms, out, err);
    buf_append(out, &target->address, sizeof target->address);
    return buf_check(out, err);
}

int connection_reach(struct connection *connection, const struct target *target, struct error *err)
{
    int64_t deadline = clock_now_ms() + REACH_MS;
    cleanup_buf struct buf addresses = {0};
    cleanup_buf struct buf own = {0};
    if (find_addresses(connection, target, deadline, &addresses, err) < 0 ||
        resolve_own(&own, err) < 0)
        return -1;

    size_t count = BUF_COUNT(&addresses, struct address);
    for (size_t i = 0; i < count; i++) {
        const struct address *address = &BUF_ITEMS(&addresses, struct address)[i];
        int64_t until = i + 1 < count ? MIN(deadline, clock_now_ms() + ATTEMPT_MS) : deadline;
        struct error why;
        if (start_dialling(connection, target, address, is_among(&own, address), &why) == 0 &&
            finish_dialling(connection, until, &why) == 0)
            return 0;
        /* That an allowed address failed says more than that another is not allowed. */
        if (!i || why.kind != ERROR_FORBIDDEN)
            *err = why;
        if (clock_now_ms() >= deadline)
            break;
    }
    return -1;
}
