/* Filling a layer from untrusted input, in a process that can reach nothing else.
 *
 *     command                              unpacker
 *       claims host ids, if it is root
 *       clone ---------------------------> in new user, PID, network, IPC and mount namespaces
 *       writes its id maps, "go on" -----> makes the layer its root, drops capabilities, seccomp
 *       waits <--------------------------- does the work; an error, or a report
 *       checks every file, and gives it its lasting owner */
#pragma once

#include "base/json.h"

struct unpacking {
    int input;       /* the archive */
    int spool;       /* an empty file with no name, to read and write */
    bool has_owners; /* ids up to 65535 exist; otherwise there is only 0 */
    int64_t max_bytes;
    const void *argument;
};

/* Runs in the unpacker, whose "/" is the layer. It adds to `report`. */
typedef int unpacker(const struct unpacking *job, json_t *report, struct error *err);

/* `layer` is an empty folder. `job` needs only input, max_bytes and argument. The caller owns
 * *report, in which only "bytes" and "files" can be trusted. Call it with no other thread. */
int confine_unpack(int layer, uid_t id_base, unpacker *work, struct unpacking job, json_t **report,
                   struct error *err);

/* Makes a file with no name on the file system of `layer`, which must still be empty. */
int confine_open_spool(int layer, struct error *err);
