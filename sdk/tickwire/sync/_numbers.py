"""The numbers that state sync's messages are made of. See docs/sync-protocol.md."""

from typing import Final, final

from tickwire._schema.codec import Invalid

COUNTER_BITS: Final = 56  # of a tick, a time, or the number of an input or a shard
_NUMBER_BITS: Final = 70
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

    def rest(self) -> bytes:
        return self.take(len(self._data) - self._at)
