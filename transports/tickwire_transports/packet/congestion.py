"""Congestion control by delivery rate and delay, in the manner of BBR.

The model of the path is two numbers: the best recent delivery rate and the least recent round
trip. Sending is paced at about that rate, and what is in flight is capped near their product.
Loss is no signal, so a noisy radio does not slow the sender; a standing queue is drained every few
round trips. A game that sends less than the path can take never leaves the first phase.
"""

from typing import Final, final

from mypy_extensions import mypyc_attr

from tickwire_transports.channels.sent_frames import SentFrame
from tickwire_transports.wire import NEVER

_STARTUP: Final = 0
_DRAIN: Final = 1  # also follows each probe
_CRUISE: Final = 2
_PROBE: Final = 3

_INITIAL_PACKETS: Final = 32
_FEWEST_PACKETS: Final = 6
_STARTUP_GAIN: Final = 2.77
_PROBE_GAIN: Final = 1.25
_DRAIN_GAIN: Final = 0.75
_WINDOW_GAIN: Final = 1.7  # so at most 0.7 of a round trip can stand in a queue
_TIMER_SLACK: Final = 0.002
_CRUISE_ROUNDS: Final = 6
_FILTER_ROUNDS: Final = 6  # a peak is remembered for one to two such spans
_TOLERATED_QUEUE: Final = 0.02
_QUEUED_ACKS: Final = 6  # in a row, so that jitter is not taken for a queue
_RTT_LIFE: Final = 10.0
_RTT_PROBE_TIME: Final = 0.2
_BURST_TIME: Final = 0.02  # of sending that may be saved up: a frame, or a coarse timer
_SHORTEST_SLEEP: Final = 0.0005
_LOSS_MEMORY: Final = 1024.0  # packets
_NO_FRAMES: Final[list[SentFrame]] = []


@final
@mypyc_attr(acyclic=True)
class SentPacket:
    """A packet that awaits its ack, with the state of the delivery count when it left."""

    def __init__(self, number: int, size: int, sent_at: float) -> None:
        self.number = number
        self.size = size
        self.sent_at = sent_at
        self.frames = _NO_FRAMES
        self.delivered = 0
        self.delivered_at = 0.0
        self.train_began = 0.0
        self.app_limited = False  # the sender had less to send than it was allowed
        self.missed_at = 0.0


@final
class MaxFilter:
    """The greatest of recent values."""

    def __init__(self) -> None:
        self.value = 0.0
        self._recent = 0.0
        self._rounds = 0

    def add(self, value: float) -> None:
        self._recent = max(self._recent, value)
        self.value = max(self.value, value)

    def age(self) -> None:
        self._rounds += 1
        if self._rounds >= _FILTER_ROUNDS:
            self.value = self._recent
            self._recent = 0.0
            self._rounds = 0


@final
class Congestion:
    def __init__(self, packet_size: int) -> None:
        self.packet_size = packet_size
        self.in_flight = 0
        self.loss = 0.0  # the share of packets lost lately
        self._recent = 0.0
        self._recent_lost = 0.0
        self._delivered = 0
        self._delivered_at = 0.0
        self._train_began = 0.0
        self._app_limited_until = 1  # in delivered bytes
        self._backed_up = False
        self._round_ends = 0
        self._newly_delivered = 0
        self._refilled = 0.0
        self._burst_began = 0.0
        self._burst_bytes = 0
        self.restart()

    def restart(self) -> None:
        """Forget the path."""
        self.window = _INITIAL_PACKETS * self.packet_size
        self.min_rtt = NEVER
        self.bandwidth = MaxFilter()
        self._extra_acked = MaxFilter()  # acks that came in a bunch, beyond what the rate explains
        self._rate = self.window * _STARTUP_GAIN / 0.1
        self._tokens = float(self.window)
        self._phase = _STARTUP
        self._rounds = 0  # in this phase, or without growth
        self._plateau = 0.0
        self._queued_acks = 0
        self._min_rtt_at = 0.0
        self._rtt_probe_ends = 0.0
        self._rtt_probe_least = NEVER

    def allowance(self, now: float) -> int:
        """How many bytes may go now. While it is positive, a whole packet may."""
        packets = _INITIAL_PACKETS if self._phase == _STARTUP and self._app_limited_until else 2
        most = max(self._rate * _BURST_TIME, float(packets * self.packet_size))
        self._tokens = min(most, self._tokens + (now - self._refilled) * self._rate)
        self._refilled = now
        return min(self.window - self.in_flight, int(self._tokens))

    def release_time(self) -> float:
        """When the allowance will be positive, unless that takes an ack."""
        if self.in_flight >= self.window:
            return NEVER
        return self._refilled + max((2 - self._tokens) / self._rate, _SHORTEST_SLEEP)

    def pressed(self) -> bool:
        return self.in_flight * 4 > self.window

    def handle_sent(self, sent_packet: SentPacket) -> None:
        if not self.in_flight:
            self._train_began = self._delivered_at = sent_packet.sent_at
        sent_packet.delivered = self._delivered
        sent_packet.delivered_at = self._delivered_at
        sent_packet.train_began = self._train_began
        sent_packet.app_limited = self._app_limited_until > 0
        self.in_flight += sent_packet.size
        self._tokens -= sent_packet.size
        self._backed_up = True

    def count(self, packets: int, lost: int) -> None:
        """Note the fate of some packets, for `loss`."""
        self._recent += packets
        self._recent_lost += lost
        self.loss = self._recent_lost / self._recent
        if self._recent > _LOSS_MEMORY:
            self._recent /= 2
            self._recent_lost /= 2

    def on_app_limited(self) -> None:
        """The sender has run out of things to send."""
        self._app_limited_until = self._delivered + self.in_flight + 1
        self._backed_up = False

    def handle_missing(self, size: int) -> None:
        self.in_flight -= size

    def handle_delivered(self, size: int) -> None:
        self.in_flight -= size
        self._delivered += size
        self._newly_delivered += size

    def handle_ack(self, newest: SentPacket, rtt: float, now: float) -> None:
        """Update the model, after `handle_delivered` for each packet of one ack."""
        self._delivered_at = now
        self._train_began = newest.sent_at
        if self._delivered >= self._app_limited_until:
            self._app_limited_until = 0
        self._watch_rtt(rtt, newest.app_limited, now)

        # Neither a burst of sends nor a burst of acks may pass for a fast path.
        span = max(newest.sent_at - newest.train_began, now - newest.delivered_at)
        span = max(span, self.min_rtt)
        self.bandwidth.add((self._delivered - newest.delivered) / span)
        self._watch_bunching(now)
        if newest.delivered >= self._round_ends:
            self._round_ends = self._delivered
            if not newest.app_limited and not self._rtt_probe_ends:
                self._extra_acked.age()
                self.bandwidth.age()
                self._end_round()
        bdp = self.bandwidth.value * self.min_rtt
        if self._phase == _STARTUP:
            self._watch_queue(rtt)
        if self._phase == _DRAIN and self.in_flight <= max(bdp, 2.0 * self.packet_size):
            self._enter(_CRUISE)
        self._set_limits(bdp)
        self._newly_delivered = 0

    def _watch_rtt(self, rtt: float, app_limited: bool, now: float) -> None:
        if rtt <= self.min_rtt:
            self.min_rtt = rtt
            self._min_rtt_at = now
        if self._rtt_probe_ends:
            self._rtt_probe_least = min(self._rtt_probe_least, rtt)
            if now >= self._rtt_probe_ends:
                self.min_rtt = self._rtt_probe_least
                self._min_rtt_at = now
                self._rtt_probe_ends = 0.0
        elif now - self._min_rtt_at > _RTT_LIFE:
            # The route may have changed. Let the queue empty, and measure it again.
            self._rtt_probe_ends = now + _RTT_PROBE_TIME + (0.0 if app_limited else rtt)
            self._rtt_probe_least = rtt

    def _watch_queue(self, rtt: float) -> None:
        """Leave the first phase early if a sender that has more to send is filling a queue."""
        queueing = rtt > self.min_rtt + max(self.min_rtt / 3, _TOLERATED_QUEUE)
        self._queued_acks = self._queued_acks + 1 if queueing and self._backed_up else 0
        if self._queued_acks >= _QUEUED_ACKS:
            self._enter(_DRAIN)

    def _watch_bunching(self, now: float) -> None:
        expected = self.bandwidth.value * (now - self._burst_began)
        if self._burst_bytes <= expected:
            self._burst_began = now
            self._burst_bytes = 0
            expected = 0.0
        self._burst_bytes += self._newly_delivered
        most = min(float(self.window), self.bandwidth.value * 0.1)
        self._extra_acked.add(min(self._burst_bytes - expected, most))

    def _end_round(self) -> None:
        self._rounds += 1
        bandwidth = self.bandwidth.value
        if self._phase == _STARTUP or self._phase == _PROBE:
            startup = self._phase == _STARTUP
            if bandwidth >= self._plateau * (1.25 if startup else 1.1):
                self._plateau = bandwidth
                self._rounds = 0
            elif self._rounds >= (3 if startup else 2):
                self._enter(_DRAIN)
        elif self._phase == _DRAIN and self._rounds >= 3:
            self._enter(_CRUISE)
        elif self._phase == _CRUISE and self._rounds >= _CRUISE_ROUNDS:
            self._enter(_PROBE)

    def _enter(self, phase: int) -> None:
        self._phase = phase
        self._rounds = 0
        self._plateau = self.bandwidth.value

    def _set_limits(self, bdp: float) -> None:
        bandwidth = self.bandwidth.value
        initial = _INITIAL_PACKETS * self.packet_size
        window = max(_WINDOW_GAIN * bdp, _PROBE_GAIN * (bdp + self._extra_acked.value))
        window += bandwidth * _TIMER_SLACK
        if self._phase == _STARTUP:
            self._rate = _STARTUP_GAIN * max(bandwidth, initial / max(self.min_rtt, 0.001))
            window = max(window, float(initial))
        elif self._phase == _PROBE:
            # What is lost on the way must not hide what a probe gains.
            self._rate = bandwidth * _PROBE_GAIN / (1 - min(self.loss, 0.3))
        else:
            self._rate = bandwidth * (_DRAIN_GAIN if self._phase == _DRAIN else 1.0)
        if self._rtt_probe_ends and not self._app_limited_until:
            window = bdp / 2
        self._rate = max(self._rate, 2.0 * self.packet_size)
        self.window = max(int(window), _FEWEST_PACKETS * self.packet_size)
