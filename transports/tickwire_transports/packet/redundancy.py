"""Copies of small reliable pieces, so that a loss costs a frame instead of a round trip.

Nothing is copied until the path has lost a packet, nor once it has been clean for a while. A copy
rides in the next packet, or goes alone if none leaves within a frame. Each byte that is sent for
the first time earns the right to copy about one more, which bounds the cost.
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
_SPACING: Final = 0.004  # packets that leave together are lost together


@final
class Redundancy:
    def __init__(self, counters: Counters) -> None:
        self.waiting: list[SentFrame] = []  # oldest first
        self._counters = counters
        self._tokens = _MAX_TOKENS / 4
        self._copied_at = 0.0

    def repeat_time(self) -> float:
        for frame in self.waiting:
            if not frame.acknowledged:
                return self._copied_at + _REPEAT_AFTER
        return NEVER

    def add_copies(self, builder: PacketBuilder, loss: float) -> None:
        """Add the copies that fit to a filled batch, and note what in it is worth copying."""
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
        # Newest first: a piece's first copy is worth far more than another's second.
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
