/* Error reporting. */
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct error *err, const char *text)
{
    size_t used = strlen(err->message);
    size_t length = strnlen(text, sizeof err->message - used - 1);
    memcpy(err->message + used, text, length);
    err->message[used + length] = '\0';
}

void error_format(struct error *err, enum error_kind kind, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    vsnprintf(err->message, sizeof err->message, fmt, args);
    va_end(args);
    err->kind = kind;
    err->errnum = 0;
}

void error_format_errno(struct error *err, const char *fmt, ...)
{
    int errnum = errno;
    va_list args;
    va_start(args, fmt);
    vsnprintf(err->message, sizeof err->message, fmt, args);
    va_end(args);

    /* strerror takes the locale's lock, which a cloned child may find held for ever. */
    const char *text = strerrordesc_np(errnum);
    append(err, ": ");
    append(err, text ? text : "unknown error");
    err->kind = ERROR_INTERNAL;
    err->errnum = errnum;
}

void error_prefix(struct error *err, const char *fmt, ...)
{
    char cause[sizeof err->message];
    memcpy(cause, err->message, sizeof cause);

    va_list args;
    va_start(args, fmt);
    vsnprintf(err->message, sizeof err->message, fmt, args);
    va_end(args);
    append(err, ": ");
    append(err, cause);
}
