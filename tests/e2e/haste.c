/* Preloaded into a service, this lets a test move the clock of the one thread that starts a given
 * operation on a guest, until it closes that stream. So real deadlines of minutes pass at once, and
 * nothing else is hurried. The test speaks through the file that HASTE_FILE names; see lies.py. */
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "plan_file.h"
#include "wire/frame.h"

/* How soon a waiting thread notices that its clock has moved. */
#define GLANCE_MS 2

struct plan {
    _Atomic int64_t operation; /* until a thread has started it */
    _Atomic int64_t seconds;   /* that this thread is ahead */
};

static struct plan *plan;
static _Thread_local uint32_t hurried_stream;
static __typeof__(clock_gettime) *real_clock;
static __typeof__(poll) *real_poll;
static __typeof__(pthread_cond_timedwait) *real_wait;
static __typeof__(sendmsg) *real_send;

#define REAL(pointer, name) ((pointer) ? (pointer) : (__typeof__(pointer))dlsym(RTLD_NEXT, #name))

__attribute__((constructor)) static void start(void)
{
    plan = plan_file_map("HASTE_FILE", sizeof *plan);
    real_clock = REAL(real_clock, clock_gettime);
    real_poll = REAL(real_poll, poll);
    real_wait = REAL(real_wait, pthread_cond_timedwait);
    real_send = REAL(real_send, sendmsg);
}

static void watch(const unsigned char header[FRAME_HEADER_BYTES])
{
    uint32_t stream;
    memcpy(&stream, header + 4, sizeof stream);
    int64_t type = header[8];
    if (type == FRAME_CLOSE && stream == hurried_stream)
        hurried_stream = 0;
    else if (type >= FRAME_FIRST_MESSAGE &&
             atomic_compare_exchange_strong(&plan->operation, &type, 0))
        hurried_stream = stream;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    if (message->msg_iovlen && message->msg_iov[0].iov_len == FRAME_HEADER_BYTES)
        watch(message->msg_iov[0].iov_base);
    return real_send(fd, message, flags);
}

/* Other libraries' constructors may ask for the time before ours has run. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    int result = REAL(real_clock, clock_gettime)(clock, now);
    if (hurried_stream && clock == CLOCK_MONOTONIC)
        now->tv_sec += plan->seconds;
    return result;
}

int poll(struct pollfd *fds, nfds_t count, int timeout_ms)
{
    if (!hurried_stream || timeout_ms <= GLANCE_MS)
        return real_poll(fds, count, timeout_ms);
    int ready = real_poll(fds, count, GLANCE_MS);
    if (ready)
        return ready;
    errno = EINTR;
    return -1;
}

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex,
                           const struct timespec *until)
{
    if (!hurried_stream)
        return real_wait(cond, mutex, until);
    struct timespec now;
    real_clock(CLOCK_MONOTONIC, &now);
    if (now.tv_sec + plan->seconds > until->tv_sec)
        return ETIMEDOUT;
    long nanoseconds = now.tv_nsec + GLANCE_MS * 1000000L;
    real_wait(cond, mutex,
              &(struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000});
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
