"""Integers on the wire, and a reader that refuses to run off the end."""

from typing import Final, final

from mypy_extensions import mypyc_attr

NEVER: Final = float("inf")


class Malformed(Exception):
    """The other end sent bytes that break the protocol."""


def _encode(value: int) -> bytes:
    if value < 1 << 6:
        return value.to_bytes(1, "big")
    if value < 1 << 14:
        return (value | 1 << 14).to_bytes(2, "big")
    if value < 1 << 30:
        return (value | 2 << 30).to_bytes(4, "big")
    return (value | 3 << 62).to_bytes(8, "big")


_SMALL: Final = [_encode(value) for value in range(2048)]
BYTE: Final = [bytes([value]) for value in range(256)]


def varint(value: int) -> bytes:
    """Encode a number below 2**62 (RFC 9000 section 16)."""
    return _SMALL[value] if value < 2048 else _encode(value)


def varint_size(first_byte: int) -> int:
    """The length in bytes of the varint that starts with `first_byte`."""
    return 1 << (first_byte >> 6)


@final
@mypyc_attr(acyclic=True)
class Reader:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data = data
        self.at = at
        self.end = len(data)

    def more(self) -> bool:
        return self.at < self.end

    def byte(self) -> int:
        at = self.at
        if at >= self.end:
            raise Malformed("a frame is cut short")
        self.at = at + 1
        return self.data[at]

    def varint(self) -> int:
        value = self.byte()
        if value < 64:
            return value
        remaining = (1 << (value >> 6)) - 1  # `varint_size`, inlined
        value &= 63
        while remaining:
            value = value << 8 | self.byte()
            remaining -= 1
        return value

    def take(self, size: int) -> bytes:
        at = self.at
        if size > self.end - at:
            raise Malformed("a frame is cut short")
        self.at = at + size
        return self.data[at : at + size]

    def rest(self) -> bytes:
        return self.take(self.end - self.at)
