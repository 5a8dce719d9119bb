/* Changing several files of a running sandbox, all or none. For native sandboxes only. */
#pragma once

#include "base/buf.h"
#include "wire/apply.h"

struct sandbox;

struct apply_step {
    enum apply_action action;
    const char *path;         /* clean */
    const struct buf *before; /* what the file must hold; NULL if it is created */
    const struct buf *after;  /* NULL if it is removed */
};

/* A file that is not as expected is ERROR_INVALID. Only after ERROR_LOST or ERROR_TIMEOUT, which
 * give up the worker, may anything have changed. */
int sandbox_apply(struct sandbox *handle, const struct apply_step *steps, size_t count,
                  struct error *err);
