"""The live entities of one type, and how a commit finds those that the game has changed.

Each entity has a *shadow*. If no value of its type can change in place, that is the values
themselves, compared by identity. Otherwise it is their encoding. All shadows share one flat list,
since a commit starts with a cold cache and its cost is the memory that it touches.
"""

from itertools import compress, count, repeat
from operator import is_not
from typing import Any, Final, final

from tickwire.sync._native import FIND_CHANGES
from tickwire.sync._rows import NO_ROW, NOBODY, Kind
from tickwire.sync._tables import EMPTY

_MOST_FIELDS: Final = 60  # with the extra cells, as many as the C module takes
_STALE: Final = object()  # equal to no value


@final
class Tracked:
    """A live entity. Call `touch` after setting its zone, owner or count of teleports."""

    def __init__(self, entity_id: int, entity: object, sheet: "Sheet") -> None:
        # What every change uses comes first, to share cache lines.
        self.touched = True
        self.key: object = entity_id  # which mypyc then need not box
        self.index = 0  # in the sheet
        self.owner = NOBODY
        # Its rows and their tables as of the last commit, and its rows for the one being made.
        self.public = NO_ROW
        self.exact = NO_ROW
        self.public_in = EMPTY
        self.exact_in = EMPTY
        self.next_public = NO_ROW
        self.next_exact = NO_ROW
        self.entity: Any = entity
        self.zone: object = None
        self.teleports = 0
        self.sheet = sheet

    def touch(self) -> None:
        self.touched = True
        self.sheet.shadows[self.index * self.sheet.width] = _STALE


@final
class Sheet:
    """Entities stay in the order of their ids, whose gaps are then small on the wire.

    Attributes:
        by_field: Whether a shadow is the entity's values.
        width: How many items of `shadows` each entity has.
        tracked: None marks the place of one that was removed.
    """

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.by_field: bool = kind.declared.flat and 0 < len(kind.columns) <= _MOST_FIELDS
        self.width = len(kind.columns) if self.by_field else 1
        self.tracked: list[Tracked | None] = []
        self.shadows: list[object] = []
        self._entities: list[object] = []
        self._names = tuple([column.name for column in kind.columns])
        self._holes = 0

    def add(self, tracked: Tracked) -> None:
        tracked.index = len(self.tracked)
        self.tracked.append(tracked)
        self._entities.append(tracked.entity)
        self.shadows.extend([_STALE] * self.width)

    def remove(self, tracked: Tracked) -> None:
        self.tracked[tracked.index] = self._entities[tracked.index] = None
        self._holes += 1
        if 4 * self._holes > len(self.tracked):
            self._close_holes()

    def _close_holes(self) -> None:
        before, shadows, width = self.tracked, self.shadows, self.width
        self.tracked, self._entities, self.shadows, self._holes = [], [], [], 0
        for each in before:
            if each is not None:
                self.shadows.extend(shadows[each.index * width : (each.index + 1) * width])
                each.index = len(self.tracked)
                self.tracked.append(each)
                self._entities.append(each.entity)

    def find_changes(self) -> list[int]:
        """See the function. With no `by_field`, the masks mean nothing."""
        if self.by_field:
            find = find_changes if FIND_CHANGES is None else FIND_CHANGES
            return find(self._entities, self.shadows, self.kind.cls, self._names)
        found: list[int] = []
        values, pack = self.kind.declared.values, self.kind.declared.pack
        for index, entity in enumerate(self._entities):
            if entity is None:
                continue
            try:
                shadow: object = pack(values(entity))
            except Exception:  # making its row will say which field is at fault, if one is
                shadow = _STALE
            if shadow is _STALE or shadow != self.shadows[index]:
                self.shadows[index] = shadow
                found += [index, 1]
        return found


def find_changes(
    entities: list[object], shadows: list[object], cls: type, names: tuple[str, ...]
) -> list[int]:
    """Bring `shadows` up to date. Returns an index and a mask of fields for each that changed.

    An entity that is None is skipped, and a field that is missing reads as `...`. Any other
    exception from reading a field is raised.
    """
    masks: dict[int, int] = {}
    width = len(names)
    for field, name in enumerate(names):
        values = list(map(getattr, entities, repeat(name), repeat(...)))
        for index in compress(count(), map(is_not, values, shadows[field::width])):
            if entities[index] is not None:
                shadows[index * width + field] = values[index]
                masks[index] = masks.get(index, 0) | 1 << field
    return [number for index in sorted(masks) for number in (index, masks[index])]
