/* The Python, Node and bash kernels, as the guest sees them.
 *
 * A kernel's descriptor 3 is its control socket, which carries lines:
 *
 *     kernel -> guest   ready {}
 *     guest -> kernel   {"language", "code", "env", "filename", "args", "last", "setup"?}
 *     kernel -> guest   result {...}   any number
 *                       done {"error"?, "exit_code"?}
 *
 * Between a request and its `done` there may also be the lines of wire/tool_calls.h.
 *
 * A context's requests have `setup` {cwd, env}, which a kernel applies if it has had no request
 * before. Bash cannot read JSON, so it gets the same as fields that end in NUL: see its main.sh.
 *
 * A kernel runs user code, so whatever it says is untrusted. */
#pragma once

#include <stdatomic.h>

#include "base/json.h"
#include "guest/process.h"
#include "wire/contexts.h"

#define CHECKPOINT_FOLDER "var/lib/berth"

enum kernel_kind {
    KERNEL_PYTHON,
    KERNEL_NODE,
    KERNEL_BASH
};

/* A guest's first two kernels are Python and Node, each at the index of its kind. The others are
 * lent to contexts. */
#define KERNELS_BUILT_IN 2
#define KERNELS_MAX (KERNELS_BUILT_IN + CONTEXTS_MAX)

struct kernel {
    atomic_int evictions;  /* how many wait for the mutex and want the cell killed for it */
    pthread_mutex_t mutex; /* held for a whole cell, and guards the rest */
    enum kernel_kind kind;
    char folder[sizeof "/" CHECKPOINT_FOLDER "/" + CONTEXT_ID_SIZE]; /* of its checkpoint */
    struct process process;
    bool in_use;  /* it has run a cell of a lasting sandbox, and so has its variables */
    bool unsaved; /* it has run one since its last checkpoint */
    bool drained; /* see contexts/idle.h */
};

void kernels_init(struct kernel kernels[KERNELS_MAX]);
const char *kernel_name(const struct kernel *kernel);

/* Appends a request in the form that this kernel reads. */
void kernel_put_request(const struct kernel *kernel, const json_t *request, struct buf *out);

/* Starts the kernel unless it is running. `preload` is a list of Python modules, or NULL. */
int kernel_ensure(struct kernel *kernel, struct spawner *spawner, const char *preload,
                  struct error *err);

/* Starts it ahead of any cell and waits until it is ready. A kernel that fails is let go, so that
 * the first cell starts another and shows the user why. */
void kernel_prepare(struct kernel *kernel, struct spawner *spawner, const char *preload);
