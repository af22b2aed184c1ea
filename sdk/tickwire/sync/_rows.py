"""An entity as a commit holds it: a row of cells, which never changes once it is made.

A cell is an int or bytes, so two rows compare exactly, NaNs included. A row has a cell for each
field and then two more: how often the entity has teleported, and its owner's id plus one.
An entity has a public row, and if it is owned an exact one too, with no rounding and no secrets.

A host stores a row as one MessagePack array, of its kind's number and its cells, which takes a
single small allocation. A replica has a `Row`.
"""

import math
import struct
from collections.abc import Callable
from typing import Any, Final, TypeAlias, final

from msgspec import UNSET, msgpack

from tickwire._schema.forms import Form
from tickwire._schema.values import check_shape

Cell: TypeAlias = int | bytes

# How a column's values become cells. The numbers are part of the wire.
INT: Final = 0
BOOL: Final = 1
FLOAT: Final = 2  # an int that counts steps (ones, if it is exact), or the float's eight bytes
PACKED: Final = 3  # MessagePack, or no bytes for `msgspec.UNSET`

EXTRA_CELLS: Final = 2
NOBODY: Final = -1  # as an owner
NO_ROW: Final = b""  # in place of a stored row

load_row: Final[Callable[[bytes], list[Any]]] = msgpack.Decoder().decode
_store_row: Final[Callable[[object], bytes]] = msgpack.Encoder().encode

_MOST_STEPS: Final = float(1 << 50)
_pack_float: Final[Callable[[float], bytes]] = struct.Struct(">d").pack
_unpack_float: Final[Callable[[bytes], Any]] = struct.Struct(">d").unpack
_UNSET: Final[object] = UNSET


@final
class Column:
    """One field. `form` is that of an array of just this field, or None if this end lacks it."""

    def __init__(self, name: str, code: int, step: float, private: bool, form: Form | None) -> None:
        self.name = name
        self.code = code
        self.step = step  # 0.0 if it is not rounded
        self.private = private
        self.form = form
        self.default: Callable[[], object] | None = None
        self.least = -(1 << 63)  # of an INT
        self.most = (1 << 64) - 1
        self.low = -math.inf  # of a FLOAT
        self.high = math.inf
        self.bounded = False

    def write(self, value: object, exact: bool, before: Cell) -> Cell:
        """The cell for a game's value. `before` is known to be valid. Raises anything."""
        code = self.code
        if code == FLOAT:
            if isinstance(value, float) and (not self.bounded or self._allows(value)):
                return _float_cell(value, 0.0 if exact else self.step)
            return _float_cell(self._unpack(self._pack(value)), 0.0 if exact else self.step)
        if code == PACKED:
            data = self._pack(value)
            if not data or data != before:
                self._unpack(data)
            return data
        if code == BOOL and isinstance(value, bool):
            return 1 if value else 0
        if code == INT and type(value) is int and self.least <= value <= self.most:
            return value
        return int(self._unpack(self._pack(value)))  # a numpy scalar passes, and the rest raises

    def rule(self, exact: bool) -> bytes:
        """What `write` goes by, as a `Rule` of the C module."""
        low, high = (self.low, self.high) if self.code == FLOAT else (self.least, self.most)
        step, hidden = (0.0, False) if exact else (self.step, self.private)
        return struct.pack("5d", self.code, step, low, high, hidden)

    def read(self, cell: Cell, exact: bool) -> object:
        """The value of a cell, which may have come from the network. Raises anything."""
        if self.private and not exact and self.default is not None:
            return self.default()
        if self.code == FLOAT:
            return self._read_float(cell, 0.0 if exact else self.step)
        if isinstance(cell, bytes):
            if self.code == PACKED:
                return self._unpack(cell)
        elif self.least <= cell <= self.most:
            if self.code == BOOL:
                return cell == 1
            return cell
        raise ValueError(f"Out of range - at `$.{self.name}`")

    def _read_float(self, cell: Cell, step: float) -> float:
        if isinstance(cell, bytes):
            value: float = _unpack_float(cell)[0]
        elif step > 0.0:  # rounding may have taken it past a bound
            return min(max(float(cell) * step, self.low), self.high)
        else:
            value = float(cell)
        if self.bounded and not self._allows(value):
            raise ValueError(f"Out of range - at `$.{self.name}`")
        return value

    def _allows(self, value: float) -> bool:
        return self.low <= value <= self.high

    def _pack(self, value: object) -> bytes:
        assert self.form is not None
        try:
            return b"" if value is _UNSET else self.form.encode(value)
        except Exception as error:
            raise ValueError(f"{error} - at `$.{self.name}`") from None

    def _unpack(self, data: bytes) -> Any:
        form = self.form
        assert form is not None
        array = b"\x91" + data if data else b"\x90"
        try:
            check_shape(array, True, form.keys)
            return getattr(form.decode(array), self.name)
        except Exception as error:
            text = form.explain(error)
            raise ValueError(text if "`$." in text else f"{text} - at `$.{self.name}`") from None


def _float_cell(value: float, step: float) -> Cell:
    steps = value / step if step > 0.0 else value
    if -_MOST_STEPS < steps < _MOST_STEPS:
        whole = math.floor(steps + 0.5)
        if step > 0.0:
            return whole
        if float(whole) == value and (whole != 0 or math.copysign(1.0, value) > 0.0):
            return whole
    return _pack_float(value)


@final
class Kind:
    """An entity type, with its columns in the order of the host's version.

    `declared` is this end's `EntityType` of that name, or None if it has none.
    """

    def __init__(self, number: int, columns: list[Column], declared: Any) -> None:
        self.number = number
        self.columns = columns
        self.declared = declared
        self.cls: Any = None if declared is None else declared.cls
        self.packed = [column.code == PACKED for column in columns] + [False] * EXTRA_CELLS
        self._secrets = [index for index, column in enumerate(columns) if column.private]
        self.blank: list[Cell] = [b"" if packed else 0 for packed in self.packed]
        self.blank_row = _store_row([number, *self.blank])
        self.public_rules = b"".join([column.rule(False) for column in columns])
        self.exact_rules = b"".join([column.rule(True) for column in columns])

    def write(
        self, values: tuple[object, ...], extra: list[Cell], exact: bool, old: bytes
    ) -> bytes:
        """An entity's stored row, which is `old` itself if no cell differs. Raises anything."""
        before = load_row(old or self.blank_row)
        row = before[:-EXTRA_CELLS] + extra
        for index, column in enumerate(self.columns):
            if exact or not column.private:
                row[index + 1] = column.write(values[index], exact, before[index + 1])
        if old and row == before:
            return old
        if self.declared.checks_itself:
            Row(self, row[1:], exact).build()
        return _store_row(row)

    def check_secrets(self, values: tuple[object, ...]) -> None:
        """Raise as `write` would for an owner."""
        for index in self._secrets:
            self.columns[index].write(values[index], True, b"")


def _count(cell: Cell) -> int:
    """An extra cell, which may have come from the network."""
    return cell if isinstance(cell, int) and 0 <= cell < 1 << 62 else 0


@final
class Row:
    def __init__(self, kind: Kind, cells: list[Cell], exact: bool) -> None:
        self.kind = kind
        self.cells = cells
        self.exact = exact
        self._shared: object = None

    def teleports(self) -> int:
        return _count(self.cells[-2])

    def owner(self) -> int:
        return _count(self.cells[-1]) - 1

    def equals(self, other: "Row") -> bool:
        alike = self.kind is other.kind and self.exact == other.exact
        return alike and self.cells == other.cells

    def values_unlike(self, other: "Row | None") -> dict[str, object]:
        """The fields whose cells differ from `other`'s. Raises anything."""
        alike = other is not None and self.kind is other.kind and self.exact == other.exact
        values: dict[str, object] = {}
        for index, column in enumerate(self.kind.columns):
            cell = self.cells[index]
            if column.form is None or (alike and other is not None and cell == other.cells[index]):
                continue
            values[column.name] = column.read(cell, self.exact)
        if not alike:
            self.kind.declared.add_defaults(values)
        return values

    def build(self) -> Any:
        """A new entity. Raises anything."""
        return self.kind.declared.build(self.values_unlike(None))

    def shared(self) -> Any:
        """An entity that every caller gets, and so none may change."""
        if self._shared is None:
            self._shared = self.build()
        return self._shared
