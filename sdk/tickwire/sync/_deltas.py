"""The records that take a replica from one table of rows to another. See docs/sync-protocol.md."""

from typing import Any, Final, final

from tickwire._schema.codec import Invalid
from tickwire.sync._numbers import Reader, unzigzag, varint, zigzag
from tickwire.sync._rows import Cell, Kind, Row, load_row

# The low bits of a record's first number. The rest is an id, or a gap from the last id.
_NEXT: Final = 0  # with a gap
_CHANGE: Final = 1
_ADD: Final = 2
_REMOVE: Final = 3
_NEXT_ALIKE: Final = 4  # with a gap, and the last mask
_OP_BITS: Final = 3
_OP_MASK: Final = 7

_FLOAT_FOLLOWS: Final = b"\x00"
_ROW_COST: Final = 300  # about the memory that a row and its entity take, beside their cells
_CELL_COST: Final = 48


# Writing.


def write_records(changes: list[Any], blanks: list[bytes]) -> bytes:
    """`changes` has an id, its old stored row and its new one, then the next id, and so on.

    `blanks` has each kind's blank row.
    """
    out: list[bytes] = []
    last, last_mask = -1, 0
    for at in range(0, len(changes), 3):
        key: int = changes[at]
        old, new = changes[at + 1], changes[at + 2]
        if new:
            row = load_row(new)
            blank = load_row(blanks[row[0]])
            cells: list[bytes] = []
            mask = _write_cells(cells, blank, load_row(old) if old else blank, row)
            if not old:
                out += [varint(key << _OP_BITS | _ADD), varint(row[0]), varint(mask)]
            elif not mask:
                continue
            elif not 0 <= last < key:
                out += [varint(key << _OP_BITS | _CHANGE), varint(mask)]
            elif mask != last_mask:
                out += [varint((key - last) << _OP_BITS | _NEXT), varint(mask)]
            else:
                out.append(varint((key - last) << _OP_BITS | _NEXT_ALIKE))
            out += cells
            last, last_mask = key, mask
        elif old:
            out.append(varint(key << _OP_BITS | _REMOVE))
            last = key
    return b"".join(out)


def _write_cells(out: list[bytes], blank: list[Cell], before: list[Cell], after: list[Cell]) -> int:
    """Each row starts with its kind's number. Returns the mask."""
    mask = 0
    for index in range(1, len(after)):
        old, new = before[index], after[index]
        if isinstance(new, int):
            change = new - old if isinstance(old, int) else new
            if change == 0 and isinstance(old, int):
                continue
            out.append(varint(zigzag(change) + 1))
        elif new == old:
            continue
        elif isinstance(blank[index], bytes) and isinstance(old, bytes):
            _write_patch(out, old, new)
        else:
            out.append(_FLOAT_FOLLOWS)
            out.append(new)
        mask |= 1 << index - 1
    return mask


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


def too_large(limit: int) -> Invalid:
    return Invalid(
        f"The world that is shown needs more than this client's Config.total_buffer of {limit:,} "
        "bytes. Raise that, or show it fewer zones."
    )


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
        entity_id = mask = 0
        while reader.more():
            head = reader.varint()
            op = head & _OP_MASK
            entity_id = (head >> _OP_BITS) + (entity_id if op in (_NEXT, _NEXT_ALIKE) else 0)
            old = base.get(entity_id)
            self.touched.append(entity_id)
            if op > _NEXT_ALIKE:
                raise Invalid("A frame has a record of an unknown kind.")
            if op == _ADD:
                number = reader.varint()
                if number >= len(self._kinds):
                    raise Invalid("A frame has an entity of an unknown type.")
                kind = self._kinds[number]
                before = kind.blank
            elif old is None:
                raise Invalid("A frame names an entity that its base lacks.")
            elif op == _REMOVE:
                if rows.get(entity_id) is old:  # or else the zone that it has moved to has added it
                    self.growth -= _cost(rows.pop(entity_id))
                continue
            else:
                kind, before = old.kind, old.cells
            if op != _NEXT_ALIKE:
                mask = reader.varint(len(before))
            self._put(rows, entity_id, Row(kind, _read_cells(reader, kind, before, mask), exact))
        return rows

    def _put(self, rows: dict[int, Row], entity_id: int, row: Row) -> None:
        cost = _cost(row)
        self.spent += cost
        if self.spent > self._limit:
            raise too_large(self._limit)
        self.growth += cost - _cost(rows.get(entity_id))
        rows[entity_id] = row


def _read_cells(reader: Reader, kind: Kind, before: list[Cell], mask: int) -> list[Cell]:
    cells = before.copy()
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
