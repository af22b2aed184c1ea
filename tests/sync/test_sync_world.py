"""Joining, visibility, messages, budgets and mistakes."""

import asyncio
import dataclasses
import enum
import subprocess
import sys
from typing import Annotated

import msgspec
import numpy as np
import pygame
import pytest
from msgspec import Meta, Struct
from sync_support import GAME, Boom, Chest, Move, Ship, Table, contents, open_member, steer, tap

import tickwire as tw
from support import World, noise, tight
from tickwire import aio, sync

LOSSY = tw.Link(latency=0.05, loss=0.1)


def sync_kinds(loop, player):
    return [kind for kind in loop.kinds(player.client) if kind is not tw.Connected]


def test_nothing_flows_before_show_or_after_hide(world):
    table = Table(world)
    player = table.join(zones=None)
    heard = tap(player.client)
    key = table.world.spawn(Ship(), owner=player.peer)
    assert table.world.send(Boom(1)) == 0
    table.run(0.5)
    assert (heard, player.replica.tick, player.replica.input(Move())) == ([], 0, False)
    table.world.show(player.peer)
    table.run(0.2)
    assert player.replica.mine == key
    table.world.hide(player.peer)
    table.run(0.5)
    assert (player.replica.get(key), player.replica.mine) == (None, None)
    table.world.show(player.peer)
    table.run(0.2)
    shown = [sync.Spawned, sync.Synced]
    assert sync_kinds(world, player) == [*shown, sync.Despawned, *shown]


def test_a_replica_that_is_made_late_misses_nothing(world):
    table = Table(world)
    _, client, peer = world.join(table.server, schema=GAME)
    table.world.show(peer)
    key = table.world.spawn(Ship(1.0))
    table.world.send(Boom(key))
    table.run(0.5)
    table.world[key].x = 2.0
    replica = sync.Replica(client)
    table.run(0.5)
    assert (replica[key].x, world.messages(client)) == (2, [Boom(key)])


@pytest.mark.parametrize("count", [1500, pytest.param(20_000, marks=pytest.mark.slow)])
def test_a_large_first_view_is_applied_whole(world, count):
    table = Table(world, listen={"config": tight()})
    player = table.join(connect={"config": tight()})
    ships = [Ship(number / 4, 0.1, number) for number in range(count)]
    for ship in ships:
        table.world.spawn(ship)
    table.world.commit()
    world.net.link = LOSSY
    world.until(lambda: player.replica.tick)
    assert list(player.replica.of(Ship).values()) == ships
    assert sync_kinds(world, player) == [sync.Spawned] * count + [sync.Synced]


def test_a_first_view_that_cannot_fit_tells_both_ends_why(world):
    small = dict.fromkeys(["send_buffer", "receive_buffer", "total_buffer"], 1 << 20)
    table = Table(world)
    player = table.join(connect={"config": tw.Config(max_message_size=1 << 16, **small)})
    for _ in range(2000):
        table.world.spawn(Ship())
    table.world.commit()
    for end in (player.client, table.server):
        assert "total_buffer of 1,048,576 bytes" in world.expect(end, tw.Disconnected).detail
    assert contents(player.replica) == {}


def test_a_huge_entity_arrives_and_a_small_change_to_it_is_small(world):
    table = Table(world)
    player, chest = table.join(), Chest(rows=[[7] * 300 for _ in range(10)])
    key = table.world.spawn(chest)
    table.run(0.2)
    world.net.link = LOSSY
    chest.name = noise(50_000).hex()
    table.world.commit()
    world.until(lambda: player.replica[key] == chest)
    world.run(1)
    heard = tap(player.client)
    chest.rows[5][5] = 8
    table.world.commit()
    world.until(lambda: player.replica[key] == chest)
    assert max(len(data) for _, data in heard) < 30


@pytest.mark.parametrize("ticking", [True, False])
def test_the_last_change_before_a_quiet_spell_survives_its_loss(world, ticking):
    table = Table(world)
    player, ship = table.join(), Ship()
    key = table.world.spawn(ship)
    table.run(0.5)
    ship.hp = 1
    with world.blackout():
        table.world.commit()
        world.run(0.1)
    run = table.run if ticking else world.run
    run(1)
    assert player.replica[key].hp == 1
    heard = tap(player.client)
    run(3)
    assert heard == []


def test_a_replica_reaches_the_last_commit_even_if_that_changed_nothing(world):
    table = Table(world)
    player = table.join()
    table.run(0.5)
    world.run(0.5)
    assert player.replica.tick == table.world.tick > 10


def test_rounding_does_not_accumulate_and_spares_the_owner(world):
    table = Table(world)
    owner, other, ship = table.join(), table.join(), Ship()
    key = table.world.spawn(ship, owner=owner.peer)
    table.on_tick = lambda: setattr(ship, "x", ship.x + 0.01)
    table.run(2)
    world.run(0.2)
    assert owner.replica[key].x == ship.x
    assert other.replica[key].x == round(ship.x * 16) / 16 != ship.x


def test_a_gift_moves_the_private_fields(world):
    table = Table(world)
    old, new = table.join(["vault"]), table.join()
    key = table.world.spawn(Chest(code="1234"), owner=old.peer, zone="vault")
    table.run(0.2)
    assert (old.replica[key].code, new.replica.get(key)) == ("1234", None)
    table.world.give(key, new.peer)
    table.run(0.2)
    assert (old.replica[key].code, new.replica[key].code) == ("?", "1234")
    assert (old.replica.mine, new.replica.mine) == (None, key)


def test_what_is_hidden_makes_no_difference_to_the_bytes(transport):
    def overheard(secret):
        with World(transport, tw.Link(latency=0.013)) as loop:
            table = Table(loop)
            spy, other = table.join(["hall"]), table.join(["vault"])
            heard = tap(spy.client), tap(other.client)
            seen = Chest("seen", code=secret)
            table.world.spawn(seen, owner=other.peer, zone="hall")
            hidden = table.world.spawn(Chest(secret), zone="vault")
            table.run(0.3)
            for letter in secret.ljust(8):
                seen.code += letter.strip()
                table.world[hidden].name += letter.strip()
                table.run(0.1)
            table.world.place(hidden, secret)
            table.run(0.3)
            return [b"".join(data for _, data in each) for each in heard]

    spied, entitled = overheard("treasure")
    assert b"seen" in spied
    assert b"treasure" in entitled
    assert spied == overheard("gold")[0]


def test_a_message_waits_for_the_next_commit_even_one_that_changes_nothing(world):
    table = Table(world)
    one, other = table.join(), table.join()
    table.run(0.2)
    assert table.world.send(Boom(1)) == 2
    assert table.world.send(Boom(2), to=one.peer) == 1
    assert table.world.send(b"raw", to=[other.peer]) == 1
    world.run(0.1)
    assert world.messages(one.client) == []
    table.run(0.1)
    assert world.messages(one.client) == [Boom(1), Boom(2)]
    assert world.messages(other.client) == [Boom(1), b"raw"]


@pytest.mark.parametrize("cause", ["budget", pytest.param("path", marks=pytest.mark.slow)])
def test_a_slow_peer_gets_fewer_commits_and_each_is_fresh(world, cause):
    table = Table(world, budget=3000 if cause == "budget" else None)
    player = table.join()
    ships = [Ship() for _ in range(40)]
    keys = [table.world.spawn(ship) for ship in ships]
    if cause == "path":
        world.hosts[player.client].downlink = tw.Link(latency=0.01, bandwidth=8000)

    def move():
        for ship in ships:
            ship.angle = table.world.tick + 1.5

    table.on_tick = move
    table.run(4)
    ages, before = {}, player.peer.stats.bytes_sent
    replica = player.replica
    table.run(4, lambda: ages.setdefault(replica.tick, table.world.tick - replica.tick))
    assert 10 < len(ages) < 90
    assert max(ages.values()) <= (5 if cause == "budget" else 30)
    assert {replica[key].angle for key in keys} == {replica.tick + 0.5}
    assert cause == "path" or player.peer.stats.bytes_sent - before < 3000 * 4 * 1.1


@pytest.mark.slow
def test_a_client_that_falls_a_minute_behind_catches_up_at_once(world):
    world.frame = 1 / 30
    table = Table(world)
    player, ship = table.join(), Ship()
    key = table.world.spawn(ship)
    table.on_tick = lambda: setattr(ship, "x", ship.x + 1)
    table.run(1)
    heard = tap(player.client)
    with world.unpolled(player.client):
        table.run(60)
    table.run(0.3)
    assert table.world.tick - player.replica.tick <= 2
    assert len(heard) < 200
    assert ship.x - player.replica.smooth(Ship)[key].x < 10


@pytest.mark.slow
def test_a_replica_recovers_when_both_ends_have_forgotten_the_base(world):
    table = Table(world, tw.Schema("fast", entities=[Ship], tick_rate=500))
    world.frame = 0.002
    player, ship = table.join(), Ship()
    key = table.world.spawn(ship)
    table.on_tick = lambda: setattr(ship, "hp", table.world.tick + 1)
    table.run(0.3)
    heard = tap(player.client)
    world.net.link = tw.Link(latency=0.2, loss=0.05)  # more commits in flight than either keeps
    table.run(4)
    world.run(3)
    assert player.replica[key].hp == player.replica.tick == table.world.tick
    assert "sync.views" in dict(heard)
    assert len(world.events(player.client, sync.Synced)) == 1


def test_a_base_that_is_older_than_the_history_still_gives_a_delta(world):
    table = Table(world)
    player = table.join(["cave", "hall"])
    ships = [table.world.spawn(Ship(number), zone="cave") for number in range(100)]
    chest = table.world.spawn(Chest(), zone="hall")
    table.world.give(ships[2], player.peer)
    table.run(0.5)
    heard = tap(player.client)
    table.world.despawn(ships[0])
    table.world.show(player.peer, ["cave"])
    table.world.spawn(Ship(), zone="cave")
    with world.blackout():
        for number in range(400):
            table.world[ships[1]].hp = table.world[ships[2]].ammo = number
            table.world.commit()
        world.run(0.1)
    table.world.despawn(chest)
    table.run(1.5)
    assert contents(player.replica) == contents(table.world)
    assert max(len(data) for _, data in heard) < 50


def test_a_rejoin_keeps_its_ship_and_zones_and_steers_again(world):
    table = Table(world, listen={"hold_seats": 30})
    player = table.join(["cave"])
    key = player.peer.user = table.world.spawn(Ship(ammo=3), owner=player.peer, zone="far")
    rock = table.world.spawn(Chest(), zone="cave")
    table.on_tick = table.steer_all
    table.run(0.5, lambda: player.replica.input(Move()))
    world.crash(player.client)
    client = world.connect(table.server, GAME, ticket=player.client.ticket)
    replica = sync.Replica(client, predict=steer)
    world.expect(client, sync.Synced)  # with no commit
    assert (replica.mine, replica[key].ammo, replica.get(rock)) == (key, 3, Chest())
    assert replica.input(Move(1))
    table.run(0.3)
    assert replica[key].x == replica.smooth(Ship)[key].x == 5


@pytest.mark.parametrize("hidden", [False, True])
def test_a_world_outlives_its_host(hidden):
    class Crate(Struct):
        x: Annotated[float, sync.Smooth()] = 0.0

    schema = tw.Schema("crates", entities=[Crate], input=Move)
    with World(link=tw.Link(latency=0.02)) as loop:
        host = open_member(loop, schema=schema)
        heir, third = (open_member(loop, host, schema) for _ in range(2))
        replicas = {each: sync.Replica(each, predict=steer) for each in (host, heir, third)}
        with pytest.raises(tw.UsageError, match="Only the host"):
            sync.World(heir)
        world = sync.World(host)
        loop.run(0.5)
        own = {peer.id: world.spawn(Crate(), owner=peer) for peer in [host.me, *host.peers]}
        last = world.spawn(Crate(), zone="far" if hidden else None)

        def play(session):
            def frame():
                for member, replica in replicas.items():
                    taken[member.id] += 5 * replica.input(Move(1))
                tick()

            def tick():
                for _ in world.ticks():
                    for peer, move in world.inputs():
                        steer(world[own[peer.id]], move)

            for peer in [session.me, *session.peers]:
                world.show(peer)
            loop.run(1, frame)
            loop.run(1, tick)
            for member, replica in replicas.items():
                assert replica.mine == own[member.id]
                assert {seat: replica[key].x for seat, key in own.items()} == taken

        taken = dict.fromkeys(own, 0)
        play(host)
        old_tick, half_way = world.tick, taken[third.id]
        host.close()
        del replicas[host]
        loop.expect(heir, tw.HostChanged)
        world = sync.World(heir, resume=replicas[heir])
        assert (world.complete, last in world) == (not hidden, not hidden)
        assert {world.owner_id(key): key for key in own.values()} == own
        assert hidden or world.owner_id(last) is None
        assert world.spawn(Crate()) > last
        assert world.commit() > old_tick
        play(heir)
        assert taken[third.id] > half_way > 100
        assert len(loop.events(third, sync.Synced)) == 2


async def test_it_works_under_asyncio(transport):
    async with (
        aio.listen("127.0.0.1:0", GAME) as server,
        aio.connect(server.invite(), GAME, transport=transport) as client,
        asyncio.timeout(30),
    ):
        world, replica = sync.World(server), sync.Replica(client)
        peer = (await anext(server)).peer
        key = world.spawn(Ship(), owner=peer)
        world.show(peer)
        world.commit()
        assert [type(await anext(client)) for _ in range(3)][1:] == [sync.Spawned, sync.Synced]
        assert replica.input(Move(1))
        async for _ in server.ticks(60):
            for _ in world.ticks():
                for _, move in world.inputs():
                    steer(world[key], move)
                    world.send(Boom(key))
            if world[key].x:
                break
        assert (await anext(client)).message == Boom(key)
        assert replica[key].x == 5


def test_ticks_keep_their_rate_and_make_up_little_of_a_stall():
    with World() as loop:
        table = Table(loop)
        start = loop.time()
        while table.world.tick < 31:
            table.server.poll(table.world.until_tick())
            assert list(table.world.ticks()) == [table.world.tick]
        assert loop.time() - start == pytest.approx(1)
        loop.wait(10)
        assert len(list(table.world.ticks())) in (7, 8)


class Colour(enum.Enum):
    RED = "r"
    BLUE = "b"


class Part(Struct):
    tags: set[int] = set()


class Everything(Struct, kw_only=True, rename="camel"):
    main_colour: Colour = Colour.RED
    health: Annotated[float, Meta(gt=0, le=0.95), sync.Smooth(step=0.5)] = 0.5
    target: int | None = None
    parts: dict[str, Part] = {}
    note: str | msgspec.UnsetType = msgspec.UNSET
    zero: float = 0.0

    def __post_init__(self):
        if self.target == 13:
            raise ValueError("unlucky target")


def test_any_field_of_a_message_replicates(world):
    table = Table(world, tw.Schema("all", entities=[Everything]))
    player, thing = table.join(), Everything(parts={"arm": Part()})
    key = table.world.spawn(thing)
    changes = {"main_colour": Colour.BLUE, "health": 0.95, "target": 4, "note": "", "zero": -0.0}
    for name, value in [*changes.items(), ("note", msgspec.UNSET)]:
        setattr(thing, name, value)
        thing.parts["arm"].tags ^= {1}
        table.run(0.1)
        assert repr(player.replica[key]) == repr(thing)
    thing.target = 13
    with pytest.raises(tw.InvalidMessage, match="unlucky"):
        table.world.commit()


def test_vectors_arrays_and_numpy_scalars_replicate():
    @dataclasses.dataclass(slots=True)
    class Body:
        at: Annotated[pygame.Vector2, sync.Smooth()]
        grid: np.ndarray
        mass: float = 1.0
        count: int = 0

    def push(body, move):
        body.at += (move.dx, move.dx)

    with World() as loop:
        table = Table(loop, tw.Schema("bodies", entities=[Body], input=Move))
        owner, other = table.join(predict=push), table.join()
        body = Body(pygame.Vector2(), np.zeros((2, 2)))
        key = table.world.spawn(body, owner=owner.peer)
        table.on_tick = lambda: [push(body, move) for _, move in table.world.inputs()]
        table.run(0.2)
        body.grid[1, 0], body.mass, body.count = 7, np.float32(0.5), np.int64(3)
        assert owner.replica.input(Move(1))
        assert 0 < owner.replica.smooth(Body)[key].at.x < 1
        drawn = []
        table.run(0.3, lambda: drawn.append(other.replica.smooth(Body)[key].at))
        assert any(0 < at.x == at.y < 1 for at in drawn)
        seen = other.replica[key]
        assert (seen.at, seen.mass, seen.count) == (pygame.Vector2(1, 1), 0.5, 3)
        assert seen.grid.tolist() == [[0, 0], [7, 0]]


@pytest.mark.parametrize(
    ("cls", "name", "value"),
    [
        *[(Ship, "x", "far"), (Ship, "hp", -1), (Ship, "hp", 1.5), (Ship, "hp", 2**64)],
        *[(Ship, "ammo", None), (Chest, "rows", [[object()]]), (Chest, "locked", 2)],
        *[(Chest, "name", "\ud800"), (Chest, "code", 5)],
    ],
)
def test_a_bad_value_raises_at_commit_and_nothing_is_sent(cls, name, value):
    with World() as loop:
        table = Table(loop)
        player = table.join()
        good, bad = table.world.spawn(Ship()), table.world.spawn(cls())
        tick = table.world.commit()
        table.world[good].hp = 1
        setattr(table.world[bad], name, value)
        for _ in range(2):
            with pytest.raises(
                tw.InvalidMessage, match=rf"Entity {bad}, a {cls.__name__}.*\.{name}"
            ):
                table.world.commit()
        loop.run(0.5)
        assert (table.world.tick, player.replica.tick, player.replica[good].hp) == (tick, tick, 100)
        setattr(table.world[bad], name, getattr(cls(), name))
        table.run(0.2)
        assert contents(player.replica) == contents(table.world)


def test_mistakes_raise_at_the_call():
    with World() as loop:
        table, stranger = Table(loop), loop.pair()
        player, world = table.join(), table.world
        for error, call in [
            (tw.UnknownMessage, lambda: world.spawn(Boom(1))),
            (tw.UnknownMessage, lambda: world.of(Boom)),
            (tw.UnknownMessage, lambda: player.replica.smooth(Ship())),
            (tw.UnknownMessage, lambda: player.replica.input(Boom(1))),
            (tw.UnknownMessage, lambda: world.send(Ship())),
            (KeyError, lambda: world.despawn(5)),
            (KeyError, lambda: world.give(5, None)),
            (KeyError, lambda: player.replica[5]),
            (tw.ConfigError, lambda: world.spawn(Ship(), zone=[1])),
            (tw.ConfigError, lambda: world.show(player.peer, "cave")),
            (tw.UsageError, lambda: world.show(stranger.peer)),
            (tw.UsageError, lambda: sync.World(table.server)),
            (tw.UsageError, lambda: sync.Replica(player.client)),
            (tw.ConfigError, lambda: sync.World(player.client)),
            (tw.ConfigError, lambda: sync.World(stranger.server)),
            (tw.WrongChannel, lambda: player.client.send(b"", channel="sync.views")),
        ]:
            with pytest.raises(error):
                call()
        assert contents(world) == {}


def test_a_game_that_does_not_import_it_does_not_load_it():
    code = "import sys, tickwire; assert not any('tickwire.sync' in name for name in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
