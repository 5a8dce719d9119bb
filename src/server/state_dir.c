/* The state folder: where it is, whose it is, and the key in it. */
#include "server/state_parts.h"

#include <grp.h>
#include <string.h>
#include <sys/prctl.h>

#include "auth/key.h"
#include "base/io.h"
#include "base/log.h"
#include "base/utf8.h"
#include "base/util.h"
#include "base/walk.h"
#include "template/template.h"

#define COPIES_DIR "copies"

int state_find_path(const struct settings *settings, struct buf *path, struct error *err)
{
    const char *xdg = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (*settings->state_dir)
        buf_puts(path, settings->state_dir);
    else if (geteuid() == 0)
        buf_puts(path, SYSTEM_DIR);
    else if (xdg && *xdg == '/')
        buf_printf(path, "%s/berth", xdg);
    else if (home && *home)
        buf_printf(path, "%s/.local/state/berth", home);
    else
        return error_set(err, ERROR_NOT_FOUND, "HOME is not set; name a folder with --state-dir");
    return buf_check(path, err);
}

/* In a shared folder such as /tmp, somebody else may have made the file first. */
int state_check_ours(int fd, const char *name, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_errno(err, "examine %s", name);
    if (status.st_uid != geteuid())
        return error_set(err, ERROR_INVALID, "%s belongs to another user", name);
    return 0;
}

int state_open_folder(struct state_dir *state, struct error *err)
{
    if (io_make_dirs(AT_FDCWD, state->path.data, 0700, err) < 0)
        return -1;
    if ((state->dir = open(state->path.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "open it");
    return 0;
}

int state_blame_folder(const struct state_dir *state, struct error *err)
{
    return error_wrap(err, "the state folder %s (choose another with --state-dir)",
                      state->path.data);
}

static int hand_over(void *id, const struct walk_entry *entry, struct error *err)
{
    if (fchownat(entry->dir, entry->name, *(uid_t *)id, *(uid_t *)id, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "change the owner of %s", entry->path);
    return WALK_ON;
}

static int open_data(struct state_dir *state, uid_t id, struct error *err)
{
    if (io_make_dirs(state->dir, STATE_DATA_DIR, 0700, err) < 0)
        return -1;
    state->data =
        io_open_beneath(state->dir, STATE_DATA_DIR, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, err);
    struct stat status;
    if (state->data < 0)
        return -1;
    if (fstat(state->data, &status) == 0 && status.st_uid == id)
        return 0;
    /* New, or restored from a backup. The folder goes last, so that a cut-off start is finished. */
    if (walk_tree(state->data, ".", hand_over, &id, err) < 0)
        return -1;
    return fchown(state->data, id, id) < 0 ? error_errno(err, "change the owner of " STATE_DATA_DIR)
                                           : 0;
}

int state_dir_open(struct state_dir *state, const struct settings *settings, uid_t service_id,
                   struct error *err)
{
    state->settings = settings;
    if (state_find_path(settings, &state->path, err) < 0)
        return -1;
    if (state_open_service_file(state, err) < 0 || state_take_lock(state, err) < 0 ||
        open_data(state, service_id, err) < 0)
        return state_blame_folder(state, err);
    return 0;
}

static int become(const struct stat *owner, struct error *err)
{
    if (geteuid() != 0 || owner->st_uid == 0)
        return 0;
    gid_t group = owner->st_gid ? owner->st_gid : owner->st_uid;
    if (setgroups(0, NULL) < 0 || setgid(group) < 0 || setuid(owner->st_uid) < 0)
        return error_errno(err, "become its owner");
    return 0;
}

/* service.json comes before the folder, since root may keep its state in a folder of anybody's. */
static int enter(const struct settings *settings, bool for_backup, struct error *err)
{
    __attribute__((cleanup(state_dir_close))) struct state_dir state = STATE_DIR_NONE;
    if (state_find_path(settings, &state.path, err) < 0)
        return -1;
    if (state_open_folder(&state, err) < 0)
        return state_blame_folder(&state, err);
    struct stat owner;
    if (fstatat(state.dir, SERVICE_FILE, &owner, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(owner.st_mode)) {
        if (!for_backup)
            return take_fd(&state.dir);
        if (fstat(state.dir, &owner) < 0)
            return error_errno(err, "examine %s", state.path.data);
    }
    if (become(&owner, err) < 0)
        return state_blame_folder(&state, err);
    /* A process that is not dumpable cannot write the id maps of its children. */
    if (prctl(PR_SET_DUMPABLE, !for_backup, 0, 0, 0) < 0)
        return error_errno(err, "prctl");
    return take_fd(&state.dir);
}

int state_dir_enter(const struct settings *settings, struct error *err)
{
    return enter(settings, false, err);
}

int state_dir_enter_for_backup(const struct settings *settings, struct error *err)
{
    return enter(settings, true, err);
}

int state_dir_look(const struct settings *settings, struct error *err)
{
    cleanup_buf struct buf path = {0};
    if (state_find_path(settings, &path, err) < 0)
        return -1;
    int dir = open(path.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? error_errno(err, "open the state folder %s", path.data) : dir;
}

int state_dir_open_templates(const struct settings *settings, bool create)
{
    cleanup_buf struct buf path = {0};
    struct error err;
    /* If the folder itself is at fault, whoever needs it says so. */
    if (state_find_path(settings, &path, &err) < 0 ||
        (create && io_make_dirs(AT_FDCWD, path.data, 0700, &err) < 0))
        return -1;
    cleanup_close int state = open(path.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (state < 0)
        return -1;
    int templates = templates_open(state, &err);
    if (templates < 0 && create)
        log_warn("there will be no templates but the host's: %s: %s", path.data, err.message);
    return templates;
}

void state_dir_close(struct state_dir *state)
{
    buf_free(&state->path);
    close_fd(&state->dir);
    close_fd(&state->lock);
    close_fd(&state->data);
}

static int read_key(int file, struct buf *key, struct error *err)
{
    if (state_check_ours(file, "it", err) < 0 || io_read_all(file, SMALL_FILE_MAX, key, err) < 0)
        return -1;
    buf_consume(key, utf8_bom_length(key->data, key->length));
    while (key->length && strchr(" \t\r\n", key->data[key->length - 1]))
        buf_truncate(key, key->length - 1);
    if (strlen(buf_text(key)) != key->length)
        return error_set(err, ERROR_INVALID, "it holds NUL bytes");
    return key_check_form(buf_text(key), err);
}

int state_dir_key(const struct state_dir *state, struct buf *key, struct error *err)
{
    cleanup_close int file = io_open_beneath(state->dir, STATE_KEY_FILE, O_RDONLY, 0, err);
    if (file >= 0 || err->errnum != ENOENT)
        return file >= 0 && read_key(file, key, err) == 0
                   ? 0
                   : error_wrap(err, "%s/" STATE_KEY_FILE " (delete it to get a new key)",
                                state->path.data);

    char fresh[KEY_SIZE];
    if (key_generate(fresh, err) < 0)
        return -1;
    buf_printf(key, "%s\n", fresh);
    if (buf_check(key, err) < 0 ||
        io_replace_file(state->dir, STATE_KEY_FILE, key->data, key->length, 0600, err) < 0)
        return -1;
    buf_truncate(key, key->length - 1);
    return 0;
}

int state_dir_open_copies(const struct settings *settings, struct error *err)
{
    cleanup_buf struct buf path = {0};
    if (state_find_path(settings, &path, err) < 0)
        return -1;
    buf_puts(&path, "/" COPIES_DIR);
    if (buf_check(&path, err) < 0 || io_make_dirs(AT_FDCWD, path.data, 0700, err) < 0)
        return -1;
    cleanup_close int dir = open(path.data, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir < 0)
        return error_errno(err, "open %s", path.data);
    return state_check_ours(dir, path.data, err) < 0 ? -1 : take_fd(&dir);
}
