"""Redundant copies of small reliable frames, so that a loss costs a game frame, not a round trip.

Copies are sent only for `LOSSY_PERIOD` after a loss. Each frame is copied into the next packet, or
into more on a very lossy path, and a copy goes alone if no packet leaves within `_REPEAT_AFTER`. A
burst of loss takes those copies too. So while an ack is overdue, every packet carries every frame
that is still unacknowledged.

On QUIC, a frame that went on a stream is copied into the packet layer's packets in the same way.

Copies must never cause the delay that they are meant to save. A token bucket bounds their bytes,
and `RedundancyGate` cuts them back when the path has no room to spare.
"""

from typing import Final, final

from tickwire_transports.channels.sent_frames import PacketBuilder, SentFrame
from tickwire_transports.counters import Counters
from tickwire_transports.frames import CONFIRM
from tickwire_transports.packet.congestion import CongestionController
from tickwire_transports.packet.protection import PACKET_OVERHEAD
from tickwire_transports.packet.timing import RttEstimator
from tickwire_transports.wire import NEVER

LOSSY_PERIOD: Final = 20.0  # how long a path counts as lossy after its last loss

_MAX_FRAME_SIZE: Final = 512
_MAX_TRACKED: Final = 32
_MAX_COPIES: Final = 16
_FIRST_TOKENS: Final = 512.0
_MAX_TOKENS: Final = 4096.0  # lasts a 60 Hz game through an outage of about 200 ms
_REPEAT_AFTER: Final = 0.02
_SPACING: Final = 0.004  # between copies, as packets that leave together are lost together

_TOLERATED_QUEUE: Final = 0.01
_FIRST_SHARE: Final = 0.2
_SHARE_STEP: Final = 0.2
_FULL_SHARE: Final = 1.6
_STEP_TIME: Final = 0.1
_BASELINE_PERIOD: Final = 1.0
_FIRST_WAIT: Final = 1.0
_LONGEST_WAIT: Final = 64.0


@final
class RedundancyGate:
    """Raises the share of copies step by step, and cuts it when the round trip swells.

    After a cut it waits before it rises again, for longer each time.
    """

    def __init__(self, rtt: RttEstimator, congestion: CongestionController) -> None:
        self._rtt = rtt
        self._congestion = congestion
        self._baseline = NEVER  # the round trip with no queue
        self._recent_least = NEVER
        self._period_ends = -NEVER
        self._share = _FIRST_SHARE
        self._raise_at = -NEVER
        self._cut_at = -NEVER
        self._wait = _FIRST_WAIT
        self._copying = False

    def share(self, now: float) -> float:
        """How many bytes of copies each byte of new data earns now."""
        self._update_baseline(now)
        rtt = self._rtt
        tolerated = _TOLERATED_QUEUE + 4 * self._congestion.jitter
        crowded = min(rtt.latest, rtt.smoothed + tolerated / 2) - self._baseline > tolerated
        crowded = crowded or self._congestion.is_saturated(now)
        if crowded and self._copying and now - self._cut_at > 2 * rtt.smoothed:
            again = now - self._cut_at < self._wait + _LONGEST_WAIT / 4
            self._wait = min(4 * self._wait, _LONGEST_WAIT) if again else _FIRST_WAIT
            self._share = max(0.0, self._share / 2 - _SHARE_STEP)
            self._cut_at = now
            self._raise_at = now + self._wait
        elif not crowded and now >= self._raise_at:
            self._share = min(self._share + _SHARE_STEP, _FULL_SHARE)
            self._raise_at = now + _STEP_TIME + 2 * rtt.smoothed
        self._copying = not crowded and self._share > 0
        return self._share if self._copying else 0.0

    def _update_baseline(self, now: float) -> None:
        """It may rise, as for a longer route, only after a whole period without copies."""
        if self._baseline == NEVER:
            self._baseline = self._congestion.min_rtt
        elif now >= self._period_ends and not self._copying:
            self._baseline = self._recent_least
        if now >= self._period_ends or self._copying:
            self._period_ends = now + _BASELINE_PERIOD
            self._recent_least = NEVER
        self._recent_least = min(self._recent_least, self._rtt.latest)
        self._baseline = min(self._baseline, self._rtt.latest)


def _is_worth_copying(frame: SentFrame) -> bool:
    """No message waits for a CONFIRM, and the acks of its copies would crowd the sender's line."""
    small = frame.reliable and frame.fragmenter is None and len(frame.data) <= _MAX_FRAME_SIZE
    return small and frame.data[0] != CONFIRM


@final
class _Tracked:
    def __init__(self, frame: SentFrame, sent_at: float) -> None:
        self.frame = frame
        self.sent_at = sent_at  # of the first packet whose ack would cover it
        self.copies = 0


@final
class Redundancy:
    def __init__(
        self, rtt: RttEstimator, congestion: CongestionController, counters: Counters
    ) -> None:
        self._tracked: list[_Tracked] = []  # small frames that were in flight lately, oldest first
        self._rtt = rtt
        self._congestion = congestion
        self._gate = RedundancyGate(rtt, congestion)
        self._counters = counters
        self._tokens = _FIRST_TOKENS
        self._copied_at = 0.0

    def stop(self) -> None:
        if self._tracked:
            self._tracked = []

    def repeat_time(self) -> float:
        """When to send copies in a packet of their own."""
        if not self._tracked:
            return NEVER
        due = NEVER
        wanted = self._copies_wanted()
        for tracked in self._tracked:
            if not tracked.frame.acknowledged:
                due = min(due, 0.0 if tracked.copies < wanted else self._overdue_at(tracked))
        return max(due, self._copied_at + _REPEAT_AFTER)

    def add_copies(self, builder: PacketBuilder) -> None:
        """Add the copies that fit to a filled packet, and track its frames for later copies."""
        share = self._gate.share(builder.now)
        if not share:
            self.stop()
            return
        fresh = builder.frames
        if self._tracked and builder.now - self._copied_at >= _SPACING:
            builder.frames = self._copies(builder)
            builder.frames.extend(fresh)
        self._track_all(fresh, share, builder.now, False)

    def track_streamed(self, frames: list[SentFrame], now: float) -> None:
        """Track a packet's worth of frames that have been written to QUIC streams."""
        share = self._gate.share(now)
        if share:
            self._track_all(frames, share, now, True)

    def _track_all(self, frames: list[SentFrame], share: float, now: float, streamed: bool) -> None:
        earned = 0
        for frame in frames:
            if _is_worth_copying(frame):
                earned += len(frame.data)
                if streamed:  # only its stream may acknowledge or resend the frame itself
                    self._track(SentFrame(frame.lane, frame.data, False), now, now + _REPEAT_AFTER)
                else:
                    self._track(frame, now, now)
        if earned:
            earned += PACKET_OVERHEAD
            self._tokens = min(_MAX_TOKENS, self._tokens + earned * share)

    def _track(self, frame: SentFrame, now: float, sent_at: float) -> None:
        needs_copy = False
        for tracked in self._tracked:
            if tracked.frame is frame:
                return
            needs_copy = needs_copy or not tracked.copies
        if not needs_copy:
            self._copied_at = now
        if len(self._tracked) >= _MAX_TRACKED:
            del self._tracked[0]
        self._tracked.append(_Tracked(frame, sent_at))

    def _copies_wanted(self) -> int:
        """Enough that under 1% of frames lose the original and every copy."""
        loss = self._congestion.loss
        return 1 if loss < 0.07 else 2 if loss < 0.17 else 3

    def _overdue_at(self, tracked: _Tracked) -> float:
        return tracked.sent_at + self._rtt.expected_ack_time()

    def _copies(self, builder: PacketBuilder) -> list[SentFrame]:
        now = builder.now
        self._copied_at = now
        unacknowledged = [each for each in self._tracked if not each.frame.acknowledged]
        overdue = len(unacknowledged) > 0 and now >= self._overdue_at(unacknowledged[0])
        wanted = _MAX_COPIES if overdue else self._copies_wanted()
        overhead = 0 if builder.frames else PACKET_OVERHEAD
        copies: list[SentFrame] = []
        self._tracked = []
        # Normally one frame's first copy is worth more than another's second. When an ack is
        # overdue the oldest matters most, as an ordered channel waits for it.
        for tracked in unacknowledged if overdue else unacknowledged[::-1]:
            frame = tracked.frame
            size = len(frame.data)
            if tracked.copies >= wanted or frame.queued or frame.sent_at == now:
                continue
            if size + overhead > self._tokens:
                tracked.copies = _MAX_COPIES
            elif size <= builder.room:
                builder.room -= size
                self._tokens -= size + overhead
                self._counters.bytes_redundant += size
                overhead = 0
                tracked.copies += 1
                copies.append(frame)
        self._tracked = [each for each in unacknowledged if each.copies < _MAX_COPIES]
        return copies if overdue else copies[::-1]
