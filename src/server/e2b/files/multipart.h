/* Reading multipart/form-data as it arrives, in bounded memory. Pure. However the input is split,
 * the parts and the errors are the same.
 *
 * libmicrohttpd's reader is tied to a connection and does not say where a part ends, so it cannot
 * tell a whole file from one that broke off. */
#pragma once

#include "base/buf.h"

#define MULTIPART_HEAD_MAX_BYTES ((size_t)16 * 1024)

struct multipart_sink {
    /* What the part does not have is "". */
    int (*begin)(void *context, const char *name, const char *filename, struct error *err);
    int (*data)(void *context, const char *data, size_t size, struct error *err);
    /* Only for a part that is whole. */
    int (*end)(void *context, struct error *err);
    void *context;
};

/* Private. Zero-initialise it. */
struct multipart {
    struct multipart_sink sink;
    enum {
        MULTIPART_PREAMBLE,
        MULTIPART_HEAD,
        MULTIPART_BODY,
        MULTIPART_EPILOGUE,
    } state;
    struct buf delimiter;
    struct buf pending;
};

void multipart_free(struct multipart *parser);
#define cleanup_multipart __attribute__((cleanup(multipart_free)))

int multipart_start(struct multipart *parser, const char *content_type,
                    const struct multipart_sink *sink, struct error *err);
/* After a failure the parser can only be freed. */
int multipart_feed(struct multipart *parser, const char *data, size_t size, struct error *err);
/* Fails unless the closing delimiter has come. */
int multipart_finish(const struct multipart *parser, struct error *err);
