"""One peer's view of a commit, and the frame that carries it. See docs/sync-protocol.md."""

from typing import Final, final

from tickwire.sync._deltas import EMPTY, Table, varint
from tickwire.sync._rows import Row

# A frame's flags.
ACK_NOW: Final = 1
HAS_INPUT: Final = 2
HAS_QUIET: Final = 4
HAS_OWNED: Final = 8
PARTIAL: Final = 16  # sessions only: the commit has entities that this view lacks
HIDDEN: Final = 32  # the peer is not shown

# The first byte of each part of a frame that goes reliably.
LAST_PART: Final = b"\x00"
MORE_PARTS: Final = b"\x01"

ACK_DELAY: Final = 0.2  # the longest that a replica waits to confirm a frame without ACK_NOW


@final
class View:
    """`time` is the host's, in milliseconds. `tables` has one for each of `zones`."""

    def __init__(
        self, tick: int, time: int, zones: list[object], tables: list[Table], owned: Table
    ) -> None:
        self.tick = tick
        self.time = time
        self.zones = zones
        self.tables = tables
        self.owned = owned
        self.last_input = 0  # the number of the peer's latest input that the commit includes
        self.flags = 0  # PARTIAL and HIDDEN

    def shows_same(self, other: "View") -> bool:
        if self.owned is not other.owned or self.zones is not other.zones:
            return False
        same_header = self.flags == other.flags and self.last_input == other.last_input
        return same_header and self.tables == other.tables

    def row(self, entity_id: int) -> Row | None:
        for table in [self.owned, *self.tables]:
            if entity_id in table.rows:
                return table.rows[entity_id]
        return None

    def ids(self) -> set[int]:
        found = set(self.owned.rows)
        for table in self.tables:
            found.update(table.rows)
        return found


NOTHING: Final = View(0, 0, [], [], EMPTY)  # the base of a whole view


def write_frame(view: View, base: View, flags: int, quiet: int, kinds: bytes) -> bytes:
    """`quiet` is the latest time at which the peer's view was found not to have changed."""
    out = [b"", varint(view.tick), varint(0 if base is NOTHING else view.tick - base.tick)]
    out.append(varint(view.time - base.time))
    if view.last_input != base.last_input:
        flags |= HAS_INPUT
        out.append(varint(view.last_input - base.last_input))
    if base.time < quiet <= view.time:
        flags |= HAS_QUIET
        out.append(varint(view.time - quiet))
    if base is NOTHING:
        out.append(varint(len(kinds)))
        out.append(kinds)
    owned = view.owned.since(base.owned)
    if owned:
        flags |= HAS_OWNED
        out.append(varint(len(owned)))
        out.append(owned)
    out[0] = varint(flags | view.flags)
    if view.zones is base.zones:
        for index in range(len(view.tables)):
            out.append(view.tables[index].since(base.tables[index]))
    else:
        before = dict(zip(base.zones, base.tables, strict=True))
        for index in range(len(view.tables)):
            out.append(view.tables[index].since(before.pop(view.zones[index], EMPTY)))
        for left in before.values():
            out.append(EMPTY.since(left))
    return b"".join(out)
