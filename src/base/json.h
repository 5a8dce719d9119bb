/* Reading and making JSON, on top of jansson. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

#define cleanup_json __attribute__((cleanup(json_decrefp)))

/* Parses an object, with or without a byte order mark. The caller owns *out. */
int json_parse_object(const void *data, size_t length, json_t **out, struct error *err);

/* The same for what a caller sends. A value takes up to eighty times its text in memory, so a limit
 * on bytes is not enough: more values than this are ERROR_TOO_LARGE, before any is made. */
#define JSON_REQUEST_MAX_VALUES 250000
int json_parse_request(const void *data, size_t length, json_t **out, struct error *err);

/* What to count against a limit before parsing: the text's length, or a sixteenth of the memory
 * that its tree would take if that is more. For "[{},{},...]" that is eighty times the length. */
size_t json_weight(const char *data, size_t length);

/* Appends compact JSON. A NULL value, from a failed constructor, fails the buffer. */
void json_append(struct buf *out, const json_t *value);

/* A string from any bytes: what is not UTF-8 becomes U+FFFD. */
json_t *json_text(const char *data, size_t length);
json_t *json_ctext(const char *text);

/* Readers for the fields of an object. An absent or null field leaves *out alone and returns 0,
 * a good one returns 1, and any other is ERROR_INVALID with the field's name. Results are
 * borrowed from the object. */
int json_field(const json_t *object, const char *name, json_type type, json_t **out,
               struct error *err);
/* Refuses a string that holds a NUL. */
int json_field_string(const json_t *object, const char *name, const char **out, struct error *err);
int json_field_bool(const json_t *object, const char *name, bool *out, struct error *err);
int json_field_integer(const json_t *object, const char *name, int64_t min, int64_t max,
                       int64_t *out, struct error *err);
int json_field_number(const json_t *object, const char *name, double min, double max, double *out,
                      struct error *err);

/* The value as a C string, or NULL if it is not a string or holds a NUL. */
const char *json_c_string(const json_t *value);

/* For objects that we made ourselves, or only show: 0 or "" if the field is not of that type. */
int64_t json_get_integer(const json_t *object, const char *name);
const char *json_get_text(const json_t *object, const char *name);

/* Appends formatted text to an array. */
void json_push_text(json_t *array, const char *fmt, ...) PRINTF_LIKE(2, 3);

/* Refuses a field that is not in the NULL-terminated list, and lists the known ones. */
int json_only_fields(const json_t *object, const char *const known[], struct error *err);
