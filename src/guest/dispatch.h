/* Giving each stream a thread, which performs the operation that its first message names. */
#pragma once

#include "guest/guest.h"

/* Starts the first stream's thread ahead. While that waits, it has a jail's standby started. */
int dispatch_start(struct guest *guest, struct error *err);

/* The channel's `on_stream`, with the guest as its context. */
void dispatch_stream(void *guest, struct wire_stream *stream);
