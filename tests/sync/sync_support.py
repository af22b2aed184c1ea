"""A small game, and a table of players on a simulated network."""

from dataclasses import dataclass, field
from typing import Annotated

from msgspec import Meta, Struct

import tickwire as tw
from tickwire import sync


class Ship(Struct):
    x: Annotated[float, sync.Smooth(step=1 / 16)] = 0.0
    angle: Annotated[float, sync.Smooth(wrap=360)] = 0.0
    hp: Annotated[int, Meta(ge=0)] = 100
    ammo: Annotated[int, sync.OwnerOnly] = 9


@dataclass
class Chest:
    name: str = ""
    rows: list[list[int]] = field(default_factory=list)
    locked: bool = False
    code: Annotated[str, sync.OwnerOnly] = "?"


class Move(Struct):
    dx: Annotated[int, Meta(ge=-1, le=1)] = 0
    aim: float = 0.0


class Boom(Struct):
    id: int


def steer(ship, move):
    ship.x += 5 * move.dx


GAME = tw.Schema("caves", messages=[Boom], entities=[Ship, Chest], input=Move, tick_rate=30)


@dataclass
class Player:
    client: object
    peer: object
    replica: object


class Table:
    """A server with a world. Each frame runs its ticks, and `on_tick` in each."""

    def __init__(self, loop, schema=GAME, listen=None, **options):
        self.loop = loop
        self.schema = schema
        self.server = loop.listen(schema=schema, **listen or {})
        self.world = sync.World(self.server, **options)
        self.on_tick = lambda: None

    def join(self, zones=(), schema=None, connect=None, **options):
        pair = self.loop.join(self.server, schema=schema or self.schema, **connect or {})
        if zones is not None:
            self.world.show(pair.peer, zones)
        return Player(pair.client, pair.peer, sync.Replica(pair.client, **options))

    def run(self, seconds, each_frame=lambda: None):
        def frame():
            for _ in self.world.ticks():
                self.on_tick()
            each_frame()

        self.loop.run(seconds, frame)

    def steer_all(self):
        for peer, move in self.world.inputs():
            steer(self.world[peer.user], move)


def contents(holder, classes=(Ship, Chest)):
    return {key: entity for cls in classes for key, entity in holder.of(cls).items()}


def tap(endpoint):
    """The decrypted messages that reach the endpoint's replica, as `(channel, bytes)`."""
    heard = []

    def listen(name, reader):
        def read(source, message, events):
            heard.append((name, message.data))
            reader(source, message, events)

        return read

    readers = endpoint._core.readers
    readers.update({name: listen(name, reader) for name, reader in readers.items()})
    return heard


def open_member(loop, host=None, schema=GAME, **options):
    """Host a session, or join `host`'s."""
    machine = loop.net.host()
    options |= {"rendezvous": loop.net.rendezvous(), "network": machine}
    if host is None:
        session = tw.host_session(schema, **options)
    else:
        session = tw.join_session(host.code, schema, **options)
    loop.hosts[session] = machine
    return loop.add(session)
