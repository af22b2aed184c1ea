"""Targets for state sync: what a host sends a replica, and what a replica sends a host."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, NamedTuple

import msgspec
from tools.fuzz.target import Target, check_text, script, steps_of

import tickwire as tw
from tickwire import sync
from tickwire._schema.entities import FRAMES, INPUTS, MESSAGES, VIEWS
from tickwire.sync._parity import Protector
from tickwire.testing import Network
from tickwire_transports import NO_KEY, Connection, Message

_CHANNELS = (FRAMES, VIEWS, MESSAGES, INPUTS)


class Ship(msgspec.Struct):
    x: Annotated[float, sync.Smooth(step=0.25)] = 0.0
    angle: Annotated[float, sync.Smooth(wrap=360)] = 0.0
    hp: Annotated[int, msgspec.Meta(ge=0, le=100), sync.Smooth()] = 100
    ammo: Annotated[int, sync.OwnerOnly] = 9


@dataclasses.dataclass
class Chest:
    items: dict[int, list[str]]
    open: bool = False


class Move(msgspec.Struct, array_like=True):
    dx: Annotated[float, msgspec.Meta(ge=-1, le=1)]
    aim: tuple[float, float] = (0.0, 0.0)


_SCHEMA = tw.Schema("fuzz", entities=[Ship, Chest], input=Move)
_CONFIG = tw.Config(background=False)


def inject(peer: tw.Peer, channel: str, data: bytes, key: int = NO_KEY) -> None:
    """Send `peer` any bytes on one of state sync's channels."""
    number = peer._core.codec.names.index(channel)
    peer._remote.connection.try_send(Message(number, data, 0, key, 0), False)


def _steer(ship: Any, move: Move) -> None:
    if isinstance(ship, Ship):
        ship.x += move.dx


class _Game(NamedTuple):
    network: Network
    server: tw.Server
    client: tw.Client
    peer: tw.Peer
    world: sync.World
    replica: sync.Replica

    def turn(self) -> None:
        self.network.advance(0.04)
        for _ in self.world.ticks():
            taken = list(self.world.inputs())
            assert len(taken) <= 2
            for peer, move in taken:
                _steer(self.world[1], move)
                self.world.seen_by(peer).of(Ship)
        for event in [*self.server.poll(), *self.client.poll()]:
            if isinstance(event, tw.Disconnected):
                check_text(event.detail)
        for ship in [*self.replica.of(Ship).values(), *self.replica.smooth(Ship).values()]:
            assert isinstance(ship.x, float)
        assert all(0 <= ship.hp <= 100 for ship in self.replica.of(Ship).values())
        self.replica.smooth(Chest)


@contextmanager
def _game() -> Iterator[_Game]:
    network = Network()
    server = tw.listen(":1", _SCHEMA, transports=["rudp"], config=_CONFIG, network=network)
    client = server.connect_local()
    server.poll()
    client.poll()
    world, replica = sync.World(server), sync.Replica(client, predict=_steer)
    (peer,) = server.peers
    world.spawn(Ship(), owner=peer)
    world.spawn(Chest({1: ["key"]}))
    world.show(peer)
    yield _Game(network, server, client, peer, world, replica)
    for endpoint in (client, server):
        endpoint.close(linger=0)
        endpoint.poll()
        assert endpoint._core.endpoint.receive_buffer_used() == 0, "buffers were not returned"


def _run(data: bytes, to_host: bool) -> None:
    """Each step is a channel, a message's key, and its bytes."""
    with _game() as game:
        game.turn()
        for step in steps_of(data):
            receiver = game.client.server if to_host else game.peer
            if receiver.connected:
                inject(receiver, _CHANNELS[step[0] % 4], step[2:], sum(step[1:2]))
            game.turn()
            if not to_host:
                game.replica.input(Move(1.0))


def _seeds(to_host: bool) -> list[bytes]:
    """What an honest game sends, and a message."""
    steps = [bytes([_CHANNELS.index(MESSAGES), 2]) + b"boom"]
    with _game() as game:
        readers = (game.server if to_host else game.client)._core.readers
        originals = dict(readers)

        def record(source: Connection, message: Message, events: list[Any]) -> None:
            name = game.client._core.codec.names[message.channel]
            steps.append(bytes([_CHANNELS.index(name), 0]) + message.data)
            originals[name](source, message, events)

        readers.update(dict.fromkeys(readers, record))
        for number in range(4):
            game.turn()
            game.replica.input(Move(0.5, (1.0, number)))
            game.world[2].items[number] = ["gem"]
            game.world[1].angle += 0.1
            newest = game.world.spawn(Ship(3.0))
            if number:
                game.world.despawn(newest - 1)
    return [script(*steps), *steps, *([] if to_host else [script(*_with_parity(steps))])]


def _with_parity(steps: list[bytes]) -> Iterator[bytes]:
    """Each frame is sent as parity alone, as if its shard were lost."""
    protector = Protector()
    for step in steps:
        if _CHANNELS[step[0]] == FRAMES and step[2:]:
            protector.cut(step[2:], 1.0)
            yield from (step[:2] + message for message in protector.take_parity())
        else:
            yield step


TARGETS = {
    "sync-frames": Target(lambda data: _run(data, False), lambda: _seeds(False), 2),
    "sync-inputs": Target(lambda data: _run(data, True), lambda: _seeds(True)),
}
