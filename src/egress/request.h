/* What a sandbox asks of the proxy, and the heads that go on in both directions. No I/O. */
#pragma once

#include "egress/address.h"
#include "http/syntax.h"

struct proxy_request {
    struct target target;
    bool is_tunnel;
    bool expects_continue;
    const char *method, *version;
    const char *authority; /* not ended by a NUL, as `path` follows it */
    const char *path;
    struct reply_head head; /* has no status */
};

/* `lines` are as for syntax_read_head. What is malformed, or could be read in two ways, is
 * ERROR_INVALID. */
int request_read(struct buf *lines, struct proxy_request *out, struct error *err);

/* Both say that the connection ends with this exchange. */
void request_write_head(const struct proxy_request *request, struct buf *out);
void reply_write_head(const char *status_line, const struct reply_head *head, struct buf *out);
