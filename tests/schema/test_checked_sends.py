"""A send that the receiver would refuse raises at the call, and ends nobody's game."""

import dataclasses
from typing import Annotated, Any

import msgspec
import pytest

import tickwire as tw
from tickwire.testing import Network


class Hp(msgspec.Struct):
    points: Annotated[int, msgspec.Meta(ge=0)]


class Aim(msgspec.Struct, array_like=True):
    pitch: float
    yaw: float


@dataclasses.dataclass
class Note:
    author: int
    body: Any


class Even(msgspec.Struct):
    number: int
    decoded = []

    def __post_init__(self):
        self.decoded.append(self.number)
        if self.number % 2:
            raise ValueError("it is odd")


GAME = tw.Schema("caves", messages=[Hp, Aim, Note, Even])


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("slip", "field"),
    [
        (Hp(100 / 2), "points"),
        (Hp(-1), "points"),
        (Hp(2**64), "points"),
        (Hp(object()), "points"),
        (Aim(0.0, None), "yaw"),
        (Note("me", 1), "author"),
        (Note(1, nested(100)), "body"),
        (Note(1, {"key": "\ud800"}), "body"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_a_servers_slip_raises_from_every_kind_of_send(world, slip, field):
    server, client, peer = world.pair(GAME)
    client.request(Hp(1))
    call = world.expect(server, tw.Requested).call
    group = server.group()
    group.add(peer)
    for send in (server.send, group.send, peer.send_unreliable, peer.request, call.reply):
        with pytest.raises(tw.InvalidMessage, match=rf"{type(slip).__name__}.*\$\.{field}"):
            send(slip)
    call.reply(Hp(2))
    server.send(Hp(3))
    assert world.expect(client, tw.RequestFinished).call.result() == Hp(2)
    assert world.receive(client, 1) == [Hp(3)]


def test_a_valid_message_that_is_too_deep_once_wrapped_is_refused_at_the_call(world):
    server, client, _ = world.pair(GAME, config=tw.Config(check_sends=False))
    client.send(Note(1, nested(99)))
    [note] = world.receive(server, 1)
    with pytest.raises(tw.InvalidMessage, match=r"nested.*body"):
        server.send(Note(0, note))


def test_the_setting_forces_the_check_on_or_off(world):
    server = world.listen(schema=GAME, config=tw.Config(check_sends=False))
    _, client, peer = world.join(server, schema=GAME, config=tw.Config(check_sends=True))
    with pytest.raises(tw.InvalidMessage, match="points"):
        client.send(Hp(0.5))
    assert peer.send(Hp(0.5)) == 1
    assert world.expect(client, tw.Disconnected).reason is tw.Reason.PROTOCOL_ERROR
    with pytest.raises(tw.ConfigError, match="check_sends"):
        tw.Config(check_sends="yes")


def test_a_broadcast_is_checked_once_and_by_the_types_own_rules(world):
    server = world.listen(schema=GAME)
    for _ in range(3):
        world.join(server, schema=GAME)
    message = Even(2)
    Even.decoded.clear()
    assert server.send(message) == 3
    assert Even.decoded == [2]
    message.number = 3
    with pytest.raises(tw.InvalidMessage, match=r"Even.*odd"):
        server.send(message)


def test_every_member_of_a_session_checks():
    net = Network()
    with (
        tw.host_session(GAME, network=net) as host,
        tw.join_session(host.code, GAME, network=net, wait=False) as guest,
    ):
        for _ in range(200):
            net.advance(0.01)
            host.poll()
            guest.poll()
        assert guest.connected
        for member in (host, guest):
            with pytest.raises(tw.InvalidMessage, match="points"):
                member.send(Hp(0.5))


STRICT = tw.Schema("strict", messages=[Hp], raw_bytes=False)


def test_without_raw_bytes_none_can_be_sent_but_a_request_can_still_fail(world):
    server, client, peer = world.pair(STRICT)
    for send in (client.send, client.request, server.send, peer.send_unreliable):
        for raw in (b"x", bytearray(1), memoryview(b"x")):
            with pytest.raises(tw.UnknownMessage, match="raw_bytes"):
                send(raw)
    client.request(Hp(1))
    world.expect(server, tw.Requested).call.fail("Not now.")
    with pytest.raises(tw.RequestError, match="Not now"):
        world.expect(client, tw.RequestFinished).call.result()
    assert STRICT.fingerprint != tw.Schema("strict", messages=[Hp]).fingerprint


def test_without_raw_bytes_a_peer_that_sends_some_is_disconnected(world):
    server, client, _ = world.pair(STRICT)
    client._core.codec.raw_bytes = True  # as a modified game could
    client.send(b"x")
    event = world.expect(server, tw.Disconnected)
    assert event.reason is tw.Reason.PROTOCOL_ERROR
    assert "raw bytes" in event.detail
    assert world.messages(server) == []
