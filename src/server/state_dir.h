/* The state folder:
 *
 *     key            the generated admin key, unless SANDBOX_API_KEY is set
 *     service.json   the address and a key for commands on this machine; locked while it is true
 *     embedded.log   what the last embedded service had to say
 *     copies/        what `berth mcp --project` has copied, a file for each folder and session
 *     templates/     see template/template.h
 *     data/          all that the service itself writes
 *
 * A service started as root gives only data/ to its unprivileged id, so it cannot mislead root's
 * commands, and the folder that the operator named keeps its owner. */
#pragma once

#include <sys/types.h>

#include "base/settings.h"

#define STATE_KEY_FILE "key"
#define STATE_DATA_DIR "data"

struct state_dir {
    const struct settings *settings;
    struct buf path;
    int dir;
    int lock; /* service.json */
    int data;
};

#define STATE_DIR_NONE ((struct state_dir){.dir = -1, .lock = -1, .data = -1})

/* Makes what is missing and takes the lock. data/ will belong to `service_id`. */
int state_dir_open(struct state_dir *state, const struct settings *settings, uid_t service_id,
                   struct error *err);
void state_dir_close(struct state_dir *state);

/* For controller_launch: its templates, or -1 if they cannot be had, which is logged. With `create`
 * it makes the state folder, so that templates that come later are seen. */
int state_dir_open_templates(const struct settings *settings, bool create);

/* Reads the admin key, or generates and saves one. */
int state_dir_key(const struct state_dir *state, struct buf *key, struct error *err);

/* `socket_name` is an abstract socket for commands to use in place of `url`, or NULL. An embedded
 * service has only that, and no `url`. */
int state_dir_announce(const struct state_dir *state, const char *url, const char *socket_name,
                       const char *local_key, struct error *err);

/* For an embedded service. Returns when no command holds it; from then on, commands wait until the
 * folder has been closed. Any thread may call. */
void state_dir_await_no_users(const struct state_dir *state);

/* The rest is for commands. */

/* Makes and opens the folder, for a command that writes there itself. If another account's service
 * uses it, root becomes that account for good, so open the user's own files first. */
int state_dir_enter(const struct settings *settings, struct error *err);

/* The same, for a backup or a restore. A folder without service.json is its owner's, who could
 * otherwise keep root at work among their files by removing that. The account cannot trace the
 * process, which still has root's terminal and environment. */
int state_dir_enter_for_backup(const struct settings *settings, struct error *err);

/* Only opens it. */
int state_dir_look(const struct settings *settings, struct error *err);

/* Zero-initialise an address, and release it whatever happens. */
struct service_address {
    struct buf url;         /* empty if the service is embedded */
    struct buf socket_name; /* or empty */
    struct buf key;
    struct buf tools; /* its state_dir_describe_tools */
    struct buf file;  /* the path of its service.json */
    bool held;        /* `hold` is open, and keeps an embedded service running */
    int hold;
};

bool service_address_is_embedded(const struct service_address *address);

/* Returns 1 with the address of the living local service, or 0. Writes nothing. A user who has no
 * service and names no folder gets the system's, if that admits them. */
int state_dir_find_service(const struct settings *settings, struct service_address *address,
                           struct error *err);

/* Whether the system has a state folder that this user may not look into. */
bool state_dir_system_is_closed(const struct settings *settings);

/* Whether the service that was found at `address` is still the living one. */
bool state_dir_still_serves(const struct service_address *address);

/* Appends the settings that decide which tools there are, for people to read and for comparison. */
void state_dir_describe_tools(const struct settings *settings, struct buf *out);

/* Opens copies/, and makes it if it is missing. */
int state_dir_open_copies(const struct settings *settings, struct error *err);

/* The same as state_dir_find_service, for a command that will start an embedded service if there
 * is none. After 0, the address holds the service to come, the caller owns *log, and other commands
 * that would start one wait for state_dir_end_start. */
int state_dir_begin_start(const struct settings *settings, struct service_address *address,
                          int *log, struct error *err);
void state_dir_end_start(const struct service_address *address);

/* The last holder of an embedded service waits a while for its end. Returns whether that came. */
bool service_address_release(struct service_address *address);
