"""The host's history, which `seen_by` reads in the game's thread and a feed in the background."""

from sync_support import Ship, contents
from sync_support import Table as Game

import tickwire as tw
from support import World
from tickwire.sync._rows import NO_ROW
from tickwire.sync._tables import History, Table


def test_a_second_reader_never_gets_rows_that_are_half_rewound():
    history, table, seen, turns = History([]), Table(None, False), [], []

    class Key:
        """Hashing it stands for a switch to the other thread."""

        def __hash__(self):
            if turns:
                turns.pop()()
            return 0

    key = Key()
    history.begin(1, 0)
    history.put(table, key, NO_ROW, b"old")
    history.begin(2, 0)
    history.put(table, key, b"old", b"new")
    turns.append(lambda: seen.extend(history.rows_at(table, 1).values()))
    assert list(history.rows_at(table, 1).values()) == seen == [b"old"]


def test_views_after_a_frozen_one_keep_their_history():
    """Catching up makes 200 commits with no send, which freezes a view that is still in flight."""
    with World("rudp", tw.Link(latency=0.3)) as loop:
        game = Game(loop, tw.Schema("fast", entities=[Ship], tick_rate=1000), max_rewind=0)
        ships = [Ship() for _ in range(30)]
        for ship in ships:
            game.world.spawn(ship)
        player = game.join()
        game.run(1)
        ships[0].hp = 1
        game.run(0.02)
        loop.run(0.2)
        game.run(0.01)
        unhurt = ships[1:]
        game.on_tick = lambda: unhurt and setattr(unhurt.pop(), "hp", 2)
        game.run(1.5)
        assert contents(player.replica, [Ship]) == contents(game.world, [Ship])
