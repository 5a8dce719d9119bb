/* What the files of this folder share. wire/processes.h is their manual.
 *
 *     a writer's stream --> input --> pump thread --> stdin    process
 *     a listener's stream <-- queue <--'       ^----- stdout, stderr
 *
 * Only the pump touches the pipes, and it never blocks on them; only a stream's own thread waits
 * for the service. One mutex covers all commands, and nobody waits while holding it. */
#pragma once

#include "guest/guest.h"
#include "wire/processes.h"

struct listener {
    struct listener *next;
    int wake_fd;
    struct buf queue;
    bool idle;       /* it has sent all, and waits for more */
    bool holding_up; /* the pump waits for it, while another is idle */
    int64_t held_up_ms;
    bool dropped;
};

struct command {
    /* Fixed once it is in the table. */
    struct guest *guest;
    pid_t pid;
    char *tag; /* or NULL */
    bool terminal;
    int64_t life_ms;
    struct limit_watch limits; /* the pump's own */

    struct command *next;
    int users; /* the threads that point to it */
    struct buf description;
    struct process process; /* released when it ends, and so is wake_fd */
    int wake_fd;            /* the pump's */
    int signalled;          /* the last signal that a caller sent, or 0 */
    bool out_of_memory;     /* without a cgroup: the workload was killed for that */
    json_t *ending;         /* its DONE, once it has ended */

    struct listener *listeners;
    bool stalled; /* the pump waits for a listener */

    int input_fd;
    struct buf input;
    size_t input_written; /* of `input` */
    size_t input_promised;
    bool input_closing;
};

struct commands {
    pthread_mutex_t mutex;
    pthread_cond_t changed; /* a command has ended, or taken input */
    struct command *all;    /* the last to start or end comes first */
    size_t running, listeners, writers, input_bytes;
    int64_t memory_checked_ms;
};

/* An action that selects a command, which stays valid for the call. */
typedef int command_action(struct command *command, struct wire_stream *stream,
                           const json_t *request, struct error *err);

/* table.c. These take the mutex. */

/* It counts as running, and has the caller as its one user. */
int command_new(struct guest *guest, struct command **out, struct error *err);
/* For one that never came into the table. */
void command_discard(struct command *command);
/* The caller becomes a user. */
int command_find(struct commands *commands, const json_t *selector, struct command **out,
                 struct error *err);
void command_leave(struct command **command);
#define cleanup_command __attribute__((cleanup(command_leave)))
/* Takes `ending`. */
void command_end(struct command *command, json_t *ending);

/* These need the mutex. */
void command_wake(const struct command *command);
/* One that has ended is ERROR_NOT_FOUND. */
int command_check_running(const struct command *command, struct error *err);

/* start.c */

int command_start(struct guest *guest, struct wire_stream *stream, const json_t *request,
                  struct error *err);
bool workload_is_frozen(struct guest *guest);

/* pump.c. The thread's function. It is a user of the command, and ends it. */

void *pump_main(void *argument);

/* listen.c. The first three take the mutex, and the others need it. */

int listener_attach(struct command *command, struct listener *listener, struct error *err);
void listener_detach(struct command *command, struct listener *listener);
int listener_serve(struct command *command, struct listener *listener, struct wire_stream *stream,
                   struct error *err);
command_action command_connect;

void listeners_give(struct command *command, uint8_t type, const char *data, size_t length);
/* Sets `stalled`, and drops those who hold the others up. `elapsed_ms` is since the last call.
 * Returns true if somebody is being held up now. */
bool listeners_pace(struct command *command, int64_t elapsed_ms);

/* input.c. The last two need the mutex. */

command_action command_input;
command_action command_close_input;

/* Writes what the process takes without waiting. */
void input_flush(struct command *command);
void input_end(struct command *command);
