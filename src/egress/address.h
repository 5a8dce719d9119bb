/* Addresses, ranges and hosts: reading them, and telling which are not the public internet's. No
 * I/O. */
#pragma once

#include <arpa/inet.h>
#include <stdbool.h>

#include "base/error.h"

#define HOST_NAME_SIZE 254

/* An IPv4 address is held in its IPv4-mapped form, so the two are the same address. */
struct address {
    uint8_t bytes[16];
};

struct range {
    struct address base;
    unsigned bits; /* of 128 */
};

/* Only the standard spellings. */
bool address_parse(const char *text, struct address *out);
void address_format(const struct address *address, char text[INET6_ADDRSTRLEN]);
bool address_is_four(const struct address *address);

/* Returns false for another family than IPv4 and IPv6. */
bool address_of_socket(const struct sockaddr *socket, struct address *out);
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *out);

/* The IPv4 address that a NAT64 or 6to4 address leads to. Any other is returned as it is. */
struct address address_behind(const struct address *address);

/* ADDRESS or ADDRESS/BITS. */
bool range_parse(const char *text, struct range *out);
bool range_has(const struct range *range, const struct address *address);

/* NULL for a public address. Otherwise what it is, such as "a private address"; *bits is then the
 * size of the whole range of that kind. */
const char *address_kind(const struct address *address, unsigned *bits);

/* Where a connection is to go. */
struct target {
    char host[HOST_NAME_SIZE]; /* lower case and with no last dot; or the address, spelt out */
    bool is_address;
    struct address address;
    uint16_t port;
};

/* Reads HOST or HOST:PORT, with an IPv6 address in brackets. A number that is not in the standard
 * spelling, such as 127.1 or 0x7f000001, is neither a name nor an address. */
int target_parse(const char *text, size_t length, uint16_t default_port, struct target *out,
                 struct error *err);

/* Whether `name` ends in a dot and `parent`. */
bool name_is_below(const char *name, const char *parent);
