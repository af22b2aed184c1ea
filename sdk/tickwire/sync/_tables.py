"""The host's rows as of its last commit, in tables, and the changes that led there.

A table is changed in place, and each commit logs the rows that it has replaced. So a commit costs
only as much as it changes, and an earlier state is worked out only for whoever asks.

A table's records name no zone and no viewer, so they are written once for each base, and a frame
is those of several tables joined.
"""

from typing import Any, Final, final

from tickwire.sync._deltas import write_records
from tickwire.sync._native import WRITE_RECORDS
from tickwire.sync._rows import NO_ROW, Kind

_NO_CHANGES: Final[list[Any]] = []
_NO_BASE: Final = -1  # as a tick


@final
class Table:
    """The rows of one zone, or the `exact` ones of one owner, by id."""

    def __init__(self, name: object, exact: bool) -> None:
        self.changed_at = 0  # the tick of its last change
        self.changed_before = 0  # and of the one before
        self.records = b""  # of its last change
        self.rows: dict[Any, bytes] = {}
        self.changes = _NO_CHANGES  # in the commit that is being made
        # What has been worked out since its last change.
        self.deltas: dict[int, bytes] | None = None  # by their base's tick
        self.copy: dict[Any, bytes] | None = None
        self.name = name
        self.exact = exact


EMPTY: Final = Table(None, False)


@final
class Commit:
    """`time` is in milliseconds. For `changes`, see `write_records`."""

    def __init__(self, tick: int, time: int) -> None:
        self.tick = tick
        self.time = time
        self.changes: dict[Table, list[Any]] = {}
        self.rows: dict[Table, dict[Any, bytes]] = {}  # those that have been worked out


@final
class History:
    """`commits` has the latest ones, oldest first. Ask only about a tick that is among them."""

    def __init__(self, kinds: list[Kind]) -> None:
        self.commits: list[Commit] = []
        self._blanks = [kind.blank_row for kind in kinds]
        self._latest = Commit(0, 0)
        self._changed: list[Table] = []

    # Making a commit.

    def begin(self, tick: int, time: int) -> None:
        self._latest = Commit(tick, time)
        self.commits.append(self._latest)

    def put(self, table: Table, key: object, old: bytes, new: bytes) -> None:
        """At most once for each table and id."""
        if new is old:
            return
        if table.changed_at != self._latest.tick:
            table.changed_before, table.changed_at = table.changed_at, self._latest.tick
            table.deltas = table.copy = None
            table.changes = self._latest.changes[table] = []
            self._changed.append(table)
        table.changes.append(key)
        table.changes.append(old)
        table.changes.append(new)
        if new:
            table.rows[key] = new
        else:
            del table.rows[key]

    def seal(self) -> list[Table]:
        """Returns the tables that the commit has emptied."""
        emptied = []
        for table in self._changed:
            table.records = self._write(table.changes)
            table.changes = _NO_CHANGES
            if not table.rows:
                emptied.append(table)
        self._changed.clear()
        return emptied

    def forget(self, tick: int, time: int) -> None:
        """Drop the commits that are needed to go back neither to `tick` nor to `time`."""
        commits = self.commits
        while len(commits) > 1 and commits[1].tick <= tick and commits[1].time <= time:
            del commits[0]

    # Looking back.

    def rows_at(self, table: Table, tick: int) -> dict[Any, bytes]:
        """The result never changes, and is only to be read."""
        if table.changed_at <= tick:
            if table.copy is None:
                table.copy = table.rows.copy()
            return table.copy
        known = self.commits[tick - self.commits[0].tick].rows
        if table not in known:
            rows = table.rows.copy()
            for key, row in self._replaced(table, tick).items():
                if row:
                    rows[key] = row
                else:
                    rows.pop(key, None)
            known[table] = rows  # only once it is whole, as `seen_by` takes no lock
        return known[table]

    def records_since(self, table: Table, tick: int, rows: dict[Any, bytes] | None) -> bytes:
        """From the table as it was at `tick`. If that is forgotten, `rows` has what it held."""
        if table.changed_at <= tick:
            return b""
        if table.changed_before <= tick:
            return table.records
        if table.deltas is None:
            table.deltas = {}
        records = table.deltas.get(tick)
        if records is None:
            if rows is None:
                before = self._replaced(table, tick)
            else:
                before = dict.fromkeys(table.rows, NO_ROW) | rows
            records = table.deltas[tick] = self._write_between(before, table.rows)
        return records

    def additions(self, table: Table) -> bytes:
        return self.records_since(table, _NO_BASE, {})

    def removals(self, rows: dict[Any, bytes]) -> bytes:
        return self._write_between(rows, {})

    def _replaced(self, table: Table, tick: int) -> dict[Any, bytes]:
        """What the rows that have changed since `tick` were then."""
        before: dict[Any, bytes] = {}
        for commit in reversed(self.commits):
            if commit.tick <= tick:
                break
            changes = commit.changes.get(table, _NO_CHANGES)
            for at in range(0, len(changes), 3):
                before[changes[at]] = changes[at + 1]
        return before

    def _write_between(self, before: dict[Any, bytes], after: dict[Any, bytes]) -> bytes:
        changes: list[Any] = []
        for key in sorted(before):
            old, new = before[key], after.get(key, NO_ROW)
            if new is not old:
                changes += [key, old, new]
        return self._write(changes)

    def _write(self, changes: list[Any]) -> bytes:
        records = None if WRITE_RECORDS is None else WRITE_RECORDS(changes, self._blanks)
        return write_records(changes, self._blanks) if records is None else records
