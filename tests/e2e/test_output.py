"""Output as it is made, its bounds, timeouts, and callers that go away."""

import http.client
import json
import re
import socket
from contextlib import closing

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from harness import wait_for
from running import next_of, quick_service, seeded, upload

MIB = 1 << 20
CUT = re.compile(r"\n?\[\.\.\. (\d+) bytes cut \(SANDBOX_CELL_OUTPUT_BYTES\) \.\.\.\]\n")
PRINT_THEN_HANG = {
    "bash": "echo a; sleep 999",
    "python": "import time\nprint('a')\ntime.sleep(999)",
    "javascript": "console.log('a'); for (;;);",
}
# Goes on only once the guest has read each piece, so that no two arrive together.
WRITE_IN_PIECES = """
import fcntl, os, sys, termios
for piece in sys.argv[1:]:
    os.write(1, bytes.fromhex(piece))
    while fcntl.ioctl(1, termios.FIONREAD, bytes(4)) != bytes(4):
        os.sched_yield()
"""


@pytest.fixture(scope="module")
def small(user):
    limits = {"SANDBOX_CELL_OUTPUT_BYTES": "1K", "SANDBOX_CELL_RESULT_BYTES": "1K"}
    with quick_service(user, **limits) as running:
        yield running


def timed_out(service, code, language, begun):
    """The reply of code that ran into its limit after it printed `begun`. A loaded machine may use
    up a short limit before the code starts, so the limit grows until that is not so."""
    for seconds in (0.5, 2, 8, 32):
        reply = service.run(code, language, timeout_seconds=seconds)
        if reply["stdout"].startswith(begun):
            break
    assert reply["status"] == "timeout", reply
    return reply


def hang_up_after_output(service, code, language):
    """Ends our sending, as Ctrl-C does, once the code has printed. Returns the events."""
    body = {"language": language, "code": code}
    headers = {"Accept": "application/x-ndjson"}
    with closing(service.send("POST", "/v1/run", body, headers)) as connection:
        events = map(json.loads, connection.getresponse())
        first = next_of(events, "stdout")
        connection.sock.shutdown(socket.SHUT_WR)
        return [first, *events]


def printed(events):
    return "".join(event["text"] for event in events if event["type"] == "stdout")


@seeded(25)
@example(pieces=[b"\xc3", b"\xa9"])
@example(pieces=[b"a\0b\xff\xfec", b"\xf0\x9f", b"\x98", b"\x80\xe2\x82"])
@given(pieces=st.lists(st.binary(max_size=5), max_size=8))
def test_any_bytes_in_any_pieces_read_as_python_decodes_them(service, pieces):
    with service.events(WRITE_IN_PIECES, args=[piece.hex() for piece in pieces]) as stream:
        events = list(stream)
    assert events[-1]["status"] == "ok"
    assert printed(events) == b"".join(pieces).decode(errors="replace")


def test_nul_and_invalid_utf8_leave_the_rest_of_the_text_intact(service):
    reply = service.run(r"printf 'a\0b\377é' | tee /dev/stderr", "bash")
    assert reply["stdout"] == reply["stderr"] == "a\0b\ufffdé"


@pytest.mark.parametrize("language", PRINT_THEN_HANG)
def test_output_arrives_while_the_code_runs_and_a_disconnect_frees_the_worker(service, language):
    with service.events(PRINT_THEN_HANG[language], language) as events:
        assert next_of(events, "stdout")["text"].startswith("a")
        assert service.pool()["leased"] == 1
    wait_for(lambda: service.pool()["leased"] == 0)


def test_a_caller_that_does_not_stream_also_frees_the_worker_by_leaving(service):
    with closing(service.send("POST", "/v1/run", {"language": "bash", "code": "sleep 999"})):
        wait_for(lambda: service.pool()["leased"] == 1)
    wait_for(lambda: service.pool()["leased"] == 0)


def test_events_keep_the_order_of_prints_and_results_and_end_in_one_done(service):
    with service.events("print('a', end=''); display(1); 2") as stream:
        events = [event for event in stream if event["type"] not in ("queued", "keepalive")]
    assert [(event["type"], event.get("text")) for event in events] == [
        ("stdout", "a"),
        ("result", "1"),
        ("result", "2"),
        ("done", None),
    ]
    assert events[-1]["status"] == "ok"


def test_one_line_of_5_mib_keeps_its_head_and_tail_and_marks_the_cut(service):
    reply = service.run(f"print('<' + 'x' * {5 * MIB - 3} + '>')")
    head, count, tail = CUT.split(reply["stdout"])
    assert head == "<".ljust(MIB * 3 // 4, "x") and tail == ">\n".rjust(MIB // 4, "x")
    assert int(count) == 4 * MIB and reply["truncated"]


def test_endless_output_is_bounded(service):
    reply = timed_out(service, "yes", "bash", "y\n" * 100_000)
    assert len(reply["stdout"]) < MIB + 100
    assert service.run("yes | head -c 200M; echo end", "bash")["stdout"].endswith("y\nend\n")


def test_output_of_exactly_the_limit_is_whole_and_each_stream_has_its_own(small):
    reply = small.run("printf %01024d 1; printf %01025d 2 >&2", "bash")
    assert reply["stdout"] == "1".zfill(1024)
    assert CUT.split(reply["stderr"]) == ["0" * 768, "1", "2".zfill(256)]
    assert small.run("printf %01024d 1", "bash")["truncated"] is False


@pytest.mark.parametrize("shift", range(4))
def test_a_cut_through_a_character_leaves_no_half_of_it(small, shift):
    text = "a" * shift + "😀" * 1000 + "z" * shift
    head, _, tail = CUT.split(small.output("cat f", "bash", put=[upload("f", text.encode())]))
    assert text.startswith(head) and text.endswith(tail)
    assert len(head.encode()) > 764 and len(tail.encode()) > 252


def test_a_result_past_the_limit_is_left_out_with_a_notice(small):
    reply = small.run("display('x' * 2000); 1")
    assert [one["text"] for one in reply["results"]] == ["1"]
    assert reply["truncated"] and "SANDBOX_CELL_RESULT_BYTES" in reply["notices"][0]


@pytest.mark.parametrize("language", PRINT_THEN_HANG)
def test_a_timeout_returns_the_output_so_far(service, language):
    reply = timed_out(service, PRINT_THEN_HANG[language], language, "a\n")
    assert reply["stdout"] == "a\n" and "exit_code" not in reply
    assert "timeout_seconds" in reply["error"]["value"]


def test_a_timeout_interrupts_first_and_says_where_the_code_was(service):
    code = "try:\n    print('a')\n    while True: pass\nfinally:\n    print('tidied')"
    reply = timed_out(service, code, "python", "a\ntidied\n")
    assert reply["stdout"] == "a\ntidied\n"
    assert '"<cell 1>", line' in reply["error"]["traceback"]


@pytest.mark.parametrize(
    "language, code",
    [
        ("bash", "trap '' INT TERM; echo a; sleep 999"),
        ("python", "import signal\nsignal.signal(2, signal.SIG_IGN)\nprint('a')\nsignal.pause()"),
    ],
)
def test_code_that_ignores_the_interrupt_is_killed(service, language, code):
    assert timed_out(service, code, language, "a\n")["stdout"] == "a\n"


def test_the_default_timeout_is_a_setting(user):
    with quick_service(user, SANDBOX_CELL_TIMEOUT_SECONDS=1) as service:
        reply = service.run("sleep 999", "bash")
    assert reply["status"] == "timeout" and "longer than 1 s" in reply["error"]["value"]


@pytest.mark.parametrize("language", PRINT_THEN_HANG)
def test_a_caller_that_stops_sending_interrupts_the_code_and_hears_the_end(service, language):
    done = hang_up_after_output(service, PRINT_THEN_HANG[language], language)[-1]
    assert (done["type"], done["status"], done["error"]["name"]) == ("done", "error", "Interrupted")


def test_a_stream_that_breaks_is_a_transport_error_and_has_no_done(account):
    with quick_service(account) as service:
        body = {"language": "bash", "code": "echo a; sleep 60"}
        headers = {"Accept": "application/x-ndjson"}
        with closing(service.send("POST", "/v1/run", body, headers)) as connection:
            response = connection.getresponse()
            next_of(map(json.loads, response), "stdout")
            service.kill()
            with pytest.raises((http.client.IncompleteRead, ConnectionError)) as broken:
                response.read()
    assert b"done" not in getattr(broken.value, "partial", b"")
