/* Reading and classifying addresses and hosts. */
#include "egress/address.h"

#include <ctype.h>
#include <string.h>

#include "base/util.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyz-_"
#define LABEL_MAX_BYTES 63
#define MAPPED_BITS 96

#define FOUR(a, b, c, bits)                                  \
    {                                                        \
        {{[10] = 0xff, 0xff, a, b, c}}, MAPPED_BITS + (bits) \
    }

/* From IANA's registries of special-purpose addresses. The first that fits counts, so the public
 * ranges follow their exceptions. */
static const struct {
    struct range range;
    const char *kind;
} kinds[] = {
    {FOUR(0, 0, 0, 8), "an unspecified address"},
    {FOUR(10, 0, 0, 8), "a private address"},
    {FOUR(100, 64, 0, 10), "a carrier's private address"},
    {FOUR(127, 0, 0, 8), "a loopback address"},
    {FOUR(169, 254, 0, 16), "a link-local address"},
    {FOUR(172, 16, 0, 12), "a private address"},
    {FOUR(192, 0, 0, 24), "a reserved address"},
    {FOUR(192, 168, 0, 16), "a private address"},
    {FOUR(198, 18, 0, 15), "a reserved address"},
    {FOUR(224, 0, 0, 4), "a multicast address"},
    {FOUR(240, 0, 0, 4), "a reserved address"},
    {{{{[10] = 0xff, 0xff, 168, 63, 129, 16}}, 128}, "the address of Azure's host agent"},
    {FOUR(0, 0, 0, 0), NULL},
    {{{{0}}, 128}, "an unspecified address"},
    {{{{[15] = 1}}, 128}, "a loopback address"},
    {{{{0xfc}}, 7}, "a private address"},
    {{{{0xfe, 0x80}}, 10}, "a link-local address"},
    {{{{0xff}}, 8}, "a multicast address"},
    {{{{0x20, 0x01}}, 23}, "a reserved address"}, /* Teredo among them */
    {{{{0x20}}, 3}, NULL},
};

static struct address from_four(const void *four)
{
    struct address address = {{[10] = 0xff, 0xff}};
    memcpy(address.bytes + 12, four, 4);
    return address;
}

bool address_parse(const char *text, struct address *out)
{
    struct in_addr four;
    if (inet_pton(AF_INET, text, &four) != 1)
        return inet_pton(AF_INET6, text, out->bytes) == 1;
    *out = from_four(&four);
    return true;
}

bool address_is_four(const struct address *address)
{
    return range_has(&(struct range)FOUR(0, 0, 0, 0), address);
}

void address_format(const struct address *address, char text[INET6_ADDRSTRLEN])
{
    bool four = address_is_four(address);
    inet_ntop(four ? AF_INET : AF_INET6, address->bytes + (four ? 12 : 0), text, INET6_ADDRSTRLEN);
}

bool address_of_socket(const struct sockaddr *socket, struct address *out)
{
    const void *any = socket;
    if (socket->sa_family == AF_INET)
        *out = from_four(&((const struct sockaddr_in *)any)->sin_addr);
    else if (socket->sa_family == AF_INET6)
        memcpy(out->bytes, &((const struct sockaddr_in6 *)any)->sin6_addr, sizeof out->bytes);
    return socket->sa_family == AF_INET || socket->sa_family == AF_INET6;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out)
{
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&four.sin_addr, address->bytes + 12, sizeof four.sin_addr);
    memcpy(&six.sin6_addr, address->bytes, sizeof six.sin6_addr);
    bool is_four = address_is_four(address);
    socklen_t size = is_four ? sizeof four : sizeof six;
    memcpy(out, is_four ? (void *)&four : (void *)&six, size);
    return size;
}

struct address address_behind(const struct address *address)
{
    static const struct range nat64 = {{{0x00, 0x64, 0xff, 0x9b}}, 96};
    static const struct range six_to_four = {{{0x20, 0x02}}, 16};
    if (range_has(&nat64, address))
        return from_four(address->bytes + 12);
    return range_has(&six_to_four, address) ? from_four(address->bytes + 2) : *address;
}

/* -1 unless the whole text is a decimal number up to `most`. */
static long read_number(const char *text, long most)
{
    size_t digits = strspn(text, DIGITS);
    long number = digits && digits <= 5 && !text[digits] ? strtol(text, NULL, 10) : -1;
    return number <= most ? number : -1;
}

bool range_parse(const char *text, struct range *out)
{
    char base[INET6_ADDRSTRLEN] = "";
    size_t length = strcspn(text, "/");
    if (length >= sizeof base)
        return false;
    memcpy(base, text, length);
    long width = strchr(base, ':') ? 128 : 32;
    long bits = text[length] ? read_number(text + length + 1, width) : width;
    out->bits = (unsigned)(128 - width + bits);
    return bits >= 0 && address_parse(base, &out->base);
}

bool range_has(const struct range *range, const struct address *address)
{
    size_t whole = range->bits / 8;
    unsigned rest = range->bits % 8;
    return memcmp(range->base.bytes, address->bytes, whole) == 0 &&
           (!rest || (range->base.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

const char *address_kind(const struct address *address, unsigned *bits)
{
    struct address behind = address_behind(address);
    *bits = 128;
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (!range_has(&kinds[i].range, &behind))
            continue;
        if (memcmp(&behind, address, sizeof behind) == 0)
            *bits = kinds[i].range.bits;
        return kinds[i].kind;
    }
    return "a reserved address";
}

bool name_is_below(const char *name, const char *parent)
{
    size_t length = strlen(name);
    size_t tail = strlen(parent);
    return length > tail && name[length - tail - 1] == '.' &&
           strcmp(name + length - tail, parent) == 0;
}

static bool is_name(const char *label)
{
    for (size_t length;; label += length + 1) {
        length = strspn(label, NAME_CHARACTERS);
        if (!length || length > LABEL_MAX_BYTES || (label[length] && label[length] != '.'))
            return false;
        /* A resolver would read a name that ends in a number as an address. */
        if (!label[length])
            return strspn(label, DIGITS) < length && strncmp(label, "0x", 2) != 0;
    }
}

static bool read_host(char *host, struct target *out)
{
    size_t length = strlen(host);
    bool bracketed = *host == '[' && host[length - 1] == ']';
    if (bracketed || (length && host[length - 1] == '.'))
        host[--length] = '\0';
    out->is_address = address_parse(host + bracketed, &out->address);
    if (out->is_address) {
        address_format(&out->address, out->host);
        return bracketed == (strchr(host, ':') != NULL);
    }
    if (length >= sizeof out->host || !is_name(host))
        return false;
    memcpy(out->host, host, length + 1);
    return true;
}

int target_parse(const char *text, size_t length, uint16_t default_port, struct target *out,
                 struct error *err)
{
    char copy[HOST_NAME_SIZE + sizeof ".:65535"] = "";
    *out = (struct target){.port = default_port};
    for (size_t i = 0; length < sizeof copy && i < length; i++)
        copy[i] = (char)tolower((unsigned char)text[i]);
    char *colon = strrchr(copy, ':');
    if (colon && !strchr(colon, ']')) {
        long port = read_number(colon + 1, UINT16_MAX);
        if (port <= 0)
            return error_set(err, ERROR_INVALID, "a port is a number from 1 to 65535");
        out->port = (uint16_t)port;
        *colon = '\0';
    }
    if (!read_host(copy, out))
        return error_set(err, ERROR_INVALID,
                         "a host is a name in ASCII, or an address such as 192.0.2.1 or "
                         "[2001:db8::1]");
    return 0;
}
