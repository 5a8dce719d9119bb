#include "server/api/api.h"

static bool claims(void *context, const struct http_call *call)
{
    (void)context, (void)call;
    return false;
}

const struct http_face mcp_face = {.claims = claims};
