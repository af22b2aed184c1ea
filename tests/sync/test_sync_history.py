"""The host's history, which `seen_by` reads in the game's thread and a feed in the background."""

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
