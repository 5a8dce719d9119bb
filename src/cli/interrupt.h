/* Putting off the end that a signal asks for, until a command has tidied up. */
#pragma once

#include <signal.h>

#include "base/error.h"

/* From now on SIGINT, SIGTERM, SIGHUP, SIGQUIT and SIGPIPE are only noted, unless they were being
 * ignored. A second SIGINT ends the process at once. */
int interrupt_catch(struct error *err);

/* In place of that: Ctrl-C closes the sending side of the socket at interrupt_socket, which is for
 * a connection's `socket`. The service takes that for an interrupt, and still sends the rest of its
 * answer. A second Ctrl-C ends the process at once. */
void interrupt_by_half_close(void);
volatile sig_atomic_t *interrupt_socket(void);

/* For a forked child that goes its own way: signals act as they did before. */
void interrupt_forget(void);

/* Readable once a signal has been noted; -1 before interrupt_catch. */
int interrupt_fd(void);

/* ERROR_CANCELLED once a signal has been noted. */
int interrupt_check(struct error *err);

/* Dies of the noted signal, if there is one: that is what stops a shell loop around us. */
void interrupt_deliver(void);
