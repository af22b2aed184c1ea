"""Finds the rate that keeps a bottleneck busy while its queue stays short.

The signal is the *standing* delay: the least of an interval's samples, which ignores jitter and
bursts, as in Copa. What it has above `min_delay` is queue. Once per interval, the rate becomes the
measured delivery rate times a gain that steers the queue to a target.

- The target is a few milliseconds, plus the time that 1.5 packets take at the delivery rate. That
  second part, from Vegas and Copa, gives competing senders equal shares. It also means that a thin
  flow never slows down for a queue that it cannot have caused.
- A queue above the target always lowers the rate, even if the sender is app-limited, as in GCC and
  SCReAM. The rate rises only while the sender is using it.
- `min_delay` never expires, so a standing queue cannot become the minimum. It rises only after a
  *test*: the rate is halved, and the delay does not fall. The delay is then not this sender's own.
  It is a longer route, or a queue that another flow keeps, and yielding to it would only starve.
  When such a flow backs off from a deep queue, this sender takes over part of what it frees.
- A sender that has kept a queue for a while drains it briefly, like BBR's ProbeRTT, in case
  `min_delay` was measured through somebody's queue. Whoever sees a new minimum drains too, so
  senders that share a bottleneck find its true minimum together.
"""

from typing import Final, final

from tickwire_transports.wire import NEVER

ACK_SPACING: Final = 0.012
"""A stream of large packets is acknowledged about this often."""

_BULK_QUEUE: Final = 0.006
_INTERACTIVE_QUEUE: Final = 0.035  # higher, so that bulk gives way first
_QUEUED_PACKETS: Final = 1.5
_MIN_INTERVAL: Final = 0.025
_MIN_GAIN: Final = 0.5
_MAX_HEADROOM: Final = 2.0  # the rate grows to at most this many times the delivery rate
_STEEP_GAIN: Final = 0.75
_ACCELERATION: Final = 0.04  # of the growth in a round, for each round in a row without a queue
_MAX_GROWTH: Final = 0.4  # in one round
_CAPACITY_ROUNDS: Final = 4.0
_MIN_PACKET_RATE: Final = 2.0
_CALM: Final = 5.0  # after this long without a queue, start-up begins again
_DRAIN_EVERY: Final = 3.0
_DRAIN_ROUNDS_APART: Final = 30.0
_DRAIN_GAIN: Final = 0.5
_OVERFLOWING: Final = 0.15
_MAX_OVERFLOW: Final = 0.75
_CLIMB: Final = 0.25  # seconds of delay a second
_COLLAPSE: Final = 3.0
_TEST_PACKETS: Final = 4.0
_LONGEST_TEST: Final = 0.5
_CLAIMED_SHARE: Final = 0.5
_SHORT_QUEUE: Final = 0.1  # a flow that keeps one this short backs off often enough as it is
_CLAIM_TIME: Final = 30.0
_OWN_SHARE: Final = 0.3  # a test must lower the delay by this share of what it would if alone


@final
class RateController:
    """A connection gives it round trips as the delay. An uplink gives it queueing delays.

    Attributes:
        rate: In bytes a second.
        in_startup: No queue has been seen lately, so the rate doubles each round trip in use.
        standing: The least delay of the latest interval.
        delivery_rate: What the bottleneck passed in the latest intervals.
        tolerance: Delay that the owner knows not to be this sender's own queue, such as jitter.
        noise: How far jitter alone lifts the delay above the least ever seen.
        overflow: The share of packets lost lately, beyond what the path loses anyway.
    """

    def __init__(self, packet_size: int, rate: float, min_delay: float) -> None:
        self.packet_size = packet_size
        self.rate = rate
        self.min_delay = min_delay
        self.lowest_delay = min_delay  # which no test raises
        self.in_startup = True
        self.standing = 0.0
        self.delivery_rate = 0.0
        self.tolerance = 0.0
        self.noise = 0.0
        self.overflow = 0.0
        self._rtt = 0.1
        self._limited_at = -NEVER
        self._bulk_at = -NEVER
        self._queue_seen_at = 0.0
        self._empty_since = NEVER
        self._capacity = 0.0  # the delivery rate when there last was a queue
        self._capacity_at = -NEVER

        # The interval that is being measured. Times are those at which packets were delivered.
        self._started_at = -NEVER
        self._started_sent_at = 0.0
        self._started_total = 0
        self._newest_total = 0
        self._newest_sent_at = -NEVER
        self._samples = 0
        self._least = NEVER
        self._previous_bytes = 0  # of the interval before, if the path was busy in it
        self._previous_span = 0.0
        self._queued_bytes = self._queued_span = 0.0  # since the queue began; older ones count less

        # A spell above the target, and what to return to if that proves not to be our doing.
        self._over_since = NEVER
        self._rate_before = 0.0  # 0 between spells
        self._startup_before = True
        self._raised_at = -NEVER
        self._raised_to = 0.0
        self._test_from = NEVER
        self._delay_before_test = NEVER
        self._delay_after_test = NEVER

        self._drain_until = -NEVER
        self._drain_rate = 0.0
        self._min_delay_seen_at = 0.0
        self._min_delay_at_drain = min_delay

    def pacing_rate(self, now: float) -> float:
        if now < self._drain_until and not self.in_startup:
            return min(self.rate, self._drain_rate)
        return self.rate

    def is_over_target(self) -> bool:
        return self._over_since != NEVER

    def has_foreign_queue(self, now: float) -> bool:
        """Whether `min_delay` has just been raised, perhaps to another flow's queue."""
        return now - self._raised_at < _CALM

    def claimed_queue(self, now: float) -> float:
        """The part of another flow's queue that this sender takes over when that flow slows."""
        if now - self._raised_at > _CLAIM_TIME:
            return 0.0
        foreign = max(0.0, self.min_delay - self.lowest_delay - _SHORT_QUEUE)
        return min(_CLAIMED_SHARE * foreign, self._raised_to - self.min_delay)

    def _has_bulk(self, now: float) -> bool:
        return now - self._bulk_at < 2 * self._rtt + _MIN_INTERVAL

    def is_downloading(self, now: float) -> bool:
        """Whether the sender has bulk, and lately more of it than the rate lets through."""
        return self._has_bulk(now) and now - self._limited_at < _CALM

    def on_limited(self, now: float) -> None:
        """The sender could use a higher rate."""
        self._limited_at = now

    def on_bulk(self, now: float) -> None:
        """The sender has a backlog that can wait, and so aims for a shorter queue."""
        self._bulk_at = now

    def on_ack(
        self, sent_at: float, sent_total: int, acked: int, delay: float, rtt: float, now: float
    ) -> None:
        """Take the sample of one ack, which covers `acked` bytes.

        Its newest packet left at `sent_at`, when `sent_total` bytes had been sent in all.
        """
        self._rtt = rtt
        if delay < self.min_delay:
            self._lower_min_delay(delay)
        self._least = min(self._least, delay)
        limited = self._limited_at >= sent_at - rtt
        if self.in_startup and limited and delay - self.min_delay < self._tolerated(now):
            self.rate += acked / (rtt + ACK_SPACING)
        if self._test_from != NEVER:
            self._continue_test(sent_at, delay, now)
        if sent_total <= self._newest_total:
            return
        was_idle = not limited and sent_at - self._newest_sent_at > 4 * self._interval()
        self._newest_total = sent_total
        self._newest_sent_at = sent_at
        self._samples += 1
        delivered_at = sent_at + delay
        if was_idle or self._started_at == -NEVER:
            self._previous_bytes = 0
            self._previous_span = 0.0
            self._test_from = NEVER
            self._end_spell()
            self._begin_interval(delivered_at, sent_total)
            self._check_calm(now)
        elif self._samples >= 2 and delivered_at - self._started_at >= self._interval():
            # Acks that bunch up on their way back make deliveries seem faster than they were. A
            # queue that is being drained delivers at most this much faster than it is filled.
            shortest = (sent_at - self._started_sent_at) * _MIN_GAIN
            span = max(delivered_at - self._started_at, shortest)
            self._end_interval(sent_total - self._started_total, span, limited, now)
            self._begin_interval(delivered_at, sent_total)

    def _lower_min_delay(self, delay: float) -> None:
        if self._started_at != -NEVER:  # or a shorter route would look like a burst of deliveries
            self._started_at -= self.min_delay - delay
        self.min_delay = delay
        self.lowest_delay = min(self.lowest_delay, delay)

    def _interval(self) -> float:
        unqueued_rtt = self._rtt - (self.standing - self.min_delay) if self.standing else self._rtt
        return max(_MIN_INTERVAL, min(unqueued_rtt, self._rtt) / 2)

    def _tolerated(self, now: float) -> float:
        """The part of the target that does not depend on the rate."""
        queue = _BULK_QUEUE if self._has_bulk(now) else _INTERACTIVE_QUEUE
        return queue + self.tolerance + self._slack() + self.claimed_queue(now)

    def _slack(self) -> float:
        """In start-up, a burst must not pass for a queue."""
        return _BULK_QUEUE if self.in_startup else 0.0

    def _target(self, rate: float, now: float) -> float:
        return self._tolerated(now) + _QUEUED_PACKETS * self.packet_size / rate

    def _begin_interval(self, delivered_at: float, sent_total: int) -> None:
        self._started_at = delivered_at
        self._started_sent_at = self._newest_sent_at
        self._started_total = sent_total
        self._samples = 0
        self._least = NEVER

    def _end_interval(self, size: int, span: float, limited: bool, now: float) -> None:
        # While the delay climbs, the delivery rate is still catching up with a narrower path.
        climbing = self._least > self.standing + _CLIMB * span
        steady = self._least > self.standing - _CLIMB / 4 * span and not climbing
        self._measure_delivery(size, span, self.standing - self.min_delay > self._tolerated(now))
        self.standing = self._least
        queue = self.standing - self.min_delay
        target = self._target(self.delivery_rate, now)
        if queue > target:  # a queue that is full drops the excess, and so stops growing
            self.delivery_rate *= 1 - min(self.overflow, _MAX_OVERFLOW)
        busy = queue > target or (limited and not self.in_startup)
        self._previous_bytes = size if busy else 0
        self._previous_span = span if busy else 0.0
        stalled = self.in_startup and limited and queue > self._tolerated(now)  # it cannot grow
        if queue > target / 2 or stalled:
            self._queue_seen_at = self._capacity_at = now
            self._capacity = self.delivery_rate
        if queue < _BULK_QUEUE / 4:
            self._min_delay_seen_at = now
        if climbing:
            self._test_from = NEVER
        elif self._test_from != NEVER:
            return

        # Closing the gap over two feedback delays keeps the loop from overshooting.
        gain = 1 + (target - queue) / (2 * (self._rtt + span))
        if queue > target or stalled:
            self._decrease(min(gain, 1.0))
        elif not self.in_startup:
            self._increase(gain, queue < target / 2 and limited, span, now)
            self._check_calm(now)
        if queue > target or self._has_collapsed(queue, now):
            self._over_since = min(self._over_since, now)
            # A small decrease needs longer to show than a large one.
            rounds = 1 if gain < _STEEP_GAIN else 3
            if steady and now - self._over_since > rounds * (self._rtt + 2 * self._interval()):
                self._begin_test(queue, now)
        else:
            self._end_spell()
        if limited and not self.in_startup and self._test_from == NEVER:
            self._consider_draining(now)

    def _measure_delivery(self, size: int, span: float, queued: bool) -> None:
        """Behind a queue it falls within two intervals, and rises only over a round trip."""
        kept = self._rtt / (self._rtt + span) if queued and self._previous_span else 0.0
        self._queued_bytes = self._queued_bytes * kept + size
        self._queued_span = self._queued_span * kept + span
        recent = (size + self._previous_bytes) / (span + self._previous_span)
        self.delivery_rate = min(recent, self._queued_bytes / self._queued_span) if kept else recent

    def _has_collapsed(self, queue: float, now: float) -> bool:
        """Whether the queue meets the target only because so low a rate has a long target."""
        before = self._rate_before
        return before > _COLLAPSE * self.delivery_rate and queue > self._target(before, now)

    def _decrease(self, gain: float) -> None:
        if not self._rate_before:
            self._rate_before = self.rate
            self._startup_before = self.in_startup
        self.in_startup = False
        self._empty_since = NEVER
        self._set_rate(self.delivery_rate * max(gain, _MIN_GAIN))

    def _end_spell(self) -> None:
        self._over_since = NEVER
        self._rate_before = 0.0

    def _increase(self, gain: float, no_queue: bool, span: float, now: float) -> None:
        feedback_delay = self._rtt + span
        measured = self.delivery_rate
        if now - self._capacity_at < _CAPACITY_ROUNDS * feedback_delay:
            measured = max(measured, self._capacity)  # it has only dipped to drain the queue
        rate = max(self.rate, measured * min(gain, _MAX_HEADROOM))
        self._empty_since = min(self._empty_since, now) if no_queue else NEVER
        # The first rounds without a queue only show the last decrease.
        rounds = (now - self._empty_since) / feedback_delay - 2
        if rounds > 0:
            growth = min(rounds * _ACCELERATION, _MAX_GROWTH) * span / feedback_delay
            rate = max(rate, min(self.rate * (1 + growth), self.delivery_rate * _MAX_HEADROOM))
        self._set_rate(rate)

    def _set_rate(self, rate: float) -> None:
        self.rate = max(rate, _MIN_PACKET_RATE * self.packet_size)

    def _check_calm(self, now: float) -> None:
        if now - self._queue_seen_at > _CALM:
            self.in_startup = True

    def _drain_time(self) -> float:
        return 2 * self._interval()

    def _drain(self, duration: float, now: float) -> None:
        self._drain_until = now + duration
        self._drain_rate = _DRAIN_GAIN * max(self.delivery_rate, self.packet_size)
        self._empty_since = NEVER

    def _consider_draining(self, now: float) -> None:
        lowered = self.min_delay < self._min_delay_at_drain - _BULK_QUEUE / 2 - self.tolerance
        period = max(_DRAIN_EVERY, _DRAIN_ROUNDS_APART * self._drain_time())
        overdue = now - max(self._min_delay_seen_at, self._drain_until) > period
        if overdue or (lowered and self._min_delay_at_drain != NEVER):
            self._drain(self._drain_time(), now)
        if overdue or lowered:
            self._min_delay_at_drain = self.min_delay

    def _begin_test(self, queue: float, now: float) -> None:
        """It lasts until the fall would stand out from jitter, and from one packet's time."""
        self._test_from = now
        clear = min(queue, self.noise / (_OWN_SHARE * (1 - _DRAIN_GAIN)))
        packets = _TEST_PACKETS * self.packet_size / self.delivery_rate
        self._drain(max(self._drain_time(), min(max(clear, packets), _LONGEST_TEST)), now)
        self._delay_before_test = self.standing
        self._delay_after_test = NEVER

    def _continue_test(self, sent_at: float, delay: float, now: float) -> None:
        """Compare the delay of what was sent before the rate was halved with what came after."""
        if sent_at <= self._test_from:
            self._delay_before_test = min(self._least, self.standing) if self._samples else delay
            return
        self._delay_after_test = min(self._delay_after_test, delay)
        if sent_at < self._drain_until:
            return
        fall = self._delay_before_test - self._delay_after_test
        drained = (self._drain_until - self._test_from) * (1 - _DRAIN_GAIN)
        fall_if_alone = min(drained, self._delay_before_test - self.min_delay)
        still_over = self._delay_after_test - self.min_delay > self._target(self._rate_before, now)
        self._test_from = self._over_since = NEVER
        if still_over and self.overflow < _OVERFLOWING and fall < _OWN_SHARE * fall_if_alone:
            self.min_delay = self._min_delay_at_drain = self._raised_to = self._delay_after_test
            self.rate = self._rate_before
            self.in_startup = self._startup_before
            self._raised_at = now
            self._end_spell()
        else:  # the path has probably narrowed, unless another flow slowed at the same time
            self._rate_before = max(self._rate_before / 2, self.delivery_rate)
