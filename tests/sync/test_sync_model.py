"""Random play over bad links: after every poll, each replica equals the commit that it names."""

import copy
import dataclasses
import math
import random

import msgspec
import pytest
from sync_support import GAME, Boom, Chest, Ship, contents, open_member

import tickwire as tw
from support import World
from tickwire import sync

BAD = tw.Link(latency=0.04, jitter=0.02, loss=0.1, duplicate=0.02, reorder=0.05)
ZONES = [None, "cave", ("cell", 1), 7]
LONG = [pytest.mark.slow, pytest.mark.once]


def as_others_see(entity):
    if isinstance(entity, Chest):
        return dataclasses.replace(entity, code="?")
    return msgspec.structs.replace(entity, x=math.floor(entity.x * 16 + 0.5) / 16, ammo=9)


class Model(World):
    """The game, what each commit should look like to each player, and the check after each poll."""

    def __init__(self, transport, seed):
        super().__init__(transport, tw.Link(latency=0.02), seed=seed, frame=0.025)
        self.random = random.Random(seed)
        self.host = self.world = None
        self.replicas = {}
        self.zone, self.owner, self.shown = {}, {}, {}
        self.commits = {0: ({}, {}, {}, {})}
        self.spawned, self.ticks, self.booms = {}, {}, {}
        self.sent = {}  # the tick that each message must wait for
        self.used_ids = set()
        self.checked = 0

    def watch(self, endpoint):
        self.replicas[endpoint] = sync.Replica(endpoint)
        self.spawned[endpoint], self.ticks[endpoint], self.booms[endpoint] = {}, 0, -1

    def expected(self, tick, seat):
        entities, zone, owner, shown = self.commits[tick]
        if seat not in shown:
            return {}, None
        own = [key for key in entities if owner[key] == seat]
        seen = {k: as_others_see(e) for k, e in entities.items() if zone[k] in (None, *shown[seat])}
        return seen | {key: entities[key] for key in own}, min(own, default=None)

    def poll(self, endpoint, timeout=0.0):
        events = super().poll(endpoint, timeout)
        if endpoint in self.replicas:
            self.check(endpoint, self.replicas[endpoint], events)
            if any(isinstance(each, tw.HostChanged) for each in events) and endpoint.is_host:
                self.take_over(endpoint)
        return events

    def check(self, endpoint, replica, events):
        spawned = self.spawned[endpoint]
        for event in events:
            match event:
                case sync.Spawned(key, entity):
                    assert key not in spawned
                    spawned[key] = entity
                case sync.Despawned(key, entity):
                    assert spawned.pop(key) is entity
                case tw.Received(_, Boom(number)):
                    assert replica.tick >= self.sent[number]
                    assert number > self.booms[endpoint]
                    self.booms[endpoint] = number
        assert replica.tick >= self.ticks[endpoint]
        self.checked += replica.tick > self.ticks[endpoint]
        self.ticks[endpoint] = replica.tick
        assert (contents(replica), replica.mine) == self.expected(replica.tick, endpoint.id)
        assert spawned == contents(replica)
        replica.smooth(Ship)

    def take_over(self, session):
        replica = self.replicas[session]
        before, _, owner, _ = self.commits[replica.tick]
        self.host, self.world = session, sync.World(session, resume=replica)
        assert contents(self.world) == contents(replica)
        assert self.world.tick >= max(self.commits)
        kept = contents(self.world)
        whole = kept.keys() == before.keys() and all(owner[key] == session.id for key in kept)
        assert self.world.complete == whole
        self.owner = {key: owner[key] for key in kept}
        self.zone, self.shown = dict.fromkeys(kept), {}

    def players(self):
        return self.host.peers + ([self.host.me] if isinstance(self.host, tw.Session) else [])

    def play(self, seconds, changes=True):
        def frame():
            for tick in self.world.ticks() if self.host in self.polled else ():
                for _ in range(self.random.choice([0, 0, 1, 3, 8]) if changes else 0):
                    self.change()
                state = contents(self.world), self.zone, self.owner, self.shown
                self.commits[tick] = copy.deepcopy(state)

        self.run(seconds, frame)

    def change(self):
        pick, world = self.random.choice, self.world
        peer, zone = pick([None, *self.players()]), pick(ZONES)
        action = self.random.random()
        key = pick(list(self.zone)) if self.zone else None
        if key is None or (action < 0.12 and len(self.zone) < 12):
            key = world.spawn(pick([Ship, Chest])(), owner=peer, zone=zone)
            assert key not in self.used_ids
            self.used_ids.add(key)
            self.zone[key], self.owner[key] = zone, peer and peer.id
        elif action < 0.17:
            world.despawn(key)
            del self.zone[key], self.owner[key]
        elif action < 0.27:
            world.place(key, zone)
            self.zone[key] = zone
        elif action < 0.33:
            world.give(key, peer)
            self.owner[key] = peer and peer.id
        elif action < 0.41 and peer:
            self.shown[peer.id] = self.random.sample(ZONES, pick(range(5)))
            world.show(peer, self.shown[peer.id])
        elif action < 0.42 and peer:
            world.hide(peer)
            self.shown.pop(peer.id, None)
        elif action < 0.45:
            self.sent[len(self.sent)] = world.tick + 1
            world.send(Boom(len(self.sent) - 1))
        elif action < 0.47:
            world.teleport(key)
        else:
            self.mutate(world[key])

    def mutate(self, entity):
        pick, action = self.random.choice, self.random.randrange(4)
        if isinstance(entity, Ship):
            name = ["x", "angle", "hp", "ammo"][action]
            values = [self.random.uniform(-1e4, 1e4), entity.x + 0.01, 0.0]
            setattr(entity, name, pick(values if action < 2 else [0, 9, 2**63]))
        elif action == 0:
            entity.locked, entity.code = not entity.locked, pick(["?", "", "1234"])
        elif action == 1:
            entity.name = "é" * pick([0, 1, 2, 4000])
        elif entity.rows and action == 2:
            pick(entity.rows).append(pick([0, 0, -5, 10**9]))
        else:
            entity.rows[: pick([0, 1, 2])] = [[]]

    def settle(self):
        self.play(4, changes=False)
        for endpoint, replica in self.replicas.items():
            if endpoint in self.polled:
                assert contents(replica) == self.expected(self.world.tick, endpoint.id)[0]


@pytest.mark.parametrize(("seed", "rounds"), [(0, 2), pytest.param(1, 12, marks=LONG)])
def test_a_server_with_joins_outages_and_rejoins(transport, seed, rounds):
    with Model(transport, seed) as model:
        server = model.host = model.listen(schema=GAME, hold_seats=60)
        model.world = sync.World(server, budget=None if transport == "rudp" else 20_000)
        clients = [model.join(server, schema=GAME).client, model.add(server.connect_local())]
        model.step()
        for client in clients:
            model.watch(client)
        for number in range(rounds):
            model.net.link = BAD if number % 4 != 3 else tw.Link(latency=0.02)
            model.play(2)
            if number < 2:
                clients.insert(0, model.join(server, schema=GAME).client)
                model.watch(clients[0])
            elif number % 2:
                model.hosts[clients[0]].online = False
                model.play(3)
                model.hosts[clients[0]].online = True
            model.play(2)
            model.crash(clients[1])
            clients[1] = model.connect(server, GAME, ticket=clients[1].ticket)
            assert clients[1].rejoined
            model.watch(clients[1])
        model.settle()
        assert model.checked > 50 * rounds


@pytest.mark.parametrize(("seed", "rounds"), [(2, 1), pytest.param(3, 8, marks=LONG)])
def test_a_session_whose_hosts_keep_dying(seed, rounds):
    with Model("rudp", seed) as model:
        first = model.host = open_member(model, host_timeout=2, hold_seats=60)
        model.world = sync.World(first)
        for member in [first, open_member(model, first), open_member(model, first)]:
            model.watch(member)
        model.net.link = dataclasses.replace(BAD, loss=0.05)
        for _ in range(rounds):
            model.play(3)
            old, ticket = model.host, model.host.ticket
            model.crash(old)
            model.play(5)
            assert model.host is not old
            model.watch(open_member(model, model.host, ticket=ticket))
            model.play(2)
        model.settle()
        assert model.checked > 50 * rounds
