/* The actions of wire/filesystem.h. Each has a thread to itself, with no more rights than the
 * sandbox's root.
 *
 * A snapshot freezes the workload but not us. So whatever changes a file holds the workspace's
 * mutex, and never waits for the service meanwhile. */
#pragma once

#include "guest/guest.h"
#include "wire/filesystem.h"

struct file_call {
    struct guest *guest;
    struct wire_stream *stream;
    const json_t *request;
    const char *path;
    json_t *reply; /* becomes DONE */
};

typedef int file_action(const struct file_call *call, struct error *err);

file_action file_upload;
file_action file_download;
file_action file_stat;
file_action file_list;
file_action file_mkdir;
file_action file_move;
file_action file_remove;
file_action file_watch;
file_action file_follow;
file_action file_changes;
file_action file_unfollow;
