/* What the two files behind state_dir.h share. */
#pragma once

#include "base/util.h"
#include "server/state_dir.h"

#define SYSTEM_DIR "/var/lib/berth"
#define SERVICE_FILE "service.json"
#define SMALL_FILE_MAX (32 * KIB)

/* state_dir.c */
int state_find_path(const struct settings *settings, struct buf *path, struct error *err);
/* Makes and opens state->path. */
int state_open_folder(struct state_dir *state, struct error *err);
int state_check_ours(int fd, const char *name, struct error *err);
/* Puts the folder's path in front of the error, and returns -1. */
int state_blame_folder(const struct state_dir *state, struct error *err);

/* state_service.c */
/* Opens the folder too. */
int state_open_service_file(struct state_dir *state, struct error *err);
/* Makes this the folder's one service, and empties the file. */
int state_take_lock(struct state_dir *state, struct error *err);
