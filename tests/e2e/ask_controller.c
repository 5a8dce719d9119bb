/* Makes one call of controller/client.h to the shared controller, and prints its outcome as JSON:
 *
 *     ask_controller list | delete NAME | create NAME FENCE | dial NAME FENCE ADDRESS */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "controller/launch.h"
#include "http/client.h"
#include "wire/messages.h"

#define PATIENCE_MS 60000

static const char *const kinds[ERROR_KIND_COUNT] = {
    [ERROR_INVALID] = "invalid",   [ERROR_NOT_FOUND] = "not_found",     [ERROR_GONE] = "gone",
    [ERROR_CONFLICT] = "conflict", [ERROR_UNAVAILABLE] = "unavailable", [ERROR_LOST] = "lost",
    [ERROR_TIMEOUT] = "timeout",
};

/* Takes the socket, and tells how much a command printed: more than any buffer holds. */
static int converse(int socket, struct buf *out, struct error *err)
{
    int64_t deadline = clock_now_ms() + PATIENCE_MS;
    struct wire_channel *channel;
    if (socket < 0 || wire_connect(socket, deadline, NULL, NULL, &channel, err) < 0)
        return -1;
    struct wire_stream *stream = NULL;
    cleanup_buf struct buf message = {0};
    size_t printed = 0;
    int type = message_start(channel, MESSAGE_RUN,
                             json_pack("{s:s, s:s, s:i, s:i}", "language", "bash", "code",
                                       "yes | head -c 2000000", "timeout_ms", PATIENCE_MS,
                                       "output_bytes", 8000000),
                             &stream, deadline, err);
    while (type >= 0 && type != MESSAGE_DONE) {
        type = wire_receive(stream, 8 * MIB, &message, deadline, err);
        printed += type == MESSAGE_STDOUT ? message.length : 0;
    }
    wire_stream_close(&stream);
    wire_close(channel);
    buf_printf(out, "printed %zu", printed);
    return MIN(type, 0);
}

static int ask(struct controller *controller, const char *image, char **words, struct buf *out,
               struct error *err)
{
    struct worker_address address = {0};
    if (strcmp(words[0], "list") == 0)
        return controller_list(controller, out, err);
    if (strcmp(words[0], "delete") == 0)
        return controller_delete(controller, words[1], err);
    struct worker_order order = {words[1], TEMPLATE_HOST, image, strtoull(words[2], NULL, 10), 0};
    if (strcmp(words[0], "create") == 0)
        return converse(controller_create(controller, &order, &address, err), out, err);
    snprintf(address.text, sizeof address.text, "%s", words[3]);
    return converse(controller_dial(controller, order.name, &address, order.fence, err), out, err);
}

int main(int argc, char **argv)
{
    http_client_prepare();
    if (argc < 2)
        return 2;
    struct settings settings;
    struct controller *controller = NULL;
    struct error err;
    cleanup_buf struct buf out = {0};
    bool failed = settings_load(&settings, NULL, environ, &err) < 0 ||
                  controller_connect(&settings, &controller, &err) < 0 ||
                  ask(controller, settings.worker_image, argv + 1, &out, &err) < 0;
    controller_stop(controller);
    settings_free(&settings);

    cleanup_json json_t *outcome =
        failed ? json_pack("[s?, o]", kinds[err.kind], json_ctext(err.message))
               : json_pack("[s, o]", "ok", json_text(buf_text(&out), out.length));
    return json_dumpf(outcome, stdout, 0) < 0;
}
