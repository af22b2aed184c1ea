"""Which packets have arrived, and when to acknowledge them (RFC 9000 section 13.2).

The same ranges detect replays. Unlike QUIC, an ack is never itself acknowledged: each packet is
reported in four ack blocks in a row instead, so one lost ack costs nothing.
"""

from typing import Final, final

from tickwire_transports.pacing.rate import ACK_SPACING
from tickwire_transports.settings import UNLIMITED
from tickwire_transports.wire import BYTE, NEVER, Malformed, Reader, varint

MAX_ACK_DELAY: Final = 0.04  # how long an ack may wait for a packet to piggyback on
ACK_ELICITING_THRESHOLD: Final = 16  # this many unacknowledged packets force an ack
LARGE_PACKET: Final = 512
DELAY_UNIT: Final = 1e-5  # of an ack block's delay field, in seconds

_MAX_RANGES: Final = 256  # remembered
_MAX_REPORTED: Final = 64  # ranges in one ack block
_MAX_FIRST_RANGE: Final = 25  # bytes: the count, and three varints


@final
class AckTracker:
    def __init__(self) -> None:
        self.due = NEVER  # when an ack must be sent
        self.largest = -1
        self._bounds: list[int] = []  # first, last, first, last...; ascending, never adjacent
        # The newest range is also kept here, up to `largest`. Its end in `_bounds` may lag behind.
        self._newest_first = -1
        self._floor = 0  # anything lower is too old to tell from a replay
        self._unreported = 0
        self._sent_at = -NEVER
        self._largest_eliciting = -1  # the ack delay is measured from its arrival
        self._largest_eliciting_at = 0.0
        # The lowest ack-eliciting packet since the last block, and the same for each of the three
        # blocks before. A block reaches down to the lowest of the four.
        self._lowest = UNLIMITED
        self._lowest_1 = self._lowest_2 = self._lowest_3 = UNLIMITED

    def add(self, number: int) -> bool:
        """Record a packet. Returns False if it is a duplicate, or too old to tell."""
        if number == self.largest + 1 and self.largest >= 0:
            self.largest = number
            return True
        if number < self._floor:
            return False
        bounds = self._all_bounds()
        index = len(bounds)
        while index and bounds[index - 2] > number:
            index -= 2
        if index and number <= bounds[index - 1]:
            return False
        joins_below = index > 0 and bounds[index - 1] == number - 1
        joins_above = index < len(bounds) and bounds[index] == number + 1
        if joins_below and joins_above:
            del bounds[index - 1 : index + 1]
        elif joins_below:
            bounds[index - 1] = number
        elif joins_above:
            bounds[index] = number
        else:
            bounds[index:index] = [number, number]
            if len(bounds) > 2 * _MAX_RANGES:
                self._floor = bounds[1] + 1
                del bounds[:2]
        self._newest_first, self.largest = bounds[-2], bounds[-1]
        return True

    def _all_bounds(self) -> list[int]:
        if self._bounds:
            self._bounds[-1] = self.largest
        return self._bounds

    def on_ack_eliciting(
        self, number: int, arrived: float, size: int, urgent: bool, prompt: bool
    ) -> None:
        """Schedule the ack for a packet that was just added.

        The sender of an `urgent` packet asked for an immediate ack. A `prompt` one should not wait
        for a packet to piggyback on; but a stream of large packets is still acknowledged only every
        `ACK_SPACING`, or the acks of a download would fill a narrow return path.
        """
        self._unreported += 1
        self._lowest = min(self._lowest, number)
        if number > self._largest_eliciting:
            self._largest_eliciting = number
            self._largest_eliciting_at = arrived
        small = size < LARGE_PACKET
        if urgent or (prompt and small) or self._unreported >= ACK_ELICITING_THRESHOLD:
            self.due = 0.0
        elif prompt:
            self.due = min(self.due, self._sent_at + ACK_SPACING)
        else:
            self.due = min(self.due, arrived + MAX_ACK_DELAY)

    def write_block(self, now: float, room: int) -> bytes:
        """An ack block of at most `room` bytes. Call `on_block_sent` if it is sent."""
        if self.largest < 0:
            return BYTE[0]
        lowest = min(min(self._lowest, self._lowest_1), min(self._lowest_2, self._lowest_3))
        ack_delay = int(max(0.0, now - self._largest_eliciting_at) / DELAY_UNIT)
        delay, last = varint(ack_delay), varint(self.largest)
        length = varint(self.largest - self._newest_first)
        if lowest >= self._newest_first:
            return b"\1%b%b%b" % (delay, last, length)
        bounds = self._bounds
        parts = [b"", delay, last, length]
        room -= _MAX_FIRST_RANGE
        index = len(bounds) - 2
        count = 1
        while index and bounds[index - 1] >= lowest and count < _MAX_REPORTED:
            gap = varint(bounds[index] - bounds[index - 1])
            length = varint(bounds[index - 1] - bounds[index - 2])
            room -= len(gap) + len(length)
            if room < 0:
                break
            parts.append(gap)
            parts.append(length)
            index -= 2
            count += 1
        parts[0] = BYTE[count]
        return b"".join(parts)

    def count_span(self) -> tuple[int, int]:
        """How many numbers the ranges span, and how many of those are missing."""
        bounds = self._all_bounds()
        if not bounds:
            return 0, 0
        arrived = sum(bounds[at + 1] - bounds[at] + 1 for at in range(0, len(bounds), 2))
        span = bounds[-1] - bounds[0] + 1
        return span, span - arrived

    def on_block_sent(self, now: float) -> None:
        self._sent_at = now
        self.due = NEVER
        self._unreported = 0
        self._lowest_3 = self._lowest_2
        self._lowest_2 = self._lowest_1
        self._lowest_1 = self._lowest
        self._lowest = UNLIMITED


def read_ranges(reader: Reader, count: int) -> list[int]:
    """Read an ack block's ranges, after its count and delay, as last, first, ...; descending."""
    last = reader.varint()
    bounds = [last, last - reader.varint()]
    for _ in range(count - 1):
        last = bounds[-1] - reader.varint()
        bounds.append(last)
        bounds.append(last - reader.varint())
    if bounds[-1] < 0:
        raise Malformed("an ack for packets before the first")
    return bounds
