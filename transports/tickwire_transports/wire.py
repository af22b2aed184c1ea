"""Integers on the wire, and a reader that refuses to run off the end."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

NEVER: Final = float("inf")


class Malformed(Exception):
    """The other end sent bytes that break the protocol."""


BYTE: Final = [bytes([value]) for value in range(256)]
_PAIRS: Final = [(value | 1 << 14).to_bytes(2, "big") for value in range(64, 2048)]
_SMALL: Final = BYTE[:64] + _PAIRS


def varint(value: int) -> bytes:
    """Encode a number below 2**62 (RFC 9000 section 16)."""
    if value < 2048:
        return _SMALL[value]
    if value < 1 << 14:
        return BYTE[value >> 8 | 1 << 6] + BYTE[value & 255]
    if value < 1 << 30:
        return (value | 2 << 30).to_bytes(4, "big")
    return (value | 3 << 62).to_bytes(8, "big")


def varint_size(first_byte: int) -> int:
    """The length in bytes of the varint that starts with `first_byte`."""
    return 1 << (first_byte >> 6)


def _cut_short() -> None:
    """Out of line, so that the reader's methods are small enough for the C compiler to inline."""
    raise Malformed("a frame is cut short")


@final
@mypyc_attr(acyclic=True, free_list_len=1)
class Reader:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data: Final = data
        self.at: i64 = at
        self.end: i64 = len(data)

    def more(self) -> bool:
        return self.at < self.end

    def byte(self) -> int:
        at = self.at
        if at >= self.end:
            _cut_short()
        self.at = at + 1
        return self.data[at]

    def varint(self) -> int:
        first = self.byte()
        return first if first < 64 else self._long_varint(first)

    def _long_varint(self, first: i64) -> int:
        at = self.at
        self.skip((1 << (first >> 6)) - 1)  # the rest of its `varint_size`
        value = first & 63
        while at < self.at:
            value = value << 8 | self.data[at]
            at += 1
        return value

    def skip(self, size: i64) -> None:
        if size > self.end - self.at:
            _cut_short()
        self.at += size

    def take(self, size: i64) -> bytes:
        start = self.at
        self.skip(size)
        return self.data[start : self.at]

    def rest(self) -> bytes:
        return self.take(self.end - self.at)
