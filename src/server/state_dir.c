/* The state folder. */
#include "server/state_dir.h"

#include <grp.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include "auth/key.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/log.h"
#include "base/utf8.h"
#include "base/util.h"
#include "base/walk.h"
#include "template/template.h"

#define SYSTEM_DIR "/var/lib/berth"
#define SERVICE_FILE "service.json"
#define LOG_FILE "embedded.log"
#define COPIES_DIR "copies"
#define SMALL_FILE_MAX (32 * KIB)
#define ANNOUNCE_PATIENCE_MS 2000
#define LOCK_PATIENCE_MS 2000
#define EXIT_PATIENCE_MS 15000
#define RETRY_US 1000

/* Bytes of service.json that are locked. The kernel drops a lock however its holder ends. */
enum lock_byte {
    LOCK_SERVICE, /* by the service */
    LOCK_USERS,   /* shared by an embedded service's commands; by itself once they have all gone */
    LOCK_START,   /* by the command that is starting one */
};

static int set_lock(int fd, int command, enum lock_byte byte, short type)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return (int)TEMP_FAILURE_RETRY(fcntl(fd, command, &lock));
}

/* The kind of lock that somebody else has on the byte, or F_UNLCK. */
static int others_lock(int fd, enum lock_byte byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 ? lock.l_type : F_UNLCK;
}

static int find_path(const struct settings *settings, struct buf *path, struct error *err)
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
static int check_ours(int fd, const char *name, struct error *err)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return error_errno(err, "examine %s", name);
    if (status.st_uid != geteuid())
        return error_set(err, ERROR_INVALID, "%s belongs to another user", name);
    return 0;
}

static int open_folder(struct state_dir *state, struct error *err)
{
    if (io_make_dirs(AT_FDCWD, state->path.data, 0700, err) < 0)
        return -1;
    if ((state->dir = open(state->path.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_errno(err, "open it");
    return 0;
}

static int open_files(struct state_dir *state, struct error *err)
{
    if (open_folder(state, err) < 0)
        return -1;
    state->lock =
        io_open_beneath(state->dir, SERVICE_FILE, O_RDWR | O_CREAT | O_NOFOLLOW, 0600, err);
    if (state->lock < 0)
        return -1;
    if (check_ours(state->lock, SERVICE_FILE, err) == 0)
        return 0;
    return strcmp(state->path.data, SYSTEM_DIR) != 0
               ? -1
               : error_set(
                     err, ERROR_INVALID,
                     "it belongs to the system's service, which `systemctl start berth` starts");
}

static int blame_folder(const struct state_dir *state, struct error *err)
{
    return error_wrap(err, "the state folder %s (choose another with --state-dir)",
                      state->path.data);
}

static int take_lock(struct state_dir *state, struct error *err)
{
    /* An embedded service may be about to end. */
    int64_t deadline = clock_now_ms() + LOCK_PATIENCE_MS;
    for (; set_lock(state->lock, F_OFD_SETLK, LOCK_SERVICE, F_WRLCK) < 0; usleep(RETRY_US)) {
        if (errno != EAGAIN)
            return error_errno(err, "lock " SERVICE_FILE);
        if (clock_now_ms() >= deadline)
            return error_set(err, ERROR_CONFLICT, "another service is using it%s",
                             others_lock(state->lock, LOCK_USERS) == F_UNLCK
                                 ? ""
                                 : ", until the berth commands that are running have ended");
    }
    bool shared = state->settings->group_access;
    if (ftruncate(state->lock, 0) < 0 ||
        (shared && fchown(state->lock, (uid_t)-1, getegid()) < 0) ||
        fchmod(state->lock, shared ? 0640 : 0600) < 0)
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
    if (find_path(settings, &state->path, err) < 0)
        return -1;
    if (open_files(state, err) < 0 || take_lock(state, err) < 0 ||
        open_data(state, service_id, err) < 0)
        return blame_folder(state, err);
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
    if (find_path(settings, &state.path, err) < 0)
        return -1;
    if (open_folder(&state, err) < 0)
        return blame_folder(&state, err);
    struct stat owner;
    if (fstatat(state.dir, SERVICE_FILE, &owner, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(owner.st_mode)) {
        if (!for_backup)
            return take_fd(&state.dir);
        if (fstat(state.dir, &owner) < 0)
            return error_errno(err, "examine %s", state.path.data);
    }
    if (become(&owner, err) < 0)
        return blame_folder(&state, err);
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
    if (find_path(settings, &path, err) < 0)
        return -1;
    int dir = open(path.data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? error_errno(err, "open the state folder %s", path.data) : dir;
}

int state_dir_open_templates(const struct settings *settings, bool create)
{
    cleanup_buf struct buf path = {0};
    struct error err;
    /* If the folder itself is at fault, whoever needs it says so. */
    if (find_path(settings, &path, &err) < 0 ||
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

void state_dir_describe_tools(const struct settings *settings, struct buf *out)
{
    cleanup_free char *real = realpath(settings->mcp_config, NULL);
    const char *config = real ? real : settings->mcp_config;
    buf_printf(out, "SANDBOX_TOOLSET=%s, %sSANDBOX_MCP_CONFIG=", settings->toolset,
               settings->direct_tools_enabled ? "" : "SANDBOX_DIRECT_TOOLS_ENABLED=false, ");
    utf8_repair(out, config, strlen(config));

    struct stat status;
    struct tm time;
    char text[sizeof " as of -2147483648-12-31 23:59:59 UTC"];
    if (stat(config, &status) == 0 && gmtime_r(&status.st_mtime, &time))
        buf_append(out, text, strftime(text, sizeof text, " as of %F %T UTC", &time));
}

int state_dir_announce(const struct state_dir *state, const char *url, const char *socket_name,
                       const char *local_key, struct error *err)
{
    cleanup_buf struct buf tools = {0};
    state_dir_describe_tools(state->settings, &tools);
    cleanup_json json_t *service =
        json_pack("{s:s*, s:s*, s:s, s:s}", "url", url, "socket", socket_name, "key", local_key,
                  "tools", buf_text(&tools));
    cleanup_buf struct buf text = {0};
    json_append(&text, service);
    buf_puts(&text, "\n");
    if (buf_check(&text, err) < 0 || io_write_all(state->lock, text.data, text.length, err) < 0)
        return error_wrap(err, SERVICE_FILE);
    return 0;
}

void state_dir_await_no_users(const struct state_dir *state)
{
    set_lock(state->lock, F_OFD_SETLKW, LOCK_USERS, F_WRLCK);
}

static int read_address(int file, struct service_address *address, struct error *err)
{
    /* First, so that an embedded service cannot begin to stop once we have seen it. */
    if (set_lock(file, F_OFD_SETLKW, LOCK_USERS, F_RDLCK) < 0)
        return error_errno(err, "lock it");

    /* A service that has just taken the lock is about to write. */
    cleanup_buf struct buf text = {0};
    int64_t deadline = clock_now_ms() + ANNOUNCE_PATIENCE_MS;
    for (; !text.length && clock_now_ms() < deadline; usleep(text.length ? 0 : RETRY_US)) {
        /* A file that nobody has locked is stale, and its port may be a stranger's by now. */
        if (others_lock(file, LOCK_SERVICE) == F_UNLCK)
            return 0;
        if (io_read_all(file, SMALL_FILE_MAX, &text, err) < 0)
            return -1;
    }
    cleanup_json json_t *service = NULL;
    if (json_parse_object(text.data, text.length, &service, err) < 0)
        return -1;
    buf_puts(&address->url, json_get_text(service, "url"));
    buf_puts(&address->socket_name, json_get_text(service, "socket"));
    buf_puts(&address->key, json_get_text(service, "key"));
    buf_puts(&address->tools, json_get_text(service, "tools"));
    if (!address->url.length && !address->socket_name.length)
        return error_set(err, ERROR_INVALID, "it holds no address");
    return 1;
}

bool service_address_is_embedded(const struct service_address *address)
{
    return address->socket_name.length && !address->url.length;
}

static void hold(struct service_address *address, int *file)
{
    address->held = true;
    address->hold = take_fd(file);
}

/* Each start of a service makes a new key. */
static bool serves(int file, const struct buf *key)
{
    struct error ignored;
    cleanup_buf struct buf text = {0};
    return others_lock(file, LOCK_SERVICE) != F_UNLCK && lseek(file, 0, SEEK_SET) == 0 &&
           io_read_all(file, SMALL_FILE_MAX, &text, &ignored) == 0 &&
           strstr(buf_text(&text), buf_text(key));
}

bool state_dir_still_serves(const struct service_address *address)
{
    if (address->held)
        return serves(address->hold, &address->key);
    cleanup_close int file = open(buf_text(&address->file), O_RDONLY | O_CLOEXEC);
    return file >= 0 && serves(file, &address->key);
}

int state_dir_open_copies(const struct settings *settings, struct error *err)
{
    cleanup_buf struct buf path = {0};
    if (find_path(settings, &path, err) < 0)
        return -1;
    buf_puts(&path, "/" COPIES_DIR);
    if (buf_check(&path, err) < 0 || io_make_dirs(AT_FDCWD, path.data, 0700, err) < 0)
        return -1;
    cleanup_close int dir = open(path.data, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir < 0)
        return error_errno(err, "open %s", path.data);
    return check_ours(dir, path.data, err) < 0 ? -1 : take_fd(&dir);
}

/* `named` is whether the user chose the folder, and so should hear if it is closed to them. */
static int find_in(const char *folder, bool named, struct service_address *address,
                   struct error *err)
{
    buf_truncate(&address->file, 0);
    buf_printf(&address->file, "%s/" SERVICE_FILE, folder);
    const char *path = buf_text(&address->file);
    cleanup_close int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno == ENOENT || !named ? 0 : error_errno(err, "open %s", path);
    int found = read_address(file, address, err);
    if (service_address_is_embedded(address))
        hold(address, &file);
    return found < 0 ? error_wrap(err, "%s", path) : found;
}

int state_dir_find_service(const struct settings *settings, struct service_address *address,
                           struct error *err)
{
    cleanup_buf struct buf path = {0};
    bool named = *settings->state_dir;
    int found = find_path(settings, &path, err) < 0 ? 0 : find_in(path.data, named, address, err);
    return found || named || geteuid() == 0 ? found : find_in(SYSTEM_DIR, false, address, err);
}

bool state_dir_system_is_closed(const struct settings *settings)
{
    return !*settings->state_dir && access(SYSTEM_DIR "/" SERVICE_FILE, R_OK) < 0 &&
           errno == EACCES;
}

int state_dir_begin_start(const struct settings *settings, struct service_address *address,
                          int *log, struct error *err)
{
    __attribute__((cleanup(state_dir_close))) struct state_dir state = STATE_DIR_NONE;
    if (find_path(settings, &state.path, err) < 0)
        return -1;
    if (open_files(&state, err) < 0)
        return blame_folder(&state, err);
    buf_truncate(&address->file, 0);
    buf_printf(&address->file, "%s/" SERVICE_FILE, state.path.data);
    int found = set_lock(state.lock, F_OFD_SETLKW, LOCK_START, F_WRLCK) < 0
                    ? error_errno(err, "lock " SERVICE_FILE)
                    : read_address(state.lock, address, err);
    if (found == 0) {
        unlinkat(state.dir, LOG_FILE, 0);
        *log =
            io_open_beneath(state.dir, LOG_FILE, O_RDWR | O_APPEND | O_CREAT | O_EXCL, 0600, err);
    }
    if (found < 0 || (found == 0 && *log < 0))
        return blame_folder(&state, err);

    if (!found || service_address_is_embedded(address))
        hold(address, &state.lock);
    if (found)
        state_dir_end_start(address);
    return found;
}

void state_dir_end_start(const struct service_address *address)
{
    if (address->held)
        set_lock(address->hold, F_OFD_SETLK, LOCK_START, F_UNLCK);
}

bool service_address_release(struct service_address *address)
{
    bool is_embedded = service_address_is_embedded(address);
    cleanup_close int file = address->held ? address->hold : -1;
    buf_free(&address->url);
    buf_free(&address->socket_name);
    buf_free(&address->tools);
    buf_free(&address->file);
    cleanup_buf struct buf key = address->key;
    address->key = (struct buf){0};
    address->held = false;
    if (file < 0 || !is_embedded)
        return false;

    set_lock(file, F_OFD_SETLK, LOCK_USERS, F_UNLCK);
    int64_t deadline = clock_now_ms() + EXIT_PATIENCE_MS;
    for (; serves(file, &key); usleep(RETRY_US))
        if (others_lock(file, LOCK_USERS) == F_RDLCK || clock_now_ms() >= deadline)
            return false;
    return true;
}
