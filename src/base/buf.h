/* The growing byte buffer. Zero-initialise it. A failed allocation sticks, so a caller appends
 * freely and asks buf_check once. The bytes are always followed by a NUL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct buf {
    char *data; /* NULL until the first append; buf_text never is */
    size_t length;
    size_t capacity;
    bool failed;
};

void buf_free(struct buf *buf);
#define cleanup_buf __attribute__((cleanup(buf_free)))

void buf_append(struct buf *buf, const void *data, size_t length);
void buf_puts(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Returns room for `length` more bytes, or NULL. buf_grow then counts those that were filled. */
char *buf_reserve(struct buf *buf, size_t length);
void buf_grow(struct buf *buf, size_t length);

/* A buffer that holds an array. */
#define BUF_ITEMS(buf, type) ((type *)(void *)(buf)->data)
#define BUF_COUNT(buf, type) ((buf)->length / sizeof(type))
void buf_sort(struct buf *buf, size_t item_size, int (*compare)(const void *, const void *));
/* Returns the item of a sorted array that equals `key`, or NULL. */
void *buf_search(const struct buf *buf, const void *key, size_t item_size,
                 int (*compare)(const void *, const void *));

void buf_truncate(struct buf *buf, size_t length);
/* Drops bytes from the front. */
void buf_consume(struct buf *buf, size_t length);

const char *buf_text(const struct buf *buf);
int buf_check(const struct buf *buf, struct error *err);
