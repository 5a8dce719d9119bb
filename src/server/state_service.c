/* service.json: a service announces itself there, and commands find it, hold it, or start one. */
#include "server/state_parts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/utf8.h"

#define LOG_FILE "embedded.log"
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

int state_open_service_file(struct state_dir *state, struct error *err)
{
    if (state_open_folder(state, err) < 0)
        return -1;
    state->lock =
        io_open_beneath(state->dir, SERVICE_FILE, O_RDWR | O_CREAT | O_NOFOLLOW, 0600, err);
    if (state->lock < 0)
        return -1;
    if (state_check_ours(state->lock, SERVICE_FILE, err) == 0)
        return 0;
    return strcmp(state->path.data, SYSTEM_DIR) != 0
               ? -1
               : error_set(
                     err, ERROR_INVALID,
                     "it belongs to the system's service, which `systemctl start berth` starts");
}

int state_take_lock(struct state_dir *state, struct error *err)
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
    int found =
        state_find_path(settings, &path, err) < 0 ? 0 : find_in(path.data, named, address, err);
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
    if (state_find_path(settings, &state.path, err) < 0)
        return -1;
    if (state_open_service_file(&state, err) < 0)
        return state_blame_folder(&state, err);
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
        return state_blame_folder(&state, err);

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
