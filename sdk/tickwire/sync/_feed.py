"""Decides which frame one connection gets, and when. Everything here needs the endpoint's lock.

Frames go unreliably, and each names its base. On a clean path that is the last view sent, which
is the smallest delta. On one that has shown loss it is the last view confirmed, so that each frame
that arrives can be used. A first or very large frame goes reliably, and none follows until it is
answered. Nothing waits in a queue: a frame that cannot leave now is never written.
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
    View,
    write_frame,
)
from tickwire_transports import NEVER, NO_KEY, OPEN, Connection, Message

_LOSSY_PERIOD: Final = 20.0  # for how long a path counts as lossy after its last loss
_PATIENCE: Final = 2.0  # a replica that answers nothing for this long gets only probes
_ACK_MARGIN: Final = 0.06  # for the other end's next poll
_BACKOFF_STEP: Final = 0.1
_MAX_BACKOFF: Final = 0.5
_REMEMBERED: Final = 128  # for how many commits an unconfirmed view is kept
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
        self, connection: Connection, frames: int, views: int, kinds: bytes, budget: float
    ) -> None:
        self.quiet = 0  # see `write_frame`
        self._connection = connection
        self._frames = frames
        self._views = views
        self._kinds = kinds
        self._budget = budget  # 0.0 for none
        self._paid_at = -NEVER  # when the budget will have covered all that has been sent
        self._last = NOTHING  # the latest view that was sent
        self._confirmed = NOTHING
        self._unconfirmed: deque[View] = deque()
        self._newest = 0  # the highest tick that was ever sent
        self._awaited = 0  # the tick of a reliable frame that has had no answer
        self._parts: deque[bytes] = deque()  # of that frame, not yet queued
        self._sent_at = -NEVER
        self._owed_since = NEVER  # the first send since the last ack
        self._backoff = 0.0
        self._packets_lost = connection.counters.packets_lost
        self._lossy_until = -NEVER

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
        if due and last is not NOTHING and view.shows_same(last):
            self.quiet = view.time
            due = last.tick < needed
        if not due and self._confirmed is last:
            return view is not last
        if self._parts:
            self._send_parts(now)
        elif now < self._paid_at or connection.queued(self._frames):
            pass
        elif self._awaited or now - self._owed_since > _PATIENCE:
            if not connection.queued(self._views) and self._times_out(now):
                self._send(self._frames, b"", now)  # a probe, in case the answer was lost
        elif due:
            lossy = now < self._lossy_until
            self._send_view(view, self._confirmed if lossy else last, lossy, now)
        elif self._times_out(now):
            self._send_view(last, self._confirmed, True, now)
        return True

    def handle_ack(self, applied: int, seen: int, now: float) -> None:
        """The replica is at `applied`, and has read a frame for `seen`. Raises `Invalid`."""
        if seen > self._newest:
            raise Invalid("A replica has confirmed a frame that was never sent.")
        self._owed_since = NEVER
        if seen >= self._awaited and not self._parts:
            self._awaited = 0
        unconfirmed = self._unconfirmed
        while unconfirmed:
            oldest: View = unconfirmed[0]
            if oldest.tick > applied:
                break
            unconfirmed.popleft()
            if oldest.tick == applied:
                self._confirmed, self._backoff = oldest, 0.0
        if seen > applied:  # it lacked that frame's base
            self._lossy_until = now + _LOSSY_PERIOD
            if applied > self._confirmed.tick and not self._awaited:  # and this end lacks its view
                self._last = self._confirmed = NOTHING

    def _times_out(self, now: float) -> bool:
        path = self._connection.path_stats()
        prompt = now < self._lossy_until or self._awaited > 0
        wait = path.rtt + 4.0 * path.jitter + _ACK_MARGIN + (0.0 if prompt else ACK_DELAY)
        if now < self._sent_at + wait + self._backoff:
            return False
        self._backoff = min(self._backoff + _BACKOFF_STEP, _MAX_BACKOFF)
        return True

    def _send_view(self, view: View, base: View, ack_now: bool, now: float) -> None:
        frame = b""
        if base is not NOTHING:
            frame = write_frame(view, base, ACK_NOW if ack_now else 0, self.quiet, self._kinds)
        if frame and self._may_go_unreliably(len(frame)):
            if not self._send(self._frames, frame, now):
                return
        elif self._connection.queued(self._views):
            return
        else:
            self._split(write_frame(view, self._confirmed, ACK_NOW, self.quiet, self._kinds))
            self._awaited = view.tick
            self._send_parts(now)
        if view is not self._last:
            self._remember(view)

    def _remember(self, view: View) -> None:
        self._last, self._newest = view, view.tick
        self._unconfirmed.append(view)
        while self._unconfirmed[0].tick < view.tick - _REMEMBERED:
            self._unconfirmed.popleft()

    def _may_go_unreliably(self, size: int) -> bool:
        """Whether it is more likely than not that all of its packets arrive."""
        if size > min(_NEVER_UNRELIABLE, self._connection.max_message_size):
            return False
        if size <= _ALWAYS_UNRELIABLE:
            return True
        return self._connection.path_stats().loss * size < 0.5 * _PACKET

    def _split(self, frame: bytes) -> None:
        size = max(1, min(_PART, self._connection.max_message_size) - len(MORE_PARTS))
        for start in range(0, len(frame), size):
            mark = MORE_PARTS if start + size < len(frame) else LAST_PART
            self._parts.append(mark + frame[start : start + size])

    def _send_parts(self, now: float) -> None:
        while self._parts and now >= self._paid_at:
            backed_up = self._connection.queued(self._views) >= _PARTS_QUEUED
            if backed_up or not self._send(self._views, self._parts[0], now):
                break
            self._parts.popleft()

    def _send(self, channel: int, data: bytes, now: float) -> bool:
        if not self._connection.try_send(Message(channel, data, BYTES_TAG, NO_KEY, 0), False):
            return False
        self._sent_at = now
        self._owed_since = min(self._owed_since, now)
        if self._budget > 0.0:
            size = len(data) + _PACKET_OVERHEAD * (1 + len(data) // _PACKET)
            self._paid_at = max(self._paid_at, now - _BURST) + size / self._budget
        return True
