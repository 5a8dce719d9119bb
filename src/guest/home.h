/* The home folder, as the operations on files reach it. */
#pragma once

#include "wire/messages.h"

int home_open(struct error *err);

/* Also takes the user's identity for this thread, which ends with its operation. */
int home_open_as_user(struct error *err);

/* Turns the failure of a file operation into the caller's fault, which it is. Returns -1. */
int home_blame_request(struct error *err);

/* Sends `size` bytes of the file as DATA, or fewer if it has shrunk. */
int home_send_data(struct wire_stream *stream, int file, size_t size, struct error *err);
