/* Starting kernels, and addressing them. */
#include "guest/kernel.h"

#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "guest/programs.h"

#define READY_LINE "ready {}\n"
#define READY_PATIENCE_MS 30000

static const char *const names[] = {
    [KERNEL_PYTHON] = "Python", [KERNEL_NODE] = "Node", [KERNEL_BASH] = "bash"};

void kernels_init(struct kernel kernels[KERNELS_MAX])
{
    kernels[KERNEL_PYTHON] =
        (struct kernel){.kind = KERNEL_PYTHON, .folder = "/" CHECKPOINT_FOLDER "/python"};
    kernels[KERNEL_NODE] =
        (struct kernel){.kind = KERNEL_NODE, .folder = "/" CHECKPOINT_FOLDER "/node"};
    for (size_t i = 0; i < KERNELS_MAX; i++) {
        pthread_mutex_init(&kernels[i].mutex, NULL);
        kernels[i].process = PROCESS_NONE;
    }
}

const char *kernel_name(const struct kernel *kernel)
{
    return names[kernel->kind];
}

static void put_field(struct buf *out, const char *text)
{
    buf_append(out, text, strlen(text) + 1);
}

static void put_variables(struct buf *out, json_t *variables)
{
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value) {
        buf_printf(out, "%s=", name);
        put_field(out, json_string_value(value));
    }
    put_field(out, "");
}

void kernel_put_request(const struct kernel *kernel, const json_t *request, struct buf *out)
{
    if (kernel->kind != KERNEL_BASH) {
        buf_puts(out, "\n"); /* ends a tool's answer that the last cell did not wait for */
        json_append(out, request);
        buf_puts(out, "\n");
        return;
    }
    const json_t *setup = json_object_get(request, "setup");
    const char *op = json_get_text(request, "op");
    put_field(out, *op ? op : "run");
    put_field(out, json_get_text(request, *op ? "dir" : "code"));
    put_field(out, json_get_text(setup, "cwd"));
    put_variables(out, json_object_get(setup, "env"));
    put_variables(out, json_object_get(request, "env"));
}

int kernel_ensure(struct kernel *kernel, struct spawner *spawner, const char *preload,
                  struct error *err)
{
    if (kernel->process.pid && !process_has_exited(&kernel->process)) {
        /* The user's code follows, if only as the loading of saved variables. */
        spawner_dismiss_standby(spawner);
        return 0;
    }
    process_release(spawner, &kernel->process);
    kernel->drained = false;

    static const enum program programs[] = {[KERNEL_PYTHON] = PROGRAM_PYTHON,
                                            [KERNEL_NODE] = PROGRAM_NODE,
                                            [KERNEL_BASH] = PROGRAM_BASH};
    char path[SETUP_PATH_SIZE];
    if (program_find(spawner->setup, programs[kernel->kind], path, err) < 0)
        return -1;
    const char *const python_argv[] = {path, PYTHON_KERNEL_ARGS, "kernel", preload ? preload : "",
                                       NULL};
    const char *const node_argv[] = {path, "/opt/berth/node/main.js", NULL};
    const char *const bash_argv[] = {path, "/opt/berth/bash/main.sh", NULL};
    const char *const *argv = kernel->kind == KERNEL_PYTHON ? python_argv
                              : kernel->kind == KERNEL_NODE ? node_argv
                                                            : bash_argv;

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
