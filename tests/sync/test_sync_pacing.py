"""Each tick gets one input, although frames are slow or packets are late."""

import pytest
from sync_support import GAME, Move, Table

import tickwire as tw
from tickwire import sync
from tickwire.testing import Network


@pytest.mark.parametrize(
    ("frame", "catch_up", "expected"),
    [(0.1, True, 3), (0.1, False, 1), (1.0, True, 1)],  # a stall of a second is not made up
)
def test_catch_up_gives_each_missed_tick_an_input(frame, catch_up, expected):
    net = Network(seed=1)
    with tw.listen(":7777", GAME, network=net.host()) as server, server.connect_local() as client:
        world, replica = sync.World(server), sync.Replica(client)

        def step():
            for event in server.poll():
                if isinstance(event, tw.Connected):
                    world.show(event.peer)
            applied = [move for _ in world.ticks() for _, move in world.inputs()]
            server.flush()
            client.poll()
            taken = sum(replica.input(Move(1), catch_up=catch_up) for _ in range(10))
            client.flush()
            net.advance(frame)
            return taken, len(applied)

        assert [step() for _ in range(12)][-5:] == [(expected, expected)] * 5


def test_late_inputs_seldom_leave_a_gap_and_their_delay_is_given_back(world):
    table = Table(world)
    replica, ticks = table.join().replica, []
    table.on_tick = lambda: ticks.append([world.time() - m.aim for _, m in table.world.inputs()])

    def play(seconds, link):
        world.net.link = link
        table.run(seconds, lambda: replica.input(Move(aim=world.time())))

    play(1, tw.Link(latency=0.05))
    (usual_age,) = ticks[-1]
    play(10, tw.Link(latency=0.05, jitter=0.01, loss=0.15))
    assert sum(len(ages) == 1 for ages in ticks[-300:]) > 270
    play(4, tw.Link(latency=0.05))
    assert ticks[-1][0] <= usual_age + 0.011  # one frame
