/* Cutting and pasting, in the order of the patch. Pure. */
#pragma once

#include "tools/editing/change.h"

/* Zero-initialise it. */
struct registers {
    struct buf cuts; /* private */
};

void registers_free(struct registers *registers);
#define cleanup_registers __attribute__((cleanup(registers_free)))

/* Takes what each CUT cuts from the live text of its section's change, and gives each paste its
 * body. The named cuts must fit a state of `max_bytes`. */
int registers_resolve(struct registers *registers, struct patch *patch, struct change *changes,
                      struct state *state, size_t max_bytes, struct error *err);

/* Marks the registers that the patch sets anew as withheld, or as no longer so. */
void registers_withhold(const struct registers *registers, struct state *state, bool withheld);
/* Once the cuts have landed. */
int registers_publish(const struct registers *registers, struct state *state, struct error *err);
