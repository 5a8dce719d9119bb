/* A running sandbox passing from one replica to another, with its worker as it is. Sessions may
 * call these whatever the provider. */
#pragma once

#include "sandbox/backend.h"

/* Opens the sandbox on the worker that a replica has left running. Returns 0 if it was not running.
 * ERROR_LOST means that it was, and that its worker is gone; any other error may pass. */
int sandbox_take_over(struct sandboxes *all, const char *id, struct sandbox **out,
                      struct error *err);

/* A worker is deleted with the replica that opened it, unless this has been called. It is for when
 * the records would lead another replica to the sandbox, and it is to outlast the call. */
void sandbox_entrust(struct sandbox *handle);

/* For one that sandbox_take_over gave. Takes the handle, and keeps its worker for the next open as
 * after a failed commit. */
void sandbox_keep(struct sandbox **handle);

/* Its operations fail from now on, and closing it leaves the worker to whoever takes it over. */
void sandbox_disown(struct sandboxes *all, const char *id);
