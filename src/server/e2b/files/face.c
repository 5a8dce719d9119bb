#include "server/e2b/e2b.h"

static bool claims(void *context, const struct http_call *call)
{
    (void)context, (void)call;
    return false;
}

const struct http_face e2b_files_face = {.claims = claims};
const struct http_face e2b_filesystem_face = {.claims = claims};
