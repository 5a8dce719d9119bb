/* A thread holds one end of a socket pair, and shuts it when the time has come. */
#include "delegate/alarm.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/packet.h"
#include "base/thread.h"
#include "base/util.h"

static void *watch(void *context)
{
    const struct alarm *alarm = context;
    struct pollfd fds[] = {{alarm->caller_fd, POLLRDHUP, 0}, {alarm->peer_fd, POLLRDHUP, 0}};
    clock_poll(fds, ARRAY_SIZE(fds), alarm->deadline_ms);
    shutdown(alarm->peer_fd, SHUT_WR);
    return NULL;
}

int alarm_start(struct alarm *alarm, int caller_fd, int64_t deadline_ms, struct error *err)
{
    *alarm = (struct alarm){.deadline_ms = deadline_ms, .caller_fd = caller_fd};
    if (packet_pair(&alarm->fd, &alarm->peer_fd, err) < 0)
        return -1;
    alarm->started = thread_start(&alarm->thread, watch, alarm, err) == 0;
    if (alarm->started)
        return 0;
    close_fd(&alarm->fd);
    close_fd(&alarm->peer_fd);
    return -1;
}

void alarm_stop(struct alarm *alarm)
{
    if (!alarm->started)
        return;
    shutdown(alarm->fd, SHUT_WR);
    pthread_join(alarm->thread, NULL);
    close_fd(&alarm->fd);
    close_fd(&alarm->peer_fd);
    alarm->started = false;
}

bool alarm_is_cancelled(const struct alarm *alarm)
{
    return clock_poll(&(struct pollfd){.fd = alarm->caller_fd, .events = POLLRDHUP}, 1, 0) > 0;
}
