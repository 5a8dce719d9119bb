/* Emptying a kernel's pipes while it runs no cell. */
#include "guest/contexts/idle.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/util.h"

#define PIPE_BYTES (64 * KIB)
/* A writer who never stops must leave the mutex free for most of the time. */
#define REST_US 1000

struct drain {
    pthread_mutex_t *cell;
    struct pollfd pipes[2];
};

static void drain_free(struct drain *drain)
{
    close_fd(&drain->pipes[0].fd);
    close_fd(&drain->pipes[1].fd);
    free(drain);
}

static void drop_once(struct drain *drain)
{
    char ignored[PIPE_BYTES];
    SCOPED_LOCK(drain->cell);
    for (int i = 0; i < 2; i++)
        if (read(drain->pipes[i].fd, ignored, sizeof ignored) == 0)
            close_fd(&drain->pipes[i].fd);
}

static void *drain_main(void *argument)
{
    struct drain *drain = argument;
    while ((drain->pipes[0].fd >= 0 || drain->pipes[1].fd >= 0) &&
           clock_poll(drain->pipes, 2, NO_DEADLINE) > 0) {
        drop_once(drain);
        usleep(REST_US);
    }
    drain_free(drain);
    return NULL;
}

void idle_output_drop(struct kernel *kernel)
{
    struct drain *drain = kernel->drained || !kernel->process.pid ? NULL : malloc(sizeof *drain);
    if (!drain)
        return;
    drain->cell = &kernel->mutex;
    for (int i = 0; i < 2; i++)
        drain->pipes[i] = (struct pollfd){
            .fd = fcntl(kernel->process.output[i], F_DUPFD_CLOEXEC, 0), .events = POLLIN};
    struct error ignored;
    kernel->drained = thread_start(NULL, drain_main, drain, &ignored) == 0;
    if (!kernel->drained)
        drain_free(drain);
}
