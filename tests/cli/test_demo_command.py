import os

import pytest
from cli_support import python, tickwire

import tickwire as tw
from tickwire import Delivery
from tickwire.cli.promises import Stream

pytestmark = pytest.mark.once


def test_the_demo_shows_every_mode_keeping_its_promise_even_in_ascii():
    narrow = {**os.environ, "PYTHONIOENCODING": "ascii", "COLUMNS": "80"}
    with python("-m", "tickwire", "demo", "--duration", "0.5s", env=narrow) as demo:
        out, err = demo.communicate()
    assert (demo.returncode, err) == (0, "")
    rows = [line.replace("|", " ").split() for line in out.splitlines() if line.endswith("kept")]
    assert [row[:2] for row in rows] == [[mode.name.lower(), "60"] for mode in Delivery] * 2
    assert "\\" not in out


def test_the_demo_fails_when_the_library_breaks_a_promise(monkeypatch):
    honest = tw.Server.poll
    copies = {"reliable": 2, "unreliable": 0}

    def faulty(server, timeout=0.0):
        events = honest(server, timeout)
        return [e for e in events for _ in range(copies.get(getattr(e, "channel", None), 1))]

    monkeypatch.setattr(tw.Server, "poll", faulty)
    result = tickwire("demo", "--duration", "0.25s", "--loss", "0", "--json")
    assert result.code == 1
    for transport in ("rudp", "quic"):
        assert [fault for fault in result.json["faults"] if fault.startswith(transport)] == [
            f"{transport}, reliable, client to server: 15 arrived again",
            f"{transport}, unreliable, client to server: nothing arrived",
        ]
        modes = result.json["transports"][transport]["modes"]
        assert [name for name in modes if not modes[name]["kept"]] == ["reliable", "unreliable"]


@pytest.mark.parametrize("mode", Delivery)
@pytest.mark.parametrize(
    ("arrivals", "tolerated_by"),
    [
        ([0, 1, 2], set(Delivery)),
        ([1, 0, 2], {Delivery.RELIABLE_UNORDERED, Delivery.UNRELIABLE}),
        ([0, 2], set(Delivery) - {Delivery.RELIABLE, Delivery.RELIABLE_UNORDERED}),
        ([0, 1], {Delivery.UNRELIABLE, Delivery.UNRELIABLE_SEQUENCED}),
        ([0, 1, 1, 2], set()),
        ([0, 1, 2, "damaged"], set()),
        ([], set()),
    ],
    ids=["perfect", "reordered", "gap", "newest lost", "repeated", "damaged", "silent"],
)
def test_the_referee_allows_exactly_what_the_mode_does(mode, arrivals, tolerated_by):
    stream = Stream(mode, 3)
    sent = {number: stream.next_message(0.0) for number in range(3)}
    for number in arrivals:
        stream.receive(sent.get(number, b"damaged"), 1.0)
    assert (not stream.faults()) == (mode in tolerated_by)
