/* Starting workload processes, and reaping them and every orphan. Any thread may call. */
#pragma once

#include <pthread.h>

#include "base/json.h"
#include "guest/setup.h"
#include "guest/standby.h"

/* The guest's side of one process. A descriptor that is not open is -1; the others do not block. */
struct process {
    pid_t pid;          /* also its process group; 0 if there is none */
    int output[2];      /* its stdout and stderr; or its terminal, and -1 */
    int control;        /* a kernel's socket */
    int exit_fd;        /* readable once it has been reaped */
    _Atomic int status; /* from wait, once exit_fd is readable; some look before */
    struct process *next;
};

#define PROCESS_NONE ((struct process){.output = {-1, -1}, .control = -1, .exit_fd = -1})

struct spawner {
    const struct guest_setup *setup;
    struct packet_fds cgroup;
    pthread_mutex_t mutex;
    struct process *watched;
    struct standby standby;
};

void spawner_init(struct spawner *spawner, const struct guest_setup *setup);
/* Call it before any other thread is started. */
int spawner_start_reaping(struct spawner *spawner, struct error *err);

/* The next spawn takes the standby. Dismiss it before the user's code runs by any other way, or
 * reap it, which waits until it is gone. */
void spawner_start_standby(struct spawner *spawner);
void spawner_dismiss_standby(struct spawner *spawner);
void spawner_reap_standby(struct spawner *spawner);

/* Makes the pipes, and a control socket if asked. `theirs` gets the other ends, in the order of the
 * descriptors that they are to become. */
int process_connect(struct process *process, bool control, struct packet_fds *theirs,
                    struct error *err);

/* The same with a terminal for its three descriptors. `size` is {rows, columns}. */
int process_connect_terminal(struct process *process, const json_t *size, bool root,
                             struct packet_fds *theirs, struct error *err);
void process_resize_terminal(const struct process *process, const json_t *size);

/* Runs argv[0], an absolute path. If that cannot be executed, the process says so and exits 127. */
int process_spawn(struct spawner *spawner, struct process *process, const struct packet_fds *theirs,
                  char *const argv[], char *const envp[], struct error *err);

/* A name without a slash is looked up in the PATH of `envp`. */
int process_spawn_with(struct spawner *spawner, struct process *process,
                       const struct packet_fds *theirs, char *const argv[], char *const envp[],
                       const struct spawn_options *options, struct error *err);

/* Watches a child that somebody else has put in our care. */
void process_adopt(struct spawner *spawner, struct process *process, pid_t pid);

/* Reads and drops what a command's background jobs still print, or SIGPIPE would end them. */
void process_drop_late_output(struct process *process);

bool process_has_exited(const struct process *process);

/* Signals it, or its group. Returns false if it has been reaped, and its pid may be another's. */
bool process_signal(struct spawner *spawner, const struct process *process, int number,
                    bool whole_group);

/* Closes our side and stops watching. Kills nothing. */
void process_release(struct spawner *spawner, struct process *process);
