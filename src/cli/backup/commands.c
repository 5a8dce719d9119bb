/* berth backup and berth restore */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/packet.h"
#include "base/util.h"
#include "base/walk.h"
#include "cli/backup/backup.h"
#include "cli/command.h"
#include "server/service.h"
#include "server/state_dir.h"
#include "store/sqlite/file.h"

#define RESTORING_DIR "restoring"

static int pack(const struct settings *settings, int out, struct error *err)
{
    cleanup_close int state = state_dir_enter_for_backup(settings, err);
    return state < 0 ? -1 : backup_pack(state, out, err);
}

/* The child gives up root, which we may need to put the file in its place. */
static int pack_in_child(const struct settings *settings, int out, struct error *err)
{
    cleanup_close int ours = -1;
    cleanup_close int theirs = -1;
    if (packet_pair(&ours, &theirs, err) < 0)
        return -1;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "fork");
    if (pid == 0) {
        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
        packet_send_outcome(theirs, pack(settings, out, err) < 0 ? err : NULL, NULL);
        _exit(0);
    }
    close_fd(&theirs);
    int result = packet_receive_outcome(ours, NULL, NO_DEADLINE, err);
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return result;
}

/* An older backup of that name stays until the new one is whole and on the disk. */
static int pack_to_file(const struct settings *settings, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(err, ERROR_INVALID, "%s is not a file; - means standard output", path);
    cleanup_buf struct buf draft = {0};
    buf_printf(&draft, "%s.partial-XXXXXX", path);
    if (buf_check(&draft, err) < 0)
        return -1;
    cleanup_close int out = mkostemp(draft.data, O_CLOEXEC);
    if (out < 0)
        return error_errno(err, "create %s", path);

    int result = pack_in_child(settings, out, err);
    if (result < 0 && err->kind == ERROR_DAMAGED)
        return error_wrap(err, "%s", draft.data);
    if (result == 0 && (fsync(out) < 0 || rename(draft.data, path) < 0 || syncfs(out) < 0))
        result = error_errno(err, "write %s", path);
    if (result < 0)
        unlink(draft.data);
    return result;
}

static int back_up(const struct invocation *call, struct error *err)
{
    if (call->operand_count != 1)
        return command_misuse(call, "name the file to write, or - for standard output");
    cleanup_close int state = state_dir_look(&call->settings, err);
    if (state < 0)
        return -1;
    if (faccessat(state, STATE_DATA_DIR, F_OK, 0) < 0 &&
        faccessat(state, TEMPLATES_DIR, F_OK, 0) < 0)
        return error_set(err, ERROR_NOT_FOUND,
                         "the state folder holds nothing; name the service's with --state-dir");
    if (strcmp(call->operands[0], "-") != 0)
        return pack_to_file(&call->settings, call->operands[0], err);
    if (isatty(STDOUT_FILENO))
        return command_misuse(call, "standard output is a terminal");
    return pack_in_child(&call->settings, STDOUT_FILENO, err);
}

static bool is_in_use(int state)
{
    struct error ignored;
    cleanup_json json_t *names = NULL;
    cleanup_close int templates = openat(state, TEMPLATES_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return faccessat(state, STATE_KEY_FILE, F_OK, 0) == 0 ||
           faccessat(state, STATE_DATA_DIR "/" SQLITE_RECORDS_FILE, F_OK, 0) == 0 ||
           template_names(templates, &names, &ignored) < 0 || json_array_size(names) > 1;
}

/* Puts what `restored` has in the place of what `state` has, which ends up in `restored`. */
static int exchange(int state, int restored, struct error *err)
{
    static const char *const parts[] = {STATE_KEY_FILE, TEMPLATES_DIR, STATE_DATA_DIR};
    if (syncfs(restored) < 0)
        return error_errno(err, "write it to disk");
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        if (faccessat(restored, parts[i], F_OK, 0) < 0)
            continue;
        unsigned how = faccessat(state, parts[i], F_OK, 0) == 0 ? RENAME_EXCHANGE : 0;
        if (renameat2(restored, parts[i], state, parts[i], how) < 0)
            return error_errno(err, "put %s in its place", parts[i]);
    }
    return fsync(state) < 0 ? error_errno(err, "write it to disk") : 0;
}

static int refuse_to_replace(const struct state_dir *state, struct error *err)
{
    return error_set(err, ERROR_CONFLICT, "%s is not empty; --replace moves what it holds aside",
                     state->path.data);
}

static int unpack_and_exchange(const struct state_dir *state, int in, bool replace,
                               struct error *err)
{
    bool in_use = is_in_use(state->dir);
    if (in_use && !replace)
        return refuse_to_replace(state, err);
    if (walk_remove(state->dir, RESTORING_DIR, err) < 0 ||
        io_make_dirs(state->dir, RESTORING_DIR, 0700, err) < 0)
        return -1;
    cleanup_close int restored = io_open_beneath(state->dir, RESTORING_DIR, O_RDONLY, 0, err);
    if (restored < 0 || backup_unpack(in, restored, err) < 0)
        return -1;
    /* Blobs whose records are in PostgreSQL, or lost, are in the way only of a backup with data. */
    if (!in_use && (faccessat(restored, STATE_DATA_DIR, F_OK, 0) < 0 ||
                    faccessat(state->data, "blobs", F_OK, 0) < 0))
        return exchange(state->dir, restored, err);
    if (!replace)
        return refuse_to_replace(state, err);

    /* First, so that what is replaced is never under the name that the next restore removes. */
    char kept[48];
    snprintf(kept, sizeof kept, "replaced-%lld", (long long)clock_wall_ms());
    if (renameat2(state->dir, RESTORING_DIR, state->dir, kept, RENAME_NOREPLACE) < 0)
        return error_errno(err, "make %s", kept);
    log_info("what the folder held goes to %s/%s", state->path.data, kept);
    return exchange(state->dir, restored, err);
}

static int restore(const struct invocation *call, struct error *err)
{
    if (call->operand_count != 1)
        return command_misuse(call, "name the backup, or - for standard input");
    const char *path = call->operands[0];
    cleanup_close int in = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                  : open(path, O_RDONLY | O_CLOEXEC);
    if (in < 0)
        return error_errno(err, "open %s", path);

    umask(077);
    cleanup_close int entered = state_dir_enter_for_backup(&call->settings, err);
    if (entered < 0)
        return -1;
    /* We may be another account by now, whose default folder is another. */
    cleanup_free char *folder = realpath(fd_path_of(entered).text, NULL);
    if (!folder)
        return error_errno(err, "find the state folder");
    struct settings settings = call->settings;
    settings.state_dir = folder;
    __attribute__((cleanup(state_dir_close))) struct state_dir state = STATE_DIR_NONE;
    if (state_dir_open(&state, &settings, service_user_id(&settings), err) < 0)
        return -1;

    int result = unpack_and_exchange(&state, in, option_value(call, "replace") != NULL, err);
    struct error left;
    if (walk_remove(state.dir, RESTORING_DIR, &left) < 0)
        log_warn("%s", left.message);
    return result < 0 ? error_wrap(err, "restore %s", path) : 0;
}

const struct command backup_command = {
    .name = "backup",
    .operands = "(FILE | -)",
    .summary = "Save the state folder, also while the service runs",
    .details = "FILE is a tar archive of the sessions, keys and templates as of one instant.\n"
               "It is not encrypted.\n",
    .run = back_up,
};

const struct command restore_command = {
    .name = "restore",
    .operands = "(FILE | -)",
    .summary = "Fill the state folder from a backup",
    .options =
        (const struct cli_option[]){
            {"replace", 0, NULL, "move what the folder holds aside first", NULL},
            {0},
        },
    .details = "Stop the service first. FILE may be compressed with gzip or zstd.\n",
    .run = restore,
};
