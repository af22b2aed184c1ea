"""The game's live entities, and the commit that turns their changes into rows in tables."""

from typing import final

from tickwire._errors import InvalidMessage
from tickwire.sync._native import UPDATE_ROW
from tickwire.sync._rows import NO_ROW, NOBODY, Cell, Kind
from tickwire.sync._sheets import Sheet, Tracked
from tickwire.sync._tables import EMPTY, History, Table


@final
class Store:
    """With `tells_owners`, public rows name their owners, as a successor must know them.

    Attributes:
        zones: By name. Like `owned`, it has no empty table.
        owned: By the owner's id.
        layout: Counts the changes to which tables there are.
    """

    def __init__(self, kinds: list[Kind], tells_owners: bool) -> None:
        self.live: dict[int, Tracked] = {}
        self.zones: dict[object, Table] = {}
        self.owned: dict[object, Table] = {}
        self.layout = 0
        self.history = History(kinds)
        self._sheets = [Sheet(kind) for kind in kinds]
        self._tells_owners = tells_owners
        self._removed: list[Tracked] = []

    def add(self, entity_id: int, entity: object, kind: Kind) -> Tracked:
        tracked = self.live[entity_id] = Tracked(entity_id, entity, self._sheets[kind.number])
        tracked.sheet.add(tracked)
        return tracked

    def remove(self, entity_id: int) -> None:
        tracked = self.live.pop(entity_id)
        tracked.sheet.remove(tracked)
        if tracked.public:
            tracked.next_public = tracked.next_exact = NO_ROW
            tracked.touched = True
            self._removed.append(tracked)

    def commit(self, tick: int, time: int) -> None:
        """Raises InvalidMessage, and then has changed no table."""
        changed = self._removed.copy()
        try:
            for sheet in self._sheets:
                self._make_rows(sheet, changed)
        except BaseException:
            for each in self.live.values():  # their shadows are ahead of their rows
                each.touch()
            raise
        self.history.begin(tick, time)
        for tracked in changed:
            self._file(tracked)
        self._removed.clear()
        for table in self.history.seal():
            del (self.owned if table.exact else self.zones)[table.name]
            self.layout += 1

    def _make_rows(self, sheet: Sheet, changed: list[Tracked]) -> None:
        found = sheet.find_changes()
        quick = UPDATE_ROW is not None and sheet.by_field and not sheet.kind.declared.checks_itself
        # In a loop of their own, the cache misses overlap.
        chosen = [sheet.tracked[found[at]] for at in range(0, len(found), 2)]
        for at, tracked in enumerate(chosen):
            assert tracked is not None
            if tracked.touched or not quick or not _update_rows(tracked, sheet, found[2 * at + 1]):
                self._write_rows(tracked, sheet.kind)
            changed.append(tracked)

    def _write_rows(self, tracked: Tracked, kind: Kind) -> None:
        extra: list[Cell] = [tracked.teleports, tracked.owner + 1 if self._tells_owners else 0]
        try:
            values = kind.declared.values(tracked.entity)
            tracked.next_public = kind.write(values, extra, False, tracked.public)
            tracked.next_exact = NO_ROW
            if tracked.owner == NOBODY:
                kind.check_secrets(values)
            else:
                tracked.next_exact = kind.write(values, extra, True, tracked.exact)
        except Exception as error:
            raise InvalidMessage(
                f"Entity {tracked.key}, a {kind.declared.name}, is invalid: {error}. "
                "Nothing was committed."
            ) from None

    def _file(self, tracked: Tracked) -> None:
        public, exact = tracked.next_public, tracked.next_exact
        if tracked.touched:
            tracked.touched = False
            table = self._table(tracked.zone, False) if public else EMPTY
            if table is not tracked.public_in:
                self.history.put(tracked.public_in, tracked.key, tracked.public, NO_ROW)
                tracked.public_in, tracked.public = table, NO_ROW
            table = self._table(tracked.owner, True) if exact else EMPTY
            if table is not tracked.exact_in:
                self.history.put(tracked.exact_in, tracked.key, tracked.exact, NO_ROW)
                tracked.exact_in, tracked.exact = table, NO_ROW
        self.history.put(tracked.public_in, tracked.key, tracked.public, public)
        self.history.put(tracked.exact_in, tracked.key, tracked.exact, exact)
        tracked.public, tracked.exact = public, exact

    def _table(self, name: object, exact: bool) -> Table:
        tables = self.owned if exact else self.zones
        table = tables.get(name)
        if table is None:
            table = tables[name] = Table(name, exact)
            self.layout += 1
        return table


def _update_rows(tracked: Tracked, sheet: Sheet, mask: int) -> bool:
    """Make its next rows in C, from the fields in `mask`. Returns False if that was declined."""
    kind, shadows, start = sheet.kind, sheet.shadows, tracked.index * sheet.width
    public = UPDATE_ROW(tracked.public, kind.public_rules, shadows, start, mask)
    exact = NO_ROW
    if tracked.owner != NOBODY:
        exact = UPDATE_ROW(tracked.exact, kind.exact_rules, shadows, start, mask) or NO_ROW
    if public is None or (tracked.owner != NOBODY and not exact):
        return False
    tracked.next_public, tracked.next_exact = public, exact
    return True
