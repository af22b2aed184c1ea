"""tickwire's rigs: a `World` with its replicas, and a server that only sends 10 bytes."""

import socket
from functools import partial
from typing import Annotated

from msgspec import Struct

import tickwire as tw
from tickwire import sync, testing
from tickwire._schema.entities import FRAMES, VIEWS

from ..adapters import HOST
from .rig import Rig
from .trace import ANGLES, STEPS, TICK_RATE, Mismatch, Tick, Trace, views

DEGREES = 360 / ANGLES
TEN_BYTES = bytes(10)
SO_TIMESTAMPNS = 35  # Linux's; the socket module lacks it


class Monster(Struct):
    x: Annotated[float, sync.Smooth(step=1 / STEPS)]
    y: Annotated[float, sync.Smooth(step=1 / STEPS)]
    angle: Annotated[float, sync.Smooth(step=DEGREES, wrap=360)]
    health: int
    kind: int


GAME = tw.Schema("bench", entities=[Monster], tick_rate=TICK_RATE)


def _stop_timestamps(endpoint: tw.Server | tw.Client) -> None:
    """The real time that a datagram has waited would falsify round trips on a stepped clock."""
    for descriptor in endpoint._core.descriptors():
        with socket.fromfd(descriptor, socket.AF_INET, socket.SOCK_DGRAM) as sock:
            sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 0)


class _Endpoints(Rig):
    def __init__(
        self, schema: tw.Schema | None, clients: int, network: testing.Network | None
    ) -> None:
        # On real sockets there are no threads, so that all of the server's work is timed.
        config = tw.Config(background=network is not None, silence_timeout=None)
        home = network and network.host()
        self.server = tw.listen((home.ip if home else HOST, 0), schema, config=config, network=home)
        join = partial(tw.connect, self.server.invite(self.server.address[0]), schema, wait=False)
        self.clients = [
            join(config=config, network=network and network.host()) for _ in range(clients)
        ]
        for endpoint in [self.server, *self.clients]:
            _stop_timestamps(endpoint)

    def ready(self) -> bool:
        joined = len(self.server.peers) == len(self.clients)
        return joined and all(client.connected for client in self.clients)

    def serve(self) -> None:
        self.server.poll()

    def close(self) -> None:
        for endpoint in [*self.clients, self.server]:
            endpoint.close(linger=0)


class TenBytes(_Endpoints):
    """The least that a server can do for each client and tick."""

    def __init__(self, clients: int) -> None:
        super().__init__(None, clients, None)
        self._sent = 0
        self._received = [0] * clients

    def encode(self, tick: Tick) -> None:
        self._sent += 1
        for peer in self.server.peers:
            peer.send_unreliable(TEN_BYTES)

    def poll_clients(self) -> None:
        for index, client in enumerate(self.clients):
            self._received[index] += sum(type(event) is tw.Received for event in client.poll())

    def behind(self) -> int:
        return sum(count < self._sent for count in self._received)

    def verify(self) -> None:
        if self.behind():
            raise Mismatch("a client did not get all of its 10-byte messages")


class Synced(_Endpoints):
    def __init__(
        self, trace: Trace, scene: str, clients: int, network: testing.Network | None = None
    ) -> None:
        super().__init__(GAME, clients, network)
        self.world = sync.World(self.server)
        self.replicas = [sync.Replica(client) for client in self.clients]
        self._trace, self._views, self._zoned = trace, views(scene, clients), scene == "near"
        self._monsters: dict[int, Monster] = {}  # a world numbers them as the trace does
        for client in self.clients:  # no public figure counts a frame apart from its packet
            for channel in FRAMES, VIEWS:
                client._core.claim(channel, partial(self._count, client._core.readers[channel]))

    def _count(self, read, source, message, events) -> None:
        self.payload += len(message.data)
        read(source, message, events)

    def encode(self, tick: Tick) -> None:
        world, monsters, zoned = self.world, self._monsters, self._zoned
        if world.tick == 0:
            peers = {peer.id: peer for peer in self.server.peers}
            for client, cells in zip(self.clients, self._views, strict=True):
                world.show(peers[client.id], cells or ())
        for key, _ in tick.deaths:
            world.despawn(key)
            del monsters[key]
        for (key, x, y, angle, health, kind), cell in tick.spawns:
            monsters[key] = Monster(x / STEPS, y / STEPS, angle * DEGREES, health, kind)
            world.spawn(monsters[key], zone=cell if zoned else None)
        for key, x, y, angle in tick.moves:
            monster = monsters[key]
            monster.x, monster.y, monster.angle = x / STEPS, y / STEPS, angle * DEGREES
        for key, health in tick.hits:
            monsters[key].health = health
        for key, _, cell in tick.crossings if zoned else ():
            world.place(key, cell)
        world.commit()

    def poll_clients(self) -> None:
        for client in self.clients:
            client.poll()

    def behind(self) -> int:
        return sum(replica.tick < self.world.tick for replica in self.replicas)

    def verify(self) -> None:
        for replica, cells in zip(self.replicas, self._views, strict=True):
            held = [
                (key, each.x * STEPS, each.y * STEPS, each.angle / DEGREES, each.health, each.kind)
                for key, each in replica.of(Monster).items()
            ]
            self._trace.verify("tickwire", cells, held)
