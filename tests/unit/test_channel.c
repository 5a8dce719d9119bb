/* The service's end of a channel, with the test as a guest that may break the rules. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "wire/channel.h"
#include "wire/frame.h"

#define MESSAGE FRAME_FIRST_MESSAGE
#define PATIENCE_MS 60000

struct fixture {
    int guest;
    struct wire_channel *channel;
    struct wire_stream *streams[2]; /* numbers 1 and 2 */
    struct buf message;
    struct error err;
};

static const char zeros[FRAME_MAX_BYTES];

static int64_t deadline(void)
{
    return clock_now_ms() + PATIENCE_MS;
}

/* Failures are not checked: the service may rightly have hung up. */
static void guest_sends(int guest, struct frame_header header, const void *data)
{
    uint8_t bytes[FRAME_HEADER_BYTES];
    frame_encode(&header, bytes);
    send(guest, bytes, sizeof bytes, MSG_NOSIGNAL);
    send(guest, data, header.length, MSG_NOSIGNAL);
}

static int connect_to_version(struct fixture *f, uint32_t version)
{
    int ends[2];
    uint8_t bytes[4];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    f->guest = ends[0];
    frame_put_u32(bytes, version);
    guest_sends(f->guest, (struct frame_header){4, 0, FRAME_HELLO, 0}, bytes);
    return wire_connect(ends[1], deadline(), NULL, NULL, &f->channel, &f->err);
}

static int set_up(void **state)
{
    struct fixture *f = *state = calloc(1, sizeof *f);
    if (!f || connect_to_version(f, WIRE_VERSION) < 0 ||
        wire_stream_open(f->channel, &f->streams[0], &f->err) < 0)
        return -1;
    return wire_stream_open(f->channel, &f->streams[1], &f->err);
}

static int tear_down(void **state)
{
    cleanup_free struct fixture *f = *state;
    close_fd(&f->guest);
    wire_stream_close(&f->streams[0]);
    wire_stream_close(&f->streams[1]);
    wire_close(f->channel);
    buf_free(&f->message);
    return 0;
}

static int receive(struct fixture *f, int number, size_t limit)
{
    return wire_receive(f->streams[number - 1], limit, &f->message, deadline(), &f->err);
}

/* Asks stream 2, on which the guest has done no wrong. */
static void check_channel_lost(struct fixture *f, const char *why)
{
    assert_int_equal(receive(f, 2, KIB), -1);
    assert_int_equal(f->err.kind, ERROR_LOST);
    assert_non_null(strstr(f->err.message, why));
    assert_false(wire_alive(f->channel));
    assert_int_equal(wire_send(f->streams[1], MESSAGE, "", 0, deadline(), &f->err), -1);
}

static void messages_in_mingled_frames_reach_their_streams_whole(void **state)
{
    struct fixture *f = *state;
    guest_sends(f->guest, (struct frame_header){1, 1, MESSAGE, FRAME_MORE}, "a");
    guest_sends(f->guest, (struct frame_header){1, 2, MESSAGE + 1, 0}, "x");
    guest_sends(f->guest, (struct frame_header){1, 1, MESSAGE, 0}, "b");
    assert_int_equal(receive(f, 2, 1), MESSAGE + 1);
    assert_string_equal(buf_text(&f->message), "x");
    assert_int_equal(receive(f, 1, 2), MESSAGE);
    assert_string_equal(buf_text(&f->message), "ab");
}

static void a_stream_that_nobody_reads_holds_up_no_other(void **state)
{
    struct fixture *f = *state;
    for (int i = 0; i < STREAM_WINDOW / FRAME_MAX_BYTES; i++)
        guest_sends(f->guest, (struct frame_header){FRAME_MAX_BYTES - FRAME_COST, 1, MESSAGE, 0},
                    zeros);
    guest_sends(f->guest, (struct frame_header){0, 2, MESSAGE, 0}, "");
    assert_int_equal(receive(f, 2, 0), MESSAGE);
}

static void a_frame_that_crosses_our_close_is_dropped(void **state)
{
    struct fixture *f = *state;
    wire_stream_close(&f->streams[0]);
    guest_sends(f->guest, (struct frame_header){0, 1, MESSAGE, 0}, "");
    guest_sends(f->guest, (struct frame_header){0, 2, MESSAGE, 0}, "");
    assert_int_equal(receive(f, 2, 0), MESSAGE);
}

static void what_came_before_a_hang_up_is_read_but_half_a_message_is_not(void **state)
{
    struct fixture *f = *state;
    guest_sends(f->guest, (struct frame_header){1, 1, MESSAGE, 0}, "a");
    guest_sends(f->guest, (struct frame_header){1, 1, MESSAGE, FRAME_MORE}, "b");
    shutdown(f->guest, SHUT_WR);
    check_channel_lost(f, "");
    assert_int_equal(receive(f, 1, KIB), MESSAGE);
    assert_int_equal(receive(f, 1, KIB), -1);
}

static void silence_is_a_timeout_and_keeps_the_channel(void **state)
{
    struct fixture *f = *state;
    assert_int_equal(wire_receive(f->streams[0], KIB, &f->message, clock_now_ms(), &f->err), -1);
    assert_int_equal(f->err.kind, ERROR_TIMEOUT);
    assert_true(wire_alive(f->channel));
}

static void even_empty_frames_cannot_pass_the_window(void **state)
{
    struct fixture *f = *state;
    for (int i = 0; i <= STREAM_WINDOW / FRAME_COST; i++)
        guest_sends(f->guest, (struct frame_header){0, 1, MESSAGE, 0}, "");
    check_channel_lost(f, "window");
}

static void credit_for_nothing_loses_the_channel(void **state)
{
    struct fixture *f = *state;
    guest_sends(f->guest, (struct frame_header){4, 1, FRAME_CREDIT, 0}, "\1\0\0\0");
    check_channel_lost(f, "credit");
}

static void a_guest_cannot_open_a_stream(void **state)
{
    struct fixture *f = *state;
    guest_sends(f->guest, (struct frame_header){0, 3, FRAME_OPEN, 0}, "");
    check_channel_lost(f, "out of turn");
}

static void a_frame_for_a_stream_never_opened_loses_the_channel(void **state)
{
    struct fixture *f = *state;
    guest_sends(f->guest, (struct frame_header){0, 3, MESSAGE, 0}, "");
    check_channel_lost(f, "no stream");
}

static void a_frame_after_the_guests_close_loses_the_channel(void **state)
{
    struct fixture *f = *state;
    guest_sends(f->guest, (struct frame_header){0, 1, FRAME_CLOSE, 0}, "");
    guest_sends(f->guest, (struct frame_header){0, 1, MESSAGE, 0}, "");
    check_channel_lost(f, "had closed");
}

static void a_message_past_the_readers_limit_loses_the_channel(void **state)
{
    struct fixture *f = *state;
    guest_sends(f->guest, (struct frame_header){2, 1, MESSAGE, FRAME_MORE}, "ab");
    guest_sends(f->guest, (struct frame_header){2, 1, MESSAGE, 0}, "cd");
    assert_int_equal(receive(f, 1, 3), -1);
    check_channel_lost(f, "oversized");
}

static void a_message_that_changes_its_type_loses_the_channel(void **state)
{
    struct fixture *f = *state;
    guest_sends(f->guest, (struct frame_header){1, 1, MESSAGE, FRAME_MORE}, "a");
    guest_sends(f->guest, (struct frame_header){1, 1, MESSAGE + 1, 0}, "b");
    assert_int_equal(receive(f, 1, KIB), -1);
    check_channel_lost(f, "malformed");
}

static void a_guest_of_another_version_is_refused(void **state)
{
    (void)state;
    struct fixture other = {0};
    assert_int_equal(connect_to_version(&other, WIRE_VERSION + 1), -1);
    assert_non_null(strstr(other.err.message, "version"));
    close_fd(&other.guest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(messages_in_mingled_frames_reach_their_streams_whole,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_stream_that_nobody_reads_holds_up_no_other, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_frame_that_crosses_our_close_is_dropped, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(
            what_came_before_a_hang_up_is_read_but_half_a_message_is_not, set_up, tear_down),
        cmocka_unit_test_setup_teardown(silence_is_a_timeout_and_keeps_the_channel, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(even_empty_frames_cannot_pass_the_window, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(credit_for_nothing_loses_the_channel, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_guest_cannot_open_a_stream, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_frame_for_a_stream_never_opened_loses_the_channel, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_frame_after_the_guests_close_loses_the_channel, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_message_past_the_readers_limit_loses_the_channel, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_message_that_changes_its_type_loses_the_channel, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_guest_of_another_version_is_refused, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
