/* Claiming id ranges, as locks on the bytes of one file. */
#include "jail/ids.h"

#include <fcntl.h>
#include <stdbool.h>

#include "base/util.h"

/* In /run, not /run/lock, where any user could make the file first. */
#define LOCK_PATH "/run/berth-ids.lock"

struct id_ranges {
    int lock_fd;
    uid_t base;
    pthread_mutex_t mutex;
    bool ours[ID_RANGE_COUNT]; /* A descriptor's locks do not exclude each other. */
};

static int lock_range(int fd, uid_t first, short type)
{
    struct flock lock = {.l_type = type, .l_start = first, .l_len = ID_RANGE_SIZE};
    return fcntl(fd, F_OFD_SETLK, &lock);
}

int id_ranges_open(uid_t base, struct id_ranges **out, struct error *err)
{
    cleanup_close int fd = open(LOCK_PATH, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "open " LOCK_PATH);
    /* Services may share their own range, but one with a lower base must not give it to a jail. */
    if (lock_range(fd, base, F_RDLCK) < 0)
        return error_errno(err,
                           "claim the ids at SANDBOX_ID_BASE, which another Berth may be using");
    struct id_ranges *ranges = malloc(sizeof *ranges);
    if (!ranges)
        return error_no_memory(err);
    *ranges = (struct id_ranges){take_fd(&fd), base, PTHREAD_MUTEX_INITIALIZER, {false}};
    *out = ranges;
    return 0;
}

void id_ranges_close(struct id_ranges *ranges)
{
    if (ranges)
        close(ranges->lock_fd);
    free(ranges);
}

int id_ranges_claim(struct id_ranges *ranges, uid_t *first, struct error *err)
{
    SCOPED_LOCK(&ranges->mutex);
    for (uid_t n = 1; n < ID_RANGE_COUNT; n++) {
        uid_t start = ranges->base + n * ID_RANGE_SIZE;
        if (!ranges->ours[n] && lock_range(ranges->lock_fd, start, F_WRLCK) == 0) {
            ranges->ours[n] = true;
            *first = start;
            return 0;
        }
    }
    return error_set(err, ERROR_BUSY, "all %d id ranges of this host are in use", ID_RANGE_COUNT);
}

void id_ranges_release(struct id_ranges *ranges, uid_t first)
{
    SCOPED_LOCK(&ranges->mutex);
    lock_range(ranges->lock_fd, first, F_UNLCK);
    ranges->ours[(first - ranges->base) / ID_RANGE_SIZE] = false;
}
