"""Decides which frame one connection gets, and when. Everything here needs the endpoint's lock.

Frames go unreliably, and each names its base. On a clean path they form a *chain*: each is on the
last view sent, which is the smallest delta. On one that has shown loss, either each is on the last
view confirmed, so that any that arrives can be used, or the chain gets parity, if that is cheaper.
A first or very large frame goes reliably, and none follows until it is answered. Nothing waits in
a queue: a frame that cannot leave now is never written.
"""

from collections import deque
from typing import Final, final

from tickwire._schema.codec import BYTES_TAG, Invalid
from tickwire.sync._frames import (
    ACK_DELAY,
    ACK_NOW,
    LAST_PART,
    MORE_PARTS,
    NOTHING,
    FrameWriter,
    View,
)
from tickwire.sync._parity import MOST_SHARDS, SHARD_SIZE, Protector
from tickwire_transports import NEVER, NO_KEY, OPEN, Connection, Message

NEEDS_NONE: Final = 1 << 61  # as a tick

_LOSSY_PERIOD: Final = 20.0  # for how long a path counts as lossy after its last loss
_PATIENCE: Final = 2.0  # a replica that answers nothing for this long gets only probes
_ACK_MARGIN: Final = 0.06  # for the other end's next poll
_BEYOND_PARITY: Final = (
    5  # a replica that is this many frames behind what it has read needs a new chain
)
_ACK_WAIT: Final = 0.03  # about how long a prompt ack waits for polls
_COMPARE_EVERY: Final = 16  # frames
_LEAST_PARITY: Final = 0.5  # messages for each shard
_PARITY_PER_LOSS: Final = 5.0
_BACKOFF_STEP: Final = 0.1
_MAX_BACKOFF: Final = 0.5
_REMEMBERED: Final = 128  # how many commits back a feed may make the history reach
_PACKET: Final = 1100
_PACKET_OVERHEAD: Final = 40
_ALWAYS_UNRELIABLE: Final = 4 * _PACKET
_NEVER_UNRELIABLE: Final = 48_000
_PART: Final = 8192
_PARTS_QUEUED: Final = 128
_BURST: Final = 0.1  # seconds of a budget that may be saved up


@final
class Feed:
    """`frames` and `views` are the connection's numbers for the two channels."""

    def __init__(
        self, connection: Connection, frames: int, views: int, writer: FrameWriter, budget: float
    ) -> None:
        self.quiet = 0  # see `FrameWriter.write`
        self._connection = connection
        self._frames = frames
        self._views = views
        self._writer = writer
        self._budget = budget  # 0.0 for none
        self._paid_at = -NEVER  # when the budget will have covered all that has been sent
        self._last = NOTHING  # the latest view that was sent
        self._confirmed = NOTHING
        self._unconfirmed: list[View] = []
        self._newest = 0  # the highest tick that was ever sent
        self._awaited = 0  # the tick of a reliable frame that has had no answer
        self._parts: deque[bytes] | None = None  # of that frame, if some are not yet queued
        self._sent_at = -NEVER
        self._owed_since = NEVER  # the first send since the last ack
        self._backoff = 0.0
        self._packets_lost = connection.counters.packets_lost
        self._lossy_until = -NEVER
        self._protector = Protector()
        self._chain = 0  # the tick at which a chain with parity began, if `_last` is part of one
        self._saving = 0.0  # how many bytes such a chain has lately saved on a frame
        self._until_compared = 0

    def oldest_needed(self, tick: int) -> int:
        """The oldest tick that the history must keep for this feed, after the commit `tick`."""
        limit, unconfirmed = tick - _REMEMBERED, self._unconfirmed
        needed = self._pin(self._confirmed, limit)
        if needed != NEEDS_NONE:
            return needed
        while unconfirmed and unconfirmed[0].until < limit and unconfirmed[0] is not self._last:
            del unconfirmed[0]
        for view in unconfirmed:  # the first may be frozen, and then the next needs the history
            needed = self._pin(view, limit)
            if needed != NEEDS_NONE:
                break
        return needed

    def _pin(self, view: View, limit: int) -> int:
        if view is NOTHING or view.frozen is not None:
            return NEEDS_NONE
        if view.until >= limit:
            return view.until
        view.freeze(self._writer.history)
        return NEEDS_NONE

    def serve(self, view: View, needed: int, now: float) -> bool:
        """Send `view` if it is due. Returns whether to call again, even if no commit comes.

        A view that shows nothing new is due only to bring the replica to the tick `needed`.
        """
        connection, last = self._connection, self._last
        if connection.state != OPEN:
            return False
        if connection.counters.packets_lost != self._packets_lost:
            self._packets_lost = connection.counters.packets_lost
            self._lossy_until = now + _LOSSY_PERIOD
        due = view is not last
        if due and last is not NOTHING and last.still_holds(view):
            last.until, self.quiet = view.tick, view.time
            due = last.tick < needed
        if not due and self._confirmed is last:
            return view is not last
        if self._parts is not None:
            self._send_parts(self._parts, now)
        elif now < self._paid_at or connection.queued(self._frames):
            pass
        elif self._awaited or now - self._owed_since > _PATIENCE:
            if not connection.queued(self._views) and self._times_out(now):
                self._send(self._frames, b"", now)  # a probe, in case the answer was lost
        elif not due:
            if self._times_out(now):
                self._send_frame(last, self._write(last, self._confirmed, ACK_NOW), now)
        elif now < self._lossy_until:
            self._send_despite_loss(view, now)
        else:
            self._send_frame(view, self._write(view, last, 0), now)
        return True

    def owes_parity(self) -> bool:
        return self._chain > 0 and self._protector.owes_parity()

    def send_parity(self, now: float) -> None:
        """Call it once the frames have left, or it would share their packet and their fate."""
        for message in self._protector.take_parity():
            if self._connection.state == OPEN:
                self._send(self._frames, message, now)

    def handle_ack(self, applied: int, seen: int, now: float) -> None:
        """The replica is at `applied`, and has read a frame for `seen`. Raises `Invalid`."""
        if seen > self._newest:
            raise Invalid("A replica has confirmed a frame that was never sent.")
        self._owed_since = NEVER
        if seen >= self._awaited and self._parts is None:
            self._awaited = 0
        unconfirmed = self._unconfirmed
        while unconfirmed:
            oldest = unconfirmed[0]
            if oldest.tick > applied:
                break
            del unconfirmed[0]
            if oldest.tick == applied:
                self._confirmed, self._backoff = oldest, 0.0
        if seen > applied:  # it lacked that frame's base
            self._lossy_until = now + _LOSSY_PERIOD
            stuck = (
                len(unconfirmed) >= _BEYOND_PARITY and unconfirmed[_BEYOND_PARITY - 1].tick <= seen
            )
            if stuck and seen >= self._chain:
                self._chain = 0
            if applied > self._confirmed.tick and not self._awaited:  # and this end lacks its view
                self._last = self._confirmed = NOTHING

    def _times_out(self, now: float) -> bool:
        path = self._connection.path_stats()
        prompt = (now < self._lossy_until and not self._chain) or self._awaited > 0
        wait = path.rtt + 4.0 * path.jitter + _ACK_MARGIN + (0.0 if prompt else ACK_DELAY)
        if now < self._sent_at + wait + self._backoff:
            return False
        self._backoff = min(self._backoff + _BACKOFF_STEP, _MAX_BACKOFF)
        return True

    def _write(self, view: View, base: View, flags: int) -> bytes:
        """No bytes if there is no base."""
        return b"" if base is NOTHING else self._writer.write(view, base, flags, self.quiet)

    def _send_despite_loss(self, view: View, now: float) -> None:
        path = self._connection.path_stats()
        share = min(1.0, max(_LEAST_PARITY, _PARITY_PER_LOSS * path.loss))
        self._until_compared -= 1
        if self._until_compared < 0:
            self._until_compared = _COMPARE_EVERY - 1
            self._compare(view, share, now - path.rtt - _ACK_WAIT)
        frame = b""
        if self._saving > 0.0 and self._connection.max_message_size > 2 * SHARD_SIZE:
            frame = self._write(view, self._last if self._chain else self._confirmed, 0)
        if not 0 < len(frame) <= MOST_SHARDS * SHARD_SIZE:
            self._send_frame(view, self._write(view, self._confirmed, ACK_NOW), now)
            return
        if not self._chain:
            self._chain = view.tick
            self._protector.start_chain()
        for message in self._protector.cut(frame, share):
            self._send(self._frames, message, now)  # one that is refused is as good as lost
        self._remember(view)

    def _compare(self, view: View, share: float, confirmable: float) -> None:
        """With the prompt acks that a chain lacks, views up to `confirmable` would be confirmed."""
        base = self._confirmed
        for each in self._unconfirmed if self._chain else []:
            if each.time <= confirmable * 1000.0:
                base = each
        chained = _wire_size(self._write(view, self._last, 0)) * (1.0 + share)
        saving = _wire_size(self._write(view, base, 0)) - chained
        self._saving = (self._saving + saving) / 2.0

    def _send_frame(self, view: View, frame: bytes, now: float) -> None:
        """If `frame` cannot go unreliably, one on the confirmed base goes reliably."""
        if frame and self._may_go_unreliably(len(frame)):
            if not self._send(self._frames, frame, now):
                return
        elif self._connection.queued(self._views):
            return
        else:
            frame = self._writer.write(view, self._confirmed, ACK_NOW, self.quiet)
            self._awaited = view.tick
            self._send_parts(self._split(frame), now)
        if view is not self._last:
            self._chain = 0
            self._remember(view)

    def _remember(self, view: View) -> None:
        self._last, self._newest = view, view.tick
        self._unconfirmed.append(view)
        if len(self._unconfirmed) > _REMEMBERED:
            del self._unconfirmed[0]

    def _may_go_unreliably(self, size: int) -> bool:
        """Whether it is more likely than not that all of its packets arrive."""
        if size > min(_NEVER_UNRELIABLE, self._connection.max_message_size):
            return False
        if size <= _ALWAYS_UNRELIABLE:
            return True
        return self._connection.path_stats().loss * size < 0.5 * _PACKET

    def _split(self, frame: bytes) -> deque[bytes]:
        parts: deque[bytes] = deque()
        size = max(1, min(_PART, self._connection.max_message_size) - len(MORE_PARTS))
        for start in range(0, len(frame), size):
            mark = MORE_PARTS if start + size < len(frame) else LAST_PART
            parts.append(mark + frame[start : start + size])
        return parts

    def _send_parts(self, parts: deque[bytes], now: float) -> None:
        while parts and now >= self._paid_at:
            backed_up = self._connection.queued(self._views) >= _PARTS_QUEUED
            if backed_up or not self._send(self._views, parts[0], now):
                break
            parts.popleft()
        self._parts = parts if parts else None

    def _send(self, channel: int, data: bytes, now: float) -> bool:
        if not self._connection.try_send(Message(channel, data, BYTES_TAG, NO_KEY, 0), False):
            return False
        self._sent_at = now
        self._owed_since = min(self._owed_since, now)
        if self._budget > 0.0:
            self._paid_at = max(self._paid_at, now - _BURST) + _wire_size(data) / self._budget
        return True


def _wire_size(data: bytes) -> int:
    return len(data) + _PACKET_OVERHEAD * (1 + len(data) // _PACKET)
