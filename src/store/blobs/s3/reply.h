/* One HTTP exchange with an object store or an identity endpoint, and reading their flat XML. */
#pragma once

#include "http/client.h"

struct s3_reply {
    int status;
    size_t limit; /* on the body of a success; past it the exchange is ERROR_TOO_LARGE */
    struct buf body;
};

/* Fills in the request's callbacks. The caller frees reply->body. */
int s3_exchange(struct http_client *client, struct http_request request, struct s3_reply *reply,
                struct error *err);

/* Replaces `out` with the text of the first element `name` in `xml`, and returns what follows it.
 * If there is none, it empties `out` and returns NULL. */
const char *s3_xml_text(const char *xml, const char *name, struct buf *out);
