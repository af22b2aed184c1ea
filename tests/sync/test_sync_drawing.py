"""Interpolation, prediction and rewind."""

import itertools
import math
from typing import Annotated

import pytest
from msgspec import Struct
from sync_support import Move, Ship, Table, steer

import tickwire as tw
from support import World
from tickwire import sync

BAD = tw.Link(latency=0.05, jitter=0.01, loss=0.05)


def steps(values):
    return [after - before for before, after in itertools.pairwise(values)]


def watch(table, player, key, seconds, name="x"):
    seen = []
    table.run(seconds, lambda: seen.append(getattr(player.replica.smooth(Ship)[key], name)))
    return seen


def glide(table, ship, speed=3.0):
    table.on_tick = lambda: setattr(ship, "x", ship.x + speed)


def test_steady_motion_is_drawn_steadily_over_a_bad_link(world):
    table = Table(world)
    player, ship = table.join(), Ship()
    key = table.world.spawn(ship)
    world.net.link = BAD
    glide(table, ship)
    table.run(4, lambda: player.replica.smooth(Ship))
    moves = steps(watch(table, player, key, 8))
    assert min(moves) >= 0
    assert sum(not 0.75 < move < 1.05 for move in moves) < 0.02 * len(moves)
    assert ship.x - player.replica.smooth(Ship)[key].x < 90 * 0.25


def test_a_fixed_delay_is_kept(world):
    table = Table(world)
    player, ship = table.join(delay=0.3), Ship()
    key = table.world.spawn(ship)
    glide(table, ship)
    table.run(2)
    behind = player.replica[key].x - player.replica.smooth(Ship)[key].x
    assert 0.3 - 1 / 30 - world.frame <= behind / 90 <= 0.3  # the newest commit ages for a tick


def test_motion_after_a_rest_starts_from_where_it_rested(world):
    table = Table(world)
    player, ship = table.join(delay=0.1), Ship()
    key = table.world.spawn(ship)
    table.run(3)
    glide(table, ship)
    moves = steps(watch(table, player, key, 0.5))
    assert 0.8 < max(moves) < 1.05


def test_an_angle_wraps_the_short_way(world):
    table = Table(world)
    player, ship = table.join(), Ship(angle=350.0)
    key = table.world.spawn(ship)
    table.run(0.5)
    ship.angle = 10.0
    seen = watch(table, player, key, 0.5, "angle")
    assert all(350 <= angle < 360 or 0 <= angle <= 10 for angle in seen)
    assert len(set(seen)) > 3
    assert seen[-1] == 10


@pytest.mark.parametrize("owned", [False, True])
def test_a_teleport_is_never_blended(world, owned):
    table = Table(world)
    player, ship = table.join(["a", "b"], predict=steer), Ship()
    key = table.world.spawn(ship, zone="a", owner=player.peer if owned else None)
    table.run(0.5, lambda: player.replica.smooth(Ship))
    ship.x = 1000.0
    table.world.teleport(key)
    table.world.place(key, "b")
    assert set(watch(table, player, key, 0.5)) == {0, 1000}


@pytest.mark.parametrize("value", [math.nan, math.inf, -1e300])
def test_a_wild_float_goes_exactly_and_is_drawn(world, value):
    table = Table(world)
    player, ship = table.join(), Ship(1.0)
    key = table.world.spawn(ship)
    table.run(0.3)
    ship.x = ship.angle = value
    assert repr(watch(table, player, key, 1)[-1]) == repr(value)
    assert repr(player.replica[key]) == repr(ship)
    tick = player.replica.tick
    table.run(1)
    assert player.replica.tick == tick, "a NaN must not count as a change"
    ship.x = 2.0
    assert watch(table, player, key, 0.5)[-1] == 2


def test_spawns_and_despawns_are_drawn_at_the_drawn_time(world):
    table = Table(world)
    player = table.join(delay=0.3)
    old = table.world.spawn(Ship())
    table.run(1)
    table.world.despawn(old)
    new = table.world.spawn(Ship())
    table.run(0.2)
    assert (list(player.replica.of(Ship)), list(player.replica.smooth(Ship))) == ([new], [old])
    table.run(0.3)
    assert list(player.replica.smooth(Ship)) == [new]


def test_vectors_and_ints_are_blended(world):
    class Dot(Struct):
        at: Annotated[tuple[float, float], sync.Smooth()] = (0.0, 0.0)
        size: Annotated[int, sync.Smooth()] = 0

    table = Table(world, tw.Schema("dots", entities=[Dot]))
    player, dot = table.join(), Dot()
    key = table.world.spawn(dot)
    table.run(0.5)
    dot.at, dot.size = (100.0, -100.0), 100
    seen = []
    table.run(0.5, lambda: seen.append(player.replica.smooth(Dot)[key]))
    assert any(0 < each.size < 100 for each in seen)
    assert all(each.at[0] == -each.at[1] and round(each.at[0]) == each.size for each in seen)


def pilot(table, **options):
    player = table.join(predict=steer, **options)
    player.peer.user = table.world.spawn(Ship(0.01), owner=player.peer)
    table.on_tick = table.steer_all
    table.run(1)
    return player


def test_the_own_ship_answers_at_once_and_moves_evenly(world):
    table = Table(world)
    world.net.link = tw.Link(latency=0.1)
    replica = pilot(table).replica
    seen = []

    def play():
        replica.input(Move(1))
        seen.append(replica.smooth(Ship)[replica.mine].x)

    table.run(2, play)
    assert seen[0] > 1
    assert steps(seen) == pytest.approx([1.5] * (len(seen) - 1))


def test_a_correction_is_eased(world):
    table = Table(world)
    player = pilot(table)
    player.replica.smooth(Ship)
    table.world[player.peer.user].x = 100.0
    seen = watch(table, player, player.peer.user, 2.5)
    assert 0 < max(steps(seen)) < 15
    assert seen[-1] == 100


@pytest.mark.parametrize(
    "seconds", [10, pytest.param(600, marks=[pytest.mark.slow, pytest.mark.once])]
)
def test_prediction_does_not_drift(seconds):
    with World("rudp", tw.Link(latency=0.05), frame=1 / 40) as loop:
        table = Table(loop)
        player = pilot(table)
        loop.net.link = tw.Link(latency=0.05, jitter=0.01, loss=0.1)
        replica, frames, expected = player.replica, itertools.count(), Ship(0.01)

        def play():
            move = Move(next(frames) // 7 % 3 - 1)
            if replica.input(move):
                steer(expected, move)
            assert abs(replica.smooth(Ship)[replica.mine].x - expected.x) <= 5.001

        table.run(seconds, play)
        table.run(2)
        assert table.world[player.peer.user].x == expected.x
        assert replica.smooth(Ship)[replica.mine].x == expected.x


@pytest.mark.parametrize(("latency", "exact"), [(0.04, True), (0.3, False)])
def test_rewind_shows_what_the_shooter_drew_within_its_limit(world, latency, exact):
    table = Table(world)
    world.net.link = tw.Link(latency=latency)
    player, target = table.join(), Ship()
    key = table.world.spawn(target)
    hidden = table.world.spawn(Ship(), zone="elsewhere")
    shots = []

    def tick():
        for peer, move in table.world.inputs():
            seen = table.world.seen_by(peer)
            assert hidden not in seen
            assert list(seen.of(Ship)) == [key]
            shots.append((move.aim, seen[key].x, target.x))
        target.x += 3

    table.on_tick = tick
    table.run(3)
    table.run(2, lambda: player.replica.input(Move(aim=player.replica.smooth(Ship)[key].x)))
    assert len(shots) > 40
    for drawn, rewound, now in shots:
        assert rewound == pytest.approx(
            drawn if exact else now - 90 * 0.25 + 3, abs=0.1 if exact else 1.5
        )
        assert now - rewound > 6
