/* Lets a test speak to a real guest.
 *
 *     guest_client pod FENCE     knocks at the door on loopback, with a secret of zeros
 *     guest_client reset FENCE   resets that pod first
 *     guest_client jail          makes a jail, by the SANDBOX_ variables
 *
 * Records on stdin and stdout are a type, a length (u32) and bytes. Type 0 asks for the stream's
 * next message, an operation's type opens a stream, and any other is sent on it. The first record
 * out is DONE once there is a channel. An error is a last record of type 0: its kind and its text.
 */
#include <netinet/in.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/util.h"
#include "controller/launch.h"
#include "guest/pod/pod.h"
#include "wire/door.h"
#include "wire/reset.h"

#define PATIENCE_MS 60000

static int64_t patience(void)
{
    return clock_now_ms() + PATIENCE_MS;
}

static int dial(void *fence, struct error *err)
{
    const struct sockaddr_in door = {
        .sin_family = AF_INET, .sin_port = htons(POD_PORT), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    cleanup_close int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *)&door, sizeof door) < 0)
        return error_errno(err, "connect");
    door_tune(fd);
    if (door_knock(fd, &(struct door_secret){{0}}, strtoull(fence, NULL, 10), patience(), err) < 0)
        return -1;
    return take_fd(&fd);
}

static int put(int type, const void *data, size_t length, struct error *err)
{
    uint8_t header[5] = {(uint8_t)type};
    frame_put_u32(header + 1, (uint32_t)length);
    if (io_write_all(STDOUT_FILENO, header, sizeof header, err) < 0)
        return -1;
    return io_write_all(STDOUT_FILENO, data, length, err);
}

static int relay(struct wire_channel *channel, struct error *err)
{
    cleanup_stream struct wire_stream *stream = NULL;
    cleanup_buf struct buf message = {0};
    uint8_t header[5];
    int result = put(MESSAGE_DONE, "", 0, err);
    while (result == 0 && io_read_exact(STDIN_FILENO, header, 5, NO_DEADLINE, err) == 0) {
        size_t length = frame_get_u32(header + 1);
        char *data = buf_reserve(&message, length + 1);
        if (!data || io_read_exact(STDIN_FILENO, data, length, patience(), err) < 0)
            return -1;
        if (!header[0]) {
            int type = wire_receive(stream, 16 * MIB, &message, patience(), err);
            result = type < 0 ? -1 : put(type, message.data, message.length, err);
            continue;
        }
        if (header[0] < MESSAGE_DONE) {
            wire_stream_close(&stream);
            result = wire_stream_open(channel, &stream, err);
        }
        if (result == 0)
            result = wire_send(stream, header[0], data, length, patience(), err);
    }
    return result;
}

static int make_jail(struct settings *settings, struct controller **controller, struct error *err)
{
    struct controller_report report;
    struct worker_address address;
    const struct worker_order order = {.name = "jail", .template = TEMPLATE_HOST, .image = ""};
    if (settings_load(settings, NULL, environ, err) < 0 ||
        controller_launch(settings, -1, controller, &report, err) < 0)
        return -1;
    return controller_create(*controller, &order, &address, err);
}

int main(int argc, char **argv)
{
    static struct settings settings;
    struct error err;
    struct controller *controller = NULL;
    struct wire_channel *channel = NULL;
    int fd = argc < 3                        ? make_jail(&settings, &controller, &err)
             : strcmp(argv[1], "reset") == 0 ? reset_worker(dial, argv[2], patience(), &err)
                                             : dial(argv[2], &err);
    bool failed = fd < 0 || wire_connect(fd, patience(), NULL, NULL, &channel, &err) < 0 ||
                  relay(channel, &err) < 0;
    if (failed) {
        char text[ERROR_MESSAGE_MAX + 32];
        snprintf(text, sizeof text, "%s: %s", err.kind == ERROR_DAMAGED ? "damaged" : "other",
                 err.message);
        put(0, text, strlen(text), &err);
    }
    wire_close(channel);
    controller_stop(controller);
    return failed;
}
