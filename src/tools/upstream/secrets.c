/* Masking credentials. */
#include "tools/upstream/secrets.h"

#include <string.h>

#include "base/json_scan.h"
#include "base/util.h"

#define PERHAPS_MIN_BYTES 6
#define SURELY_MIN_BYTES 16
#define BASE64_KEY_MIN_BYTES 32
#define ERROR_RESULT_MAX_BYTES MIB

#define DIGITS "0123456789"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define ALPHANUMERIC DIGITS CAPITALS "abcdefghijklmnopqrstuvwxyz"

bool secrets_name_is_telling(const char *name)
{
    static const char *const words[] = {"auth", "cookie", "credential", "key",
                                        "pass", "secret", "token"};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return false;
}

static bool has_only(const char *text, const char *characters)
{
    return !text[strspn(text, characters)];
}

/* One base64 key in 64 begins with a slash too. */
static bool is_path(const char *text, bool telling)
{
    return *text == '/' && !(telling && strlen(text) >= BASE64_KEY_MIN_BYTES &&
                             has_only(text, ALPHANUMERIC "+/=") && strpbrk(text, CAPITALS) &&
                             strpbrk(text, DIGITS "+="));
}

/* As in GIT_AUTHOR_EMAIL. A password may well hold an "@". */
static bool is_mail_address(const char *text)
{
    const char *at = strchr(text, '@');
    return at && strchr(at, '.') && has_only(at + 1, ALPHANUMERIC ".-");
}

static void add_text(json_t *secrets, const char *text, bool telling)
{
    size_t length = strlen(text);
    /* A path is what an error most needs to show. */
    if (length < PERHAPS_MIN_BYTES || is_path(text, telling))
        return;
    if (telling && length >= SURELY_MIN_BYTES && !strstr(text, "://") && !is_mail_address(text))
        json_object_set_new_nocheck(secrets, text, json_integer(SECRET_SURELY));
    else if (!json_object_get(secrets, text))
        json_object_set_new_nocheck(secrets, text, json_integer(SECRET_PERHAPS));
}

static void add_value(json_t *secrets, struct span value, bool telling)
{
    cleanup_buf struct buf plain = {0};
    buf_append(&plain, value.data, value.length);
    add_text(secrets, buf_text(&plain), telling);

    cleanup_buf struct buf quoted = {0};
    json_scan_escape(&quoted, value);
    if (quoted.failed)
        return;
    buf_truncate(&quoted, quoted.length - 1);
    add_text(secrets, quoted.data + 1, telling);
}

void secrets_add(json_t *secrets, const char *name, const char *value)
{
    bool telling = secrets_name_is_telling(name);
    const char *word = strrchr(value, ' '); /* as in "Bearer TOKEN" */
    add_value(secrets, span_of_text(value), telling);
    if (word && telling)
        add_value(secrets, span_of_text(word + 1), true);
    secrets_add_url(secrets, value);
}

void secrets_add_url(json_t *secrets, const char *text)
{
    const char *host = strstr(text, "://");
    if (!host)
        return;
    host += strlen("://");
    const char *at = memrchr(host, '@', strcspn(host, "/?"));
    const char *colon = at ? memchr(host, ':', (size_t)(at - host)) : NULL;
    const char *password = colon ? colon + 1 : host;
    if (at)
        add_value(secrets, (struct span){password, (size_t)(at - password)}, true);

    for (const char *field = strchr(host, '?'); field; field = strchr(field, '&')) {
        cleanup_free char *name = strndup(field + 1, strcspn(field + 1, "=&"));
        field += 1 + strcspn(field + 1, "=&");
        if (name && *field == '=')
            add_value(secrets, (struct span){field + 1, strcspn(field + 1, "&")},
                      secrets_name_is_telling(name));
    }
}

void secrets_mask(const json_t *secrets, enum secrecy secrecy, struct buf *text)
{
    const char *secret;
    json_t *level;
    json_object_foreach ((json_t *)secrets, secret, level) {
        if (!text->length || json_integer_value(level) > secrecy)
            continue;
        size_t length = strlen(secret);
        /* Asterisks in place of a number would break the JSON around it. */
        char mask = has_only(secret, DIGITS) ? '9' : '*';
        char *end = text->data + text->length;
        for (char *at = text->data; (at = memmem(at, (size_t)(end - at), secret, length));
             at += length)
            memset(at, mask, length);
    }
}

static bool is_error_result(const struct buf *result)
{
    struct span flag = json_scan_member(json_scan(span_of(result)), "isError");
    return json_scan_type(flag) == SCAN_BOOL && *flag.data == 't';
}

void secrets_mask_result(const json_t *secrets, struct buf *result)
{
    secrets_mask(secrets, SECRET_SURELY, result);
    if (!json_object_size(secrets) || result->length > ERROR_RESULT_MAX_BYTES ||
        !is_error_result(result))
        return;
    /* Only in its words: a short value may also be the name of one of the protocol's members. */
    struct span block;
    struct json_walk walk = json_walk_of(json_scan_member(span_of(result), "content"));
    while (json_walk_next(&walk, NULL, &block)) {
        struct span words = json_scan_member(block, "text");
        if (!words.length)
            continue;
        cleanup_buf struct buf masked = {0};
        buf_append(&masked, words.data, words.length);
        secrets_mask(secrets, SECRET_PERHAPS, &masked);
        /* It is no string any more if a match began inside an escape. */
        if (json_scan_type(json_scan(span_of(&masked))) == SCAN_STRING)
            memcpy(result->data + (words.data - result->data), masked.data, masked.length);
    }
}
