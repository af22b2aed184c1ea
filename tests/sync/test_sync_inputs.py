"""Inputs: their rate, their order, and clients that break the rules."""

import itertools
import math

import pytest
from sync_support import Move, Table

import tickwire as tw
from support import World
from tickwire import sync


def recorded(table):
    """Each tick's inputs."""
    ticks = []
    table.on_tick = lambda: ticks.append([move for _, move in table.world.inputs()])
    return ticks


def test_each_taken_input_is_applied_once_and_in_order(world):
    table = Table(world)
    replica = table.join().replica
    ticks, taken, frames = recorded(table), [], itertools.count()
    table.run(0.5)
    world.net.link = tw.Link(latency=0.05, jitter=0.02, loss=0.15, duplicate=0.1, reorder=0.1)

    def play():
        move = Move(aim=next(frames))
        if replica.input(move):
            taken.append(move)

    table.run(5, play)
    table.run(2)
    assert list(itertools.chain(*ticks)) == taken
    assert 149 <= len(taken) <= 152


@pytest.mark.parametrize("fps", [20, 30, 50, 144])
def test_a_tick_takes_one_input_at_any_frame_rate(fps):
    with World(frame=1 / fps) as loop:
        table = Table(loop)
        replica = table.join().replica
        table.run(0.3)
        taken = []
        table.run(2, lambda: taken.append(replica.input(Move())))
        assert sum(taken) == pytest.approx(2 * min(fps, 30), abs=1)


def test_a_lone_input_is_repeated_until_it_arrives(world):
    table = Table(world)
    player = table.join()
    ticks = recorded(table)
    table.run(0.5)
    with world.blackout():
        assert player.replica.input(Move(1))
        assert not player.replica.input(Move(-1))
        table.run(0.5)
    table.run(1)
    assert list(itertools.chain(*ticks)) == [Move(1)]


def test_a_game_that_commits_by_hand_gets_the_first_input(world):
    table = Table(world)
    player = table.join()
    table.world.commit()
    world.expect(player.client, sync.Synced)
    assert player.replica.input(Move(1))
    world.run(0.1)
    assert list(table.world.inputs()) == [(player.peer, Move(1))]


def test_an_outage_leaves_no_lasting_delay(world):
    table = Table(world)
    player = table.join()
    ticks = recorded(table)

    def play():
        player.replica.input(Move(aim=world.time()))

    table.run(1, play)
    with world.blackout():
        table.run(1.5, play)
    table.run(2.5, play)
    assert world.time() - ticks[-1][-1].aim < 0.15


def test_a_peer_that_has_gone_has_no_inputs(world):
    table = Table(world)
    player = table.join()
    table.run(0.3)
    assert player.replica.input(Move(1))
    world.run(0.1)
    player.client.close()
    world.expect(table.server, tw.Disconnected)
    ticks = recorded(table)
    table.run(0.2)
    assert ticks
    assert not any(ticks)


@pytest.mark.parametrize("move", [Move(2), Move(aim=math.nan), Move(aim=-math.inf), Move("x")])
def test_an_invalid_input_raises_at_the_call(move):
    with World() as loop, pytest.raises(tw.InvalidMessage, match=r"\$\.(dx|aim)"):
        Table(loop).join().replica.input(move)
