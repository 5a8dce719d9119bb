/* Resetting a worker in place, which only a pod's guest does.
 *
 *   reset     > RESET {nonce}
 *             The guest kills every process and executes itself anew, which ends the channel. The
 *             new guest wipes the pod before it starts a thread or a process.
 *
 *   evidence  > EVIDENCE {}, on a later channel
 *             < DONE {nonce, used, steps: {NAME: {removed, clean, why?}, ...}}
 *
 * `nonce` is that of the reset which started this guest, and `used` says that it has since been
 * asked for anything else. A step is `clean` only if a second look found nothing left. A guest with
 * a step that is not clean refuses every other operation. */
#pragma once

#include "wire/messages.h"

/* The last of the operations' numbers. */
enum {
    MESSAGE_RESET = MESSAGE_DONE - 2,
    MESSAGE_EVIDENCE,
};

#define RESET_NONCE_SIZE 33

enum reset_step {
    RESET_PROCESSES,
    RESET_FILES, /* on every writable mount, and so POSIX shared memory and message queues */
    RESET_IPC,   /* System V */
    RESET_KEYRINGS,
    RESET_SOCKETS,
    RESET_STEP_COUNT,
};

extern const char *const reset_step_names[RESET_STEP_COUNT];

/* Returns a new socket to the guest, past its door, as controller_dial does. */
typedef int reset_dialler(void *context, struct error *err);

/* Resets the worker, checks the evidence, and returns a socket to the clean guest. While the guest
 * starts, a dial waits; after ERROR_TIMEOUT it is tried again until the deadline. ERROR_DAMAGED
 * means that the guest answered, but did not prove the worker clean. */
int reset_worker(reset_dialler *dial, void *context, int64_t deadline_ms, struct error *err);

/* The check alone. Whatever is missing from `evidence` counts against it. */
int reset_check_evidence(const json_t *evidence, const char *nonce, struct error *err);
