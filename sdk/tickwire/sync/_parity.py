"""Forward error correction for frames: a linear code over a sliding window, as in RFC 8681.

A frame is cut into numbered *shards*, each small enough for one packet. A *parity* message is a
weighted sum of the latest shards in GF(256), and any n of them restore n lost shards that they all
cover. A shard's last byte is never zero, so the zeros that pad a sum can be stripped again.
See docs/sync-protocol.md.
"""

from typing import Final, final

from tickwire._schema.codec import Invalid
from tickwire.sync._numbers import COUNTER_BITS, Reader, varint

SHARD: Final = 64  # as a message's first byte. A plain frame's is lower.
_FIRST_ROW: Final = 128  # and a parity message's is its row, from here to 255

SHARD_SIZE: Final = 940  # which fits even a WebTransport datagram
MOST_SHARDS: Final = 8  # of one frame
_WINDOW_FRAMES: Final = 6  # this host's parity covers the shards of so many frames,
_WINDOW: Final = 16  # up to so many
_KEPT: Final = 64  # how many of the latest shard numbers a replica remembers
_LARGEST: Final = 1024  # the limit on a shard or a sum from the network


def _field_tables() -> tuple[list[bytes], list[int]]:
    """For each byte, a `translate` table that multiplies by it, and its inverse."""
    double = bytes([value * 2 ^ (0x11D if value > 127 else 0) for value in range(256)])
    times, table = [bytes(256)] * 256, bytes(range(256))
    for _ in range(255):  # the powers of 2 are all the other bytes
        times[table[1]] = table
        table = table.translate(double)
    return times, [max(0, each.find(1)) for each in times]


_TABLES: Final = _field_tables()
_TIMES: Final = _TABLES[0]
_INVERSE: Final = _TABLES[1]


def _weight(row: int, number: int) -> int:
    """A Cauchy matrix, all of whose square parts can be solved."""
    return _INVERSE[row ^ number % _FIRST_ROW]


def _weighted_sum(terms: list[tuple[int, bytes]]) -> bytes:
    total = 0
    for weight, data in terms:
        total ^= int.from_bytes(data.translate(_TIMES[weight]), "little")
    return total.to_bytes((total.bit_length() + 7) // 8, "little")


@final
class Protector:
    """The host's end."""

    def __init__(self) -> None:
        self._window: list[bytes] = []
        self._number = 0  # of the next shard
        self._row = 0
        self._owed = 0.0  # parity messages

    def cut(self, frame: bytes, share: float) -> list[bytes]:
        """The frame's messages. Each earns `share` of a parity message."""
        count = -(-len(frame) // SHARD_SIZE)
        size = -(-len(frame) // count)  # even, as a sum is as long as its longest shard
        messages = []
        for index in range(count):
            shard = frame[index * size : (index + 1) * size] + bytes([index << 4 | count])
            messages.append(varint(SHARD) + varint(self._number) + shard)
            self._window.append(shard)
            self._number += 1
        del self._window[: -min(_WINDOW, _WINDOW_FRAMES * count)]
        self._owed += share * count
        return messages

    def start_chain(self) -> None:
        """Earlier shards are of no more use, and any that the replica lacks would hinder it."""
        self._window.clear()

    def owes_parity(self) -> bool:
        return self._owed >= 1.0

    def take_parity(self) -> list[bytes]:
        """The messages that have been earned."""
        messages = []
        first = self._number - len(self._window)
        while self.owes_parity():
            self._owed -= 1.0
            self._row = (self._row + 1) % _FIRST_ROW
            row = _FIRST_ROW + self._row
            terms = [(_weight(row, first + at), each) for at, each in enumerate(self._window)]
            messages.append(
                bytes([row]) + varint(first) + varint(len(terms)) + _weighted_sum(terms)
            )
        return messages


@final
class _Equation:
    """`total` is the sum of some lost shards, each times its weight."""

    def __init__(self, weights: dict[int, int], total: bytes) -> None:
        self.weights = weights  # by the shard's number, and never 0
        self.total = total

    def substitute(self, shards: dict[int, bytes]) -> None:
        known = [(self.weights.pop(key), shards[key]) for key in self.weights.keys() & shards]
        if known and self.weights:
            self.total = _weighted_sum([(1, self.total), *known])

    def eliminate(self, number: int, other: "_Equation") -> None:
        factor = _TIMES[self.weights[number]][_INVERSE[other.weights[number]]]
        self.total = _weighted_sum([(1, self.total), (factor, other.total)])
        for key, weight in other.weights.items():
            left = self.weights.pop(key, 0) ^ _TIMES[factor][weight]
            if left:
                self.weights[key] = left


@final
class Restorer:
    """The replica's end.

    Attributes:
        frames: Those whose shards are all here, by their first's number. The caller removes each
            that it has used. Any other is dropped with its shards.
    """

    def __init__(self) -> None:
        self.frames: dict[int, bytes] = {}
        self._shards: dict[int, bytes] = {}
        self._equations: dict[int, _Equation] = {}  # by the lowest number in each
        self._oldest = 0  # the lowest number that is kept

    def handle_message(self, data: bytes) -> bool:
        """Take a shard or parity. Returns whether it has completed a frame. Raises `Invalid`."""
        reader = Reader(data)
        kind, first = reader.take(1)[0], reader.varint(COUNTER_BITS)
        count = 1 if kind == SHARD else reader.varint()
        body = reader.rest()
        if SHARD < kind < _FIRST_ROW or not 0 < count <= _KEPT or len(body) > _LARGEST:
            raise Invalid("A shard or its parity is of an unknown kind, or too large.")
        self._keep_from(first + count - _KEPT)
        before = len(self.frames)
        if first < self._oldest:
            return False
        if kind == SHARD:
            self._add_shard(first, body)
        else:
            weights = {number: _weight(kind, number) for number in range(first, first + count)}
            self._add_equation(_Equation(weights, body))
        return len(self.frames) > before

    def _keep_from(self, oldest: int) -> None:
        for number in range(self._oldest, min(oldest, self._oldest + _KEPT)):
            self._shards.pop(number, None)
            self._equations.pop(number, None)
            self.frames.pop(number, None)
        self._oldest = max(self._oldest, oldest)

    def _add_shard(self, number: int, shard: bytes) -> None:
        index, count = divmod(shard[-1] if shard else 0, 16)
        if index >= count:
            raise Invalid("A shard lies outside its frame.")
        self._shards[number] = shard
        parts = [self._shards.get(number - index + at, b"") for at in range(count)]
        if all(parts):
            self.frames[number - index] = b"".join([part[:-1] for part in parts])

    def _add_equation(self, equation: _Equation) -> None:
        """Gaussian elimination, one row at a time."""
        equation.substitute(self._shards)
        while equation.weights:
            lowest = min(equation.weights)
            if self._equations.setdefault(lowest, equation) is equation:
                break
            equation.eliminate(lowest, self._equations[lowest])
        for number in sorted(self._equations, reverse=True):
            each = self._equations[number]
            each.substitute(self._shards)
            if number not in each.weights:  # it has come after all
                del self._equations[number]
            elif len(each.weights) == 1:
                del self._equations[number]
                shard = _weighted_sum([(_INVERSE[each.weights[number]], each.total)])
                self._add_shard(number, shard)
