/* Small macros, and the attributes that release a resource at the end of its scope. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h> /* MIN and MAX */
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

static inline double in_mib(int64_t bytes)
{
    return (double)bytes / (double)MIB;
}

/* Closes *fd if it is open and marks it closed. Keeps errno. */
static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void free_pointee(void *pointer)
{
    free(*(void **)pointer);
}

static inline void close_dir(DIR **dir)
{
    if (*dir)
        closedir(*dir);
}

static inline void unlock_mutex(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

#define cleanup_free __attribute__((cleanup(free_pointee)))
#define cleanup_close __attribute__((cleanup(close_fd)))
#define cleanup_dir __attribute__((cleanup(close_dir)))

/* Holds the mutex until the end of the enclosing block. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration. */
#define SCOPED_LOCK(mutex)                                                       \
    __attribute__((cleanup(unlock_mutex), unused)) pthread_mutex_t *held_mutex = \
        (pthread_mutex_lock(mutex), (mutex))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Move a resource out of a variable that would otherwise release it. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

#define TAKE(pointer)                          \
    ({                                         \
        __typeof__(pointer) taken = (pointer); \
        (pointer) = NULL;                      \
        taken;                                 \
    })

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether `path` is `folder`, or lies beneath it. Neither ends in a slash. */
static inline bool path_covers(const char *folder, const char *path)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}
