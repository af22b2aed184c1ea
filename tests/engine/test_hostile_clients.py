"""A client that holds real keys misuses logins, goodbyes, and messages that are dear to read."""

import zlib

import msgspec
import pytest

import tickwire as tw
from proving_ground import CHUNK, PING, PLAIN, TYPED, Arena, wire
from support import MIB, numbered
from tickwire_transports import frames
from tickwire_transports.channels.message import CONTROL_LANE
from tickwire_transports.settings import RELIABLE, UNRELIABLE
from tickwire_transports.wire import BYTE, varint

REQUEST = 1
DECLARED = 5  # the number of a schema's first channel


def send_large(arena, rogue, lane, data, tag=0, number=0, before=0):
    """Ask for credit and send one message in fragments, as an honest peer would."""
    rogue.say(wire.frame(frames.WANT, lane, before + len(data) + 64))
    arena.step()
    for index, start in enumerate(range(0, len(data), 8000)):
        header = wire.frame(frames.FRAGMENT, lane, number, len(data), tag << 2, 8000, index)
        rogue.say(header + data[start : start + 8000])


def test_a_message_before_the_login_never_reaches_the_game(arena):
    for body in (
        wire.messages(UNRELIABLE, 0, [b"early"]),
        wire.frame(frames.WANT, RELIABLE, MIB),
        wire.fragment(CONTROL_LANE, 0, MIB, 0, CHUNK),
    ):
        rogue = arena.secured()
        rogue.say(body)
        assert arena.until(lambda r=rogue: r.close_reason, 0.2).reason is tw.Reason.PROTOCOL_ERROR
    assert (arena.flooded, arena.server.peers) == (0, [arena.peer])


def test_a_login_that_never_finishes_is_dropped_however_lively(transport):
    with Arena(transport, config=tw.Config(connect_timeout=1.0)) as arena:
        rogue = arena.secured()
        rogue.say(wire.fragment(CONTROL_LANE, 0, 4000, 0, CHUNK))
        arena.run(1.1, lambda: rogue.say(PING))
        assert rogue.close_reason.reason is tw.Reason.TIMEOUT
        assert arena.server.peers == [arena.peer]


def test_a_peer_with_an_absurd_size_limit_costs_the_others_no_broadcast(arena):
    rogue = arena.rogue(max_message_size=1)
    with pytest.raises(tw.MessageTooLarge, match="other end"):
        rogue.peer.send_reliable(bytes(100))
    assert arena.server.send_reliable(numbered(arena.last_tick())) == 1
    assert arena.expel(rogue, within=0.1) is tw.Reason.PROTOCOL_ERROR


class Order(msgspec.Struct):
    pass


def test_a_message_that_only_the_server_may_send_is_refused_from_a_client(transport):
    schema = tw.Schema("orders", messages=[tw.MessageType(Order, sender="server")])
    with Arena(transport, schema) as arena:
        for role in (0, REQUEST):
            rogue = arena.rogue()
            keyed = wire.frame(frames.MESSAGES, RELIABLE, 0, 1, 1, (TYPED | role) << 2 | 1, 0)
            rogue.say(keyed + b"\x80")
            assert arena.expel(rogue, within=0.1) is tw.Reason.PROTOCOL_ERROR
            arena.step()
            assert "Order message came from the client" in rogue.close_reason.detail
        assert arena.flooded == 0
        assert not arena.events(arena.server, tw.Requested)


def test_a_goodbye_cannot_steer_the_terminal(arena):
    rogue = arena.rogue()
    text = b"\x1b[2J\r\nforged\xff"
    rogue.say(BYTE[frames.GOODBYE] + b"\xff" + bytes(8) + varint(len(text)) + text)
    assert arena.expel(rogue, within=0.1) is tw.Reason.CLOSED_BY_PEER
    assert arena.events(arena.server, tw.Disconnected)[0].detail.isprintable()


def test_compression_cannot_multiply_what_one_poll_returns():
    channel = tw.Channel("packed", tw.Delivery.RELIABLE, pipeline=[tw.Compress()])
    with Arena("rudp", tw.Schema("bombs", channels=[channel])) as arena:
        rogue = arena.rogue()
        bomb = b"\1" + zlib.compress(bytes(4 * MIB), 9, -15)
        for number in range(12):
            rogue.say(wire.messages(DECLARED, number, [bomb]))
        arena.until(lambda: arena.flooded == 12)
        assert arena.largest_poll <= 4


def test_millions_of_empty_lists_are_refused_before_they_are_built():
    with Arena("rudp") as arena:
        rogue = arena.rogue()
        count = 6 * MIB
        send_large(arena, rogue, RELIABLE, b"\xdd" + count.to_bytes(4) + b"\x90" * count, PLAIN)
        assert arena.expel(rogue, within=1) is tw.Reason.PROTOCOL_ERROR


class Chat(msgspec.Struct):
    pass


def test_messages_held_for_their_rate_do_not_keep_a_departed_peer():
    schema = tw.Schema("chatty", messages=[tw.MessageType(Chat, max_rate=5)])
    with Arena("rudp", schema, frame=0.5) as arena:
        rogue = arena.rogue()
        rogue.say(wire.messages(RELIABLE, 0, [b"\x80"] * 1000, tag=TYPED))
        arena.step()
        rogue.say(wire.goodbye())
        assert arena.expel(rogue, within=65) is tw.Reason.CLOSED_BY_PEER
