"""What a message may be on a connection with no schema."""

import pytest

import tickwire as tw
from support import KIB, MODES, noise

every_mode = pytest.mark.parametrize("mode", MODES, ids=str)

PLAIN_VALUES = [
    None,
    True,
    False,
    0,
    -(2**63),
    2**63 - 1,
    1.0,
    0.1,
    "",
    "héllo \U0001f3ae",
    [],
    {},
    {"at": [1.5, -2], "name": None, "items": [{"id": 7}]},
    b"",
    b"\xc0",  # None, if it were mistaken for an encoded value
    bytes(range(256)),
]


@every_mode
def test_bytes_and_plain_values_arrive_as_they_were_sent(world, mode):
    server, client, _ = world.pair()
    for value in PLAIN_VALUES:
        mode.send(client, value)
    arrived = world.receive(server, len(PLAIN_VALUES))
    assert sorted(map(repr, arrived)) == sorted(map(repr, PLAIN_VALUES))


def test_a_message_is_captured_at_the_call(world):
    server, client, _ = world.pair()
    small, large, state = bytearray(b"before"), bytearray(noise(20 * KIB)), {"hp": 10}
    for message in (small, memoryview(small)[1:4], memoryview(small)[::2], large, state):
        client.send_reliable(message)
    small[:], large[:], state["hp"] = b"after!", bytes(20 * KIB), 0
    arrived = world.receive(server, 5)
    assert arrived == [b"before", b"efo", b"bfr", noise(20 * KIB), {"hp": 10}]
    assert [type(message) for message in arrived] == [bytes, bytes, bytes, bytes, dict]


def test_what_cannot_be_encoded_is_refused_and_the_connection_lives(world):
    pair = world.pair()
    endless = []
    endless.append(endless)
    for message in (object(), print, {"inside": object()}, 2**200, "\ud800", endless):
        with pytest.raises(tw.UnknownMessage):
            pair.client.send_reliable(message)
    world.run(0.5)
    assert world.messages(pair.server) == []
    world.check_talks(pair)
