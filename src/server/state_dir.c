/* The state folder. */
#include "server/state_dir.h"

#include <string.h>

#include "auth/key.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/utf8.h"
#include "base/util.h"
#include "base/walk.h"

#define KEY_FILE "key"
#define SERVICE_FILE "service.json"
#define DATA_DIR "data"
#define SMALL_FILE_MAX (4 * KIB)
#define ANNOUNCE_PATIENCE_MS 2000

static int find_path(const struct settings *settings, struct buf *path, struct error *err)
{
    const char *xdg = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (*settings->state_dir)
        buf_puts(path, settings->state_dir);
    else if (geteuid() == 0)
        buf_puts(path, "/var/lib/berth");
    else if (xdg && *xdg == '/')
        buf_printf(path, "%s/berth", xdg);
    else if (home && *home)
        buf_printf(path, "%s/.local/state/berth", home);
    else
        return error_set(err, ERROR_NOT_FOUND, "HOME is not set; name a folder with --state-dir");
    return buf_check(path, err);
}

/* In a shared folder such as /tmp, somebody else may have made the file first. */
static int check_ours(int fd, const char *name, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_errno(err, "examine %s", name);
    if (status.st_uid != geteuid())
        return error_set(err, ERROR_INVALID, "%s belongs to another user", name);
    return 0;
}

static int take_lock(struct state_dir *state, struct error *err)
{
    state->lock =
        io_open_beneath(state->dir, SERVICE_FILE, O_RDWR | O_CREAT | O_NOFOLLOW, 0600, err);
    if (state->lock < 0 || check_ours(state->lock, SERVICE_FILE, err) < 0)
        return -1;
    if (fcntl(state->lock, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0)
        return errno == EAGAIN ? error_set(err, ERROR_CONFLICT, "another service is using it")
                               : error_errno(err, "lock " SERVICE_FILE);
    if (ftruncate(state->lock, 0) < 0 || fchmod(state->lock, 0600) < 0)
        return error_errno(err, "empty " SERVICE_FILE);
    return 0;
}

static int hand_over(void *id, const struct walk_entry *entry, struct error *err)
{
    if (fchownat(entry->dir, entry->name, *(uid_t *)id, *(uid_t *)id, AT_SYMLINK_NOFOLLOW) < 0)
        return error_errno(err, "change the owner of %s", entry->path);
    return WALK_ON;
}

static int open_data(struct state_dir *state, uid_t id, struct error *err)
{
    if (io_make_dirs(state->dir, DATA_DIR, 0700, err) < 0)
        return -1;
    state->data =
        io_open_beneath(state->dir, DATA_DIR, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, err);
    struct stat status;
    if (state->data < 0)
        return -1;
    if (fstat(state->data, &status) == 0 && status.st_uid == id)
        return 0;
    /* New, or restored from a backup. The folder goes last, so that a cut-off start is finished. */
    if (walk_tree(state->data, ".", hand_over, &id, err) < 0)
        return -1;
    return fchown(state->data, id, id) < 0 ? error_errno(err, "change the owner of " DATA_DIR) : 0;
}

int state_dir_open(struct state_dir *state, const struct settings *settings, uid_t service_id,
                   struct error *err)
{
    if (find_path(settings, &state->path, err) < 0)
        return -1;
    const char *path = state->path.data;
    int result = io_make_dirs(AT_FDCWD, path, 0700, err);
    if (result == 0 && (state->dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        result = error_errno(err, "open it");
    if (result < 0 || take_lock(state, err) < 0 || open_data(state, service_id, err) < 0)
        return error_wrap(err, "the state folder %s (choose another with --state-dir)", path);
    return 0;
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
    if (check_ours(file, "it", err) < 0 || io_read_all(file, SMALL_FILE_MAX, key, err) < 0)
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
    cleanup_close int file = io_open_beneath(state->dir, KEY_FILE, O_RDONLY, 0, err);
    if (file >= 0 || err->errnum != ENOENT)
        return file >= 0 && read_key(file, key, err) == 0
                   ? 0
                   : error_wrap(err, "%s/" KEY_FILE " (delete it to get a new key)",
                                state->path.data);

    char fresh[KEY_SIZE];
    if (key_generate(fresh, err) < 0)
        return -1;
    buf_printf(key, "%s\n", fresh);
    if (buf_check(key, err) < 0 ||
        io_replace_file(state->dir, KEY_FILE, key->data, key->length, 0600, err) < 0)
        return -1;
    buf_truncate(key, key->length - 1);
    return 0;
}

int state_dir_announce(const struct state_dir *state, const char *url, const char *local_key,
                       struct error *err)
{
    cleanup_json json_t *service = json_pack("{s:s, s:s}", "url", url, "key", local_key);
    cleanup_buf struct buf text = {0};
    json_append(&text, service);
    buf_puts(&text, "\n");
    if (buf_check(&text, err) < 0 || io_write_all(state->lock, text.data, text.length, err) < 0)
        return error_wrap(err, SERVICE_FILE);
    return 0;
}

/* A file that nobody has locked is stale, and its port may be a stranger's by now. */
static bool is_locked(int fd)
{
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int state_dir_find_service(const struct settings *settings, struct buf *url, struct buf *key,
                           struct error *err)
{
    cleanup_buf struct buf path = {0};
    if (find_path(settings, &path, err) < 0)
        return 0;
    buf_puts(&path, "/" SERVICE_FILE);
    cleanup_close int file = open(buf_text(&path), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT || !*settings->state_dir ? 0
                                                        : error_errno(err, "open %s", path.data);

    /* A service that has just taken the lock is about to write. */
    cleanup_buf struct buf text = {0};
    int64_t deadline = clock_now_ms() + ANNOUNCE_PATIENCE_MS;
    for (; !text.length && clock_now_ms() < deadline; usleep(text.length ? 0 : 1000)) {
        if (!is_locked(file))
            return 0;
        if (io_read_all(file, SMALL_FILE_MAX, &text, err) < 0)
            return error_wrap(err, "%s", path.data);
    }
    cleanup_json json_t *service = NULL;
    const char *found_url = "";
    const char *found_key = "";
    if (json_parse_object(text.data, text.length, &service, err) < 0 ||
        json_field_string(service, "url", &found_url, err) < 0 ||
        json_field_string(service, "key", &found_key, err) < 0)
        return error_wrap(err, "%s", path.data);
    buf_puts(url, found_url);
    buf_puts(key, found_key);
    return 1;
}
