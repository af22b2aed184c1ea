"""What a peer was drawing a moment ago, as the host works it out from its history."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, TypeVar, final

from tickwire.sync._blending import between, blends
from tickwire.sync._frames import View
from tickwire.sync._rows import Row, load_row
from tickwire.sync._tables import Commit, History
from tickwire.sync._types import EntityTypes

T = TypeVar("T")

_Tables = list[tuple[bool, dict[int, bytes]]]  # each with whether it is exact

_CACHED_ROWS = 4096


class Rewinder:
    def __init__(self, types: EntityTypes, history: History) -> None:
        self.types = types
        self._history = history
        kinds = list(types.kinds.values())

        @lru_cache(_CACHED_ROWS)
        def load(key: int, stored: bytes, exact: bool) -> Row:
            """With `key`, two entities that are alike do not become one object."""
            number, *cells = load_row(stored)
            return Row(kinds[number], cells, exact)

        self._load = load

    def rewind(self, recent: list[View], time: float) -> "Rewound":
        """`recent` is the viewer's."""
        commits = [each for each in self._history.commits if recent and each.tick >= recent[0].tick]
        start = end = commits[0] if commits else Commit(0, 0)
        for end in commits:
            if end.time > time:
                break
            start = end
        fraction = max(0.0, (time - start.time) / (end.time - start.time or 1))
        first, last = self._tables_at(recent, start.tick), self._tables_at(recent, end.tick)
        return Rewound(self, start.tick, first, last, fraction)

    def _tables_at(self, recent: list[View], tick: int) -> _Tables:
        view = next((each for each in reversed(recent) if each.tick <= tick), None)
        tables = [] if view is None else [view.owned, *view.tables]
        return [(table.exact, self._history.rows_at(table, tick)) for table in tables]

    def find(self, tables: _Tables, key: int) -> Row | None:
        for exact, rows in tables:
            if key in rows:
                return self._load(key, rows[key], exact)
        return None


@final
class Rewound(Mapping[int, Any]):
    """What one peer was drawing: entities by id, which are copies and are only to be read.

    Attributes:
        tick: The last commit at or before that moment.
    """

    def __init__(
        self, rewinder: Rewinder, tick: int, start: _Tables, end: _Tables, fraction: float
    ) -> None:
        self.tick = tick
        self._rewinder = rewinder
        self._start, self._end = start, end
        self._fraction = fraction

    def __getitem__(self, id: int) -> Any:
        start, end = self._rewinder.find(self._start, id), self._rewinder.find(self._end, id)
        if start is None:
            raise KeyError(id)
        if end is not None and blends(start, end):
            return between(start, end, self._fraction)
        return start.shared()

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._ids()))

    def __len__(self) -> int:
        return len(self._ids())

    def of(self, cls: type[T]) -> Mapping[int, T]:
        """Those of one type."""
        kind = self._rewinder.types.kind_of(cls)
        rows = ((key, self._rewinder.find(self._start, key)) for key in self)
        return {key: self[key] for key, row in rows if row is not None and row.kind is kind}

    def _ids(self) -> set[int]:
        return {key for _, rows in self._start for key in rows}
