"""What a game's author is told after a slip with a world: in the report, or by the call."""

import pytest
from sync_support import GAME, Move, Ship, Table

import tickwire as tw
from tickwire import sync


def findings(endpoint):
    """Without the heading, or the remark that every connection gets in `make test-websocket`."""
    heading, *lines = endpoint.report().split("\n\n")[-2].splitlines()
    assert "looks wrong" in heading
    return "\n".join(line.strip() for line in lines if "It uses WebSocket" not in line)


def moving_table(world):
    table = Table(world)
    ship = table.world[table.world.spawn(Ship())]

    def move():
        ship.x += 1

    table.on_tick = move
    return table, ship


def test_both_ends_say_that_the_host_is_slow_until_it_recovers(world):
    table, _ = moving_table(world)
    player = table.join()
    table.run(2)
    assert findings(table.server) == findings(player.client) == ""
    for _ in range(20):
        world.run(0.2)
        table.run(world.frame)
    assert "slow to run its ticks: it gets to them only every 2" in findings(table.server)
    assert "Updates of the world come only every 2" in findings(player.client)
    table.run(1)
    assert findings(table.server) == findings(player.client) == ""


@pytest.mark.parametrize("commits_by_hand", [False, True])
def test_a_world_that_seldom_changes_is_not_called_slow(world, commits_by_hand):
    table = Table(world)
    ship = table.world[table.world.spawn(Ship())]
    player = table.join()
    for _ in range(10):
        ship.x += 1
        if commits_by_hand:
            table.world.commit()
        (world if commits_by_hand else table).run(1)
    assert player.replica.of(Ship) == {1: ship}
    assert findings(table.server) == findings(player.client) == ""


def test_the_report_names_a_forgotten_show_or_commit(world):
    table, _ = moving_table(world)
    player = table.join(zones=None)
    world.run(1)
    assert "never been committed" in findings(table.server)
    table.run(1)
    assert findings(table.server) == "Peer 1: The world has not been shown to this peer."
    assert "The host has not shown its world" in findings(player.client)
    table.world.show(player.peer)
    table.run(1)
    assert findings(table.server) == findings(player.client) == ""


def test_a_slip_gets_advice_that_fits_it(world):
    table = Table(world)
    replica = sync.Replica(world.join(table.server, schema=GAME).client)
    with pytest.raises(tw.UnknownMessage, match=r"as in Ship\(\), and not a class"):
        table.world.spawn(Ship)
    with pytest.raises(KeyError, match="Pass the id that spawn"):
        table.world.despawn(Ship())
    with pytest.raises(KeyError, match="`mine` is until the world has arrived"):
        replica[replica.mine]
    for wrong in [(1, 0), Move]:
        with pytest.raises(tw.UnknownMessage, match="must be an instance of Move, not"):
            replica.input(wrong)
