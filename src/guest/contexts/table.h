/* The sandbox's contexts, and which kernel each has. Any thread may call.
 *
 * A context is {id, language, cwd, is_default, count, kernel, died?}, where `kernel` is an index
 * into the guest's kernels. The list is read from among the checkpoints when it is first needed,
 * and written there for a snapshot. Its mutex comes after any kernel's. */
#pragma once

#include <pthread.h>

#include "base/json.h"

struct contexts {
    pthread_mutex_t mutex;
    json_t *list; /* NULL until it is needed */
};

#define CONTEXTS_INITIALIZER ((struct contexts){.mutex = PTHREAD_MUTEX_INITIALIZER})

/* These three give copies, which the caller owns. */
int contexts_list(struct contexts *all, json_t **list, struct error *err);
int contexts_create(struct contexts *all, const char *language, const char *cwd, json_t **context,
                    struct error *err);
/* An empty `id` means the default context of `language`, which is made if need be. */
int contexts_find(struct contexts *all, const char *id, const char *language, json_t **context,
                  struct error *err);

/* For the holder of its kernel's mutex. Checks that the context has not been deleted meanwhile, and
 * readies the kernel for it. */
struct kernel;
int contexts_enter(struct contexts *all, const json_t *context, struct kernel *kernel,
                   struct error *err);

/* These three are for one who has entered. The first returns the number of the new cell. */
int64_t contexts_count_cell(struct contexts *all, const json_t *context);
void contexts_reset(struct contexts *all, const json_t *context);
void contexts_remove(struct contexts *all, const json_t *context);

/* For a kernel that has ended with no cell to report it. Its context's next cell takes the news. */
void contexts_note_death(struct contexts *all, size_t kernel);
bool contexts_take_death(struct contexts *all, const json_t *context);

/* Does nothing in a sandbox that has not used them. */
int contexts_save(struct contexts *all, struct error *err);
