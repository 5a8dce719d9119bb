/* Reading which sandbox a request names. */
#include "server/e2b/routing.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define HEX DIGITS "abcdefABCDEF"
#define ID_LENGTH (SANDBOX_ID_SIZE - 1)

static int read_port(const char *text, size_t length)
{
    long port = length <= 5 && strspn(text, DIGITS) == length ? strtol(text, NULL, 10) : 0;
    return port <= UINT16_MAX ? (int)port : 0;
}

static void read_id(struct e2b_target *target, const char *text, size_t length)
{
    for (size_t i = 0; length == ID_LENGTH && strspn(text, HEX) == length && i < length; i++)
        target->id[i] = (char)tolower((unsigned char)text[i]);
}

/* The host comes first. A page served from a sandbox's host can set the headers, and must not get
 * to choose another sandbox by them. */
struct e2b_target e2b_target_parse(const char *host, const char *id, const char *port)
{
    struct e2b_target target = {.named = true, .by_host = true};
    size_t digits = host ? strspn(host, DIGITS) : 0;
    if (digits && host[digits] == '-') {
        target.port = read_port(host, digits);
        read_id(&target, host + digits + 1, strcspn(host + digits + 1, ".:"));
        if (*target.id)
            return target;
    }

    target = (struct e2b_target){.named = id != NULL};
    if (id) {
        read_id(&target, id, strlen(id));
        target.port = port ? read_port(port, strlen(port)) : E2B_DAEMON_PORT;
    }
    return target;
}
