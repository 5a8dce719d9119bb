/* The home folder, as the operations on files reach it. */
#pragma once

#include "wire/messages.h"

int home_open(struct error *err);

/* Also takes the user's identity for this thread, which ends with its operation. */
int home_open_as_user(struct error *err);

/* Turns the failure of a file operation into the caller's fault, which it is. Returns -1. */
int home_blame_request(struct error *err);

/* Fails once the service has let go of a stream on which it has nothing more to say. Sending does
 * not, so a long answer would be made for nobody. */
int home_check_wanted(const struct wire_stream *stream, struct error *err);

/* Writes DATA to the file, until END. */
int home_receive_data(struct wire_stream *stream, int file, struct error *err);

/* Sends `size` bytes of the file as DATA, or fewer if it has shrunk. */
int home_send_data(struct wire_stream *stream, int file, size_t size, struct error *err);
