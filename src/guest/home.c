/* What the operations on files share. */
#include "guest/home.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "guest/workload.h"

int home_open(struct error *err)
{
    /* The workload could put a link there, to one of our descriptors in /proc. */
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    int home = (int)syscall(SYS_openat2, AT_FDCWD, SANDBOX_HOME, &how, sizeof how);
    return home < 0 ? error_errno(err, "open " SANDBOX_HOME) : home;
}

int home_open_as_user(struct error *err)
{
    setfsgid(WORKLOAD_ID);
    setfsuid(WORKLOAD_ID);
    return home_open(err);
}

int home_blame_request(struct error *err)
{
    if (err->errnum == ENOSPC)
        return error_set(err, ERROR_TOO_LARGE,
                         "the files do not fit the sandbox's disk (SANDBOX_WORKER_DISK_BYTES)");
    if (err->kind == ERROR_INTERNAL)
        err->kind = err->errnum == ENOENT ? ERROR_NOT_FOUND : ERROR_INVALID;
    return -1;
}

int home_check_wanted(const struct wire_stream *stream, struct error *err)
{
    if (clock_poll(&(struct pollfd){wire_stream_fd(stream), POLLIN, 0}, 1, 0) > 0)
        return error_set(err, ERROR_CANCELLED, "the service has stopped listening");
    return 0;
}

int home_receive_data(struct wire_stream *stream, int file, struct error *err)
{
    cleanup_buf struct buf message = {0};
    for (;;) {
        int type = wire_receive(stream, FRAME_MAX_BYTES, &message, NO_DEADLINE, err);
        if (type == MESSAGE_INTERRUPT)
            return error_set(err, ERROR_INVALID, "the upload broke off");
        if (type != MESSAGE_DATA)
            return type == MESSAGE_END ? 0 : type < 0 ? -1 : message_refuse(type, &message, err);
        if (io_write_all(file, message.data, message.length, err) < 0)
            return -1;
    }
}

int home_send_data(struct wire_stream *stream, int file, size_t size, struct error *err)
{
    char piece[FRAME_MAX_BYTES];
    while (size) {
        ssize_t got = read(file, piece, MIN(size, sizeof piece));
        if (got <= 0)
            return got ? error_errno(err, "read") : 0;
        if (home_check_wanted(stream, err) < 0 ||
            wire_send(stream, MESSAGE_DATA, piece, (size_t)got, NO_DEADLINE, err) < 0)
            return -1;
        size -= (size_t)got;
    }
    return 0;
}
