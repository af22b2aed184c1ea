"""Redundant copies of small reliable frames, so that a loss costs a game frame, not a round trip.

Copies are sent only for `LOSSY_PERIOD` after a loss. A copy piggybacks on the next packet, or goes
alone if none leaves within `_REPEAT_AFTER`. A token bucket bounds the cost: each byte of new data
earns about one byte of copies.
"""

from typing import Final, final

from tickwire_transports.channels.sent_frames import PacketBuilder, SentFrame
from tickwire_transports.counters import Counters
from tickwire_transports.packet.protection import PACKET_OVERHEAD
from tickwire_transports.wire import NEVER

LOSSY_PERIOD: Final = 20.0  # how long a path counts as lossy after its last loss

_MAX_FRAME_SIZE: Final = 512
_MAX_WAITING: Final = 32
_TOKENS_PER_BYTE: Final = 1.15
_MAX_TOKENS: Final = 2048.0
_REPEAT_AFTER: Final = 0.02
_SPACING: Final = 0.004  # between copies, as packets that leave together are lost together


@final
class Redundancy:
    def __init__(self, counters: Counters) -> None:
        self.waiting: list[SentFrame] = []  # frames that are due more copies, oldest first
        self._counters = counters
        self._tokens = _MAX_TOKENS / 4
        self._copied_at = 0.0

    def repeat_time(self) -> float:
        """When to send copies in a packet of their own."""
        for frame in self.waiting:
            if not frame.acknowledged:
                return self._copied_at + _REPEAT_AFTER
        return NEVER

    def add_copies(self, builder: PacketBuilder, loss: float) -> None:
        """Add the copies that fit to a filled packet, and remember its frames for later copies."""
        fresh = builder.frames
        if self.waiting and builder.now - self._copied_at >= _SPACING:
            builder.frames = self._copies(builder, 1 if loss < 0.01 else 2 if loss < 0.15 else 3)
            builder.frames.extend(fresh)
        earned = 0
        for frame in fresh:
            if frame.reliable and frame.fragmenter is None and len(frame.data) <= _MAX_FRAME_SIZE:
                earned += len(frame.data)
                if len(self.waiting) < _MAX_WAITING and frame not in self.waiting:
                    if not self.waiting:
                        self._copied_at = builder.now
                    frame.copies = 0
                    self.waiting.append(frame)
        if earned:
            earned += PACKET_OVERHEAD
            self._tokens = min(_MAX_TOKENS, self._tokens + earned * _TOKENS_PER_BYTE)

    def _copies(self, builder: PacketBuilder, wanted: int) -> list[SentFrame]:
        copies: list[SentFrame] = []
        still_waiting: list[SentFrame] = []
        extra = 0 if builder.frames else PACKET_OVERHEAD
        # Newest first: one frame's first copy is worth far more than another's second.
        for frame in reversed(self.waiting):
            size = len(frame.data)
            if frame.acknowledged or frame.queued or frame.sent_at == builder.now:
                continue
            reserve = size * frame.copies
            if size + extra + reserve > self._tokens:
                continue
            if size <= builder.room:
                builder.room -= size
                self._tokens -= size + extra
                self._counters.bytes_redundant += size
                extra = 0
                frame.copies += 1
                copies.append(frame)
            if frame.copies < wanted:
                still_waiting.append(frame)
        still_waiting.reverse()
        copies.reverse()
        self.waiting = still_waiting
        self._copied_at = builder.now
        return copies
