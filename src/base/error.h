/* Error reporting. A failing function returns a negative value and fills the caller's error;
 * each caller on the way up may put its own context in front.
 *
 * Nothing here allocates or locks, so it is safe between clone and exec. */
#pragma once

/* What a caller can do about a failure. The HTTP layer maps each kind to a status. */
enum error_kind {
    ERROR_INTERNAL,     /* our fault, or the host's */
    ERROR_INVALID,      /* the input is wrong */
    ERROR_UNAUTHORIZED, /* no key, or a wrong one */
    ERROR_FORBIDDEN,    /* the key's role does not allow it */
    ERROR_NOT_FOUND,
    ERROR_GONE,        /* retired or deleted */
    ERROR_DAMAGED,     /* stored data is not what was written */
    ERROR_CONFLICT,    /* stale version, or a name in use */
    ERROR_TOO_LARGE,   /* past a stated limit */
    ERROR_BUSY,        /* try again soon */
    ERROR_UNAVAILABLE, /* the service cannot admit work now */
    ERROR_LOST,        /* the peer went away or broke the protocol; the outcome is unknown */
    ERROR_TIMEOUT,
    ERROR_CANCELLED, /* the caller went away */
    ERROR_KIND_COUNT,
};

#define ERROR_MESSAGE_MAX 1024

struct error {
    enum error_kind kind;
    int errnum;                      /* errno, or 0 */
    char message[ERROR_MESSAGE_MAX]; /* cut if longer; may quote bytes that are not UTF-8 */
};

#define PRINTF_LIKE(fmt, first) __attribute__((format(printf, fmt, first)))

void error_format(struct error *err, enum error_kind kind, const char *fmt, ...) PRINTF_LIKE(3, 4);
void error_format_errno(struct error *err, const char *fmt, ...) PRINTF_LIKE(2, 3);
void error_prefix(struct error *err, const char *fmt, ...) PRINTF_LIKE(2, 3);

static inline int error_result(void)
{
    return -1;
}

/* Each yields -1. They are macros so that compilers and analysers can see that. */

/* Starts an error. */
#define error_set(err, kind, ...) (error_format(err, kind, __VA_ARGS__), error_result())
/* Starts an ERROR_INTERNAL that ends in the text of errno. */
#define error_errno(err, ...) (error_format_errno(err, __VA_ARGS__), error_result())
/* Puts "context: " in front of an error, and keeps its kind. */
#define error_wrap(err, ...) (error_prefix(err, __VA_ARGS__), error_result())
#define error_no_memory(err) error_set(err, ERROR_INTERNAL, "out of memory")
