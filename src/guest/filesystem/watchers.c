/* The two ways to hear of changes: on a stream, or by asking a follower, which collects them on a
 * thread of its own and so outlasts its stream and a pause. */
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/random.h"
#include "base/thread.h"
#include "base/util.h"
#include "guest/filesystem/actions.h"
#include "guest/filesystem/watch.h"

#define WATCHERS_MAX 32

/* Its thread frees it, once it is off the list and `stop` is readable. */
struct follower {
    char id[25];
    struct watchers *watchers;
    struct watch *watch;
    int stop;
    struct follower *next;
};

struct watchers {
    pthread_mutex_t mutex; /* also for the followers' watches */
    int count;             /* of both kinds */
    struct follower *followers;
};

struct watchers *watchers_new(void)
{
    struct watchers *watchers = malloc(sizeof *watchers);
    if (watchers)
        *watchers = (struct watchers){.mutex = PTHREAD_MUTEX_INITIALIZER};
    return watchers;
}

static int take_place(struct watchers *watchers, struct error *err)
{
    SCOPED_LOCK(&watchers->mutex);
    if (watchers->count == WATCHERS_MAX)
        return error_set(err, ERROR_TOO_LARGE, "a sandbox has at most %d watchers; stop one",
                         WATCHERS_MAX);
    watchers->count++;
    return 0;
}

static void leave_place(struct watchers *watchers)
{
    SCOPED_LOCK(&watchers->mutex);
    watchers->count--;
}

static int send_changes(struct wire_stream *stream, const struct buf *changes, struct error *err)
{
    for (struct cursor rest = cursor_of(changes); rest.left;) {
        struct cursor change = cursor_block(&rest);
        if (wire_send(stream, MESSAGE_EVENT, change.data, change.left, NO_DEADLINE, err) < 0)
            return -1;
    }
    return 0;
}

static int stream_changes(const struct file_call *call, struct error *err)
{
    cleanup_watch struct watch *watch = NULL;
    if (watch_open(call->request, &watch, err) < 0 ||
        wire_send(call->stream, MESSAGE_END, NULL, 0, NO_DEADLINE, err) < 0)
        return -1;
    for (;;) {
        cleanup_buf struct buf changes = {0};
        if (watch_take(watch, &changes, err) < 0 || send_changes(call->stream, &changes, err) < 0)
            return -1;
        /* After a batch the watch may have a failure to tell of, and nothing more to read. */
        int64_t patience = changes.length ? 0 : NO_DEADLINE;
        struct pollfd fds[] = {{watch_fd(watch), POLLIN, 0},
                               {wire_stream_fd(call->stream), POLLIN, 0}};
        if (clock_poll(fds, ARRAY_SIZE(fds), patience) < 0 || fds[1].revents)
            return 0;
    }
}

int file_watch(const struct file_call *call, struct error *err)
{
    if (take_place(call->guest->watchers, err) < 0)
        return -1;
    int result = stream_changes(call, err);
    leave_place(call->guest->watchers);
    return result;
}

static void follower_free(struct follower *follower)
{
    watch_close(&follower->watch);
    close_fd(&follower->stop);
    free(follower);
}

static void *follower_main(void *argument)
{
    struct follower *follower = argument;
    struct pollfd fds[] = {{watch_fd(follower->watch), POLLIN, 0}, {follower->stop, POLLIN, 0}};
    while (!fds[1].revents) {
        clock_poll(fds, ARRAY_SIZE(fds), NO_DEADLINE);
        SCOPED_LOCK(&follower->watchers->mutex);
        if (!watch_collect(follower->watch))
            fds[0].fd = -1;
    }
    follower_free(follower);
    return NULL;
}

/* The thread inherits this one's rights. */
static int start_follower(const struct file_call *call, struct follower *follower,
                          struct error *err)
{
    struct watchers *watchers = call->guest->watchers;
    *follower = (struct follower){.watchers = watchers, .stop = eventfd(0, EFD_CLOEXEC)};
    if (follower->stop < 0)
        return error_errno(err, "make an eventfd");
    if (random_hex(follower->id, sizeof follower->id, err) < 0 ||
        watch_open(call->request, &follower->watch, err) < 0)
        return -1;
    if (json_object_set_new(call->reply, "watcherId", json_string(follower->id)) < 0)
        return error_no_memory(err);

    SCOPED_LOCK(&watchers->mutex);
    if (thread_start(NULL, follower_main, follower, err) < 0)
        return -1;
    follower->next = watchers->followers;
    watchers->followers = follower;
    return 0;
}

int file_follow(const struct file_call *call, struct error *err)
{
    cleanup_free struct follower *follower = malloc(sizeof *follower);
    if (!follower)
        return error_no_memory(err);
    if (take_place(call->guest->watchers, err) < 0)
        return -1;
    int result = start_follower(call, follower, err);
    if (result < 0) {
        follower_free(follower);
        leave_place(call->guest->watchers);
    }
    follower = NULL;
    return result;
}

/* With the mutex held. */
static struct follower **find_follower(const struct file_call *call, struct error *err)
{
    const char *id = json_get_text(call->request, "watcherId");
    for (struct follower **link = &call->guest->watchers->followers; *link; link = &(*link)->next)
        if (strcmp((*link)->id, id) == 0)
            return link;
    error_format(err, ERROR_NOT_FOUND, "there is no watcher '%.100s'", id);
    return NULL;
}

static int take_changes(const struct file_call *call, struct buf *changes, struct error *err)
{
    SCOPED_LOCK(&call->guest->watchers->mutex);
    struct follower **link = find_follower(call, err);
    return link ? watch_take((*link)->watch, changes, err) : -1;
}

int file_changes(const struct file_call *call, struct error *err)
{
    cleanup_buf struct buf changes = {0};
    return take_changes(call, &changes, err) < 0 ? -1 : send_changes(call->stream, &changes, err);
}

int file_unfollow(const struct file_call *call, struct error *err)
{
    SCOPED_LOCK(&call->guest->watchers->mutex);
    struct follower **link = find_follower(call, err);
    if (!link)
        return -1;
    int stop = (*link)->stop;
    *link = (*link)->next;
    call->guest->watchers->count--;
    eventfd_write(stop, 1);
    return 0;
}
