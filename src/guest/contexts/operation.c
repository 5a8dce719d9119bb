/* The context operation: list, create, restart and delete. */
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "guest/checkpoint.h"
#include "guest/home.h"

static int list(struct guest *guest, json_t **reply, struct error *err)
{
    json_t *contexts = NULL;
    if (contexts_list(&guest->contexts, &contexts, err) < 0)
        return -1;
    *reply = json_pack("{s:o}", "contexts", contexts);
    return 0;
}

static int create(struct guest *guest, const json_t *request, json_t **reply, struct error *err)
{
    const char *cwd = json_get_text(request, "cwd");
    cleanup_close int home = home_open_as_user(err);
    cleanup_close int folder = openat(home, cwd, O_PATH | O_DIRECTORY | O_CLOEXEC);
    /* Only looking something up in it tells whether the user may enter it. */
    cleanup_close int inside = folder < 0 ? -1 : openat(folder, ".", O_PATH | O_CLOEXEC);
    if (inside < 0)
        return error_set(err, ERROR_INVALID, "cwd %.300s cannot be entered: %s", cwd,
                         strerrordesc_np(errno));
    return contexts_create(&guest->contexts, json_get_text(request, "language"), cwd, reply, err);
}

static int reset(struct guest *guest, const char *id, bool for_good, struct error *err)
{
    cleanup_json json_t *context = NULL;
    if (contexts_find(&guest->contexts, id, "", &context, err) < 0)
        return -1;
    struct kernel *kernel = &guest->kernels[json_get_integer(context, "kernel")];
    kernel->evictions++;
    SCOPED_LOCK(&kernel->mutex);
    kernel->evictions--;
    if (contexts_enter(&guest->contexts, context, kernel, err) < 0 ||
        checkpoint_forget(guest, kernel, err) < 0)
        return -1;
    if (for_good)
        contexts_remove(&guest->contexts, context);
    else
        contexts_reset(&guest->contexts, context);
    return 0;
}

int guest_context(struct guest *guest, struct wire_stream *stream, json_t *request,
                  struct error *err)
{
    const char *op = json_get_text(request, "op");
    json_t *reply = NULL;
    int result;
    if (strcmp(op, "list") == 0)
        result = list(guest, &reply, err);
    else if (strcmp(op, "create") == 0)
        result = create(guest, request, &reply, err);
    else if ((result =
                  reset(guest, json_get_text(request, "id"), strcmp(op, "delete") == 0, err)) == 0)
        reply = json_object();
    return result < 0 ? -1 : message_send_json(stream, MESSAGE_DONE, reply, NO_DEADLINE, err);
}
