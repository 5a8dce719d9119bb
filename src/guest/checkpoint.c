/* Kernels' checkpoints. */
#include "guest/checkpoint.h"

#include <signal.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "base/walk.h"
#include "guest/home.h"
#include "guest/supervise.h"

#define KERNEL_NOTICES_MAX 20
#define DEATH_PATIENCE_MS 5000

/* Returns the kernel's answer, or NULL if it has been killed or has died. */
static json_t *ask(struct guest *guest, struct kernel *kernel, const char *op, int64_t seconds,
                   json_t *setup)
{
    __attribute__((cleanup(supervision_free))) struct supervision run = {
        .process = &kernel->process,
        .deadline_ms = clock_now_ms() + seconds * 1000,
        .limits = limit_watch_start(&guest->limits),
    };
    cleanup_json json_t *request =
        json_pack("{s:s, s:s, s:I, s:O*}", "op", op, "dir", kernel->folder, "seconds",
                  (json_int_t)seconds, "setup", setup);
    kernel_put_request(kernel, request, &run.to_kernel);
    struct error ignored;
    bool answered = !run.to_kernel.failed && supervise(&run, &ignored) == 0 && !run.killed;
    return answered ? json_incref(run.answer) : NULL;
}

static void end_kernel(struct guest *guest, struct kernel *kernel)
{
    struct pollfd exit = {.fd = kernel->process.exit_fd, .events = POLLIN};
    if (kernel->process.pid && !process_has_exited(&kernel->process)) {
        kill(kernel->process.pid, SIGKILL);
        clock_poll(&exit, 1, clock_now_ms() + DEATH_PATIENCE_MS);
    }
    process_release(&guest->spawner, &kernel->process);
    kernel->in_use = kernel->unsaved = false;
}

void checkpoint_note_death(struct guest *guest, struct kernel *kernel, struct wire_stream *stream)
{
    end_kernel(guest, kernel);
    message_send_notice(stream,
                        "The %s kernel has ended, so its variables did not survive: they go back "
                        "to those of the last commit. Files are kept.",
                        kernel_name(kernel));
}

/* Confined, since the workload may have put links in the way. */
static int make_folder(const struct kernel *kernel, struct error *err)
{
    const char *name;
    const char *path = kernel->folder + 1;
    cleanup_close int root = open("/", O_PATH | O_CLOEXEC);
    cleanup_close int parent = io_make_parents_beneath(root, path, err) < 0
                                   ? -1
                                   : io_open_parent_beneath(root, path, &name, err);
    if (parent < 0)
        return -1;
    if (mkdirat(parent, name, 0700) < 0
            ? errno != EEXIST
            : fchownat(parent, name, WORKLOAD_ID, WORKLOAD_ID, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "create /%s", path);
    return 0;
}

int checkpoint_forget(struct guest *guest, struct kernel *kernel, struct error *err)
{
    if (kernel->process.pid && !process_has_exited(&kernel->process))
        kill(-kernel->process.pid, SIGKILL);
    end_kernel(guest, kernel);

    const char *name;
    cleanup_close int root = open("/", O_PATH | O_CLOEXEC);
    cleanup_close int parent = io_open_parent_beneath(root, kernel->folder + 1, &name, err);
    if (parent < 0 ? err->errnum == ENOENT : walk_remove(parent, name, err) == 0)
        return 0;
    err->kind = ERROR_INVALID;
    return error_wrap(err, "remove the saved variables");
}

int checkpoint_save(struct guest *guest, struct kernel *kernel, int64_t seconds,
                    struct wire_stream *stream, struct error *err)
{
    if (!kernel->unsaved)
        return 0;
    if (process_has_exited(&kernel->process)) {
        checkpoint_note_death(guest, kernel, stream);
        return 0;
    }
    if (make_folder(kernel, err) < 0) {
        home_blame_request(err);
        return error_wrap(err, "save the variables");
    }

    cleanup_json json_t *answer = ask(guest, kernel, "checkpoint", seconds, NULL);
    const json_t *failure = json_object_get(answer, "error");
    if (!answer) {
        message_send_notice(stream, "Saving the variables was cut off: it ran out of memory, or of "
                                    "SANDBOX_CHECKPOINT_TIMEOUT_SECONDS.");
        checkpoint_note_death(guest, kernel, stream);
    } else if (failure) {
        return error_set(err, ERROR_INVALID, "the %s variables could not be saved: %s",
                         kernel_name(kernel), json_get_text(failure, "value"));
    }
    kernel->unsaved = false;
    return 0;
}

static int stop_at_first(void *context, const struct walk_entry *entry, struct error *err)
{
    (void)context;
    (void)entry;
    (void)err;
    return WALK_STOP;
}

static void pass_on_losses(const json_t *answer, struct wire_stream *stream, json_t *lost)
{
    const json_t *notices = json_object_get(answer, "notices");
    for (size_t i = 0; i < MIN(json_array_size(notices), KERNEL_NOTICES_MAX); i++)
        if (json_is_string(json_array_get(notices, i)))
            message_send_notice(stream, "%s", json_string_value(json_array_get(notices, i)));
    json_array_extend(lost, json_object_get(answer, "lost"));
}

int checkpoint_resume(struct guest *guest, struct kernel *kernel, const json_t *cell,
                      struct wire_stream *stream, json_t *lost, struct error *err)
{
    if (kernel->in_use && process_has_exited(&kernel->process))
        checkpoint_note_death(guest, kernel, stream);
    if (kernel_ensure(kernel, &guest->spawner, NULL, err) < 0)
        return -1;

    if (!kernel->in_use &&
        walk_tree(AT_FDCWD, kernel->folder, stop_at_first, NULL, err) == WALK_STOP) {
        cleanup_json json_t *answer =
            ask(guest, kernel, "restore", json_get_integer(cell, "checkpoint_seconds"),
                json_object_get(cell, "setup"));
        const json_t *failure = json_object_get(answer, "error");
        /* Going on would overwrite them at the next checkpoint. */
        if (failure)
            return error_set(err, ERROR_INVALID,
                             "the saved %s variables cannot be read: %s. To do without them, run "
                             "in bash: rm -r %s",
                             kernel_name(kernel), json_get_text(failure, "value"), kernel->folder);
        pass_on_losses(answer, stream, lost);
        if (!answer) {
            json_array_append_new(lost, json_string("*"));
            message_send_notice(stream,
                                "No %s variable could be brought back: loading them ended the "
                                "kernel, or was cut off.",
                                kernel_name(kernel));
            end_kernel(guest, kernel);
        }
    }
    kernel->in_use = kernel->unsaved = true;
    return kernel_ensure(kernel, &guest->spawner, NULL, err);
}
