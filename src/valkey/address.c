/* Reading SANDBOX_REDIS_URL. An error quotes no part of it, since any part may be the password. */
#include <ctype.h>

#include "base/percent.h"
#include "base/util.h"
#include "valkey/connection.h"

#define DEFAULT_PORT 6379

static int refuse(struct error *err, const char *why)
{
    return error_set(err, ERROR_INVALID,
                     "SANDBOX_REDIS_URL %s; write it as redis://USER:PASSWORD@HOST:PORT/DATABASE, "
                     "with %%XX for special characters in the password",
                     why);
}

/* Returns -1 unless digits follow. */
static int read_number(const char **text, long max)
{
    if (!isdigit((unsigned char)**text))
        return -1;
    char *end;
    long value = strtol(*text, &end, 10);
    *text = end;
    return value <= max ? (int)value : -1;
}

static int read_login(const char *text, size_t length, struct valkey_address *address,
                      struct error *err)
{
    /* A lone word is the password, as it is for valkey-cli. */
    const char *colon = memchr(text, ':', length);
    const char *password = colon ? colon + 1 : text;
    if (percent_decode(&address->user, text, colon ? (size_t)(colon - text) : 0, err) < 0 ||
        percent_decode(&address->password, password, (size_t)(text + length - password), err) < 0)
        return refuse(err, "has a broken percent-escape");
    return 0;
}

static int read_place(const char *text, struct valkey_address *address, struct error *err)
{
    bool bracketed = *text == '[';
    text += bracketed;
    size_t length = strcspn(text, bracketed ? "]" : ":/?# \t\r\n");
    if (length == 0 || (bracketed && text[length] != ']'))
        return refuse(err, "names no host");
    buf_append(&address->host, text, length);
    text += length + bracketed;

    if (*text == ':') {
        text++;
        address->port = read_number(&text, UINT16_MAX);
        if (address->port <= 0)
            return refuse(err, "has a port that is not from 1 to 65535");
    }
    if (*text == '/' && *++text)
        address->database = read_number(&text, INT32_MAX);
    if (address->database < 0 || *text)
        return refuse(err, "must end in the host, the port or the database's number");
    return buf_check(&address->host, err);
}

int valkey_address_parse(const char *url, struct valkey_address *address, struct error *err)
{
    *address = (struct valkey_address){.port = DEFAULT_PORT};
    address->tls = strncmp(url, "rediss://", strlen("rediss://")) == 0;
    if (!address->tls && strncmp(url, "redis://", strlen("redis://")) != 0)
        return refuse(err, url[0] ? "must start with redis:// or rediss://" : "is not set");
    const char *rest = strchr(url, '/') + 2;
    const char *at = strrchr(rest, '@');
    if (at && read_login(rest, (size_t)(at - rest), address, err) < 0)
        return -1;
    return read_place(at ? at + 1 : rest, address, err);
}

void valkey_address_free(struct valkey_address *address)
{
    buf_free(&address->user);
    buf_free(&address->password);
    buf_free(&address->host);
}
