/* Opening the service's listening sockets, and connecting to those of its peers. */
#pragma once

#include <netdb.h>
#include <stdint.h>

#include "base/buf.h"

/* Where this machine reaches a socket. */
struct http_address {
    char host[NI_MAXHOST]; /* in numbers */
    char port[NI_MAXSERV];
    bool exposed; /* other machines may reach it too */
};

/* `address` is HOST:PORT, [IPV6]:PORT, or a bare port on loopback. Returns the socket. */
int http_listen(const char *address, struct http_address *bound, struct error *err);

/* Returns a socket that does not block. ERROR_GONE means that nothing listens at `address`. */
int http_connect_to(const char *address, int64_t deadline_ms, struct error *err);

void http_address_url(const struct http_address *address, const char *scheme, struct buf *out);

/* A socket for the commands on this machine has an abstract name that nobody can guess and take
 * first. */
#define HTTP_LOCAL_NAME_SIZE (sizeof "berth-0123456789abcdef")
int http_local_name(char name[HTTP_LOCAL_NAME_SIZE], struct error *err);
int http_listen_locally(const char *name, struct error *err);
