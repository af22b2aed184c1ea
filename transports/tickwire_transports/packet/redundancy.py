"""Copies of small reliable pieces, so that a loss costs a frame instead of a round trip.

Nothing is copied until the path has lost a packet, nor once it has been clean for a while. A copy
rides in the next packet, or goes alone if none leaves within a frame. Each byte that is sent for
the first time earns the right to copy about one more, which bounds the cost.
"""

from typing import Final, final

from tickwire_transports.channels.sent_frames import Batch, Piece
from tickwire_transports.counters import Counters
from tickwire_transports.packet.protection import PACKET_OVERHEAD
from tickwire_transports.wire import NEVER

MEMORY: Final = 20.0  # how long a path counts as lossy after its last loss

_LARGEST_PIECE: Final = 512
_MOST_WAITING: Final = 32
_EARNED_PER_BYTE: Final = 1.15
_MOST_SAVED: Final = 2048.0
_REPEAT_AFTER: Final = 0.02
_SPACING: Final = 0.004  # packets that leave together are lost together


@final
class Redundancy:
    def __init__(self, counters: Counters) -> None:
        self.waiting: list[Piece] = []  # oldest first
        self._counters = counters
        self._savings = _MOST_SAVED / 4
        self._last_ride = 0.0

    def repeat_time(self) -> float:
        for piece in self.waiting:
            if not piece.acknowledged:
                return self._last_ride + _REPEAT_AFTER
        return NEVER

    def augment(self, batch: Batch, loss: float) -> None:
        """Add the copies that fit to a filled batch, and note what in it is worth copying."""
        fresh = batch.pieces
        if self.waiting and batch.now - self._last_ride >= _SPACING:
            batch.pieces = self._copies(batch, 1 if loss < 0.01 else 2 if loss < 0.15 else 3)
            batch.pieces.extend(fresh)
        earned = 0
        for piece in fresh:
            if piece.reliable and piece.transfer is None and len(piece.frame) <= _LARGEST_PIECE:
                earned += len(piece.frame)
                if len(self.waiting) < _MOST_WAITING and piece not in self.waiting:
                    if not self.waiting:
                        self._last_ride = batch.now
                    piece.copies = 0
                    self.waiting.append(piece)
        if earned:
            earned += PACKET_OVERHEAD
            self._savings = min(_MOST_SAVED, self._savings + earned * _EARNED_PER_BYTE)

    def _copies(self, batch: Batch, wanted: int) -> list[Piece]:
        copies: list[Piece] = []
        still_waiting: list[Piece] = []
        extra = 0 if batch.pieces else PACKET_OVERHEAD
        # Newest first: a piece's first copy is worth far more than another's second.
        for piece in reversed(self.waiting):
            size = len(piece.frame)
            if piece.acknowledged or piece.queued or piece.sent_at == batch.now:
                continue
            reserve = size * piece.copies
            if size + extra + reserve > self._savings:
                continue
            if size <= batch.room:
                batch.room -= size
                self._savings -= size + extra
                self._counters.bytes_redundant += size
                extra = 0
                piece.copies += 1
                copies.append(piece)
            if piece.copies < wanted:
                still_waiting.append(piece)
        still_waiting.reverse()
        copies.reverse()
        self.waiting = still_waiting
        self._last_ride = batch.now
        return copies
