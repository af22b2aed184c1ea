"""One peer's view of a commit, and the frame that carries it. See docs/sync-protocol.md."""

from typing import Any, Final, final

from tickwire.sync._numbers import varint
from tickwire.sync._tables import EMPTY, History, Table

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
    """`time` is the host's, in milliseconds. `tables` are those of the zones that are shown.

    Tables change, so a view has its rows only through the history, or once it is frozen.
    """

    def __init__(self, tick: int, time: int, tables: list[Table], owned: Table) -> None:
        self.tick = tick
        self.until = tick  # the last tick at which it is known to have shown the same
        self.time = time
        self.tables = tables
        self.owned = owned
        self.last_input = 0  # the number of the peer's latest input that the commit includes
        self.flags = 0  # PARTIAL and HIDDEN
        self.frozen: dict[Table, dict[Any, bytes]] | None = None

    def still_holds(self, latest: "View") -> bool:
        if self.owned is not latest.owned or self.tables is not latest.tables:
            return False
        for table in self.tables:
            if table.changed_at > self.until:
                return False
        same_header = self.flags == latest.flags and self.last_input == latest.last_input
        return same_header and self.owned.changed_at <= self.until

    def freeze(self, history: History) -> None:
        """Take a copy of its rows, so that the history may forget them."""
        if self.frozen is None:
            tables = [self.owned, *self.tables]
            self.frozen = {table: history.rows_at(table, self.until) for table in tables}

    def records_to_latest(self, table: Table, history: History) -> bytes:
        rows = None if self.frozen is None else self.frozen[table]
        return history.records_since(table, self.until, rows)

    def removals(self, table: Table, history: History) -> bytes:
        frozen = self.frozen
        return history.removals(
            history.rows_at(table, self.until) if frozen is None else frozen[table]
        )


NOTHING: Final = View(0, 0, [], EMPTY)  # the base of a whole view


@final
class FrameWriter:
    """`kinds` is the table of types."""

    def __init__(self, history: History, kinds: bytes) -> None:
        self.history = history
        self._kinds = kinds
        self._pieces: list[bytes] = []  # of the last frame
        self._frame = b""

    def write(self, view: View, base: View, flags: int, quiet: int) -> bytes:
        """`view` shows the latest commit. `quiet` is when the peer's view last stood still."""
        history = self.history
        out = [b"", varint(view.tick), varint(0 if base is NOTHING else view.tick - base.tick)]
        out.append(varint(view.time - base.time))
        if view.last_input != base.last_input:
            flags |= HAS_INPUT
            out.append(varint(view.last_input - base.last_input))
        if base.time < quiet <= view.time:
            flags |= HAS_QUIET
            out.append(varint(view.time - quiet))
        if base is NOTHING:
            out.append(varint(len(self._kinds)))
            out.append(self._kinds)
        if view.owned is base.owned:
            owned = base.records_to_latest(view.owned, history)
        else:
            owned = self._between([base.owned], [view.owned], base)
        if owned:
            flags |= HAS_OWNED
            out.append(varint(len(owned)))
            out.append(owned)
        out[0] = varint(flags | view.flags)
        if view.tables is base.tables:
            for table in view.tables:
                out.append(base.records_to_latest(table, history))
        else:
            out.append(self._between(base.tables, view.tables, base))
        if out != self._pieces:  # peers that see the same share one frame
            self._pieces, self._frame = out, b"".join(out)
        return self._frame

    def _between(self, before: list[Table], after: list[Table], base: View) -> bytes:
        history, old, new = self.history, set(before), set(after)
        out = [
            base.records_to_latest(table, history) if table in old else history.additions(table)
            for table in after
        ]
        out += [base.removals(table, history) for table in before if table not in new]
        return b"".join(out)
