"""The baseline: each tick, all that a client sees as one msgspec message over ENet."""

from collections import defaultdict

from msgspec import Raw, Struct, msgpack

from ..adapters import Options, enet
from .rig import Rig
from .trace import Tick, Trace, views


class Monster(Struct, array_like=True, gc=False):
    id: int
    x: int
    y: int
    angle: int
    health: int
    kind: int


class Snapshots(Rig):
    def __init__(self, trace: Trace, scene: str, clients: int) -> None:
        options = Options("sync", clients)
        self._server = enet.Server(options)
        self._clients = [enet.Client(options, self._server.port, "") for _ in range(clients)]
        self._trace, self._views, self._zoned = trace, views(scene, clients), scene == "near"
        self._monsters: dict[int, Monster] = {}
        self._cells: defaultdict[int, dict[int, Monster]] = defaultdict(dict)
        self._encode = msgpack.Encoder().encode
        self._senders = []
        self._made = [b""] * clients
        self._unsent = False
        self._received = [b""] * clients

    def ready(self) -> bool:
        peers = {peer.address.port: peer for peer in self._server.peers}
        if len(peers) < len(self._clients):
            return False
        self._senders = [self._server.sender(peers[each.port], False) for each in self._clients]
        return True

    def encode(self, tick: Tick) -> None:
        monsters, cells = self._monsters, self._cells
        for key, cell in tick.deaths:
            del monsters[key], cells[cell][key]
        for entity, cell in tick.spawns:
            monsters[entity.id] = cells[cell][entity.id] = Monster(*entity)
        for key, x, y, angle in tick.moves:
            monster = monsters[key]
            monster.x, monster.y, monster.angle = x, y, angle
        for key, health in tick.hits:
            monsters[key].health = health
        for key, old, new in tick.crossings:
            cells[new][key] = cells[old].pop(key)
        if self._zoned:
            parts = {
                cell: Raw(self._encode(list(inside.values()))) for cell, inside in cells.items()
            }
            self._made = [
                self._encode([parts[cell] for cell in view if cell in parts])
                for view in self._views
            ]
        else:
            self._made = [self._encode([list(monsters.values())])] * len(self._views)
        self._unsent = True

    def serve(self) -> None:
        if self._unsent:
            self._unsent = False
            for send, snapshot in zip(self._senders, self._made, strict=True):
                send((snapshot,))
            self._server.flush()
        self._server.poll(0)

    def poll_clients(self) -> None:
        for index, client in enumerate(self._clients):
            for snapshot in client.poll(0):
                self.payload += len(snapshot)
                self._received[index] = snapshot

    def behind(self) -> int:
        return sum(got != made for got, made in zip(self._received, self._made, strict=True))

    def verify(self) -> None:
        for snapshot, cells in zip(self._received, self._views, strict=True):
            held = [each for part in msgpack.decode(snapshot) for each in part]
            self._trace.verify("the snapshots", cells, held)

    def close(self) -> None:
        self._senders.clear()  # a peer must not outlive its host, which closes when it is freed
