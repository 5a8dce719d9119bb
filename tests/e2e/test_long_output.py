"""Output past the default bound, which waits for a client that is behind."""

import json
import socket
from contextlib import closing

import pytest

from harness import wait_for
from running import next_of, quick_service

MIB = 1 << 20
ENDLESS = r"tr '\0' x < /dev/zero"


@pytest.fixture(scope="module")
def roomy(user):
    with quick_service(user, SANDBOX_CELL_OUTPUT_BYTES="1G") as running:
        yield running


def stdout_and_done(events):
    *earlier, done = events
    return "".join(event["text"] for event in earlier if event["type"] == "stdout"), done


def test_long_output_arrives_whole_and_in_order(roomy):
    with roomy.events("seq -f %099g 100000", "bash") as events:
        text, done = stdout_and_done(events)
    assert text == "".join(f"{number:099}\n" for number in range(1, 100_001))
    assert (done["status"], done["truncated"]) == ("ok", False)


def test_a_client_that_does_not_read_holds_the_output_back_but_not_the_timeout(roomy):
    with roomy.events(ENDLESS, "bash", timeout_seconds=2) as events:
        wait_for(lambda: roomy.pool()["leased"] == 0)
        text, done = stdout_and_done(events)
    assert done["status"] == "timeout" and len(text) < 64 * MIB


def test_a_client_that_does_not_read_can_still_interrupt(roomy):
    body = {"language": "bash", "code": ENDLESS, "timeout_seconds": 3600}
    headers = {"Accept": "application/x-ndjson"}
    with closing(roomy.send("POST", "/v1/run", body, headers)) as connection:
        events = map(json.loads, connection.getresponse())
        seen = 0
        while seen < 4 * MIB:
            seen += len(next_of(events, "stdout")["text"])
        # By the end of this cell the first one has filled every buffer, and is waiting.
        with roomy.events(f"{ENDLESS} | head -c 32M", "bash") as others:
            assert len(stdout_and_done(others)[0]) == 32 * MIB
        connection.sock.shutdown(socket.SHUT_WR)
        wait_for(lambda: roomy.pool()["leased"] == 0)
        assert stdout_and_done(events)[1]["error"]["name"] == "Interrupted"
