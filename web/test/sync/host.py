"""A real server and `World` in virtual time, which table.ts steps. See there for the lines."""

import copy
import dataclasses
import json
import math
import random
import sys

import game
import msgspec

import tickwire as tw
from tickwire import sync
from tickwire.testing import Network

ZONES = [None, "cave", ("cell", 1), 7]

schema, seed = getattr(game, sys.argv[1]), int(sys.argv[2])
rng = random.Random(seed)
net = Network(seed=seed, link=tw.Link(latency=0.01))
machine = net.host()
server = tw.listen(":7777", schema, hold_seats=60, network=machine)
world = sync.World(server)
sockets = []  # one for each TypeScript client, on a host of its own
zone, owner, shown = {}, {}, {}
commits = {0: ({}, {}, {}, {})}
booms = []  # the tick that each must wait for

# What a test's own code sees, and may change.
scope = {**vars(game), **globals(), "on_tick": None}


def open_socket():
    sockets.append(net.host()._runtime.bind("", 0, False))
    return len(sockets) - 1


def change():
    """One random thing that a game might do."""
    pick, action = rng.choice, rng.random()
    peer, place = pick([None, *server.peers]), pick(ZONES)
    key = pick(list(zone)) if zone else None
    if key is None or (action < 0.12 and len(zone) < 20):
        key = world.spawn(pick(schema.entities)(), owner=peer, zone=place)
        zone[key], owner[key] = place, peer and peer.id
    elif action < 0.17:
        world.despawn(key)
        del zone[key], owner[key]
    elif action < 0.25:
        world.place(key, place)
        zone[key] = place
    elif action < 0.30:
        world.give(key, peer)
        owner[key] = peer and peer.id
    elif action < 0.35 and peer:
        shown[peer.id] = rng.sample(ZONES, pick(range(5)))
        world.show(peer, shown[peer.id])
    elif action < 0.36 and peer:
        world.hide(peer)
        shown.pop(peer.id, None)
    elif action < 0.40:
        booms.append(world.tick + 1)
        world.send(game.Boom(len(booms) - 1))
    elif action < 0.42:
        world.teleport(key)
    else:
        mutate(world[key])


def mutate(entity):
    name = rng.choice(list(fields_of(entity)))
    floats = [rng.uniform(-1e4, 1e4), 0.01, 0.0, -0.0, 3.0, 1e300, math.nan, -math.inf]
    values = {
        "x": floats,
        "angle": floats,
        "at": [(rng.choice(floats), 1.5)],
        "fuel": [rng.random(), 1.0],
        "hp": [0, 9, 2**53 - 1, 2**53, 2**64 - 1],
        "locked": [False, True],
        "name": ["é" * rng.choice([0, 1, 2, 700, 4000])],
        "code": ["?", "", "1234"],
        "text": [msgspec.UNSET, "", "keep out"],
        "rows": [[*getattr(entity, "rows", [])[-3:], [rng.randrange(-5, 10**9)]], []],
    }
    setattr(entity, name, rng.choice(values.get(name, [0, 1, -7, -(2**63)])))


def fields_of(entity):
    as_dict = dataclasses.asdict if dataclasses.is_dataclass(entity) else msgspec.structs.asdict
    return as_dict(entity)


def rounded(value, step):
    return math.floor(value / step + 0.5) * step if abs(value) < 1e9 else value


def as_seen(entity, own):
    """The entity as a player of `game.GAME` has it."""
    kind, fields = type(entity).__name__, fields_of(entity)
    if kind == "Chest":
        fields = {name: fields.get(name, value) for name, value in fields_of(game.Chest()).items()}
    if kind == "Chest" and not own:
        fields["code"] = "?"
    if kind == "Ship" and not own:
        fuel = min(1.0, rounded(entity.fuel, 0.375))
        fields |= {"x": rounded(entity.x, 1 / 16), "fuel": fuel, "ammo": 9}
    return {"$type": kind} | {k: v for k, v in fields.items() if v is not msgspec.UNSET}


def expected(tick, seat):
    entities, zone, owner, shown = commits[tick]
    keys = [key for key, each in entities.items() if seat in shown and type(each) is not game.Bat]
    own = [key for key in keys if owner[key] == seat]
    seen = [key for key in keys if key in own or zone[key] in (None, *shown[seat])]
    views = [(key, as_seen(entities[key], key in own)) for key in seen]
    return {"entities": views, "mine": min(own, default=None)}


def play():
    for _ in range(rng.choice([0, 0, 1, 3, 8])):
        change()


def step(seconds, packets):
    for line, packet in packets:
        sockets[line].send([bytes.fromhex(packet)], [(machine.ip, 7777)])
    net.advance(seconds)
    for event in server.poll():
        if isinstance(event, tw.Disconnected):
            assert event.reason is not tw.Reason.PROTOCOL_ERROR, event.detail
    for tick in world.ticks():
        if scope["on_tick"]:
            scope["on_tick"]()
        entities = {key: copy.copy(world[key]) for key in zone}  # `mutate` replaces whole values
        commits[tick] = entities, dict(zone), dict(owner), dict(shown)
    server.flush()
    return [(n, data.hex()) for n, each in enumerate(sockets) for data, *_ in each.receive(4096)]


def to_json(value):
    """What JSON lacks goes as `{"$number": text}` or `{"$bigint": text}`."""
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": json.dumps(value)}
    if isinstance(value, int) and abs(value) >= 2**53:
        return {"$bigint": str(value)}
    if isinstance(value, dict):
        return {key: to_json(each) for key, each in value.items()}
    return [to_json(each) for each in value] if isinstance(value, list | tuple) else value


scope |= {each.__name__: each for each in (open_socket, expected, play, step)}
for line in sys.stdin:
    statements, expression = json.loads(line)
    exec(statements, scope)
    print(json.dumps(to_json(eval(expression, scope))), flush=True)
server.close(linger=0)
