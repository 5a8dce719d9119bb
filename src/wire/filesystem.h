/* The FILESYSTEM operation: files anywhere in a sandbox.
 *
 * Its first message is {action, root, ...}. `root` says whose new files are. Every path is absolute
 * and has no empty, "." or ".." part.
 *
 *   upload    > {path, metadata}, DATA ..., END
 *             < DONE {}            The file is not touched before END.
 *   download  > {path, first, last}   Both ends count. A negative `first` is from the file's end.
 *             < FILE {size, offset, length}, DATA ..., DONE {}
 *
 *   stat      > {path}               < DONE {entry}
 *   list      > {path, depth}        < EVENT entry ..., DONE {}
 *   mkdir     > {path}               < DONE {entry}, or DONE {existed: true}
 *   move      > {path, destination}  < DONE {entry}
 *   remove    > {path}               < DONE {}
 *
 *   watch     > {path, recursive, entries}  < END once it has begun, then EVENT change ... for ever
 *   follow    > {path, recursive, entries}  < DONE {watcherId}
 *   changes   > {watcherId}                 < EVENT change ..., DONE {}
 *   unfollow  > {watcherId}                 < DONE {}
 *
 * An entry is E2B's EntryInfo and a change is its FilesystemEvent, both in their JSON form. A full
 * disk is ERROR_TOO_LARGE. */
#pragma once

#include "wire/messages.h"

#define FILESYSTEM_EVENT_MAX_BYTES ((size_t)256 * 1024)

/* A file's metadata are its extended attributes with this prefix, which counts in both limits. */
#define METADATA_PREFIX "user.e2b."
#define METADATA_NAME_MAX_BYTES 255
#define METADATA_MAX_BYTES 4096
