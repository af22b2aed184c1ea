"""A client that knows only docs/protocol.md plays against a real server on loopback."""

import ast
import itertools
import random
import time
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

import plain_client
import pytest
from msgspec import Struct, msgpack
from plain_client import FIRST_NUMBER, Message, PlainClient, Untrusted, schema_fingerprint

import tickwire as tw

BY_HAND = tw.Config(background=False)
PLAIN = 4  # the tag of a plain value


class Table:
    """A server and one plain client, with the socket between them."""

    def __init__(self, server, client, socket):
        self.server, self.client, self.socket = server, client, socket
        self.events = []
        self.lose = lambda: False

    def until(self, done):
        deadline = time.monotonic() + 10
        while not (result := done()):
            assert time.monotonic() < deadline, (self.client.goodbye, self.events[-3:])
            for packet in self.client.transmit():
                if not self.lose():
                    self.socket.sendto(packet, self.server.address)
            self.events += self.server.poll(timeout=0.001)
            with suppress(BlockingIOError):
                while packet := self.socket.recv(9000):
                    if not self.lose():
                        self.client.receive(packet)
        return result

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def log_in(self):
        self.until(lambda: self.client.id and self.server.peers)
        return self.server.peers[0]


@pytest.fixture
def listen():
    with ExitStack() as stack:

        def make(schema=None, address="127.0.0.1:0", **options):
            server = tw.listen(address, schema, transports=["rudp"], config=BY_HAND, **options)
            stack.callback(server.close, linger=0)
            return server

        yield make


@pytest.fixture
def table(listen, udp):
    def make(server=None, **options):
        server = server or listen()
        return Table(server, PlainClient(**{"pin": server.fingerprint, **options}), udp())

    return make


def test_the_client_imports_nothing_of_tickwires():
    nodes = list(ast.walk(ast.parse(Path(plain_client.__file__).read_text(encoding="utf-8"))))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert "noise.connection" in names
    assert not [name for name in names if name.startswith("tickwire")]


def test_it_logs_in_and_says_goodbye(table, listen):
    game = table(listen(authenticate=lambda attempt: attempt.login["name"]), login={"name": "ada"})
    peer = game.log_in()
    assert (peer.user, peer.id) == ("ada", game.client.id)
    game.client.close("good game")
    assert game.until(lambda: game.client.goodbye)[0] == 0
    [gone] = game.until(lambda: game.seen(tw.Disconnected))
    assert (gone.reason, gone.detail) == (tw.Reason.CLOSED_BY_PEER, "good game")


@pytest.mark.parametrize("size", [0, 20, 9000])
def test_whole_and_fragmented_messages_cross_in_every_mode(table, size):
    game = table()
    peer = game.log_in()
    sent = {mode.name.lower(): random.Random(mode.value).randbytes(size) for mode in tw.Delivery}
    for lane, (channel, data) in enumerate(sent.items()):
        game.client.send(Message(lane, data))
        peer.send(data, channel=channel)
    game.until(lambda: len(game.client.inbox) == len(game.seen(tw.Received)) == 5)
    assert {event.channel: event.message for event in game.seen(tw.Received)} == sent
    lanes = [0, 129 if size > 4096 else 1, 2, 3, 4]
    arrived = {message.lane: message.data for message in game.client.inbox}
    assert arrived == dict(zip(lanes, sent.values(), strict=True))


def test_large_messages_cross_on_loans_through_loss_and_a_change_of_keys(table):
    game = table()
    turn = itertools.count()
    game.lose = lambda: next(turn) % 23 == 1
    peer = game.log_in()
    sent = [b"before", random.Random(1).randbytes(350_000), b"after"]  # more than either window
    for data in sent:
        game.client.send(Message(0, data))
        peer.send_reliable(data)
    game.until(lambda: len(game.client.inbox) == len(game.seen(tw.Received)) == 3)
    assert [message.data for message in game.client.inbox] == sent
    assert [event.message for event in game.seen(tw.Received)] == sent
    assert min(game.client.number, game.client.highest) > FIRST_NUMBER + 256


def test_receipts_come_back_in_both_directions(table):
    game = table()
    game.log_in().send_reliable(b"down", receipt="mine")
    game.client.send(Message(0, b"up", receipt=9))
    game.until(lambda: game.client.receipts and game.seen(tw.Delivered))
    assert game.client.receipts == {9: True}
    assert game.seen(tw.Delivered)[0].receipt == "mine"


def test_requests_are_answered_and_refused(table):
    game = table()
    game.log_in()
    for number, item in [(5, "rope"), (6, "moon")]:
        game.client.send(Message(0, msgpack.encode(item), PLAIN + 1, number))
    game.until(lambda: len(game.seen(tw.Requested)) == 2)
    rope, moon = game.seen(tw.Requested)
    assert (rope.message, moon.message) == ("rope", "moon")
    rope.call.reply(3)
    moon.call.fail("No.")
    game.until(lambda: len(game.client.inbox) == 2)
    assert game.client.inbox == [Message(0, b"\3", PLAIN + 2, 5), Message(0, b"No.", 3, 6)]


def test_declared_channels_are_fingerprinted_and_numbered_by_name(table, listen):
    channels = [
        tw.Channel("maps", tw.Delivery.RELIABLE, capacity=8, pipeline=[tw.Compress()]),
        tw.Channel("chat", tw.Delivery.RELIABLE_UNORDERED),
    ]
    parts = {
        "channel 'maps'": {"delivery": "RELIABLE", "capacity": "8", "pipeline": "Compress"},
        "channel 'chat'": {"delivery": "RELIABLE_UNORDERED", "capacity": "1024"},
    }
    server = listen(tw.Schema("caves", 2, channels=channels))
    game = table(server, schema=schema_fingerprint("caves", 2, parts))
    game.log_in()
    game.client.send(Message(6, b"\1" + zlib.compress(b"#" * 500, wbits=-15)))
    [event] = game.until(lambda: game.seen(tw.Received))
    assert (event.channel, event.message) == ("maps", b"#" * 500)


def test_declared_types_are_numbered_by_name(table, listen):
    class Sell(Struct):
        item: str

    class Buy(Struct):
        item: str

    schema = tw.Schema("caves", messages=[Sell, Buy])
    game = table(listen(schema), schema=schema.fingerprint)
    game.log_in()
    game.client.send(Message(0, msgpack.encode({"item": "rope"}), 3 * 4))
    assert game.until(lambda: game.seen(tw.Received))[0].message == Sell("rope")


def test_another_schema_is_welcomed_with_id_zero_and_the_outline(table, listen):
    game = table(listen(tw.Schema("caves", 2)))
    game.until(lambda: game.client.goodbye)
    assert game.client.id == 0
    assert msgpack.decode(game.client.outline) == [1, "caves", 2, {}, {}]


def test_a_refusal_carries_its_reason_code_and_text(table, listen):
    def refuse(attempt):
        raise tw.Reject("Banned.", code=-7)

    game = table(listen(authenticate=refuse))
    assert game.until(lambda: game.client.goodbye) == (10, -7, "Banned.")
    assert game.client.id is None


def test_another_identity_fails_the_pin(table):
    with pytest.raises(Untrusted):
        table(pin=tw.Identity.generate().fingerprint).log_in()


def test_a_crowded_server_lets_it_in_with_a_cookie(table, udp):
    game = table()
    crowd = udp()
    for _ in range(40):
        crowd.sendto(PlainClient("").transmit()[0], game.server.address)
    game.log_in()
    assert game.client.cookies


def test_the_server_follows_it_to_a_new_port(table, udp):
    game = table()
    peer = game.log_in()
    game.socket = udp()
    game.client.send(Message(0, b"moved"))
    game.until(lambda: peer.address == game.socket.getsockname())
    assert game.client.challenges


def test_a_restarted_server_resets_it(table, listen):
    identity = tw.Identity.generate()
    game = table(listen(identity=identity))
    game.log_in()
    game.server.close(linger=0)
    with suppress(BlockingIOError):
        while game.socket.recv(9000):
            pass  # the goodbye, which a crash would not have sent
    game.server = listen(address=game.server.address, identity=identity)
    game.client.send(Message(0, b"still there?"))
    assert game.until(lambda: game.client.was_reset)
