"""The game's live entities, and the tables of rows that the last commit made of them.

A commit finds changes by comparing each entity with a shadow copy. Tables are copied on write, so
a table that is the same object as before has not changed.
"""

from collections.abc import Callable
from typing import Any, Final, final

from tickwire._errors import InvalidMessage
from tickwire.sync._deltas import EMPTY, Table
from tickwire.sync._rows import NOBODY, Cell, Kind, Row

# What a shadow is.
_COPY: Final = 0
_VALUES: Final = 1
_ENCODED: Final = 2  # which also shows a list that was changed in place

_STALE: Final = object()  # equal to no shadow


@final
class Tracked:
    """A live entity. Call `touch` after setting its zone, owner or count of teleports."""

    def __init__(self, entity_id: int, entity: object, kind: Kind) -> None:
        self.id = entity_id
        self.entity: Any = entity
        self.kind = kind
        self.zone: object = None
        self.owner = NOBODY
        self.teleports = 0
        declared = kind.declared
        self.values: Callable[[object], tuple[object, ...]] = declared.values
        self.checks_itself: bool = declared.checks_itself
        self._mode = _COPY if declared.comparable else _VALUES if declared.flat else _ENCODED
        self.shadow: object = _STALE
        # As of the last commit.
        self.public: Row | None = None
        self.exact: Row | None = None
        self.public_in: object = None
        self.exact_in = NOBODY
        # Of the commit that is being made.
        self.next_shadow: object = _STALE
        self.next_public: Row | None = None
        self.next_exact: Row | None = None

    def touch(self) -> None:
        self.shadow = _STALE

    def has_changed(self) -> bool:
        """If it has, `next_shadow` is set."""
        try:
            if self._mode == _COPY:
                if self.entity == self.shadow:
                    return False
                self.next_shadow = self.entity.__copy__()
                return True
            shadow: object = self.values(self.entity)
            if self._mode == _ENCODED:
                shadow = self.kind.declared.pack(shadow)
            if shadow == self.shadow:
                return False
            self.next_shadow = shadow
        except Exception:  # making its row will say which field is at fault, if one is
            self.next_shadow = _STALE
        return True


@final
class Store:
    """With `tells_owners`, public rows name their owners, as a successor must know them."""

    def __init__(self, tells_owners: bool) -> None:
        self.live: dict[int, Tracked] = {}
        self.zones: dict[object, Table] = {}
        self.owned: dict[object, Table] = {}  # by the owner's id
        self._tells_owners = tells_owners
        self._removed: list[Tracked] = []
        self._serial = 0
        self._sealed = 0  # tables up to this serial belong to earlier commits

    def remove(self, tracked: Tracked) -> None:
        del self.live[tracked.id]
        if tracked.public is not None:
            tracked.next_public = tracked.next_exact = None
            self._removed.append(tracked)

    def commit(self) -> None:
        """Raises InvalidMessage, and then has changed nothing."""
        changed: list[Tracked] = []
        for tracked in self.live.values():
            if tracked.has_changed():
                self._make_rows(tracked)
                changed.append(tracked)
        self._sealed = self._serial
        for tracked in self._removed:
            self._file(tracked)
        self._removed.clear()
        for tracked in changed:
            self._file(tracked)

    def _make_rows(self, tracked: Tracked) -> None:
        try:
            values = tracked.values(tracked.entity)
            tracked.next_public = self._make_row(tracked, values, False, tracked.public)
            tracked.next_exact = None
            if tracked.owner == NOBODY:
                tracked.kind.check_secrets(values)
            else:
                tracked.next_exact = self._make_row(tracked, values, True, tracked.exact)
        except Exception as error:
            raise InvalidMessage(
                f"Entity {tracked.id}, a {tracked.kind.declared.name}, is invalid: {error}. "
                "Nothing was committed."
            ) from None

    def _make_row(
        self, tracked: Tracked, values: tuple[object, ...], exact: bool, old: Row | None
    ) -> Row:
        kind = tracked.kind
        cells: list[Cell] = kind.write(values, exact, kind.blank if old is None else old.cells)
        cells[-2] = tracked.teleports
        if self._tells_owners:
            cells[-1] = tracked.owner + 1
        if old is not None and old.cells == cells:
            return old
        row = Row(kind, cells, exact)
        if tracked.checks_itself:
            row.build()
        return row

    def _file(self, tracked: Tracked) -> None:
        key, public, exact = tracked.id, tracked.next_public, tracked.next_exact
        zone = tracked.zone
        moved = zone is not tracked.public_in and zone != tracked.public_in
        if tracked.public is not None and (moved or public is None):
            self._put(self.zones, tracked.public_in, key, None)
        if public is not None and (moved or public is not tracked.public):
            self._put(self.zones, zone, key, public)
        given = tracked.owner != tracked.exact_in
        if tracked.exact is not None and (given or exact is None):
            self._put(self.owned, tracked.exact_in, key, None)
        if exact is not None and (given or exact is not tracked.exact):
            self._put(self.owned, tracked.owner, key, exact)
        tracked.public, tracked.public_in = public, zone
        tracked.exact, tracked.exact_in = exact, tracked.owner
        tracked.shadow = tracked.next_shadow

    def _put(self, tables: dict[object, Table], name: object, key: int, row: Row | None) -> None:
        table = tables.get(name, EMPTY)
        if table.serial <= self._sealed:
            self._serial += 1
            table = tables[name] = Table(self._serial, table.serial, table.rows.copy())
        table.put(key, row)
        if not table.rows:
            del tables[name]
