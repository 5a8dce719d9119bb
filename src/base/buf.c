/* The growing byte buffer. */
#include "base/buf.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

char *buf_reserve(struct buf *buf, size_t length)
{
    if (buf->failed || length > SIZE_MAX / 4 - buf->length) {
        buf->failed = true;
        return NULL;
    }
    size_t needed = buf->length + length + 1;
    if (needed > buf->capacity) {
        size_t capacity = MAX(needed, MAX(buf->capacity * 2, 64));
        char *data = realloc(buf->data, capacity);
        if (!data) {
            buf->failed = true;
            return NULL;
        }
        data[buf->length] = '\0';
        buf->data = data;
        buf->capacity = capacity;
    }
    return buf->data + buf->length;
}

void buf_grow(struct buf *buf, size_t length)
{
    buf->length += length;
    buf->data[buf->length] = '\0';
}

void buf_append(struct buf *buf, const void *data, size_t length)
{
    char *room = length ? buf_reserve(buf, length) : NULL;
    if (room) {
        memcpy(room, data, length);
        buf_grow(buf, length);
    }
}

void buf_puts(struct buf *buf, const char *text)
{
    buf_append(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *fmt, ...)
{
    char *text = NULL;
    va_list args;
    va_start(args, fmt);
    int length = vasprintf(&text, fmt, args);
    va_end(args);
    if (length < 0) {
        buf->failed = true;
        return;
    }
    buf_append(buf, text, (size_t)length);
    free(text);
}

void buf_sort(struct buf *buf, size_t item_size, int (*compare)(const void *, const void *))
{
    if (buf->length)
        qsort(buf->data, buf->length / item_size, item_size, compare);
}

void *buf_search(const struct buf *buf, const void *key, size_t item_size,
                 int (*compare)(const void *, const void *))
{
    return buf->length ? bsearch(key, buf->data, buf->length / item_size, item_size, compare)
                       : NULL;
}

void buf_truncate(struct buf *buf, size_t length)
{
    if (length < buf->length) {
        buf->length = length;
        buf->data[length] = '\0';
    }
}

void buf_consume(struct buf *buf, size_t length)
{
    length = MIN(length, buf->length);
    if (length) {
        memmove(buf->data, buf->data + length, buf->length - length);
        buf_truncate(buf, buf->length - length);
    }
}

const char *buf_text(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

int buf_check(const struct buf *buf, struct error *err)
{
    return buf->failed ? error_no_memory(err) : 0;
}
