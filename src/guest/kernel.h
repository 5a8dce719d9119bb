/* The Python and Node kernels, as the guest sees them.
 *
 * A kernel's descriptor 3 is its control socket, which carries lines:
 *
 *     kernel -> guest   ready {}
 *     guest -> kernel   {"language", "code", "env", "filename", "args", "last"}
 *     kernel -> guest   result {...}   any number
 *                       done {"error"?, "exit_code"?}
 *
 * A kernel runs user code, so whatever it says is untrusted. */
#pragma once

#include "base/buf.h"
#include "guest/process.h"

enum kernel_kind {
    KERNEL_PYTHON,
    KERNEL_NODE,
    KERNEL_KIND_COUNT
};

struct kernel {
    enum kernel_kind kind;
    pthread_mutex_t mutex; /* held for a whole cell */
    struct process process;
    bool in_use;  /* it has run a cell of a lasting sandbox, and so has its variables */
    bool unsaved; /* it has run one since its last checkpoint */
};

void kernel_init(struct kernel *kernel, enum kernel_kind kind);
const char *kernel_name(const struct kernel *kernel);

/* Starts the kernel unless it is running. `preload` is a list of Python modules, or NULL. */
int kernel_ensure(struct kernel *kernel, struct spawner *spawner, const char *preload,
                  struct error *err);

/* Starts it ahead of any cell and waits until it is ready. A kernel that fails is let go, so that
 * the first cell starts another and shows the user why. */
void kernel_prepare(struct kernel *kernel, struct spawner *spawner, const char *preload);
