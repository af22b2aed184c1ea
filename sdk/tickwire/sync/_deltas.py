"""The records that take a replica from one table of rows to another. See docs/sync-protocol.md.

A table's records name no zone and no viewer, so they are written once for each base, and a frame
is those of several tables joined.
"""

from typing import Final, final

from tickwire._schema.codec import Invalid
from tickwire.sync._rows import Cell, Kind, Row

# The low bits of a record's first number. The rest is an id, or for _NEXT a gap from the last id.
_NEXT: Final = 0
_CHANGE: Final = 1
_ADD: Final = 2
_REMOVE: Final = 3
_OP_BITS: Final = 2
_OP_MASK: Final = 3

_FLOAT_FOLLOWS: Final = b"\x00"
_NUMBER_BITS: Final = 70
_ROW_COST: Final = 300  # about the memory that a row and its entity take, beside their cells
_CELL_COST: Final = 48
_TABLED: Final = 4096


def _write_varint(value: int) -> bytes:
    digits: list[int] = []
    while value > 127:
        digits.append(value & 127 | 128)
        value >>= 7
    digits.append(value)
    return bytes(digits)


_VARINTS: Final = [_write_varint(value) for value in range(_TABLED)]


def varint(value: int) -> bytes:
    """LEB128, which unlike the transports' varint fits seven bits in a byte and has no limit."""
    return _VARINTS[value] if value < _TABLED else _write_varint(value)


def zigzag(value: int) -> int:
    """0, -1, 1, -2... as 0, 1, 2, 3..."""
    return value * 2 if value >= 0 else -value * 2 - 1


def unzigzag(value: int) -> int:
    return -(value >> 1) - 1 if value & 1 else value >> 1


@final
class Reader:
    """Every method raises `Invalid` rather than run off the end."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._at = 0

    def more(self) -> bool:
        return self._at < len(self._data)

    def varint(self, bits: int = _NUMBER_BITS) -> int:
        value = shift = 0
        while shift < bits and self._at < len(self._data):
            digit = self._data[self._at]
            self._at += 1
            value |= (digit & 127) << shift
            if digit < 128:
                return value
            shift += 7
        raise Invalid("A number in a state sync message is cut short, or too long.")

    def take(self, size: int) -> bytes:
        if size > len(self._data) - self._at:
            raise Invalid("A state sync message is cut short.")
        self._at += size
        return self._data[self._at - size : self._at]


# Writing.


@final
class Table:
    """The rows of one zone, or of one owner. Only the commit that makes it may change it."""

    def __init__(self, serial: int, parent: int, rows: dict[int, Row]) -> None:
        self.serial = serial
        self.rows = rows
        self._parent = parent  # the serial of the table that it was copied from
        self._changed: list[int] = []  # since then
        self._deltas: dict[int, bytes] = {}  # by their base's serial
        self._removal = b""

    def put(self, entity_id: int, row: Row | None) -> None:
        """At most once for each id."""
        self._changed.append(entity_id)
        if row is None:
            del self.rows[entity_id]
        else:
            self.rows[entity_id] = row

    def since(self, base: "Table") -> bytes:
        if base is self:
            return b""
        if not self.rows:
            if not base._removal:
                base._removal = _write_records(list(base.rows), base.rows, self.rows)
            return base._removal
        delta = self._deltas.get(base.serial)
        if delta is None:
            ids = self._changed if base.serial == self._parent else self._ids_unlike(base)
            delta = self._deltas[base.serial] = _write_records(ids, base.rows, self.rows)
        return delta

    def _ids_unlike(self, base: "Table") -> list[int]:
        ids = [key for key, row in self.rows.items() if base.rows.get(key) is not row]
        return ids + [key for key in base.rows if key not in self.rows]


EMPTY: Final = Table(0, -1, {})


def _write_records(ids: list[int], before: dict[int, Row], after: dict[int, Row]) -> bytes:
    out: list[bytes] = []
    last = -1
    for entity_id in ids:
        old, new = before.get(entity_id), after.get(entity_id)
        if new is None:
            out.append(varint(entity_id << _OP_BITS | _REMOVE))
        elif old is None:
            out.append(varint(entity_id << _OP_BITS | _ADD))
            out.append(varint(new.kind.number))
            _write_cells(out, new.kind.blank, new)
        else:
            if 0 <= last < entity_id:
                out.append(varint((entity_id - last) << _OP_BITS | _NEXT))
            else:
                out.append(varint(entity_id << _OP_BITS | _CHANGE))
            _write_cells(out, old.cells, new)
        last = entity_id
    return b"".join(out)


def _write_cells(out: list[bytes], before: list[Cell], row: Row) -> None:
    mask_at = len(out)
    out.append(b"")
    mask = 0
    cells = row.cells
    for index in range(len(cells)):
        old, new = before[index], cells[index]
        if isinstance(new, int):
            change = new - old if isinstance(old, int) else new
            if change == 0 and isinstance(old, int):
                continue
            out.append(varint(zigzag(change) + 1))
        elif new == old:
            continue
        elif row.kind.packed[index] and isinstance(old, bytes):
            _write_patch(out, old, new)
        else:
            out.append(_FLOAT_FOLLOWS)
            out.append(new)
        mask |= 1 << index
    out[mask_at] = varint(mask)


def _write_patch(out: list[bytes], old: bytes, new: bytes) -> None:
    """Only what lies between the start and the end that the two have in common."""
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    out.append(varint(head))
    out.append(varint(tail))
    out.append(varint(len(new) - head - tail))
    out.append(new[head : len(new) - tail])


def _common_start(one: bytes, other: bytes) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


# Reading.


def _cost(row: Row | None) -> int:
    if row is None:
        return 0
    cost = _ROW_COST + _CELL_COST * len(row.cells)
    for cell in row.cells:
        if isinstance(cell, bytes):
            cost += len(cell)
    return cost


@final
class Patcher:
    """Applies one frame's records, within `limit` bytes of memory.

    Attributes:
        touched: The ids that the records have named.
        spent: About how much memory the new rows take.
        growth: How much more the tables' rows take than those of their bases.
    """

    def __init__(self, kinds: list[Kind], limit: int) -> None:
        self.touched: list[int] = []
        self.spent = 0
        self.growth = 0
        self._kinds = kinds
        self._limit = limit

    def apply(self, reader: Reader, base: dict[int, Row], exact: bool) -> dict[int, Row]:
        """The rows after all that is left in `reader`. `base` stays as it is. Raises `Invalid`."""
        if not reader.more():
            return base
        rows = base.copy()
        entity_id = 0
        while reader.more():
            head = reader.varint()
            op = head & _OP_MASK
            entity_id = (head >> _OP_BITS) + (entity_id if op == _NEXT else 0)
            old = base.get(entity_id)
            self.touched.append(entity_id)
            if op == _ADD:
                number = reader.varint()
                if number >= len(self._kinds):
                    raise Invalid("A frame has an entity of an unknown type.")
                kind = self._kinds[number]
                self._put(rows, entity_id, Row(kind, _read_cells(reader, kind, kind.blank), exact))
            elif old is None:
                raise Invalid("A frame names an entity that its base lacks.")
            elif op != _REMOVE:
                cells = _read_cells(reader, old.kind, old.cells)
                self._put(rows, entity_id, Row(old.kind, cells, exact))
            elif rows.get(entity_id) is old:  # or else the zone that it has moved to has added it
                self.growth -= _cost(rows.pop(entity_id))
        return rows

    def _put(self, rows: dict[int, Row], entity_id: int, row: Row) -> None:
        cost = _cost(row)
        self.spent += cost
        if self.spent > self._limit:
            raise Invalid("The world that is shown is larger than Config.total_buffer.")
        self.growth += cost - _cost(rows.get(entity_id))
        rows[entity_id] = row


def _read_cells(reader: Reader, kind: Kind, before: list[Cell]) -> list[Cell]:
    cells = before.copy()
    mask = reader.varint(len(cells))
    if mask >> len(cells):
        raise Invalid("A frame changes a field that its entity lacks.")
    index = 0
    while mask:
        if mask & 1:
            cells[index] = _read_cell(reader, cells[index], kind.packed[index])
        mask >>= 1
        index += 1
    return cells


def _read_cell(reader: Reader, old: Cell, packed: bool) -> Cell:
    if packed and isinstance(old, bytes):
        head, tail = reader.varint(), reader.varint()
        if head + tail > len(old):
            raise Invalid("A frame keeps more of a value than there was.")
        return old[:head] + reader.take(reader.varint()) + old[len(old) - tail :]
    number = reader.varint()
    if number == 0:
        return reader.take(8)
    return unzigzag(number - 1) + (old if isinstance(old, int) else 0)
