#include <stdlib.h>

#include "guest/guest.h"

int guest_context(struct guest *guest, struct wire_stream *stream, json_t *request,
                  struct error *err)
{
    (void)guest, (void)stream, (void)request;
    return error_set(err, ERROR_INVALID, "not served yet");
}
