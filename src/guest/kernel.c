/* Starting kernels. */
#include "guest/kernel.h"

#include <signal.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"

#define READY_LINE "ready {}\n"
#define READY_PATIENCE_MS 30000

void kernel_init(struct kernel *kernel, enum kernel_kind kind)
{
    *kernel =
        (struct kernel){.kind = kind, .mutex = PTHREAD_MUTEX_INITIALIZER, .process = PROCESS_NONE};
}

const char *kernel_name(const struct kernel *kernel)
{
    return kernel->kind == KERNEL_PYTHON ? "Python" : "Node";
}

int kernel_ensure(struct kernel *kernel, struct spawner *spawner, const char *preload,
                  struct error *err)
{
    if (kernel->process.pid && !process_has_exited(&kernel->process))
        return 0;
    process_release(spawner, &kernel->process);

    const char *node =
        access("/usr/local/bin/node", X_OK) ? "/usr/bin/node" : "/usr/local/bin/node";
    const char *const python_argv[] = {PYTHON_KERNEL_ARGV, "kernel", preload ? preload : "", NULL};
    const char *const node_argv[] = {node, "/opt/berth/node/main.js", NULL};
    const char *const *argv = kernel->kind == KERNEL_PYTHON ? python_argv : node_argv;

    cleanup_fds struct packet_fds theirs = {0};
    if (process_connect(&kernel->process, true, &theirs, err) < 0)
        return -1;
    return process_spawn(spawner, &kernel->process, &theirs, (char *const *)argv, environ, err);
}

void kernel_prepare(struct kernel *kernel, struct spawner *spawner, const char *preload)
{
    char line[sizeof READY_LINE - 1];
    struct error err;
    if (kernel_ensure(kernel, spawner, preload, &err) == 0 &&
        io_read_exact(kernel->process.control, line, sizeof line,
                      clock_now_ms() + READY_PATIENCE_MS, &err) == 0)
        return;
    if (kernel->process.pid)
        kill(kernel->process.pid, SIGKILL);
    process_release(spawner, &kernel->process);
}
