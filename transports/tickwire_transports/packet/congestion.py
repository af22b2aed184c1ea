"""Congestion control by delivery rate and delay, in the manner of BBR.

The model of the path is two numbers: `bandwidth`, the best recent delivery rate, and `min_rtt`.
Their product is the bandwidth-delay product, `bdp`. Sending is paced at about the bandwidth, and
the congestion window, `cwnd`, caps the bytes in flight at a small multiple of the bdp.

STARTUP ends when the bandwidth stops growing or a queue builds. Then DRAIN, CRUISE and PROBE_UP
repeat, which empties any standing queue every few round trips. A game that sends less than the path
can take is app-limited, and stays in STARTUP. Loss is not a signal, so a noisy radio link does not
slow the sender.
"""

from typing import Final, final

from mypy_extensions import mypyc_attr

from tickwire_transports.channels.sent_frames import SentFrame
from tickwire_transports.wire import NEVER

_STARTUP: Final = 0
_DRAIN: Final = 1  # also follows each probe
_CRUISE: Final = 2
_PROBE_UP: Final = 3

_INITIAL_PACKETS: Final = 32
_MIN_PACKETS: Final = 6
_STARTUP_GAIN: Final = 2.77
_PROBE_GAIN: Final = 1.25
_DRAIN_GAIN: Final = 0.75
_CWND_GAIN: Final = 1.7  # so at most 0.7 of a round trip can stand in a queue
_TIMER_SLACK: Final = 0.002
_CRUISE_ROUNDS: Final = 6
_FILTER_ROUNDS: Final = 6  # a max filter remembers for between one and two times this many rounds
_TOLERATED_QUEUE: Final = 0.02  # seconds
_QUEUED_ACKS: Final = 6  # in a row, so that jitter is not taken for a queue
_PROBE_RTT_INTERVAL: Final = 10.0
_PROBE_RTT_DURATION: Final = 0.2
_BURST_TIME: Final = 0.02  # the pacer saves up this much sending: a game frame, or a coarse timer
_MIN_SLEEP: Final = 0.0005
_LOSS_MEMORY: Final = 1024.0  # packets
_NO_FRAMES: Final[list[SentFrame]] = []


@final
@mypyc_attr(acyclic=True)
class SentPacket:
    """A packet in flight (RFC 9002 appendix A.1.1), with BBR's delivery state when it was sent."""

    def __init__(self, number: int, size: int, sent_at: float) -> None:
        self.number = number
        self.size = size
        self.sent_at = sent_at
        self.frames = _NO_FRAMES
        self.delivered = 0
        self.delivered_at = 0.0
        self.first_sent_at = 0.0
        self.app_limited = False  # the sender had less to send than it was allowed
        self.missed_at = 0.0


@final
class MaxFilter:
    """The maximum over the last few round trips. Call `age` once for each."""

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
class CongestionController:
    def __init__(self, packet_size: int) -> None:
        self.packet_size = packet_size
        self.bytes_in_flight = 0
        self.loss = 0.0  # the share of packets lost lately
        self._recent = 0.0
        self._recent_lost = 0.0
        self._delivered = 0
        self._delivered_at = 0.0
        self._first_sent_at = 0.0
        self._app_limited_until = 1  # a value of `_delivered`; 0 when not app-limited
        self._has_backlog = False
        self._next_round_delivered = 0
        self._newly_delivered = 0
        self._refilled_at = 0.0
        self._extra_acked_since = 0.0
        self._extra_acked_delivered = 0
        self.restart()

    def restart(self) -> None:
        """Forget the model, as the path is new (RFC 9000 section 9.4)."""
        self.cwnd = _INITIAL_PACKETS * self.packet_size
        self.min_rtt = NEVER
        self.bandwidth = MaxFilter()
        self._extra_acked = MaxFilter()  # bytes acked in a bunch, beyond what the rate explains
        self._pacing_rate = self.cwnd * _STARTUP_GAIN / 0.1
        self._tokens = float(self.cwnd)
        self._state = _STARTUP
        self._rounds = 0  # in this state, or since the bandwidth last grew
        self._full_bw = 0.0
        self._queued_acks = 0
        self._min_rtt_at = 0.0
        self._probe_rtt_ends = 0.0
        self._probe_rtt_min = NEVER

    def allowance(self, now: float) -> int:
        """How many bytes the window and the pacer allow now. If positive, a whole packet may go."""
        packets = _INITIAL_PACKETS if self._state == _STARTUP and self._app_limited_until else 2
        limit = max(self._pacing_rate * _BURST_TIME, float(packets * self.packet_size))
        self._tokens = min(limit, self._tokens + (now - self._refilled_at) * self._pacing_rate)
        self._refilled_at = now
        return min(self.cwnd - self.bytes_in_flight, int(self._tokens))

    def next_send_time(self) -> float:
        """When the allowance will be positive, or `NEVER` if that needs an ack."""
        if self.bytes_in_flight >= self.cwnd:
            return NEVER
        return self._refilled_at + max((2 - self._tokens) / self._pacing_rate, _MIN_SLEEP)

    def wants_immediate_acks(self) -> bool:
        """Whether so much of the window is in flight that a delayed ack could stall the sender."""
        return self.bytes_in_flight * 4 > self.cwnd

    def handle_sent(self, sent_packet: SentPacket) -> None:
        if not self.bytes_in_flight:
            self._first_sent_at = self._delivered_at = sent_packet.sent_at
        sent_packet.delivered = self._delivered
        sent_packet.delivered_at = self._delivered_at
        sent_packet.first_sent_at = self._first_sent_at
        sent_packet.app_limited = self._app_limited_until > 0
        self.bytes_in_flight += sent_packet.size
        self._tokens -= sent_packet.size
        self._has_backlog = True

    def update_loss_rate(self, packets: int, lost: int) -> None:
        """Count `packets` whose fate is now known, of which `lost` were lost."""
        self._recent += packets
        self._recent_lost += lost
        self.loss = self._recent_lost / self._recent
        if self._recent > _LOSS_MEMORY:
            self._recent /= 2
            self._recent_lost /= 2

    def on_app_limited(self) -> None:
        """The sender has run out of things to send."""
        self._app_limited_until = self._delivered + self.bytes_in_flight + 1
        self._has_backlog = False

    def handle_missing(self, size: int) -> None:
        self.bytes_in_flight -= size

    def handle_delivered(self, size: int) -> None:
        self.bytes_in_flight -= size
        self._delivered += size
        self._newly_delivered += size

    def handle_ack(self, newest: SentPacket, rtt: float, now: float) -> None:
        """Update the model, after `handle_delivered` for each packet of one ack."""
        self._delivered_at = now
        self._first_sent_at = newest.sent_at
        if self._delivered >= self._app_limited_until:
            self._app_limited_until = 0
        self._update_min_rtt(rtt, newest.app_limited, now)

        # Take the longer of the send and ack intervals, so that a burst of either does not
        # overstate the delivery rate.
        interval = max(newest.sent_at - newest.first_sent_at, now - newest.delivered_at)
        interval = max(interval, self.min_rtt)
        self.bandwidth.add((self._delivered - newest.delivered) / interval)
        self._update_extra_acked(now)
        if newest.delivered >= self._next_round_delivered:
            self._next_round_delivered = self._delivered
            if not newest.app_limited and not self._probe_rtt_ends:
                self._extra_acked.age()
                self.bandwidth.age()
                self._end_round()
        bdp = self.bandwidth.value * self.min_rtt
        if self._state == _STARTUP:
            self._check_startup_queue(rtt)
        if self._state == _DRAIN and self.bytes_in_flight <= max(bdp, 2.0 * self.packet_size):
            self._enter(_CRUISE)
        self._set_limits(bdp)
        self._newly_delivered = 0

    def _update_min_rtt(self, rtt: float, app_limited: bool, now: float) -> None:
        if rtt <= self.min_rtt:
            self.min_rtt = rtt
            self._min_rtt_at = now
        if self._probe_rtt_ends:
            self._probe_rtt_min = min(self._probe_rtt_min, rtt)
            if now >= self._probe_rtt_ends:
                self.min_rtt = self._probe_rtt_min
                self._min_rtt_at = now
                self._probe_rtt_ends = 0.0
        elif now - self._min_rtt_at > _PROBE_RTT_INTERVAL:
            # BBR's ProbeRTT: the route may have changed, so drain the queue and measure again.
            self._probe_rtt_ends = now + _PROBE_RTT_DURATION + (0.0 if app_limited else rtt)
            self._probe_rtt_min = rtt

    def _check_startup_queue(self, rtt: float) -> None:
        """Leave STARTUP early if a sender with a backlog is building a queue."""
        queueing = rtt > self.min_rtt + max(self.min_rtt / 3, _TOLERATED_QUEUE)
        self._queued_acks = self._queued_acks + 1 if queueing and self._has_backlog else 0
        if self._queued_acks >= _QUEUED_ACKS:
            self._enter(_DRAIN)

    def _update_extra_acked(self, now: float) -> None:
        """Estimate ack aggregation, which the window must cover."""
        expected = self.bandwidth.value * (now - self._extra_acked_since)
        if self._extra_acked_delivered <= expected:
            self._extra_acked_since = now
            self._extra_acked_delivered = 0
            expected = 0.0
        self._extra_acked_delivered += self._newly_delivered
        limit = min(float(self.cwnd), self.bandwidth.value * 0.1)
        self._extra_acked.add(min(self._extra_acked_delivered - expected, limit))

    def _end_round(self) -> None:
        self._rounds += 1
        bandwidth = self.bandwidth.value
        if self._state == _STARTUP or self._state == _PROBE_UP:
            startup = self._state == _STARTUP
            if bandwidth >= self._full_bw * (1.25 if startup else 1.1):
                self._full_bw = bandwidth
                self._rounds = 0
            elif self._rounds >= (3 if startup else 2):
                self._enter(_DRAIN)
        elif self._state == _DRAIN and self._rounds >= 3:
            self._enter(_CRUISE)
        elif self._state == _CRUISE and self._rounds >= _CRUISE_ROUNDS:
            self._enter(_PROBE_UP)

    def _enter(self, state: int) -> None:
        self._state = state
        self._rounds = 0
        self._full_bw = self.bandwidth.value

    def _set_limits(self, bdp: float) -> None:
        bandwidth = self.bandwidth.value
        initial = _INITIAL_PACKETS * self.packet_size
        cwnd = max(_CWND_GAIN * bdp, _PROBE_GAIN * (bdp + self._extra_acked.value))
        cwnd += bandwidth * _TIMER_SLACK
        if self._state == _STARTUP:
            self._pacing_rate = _STARTUP_GAIN * max(bandwidth, initial / max(self.min_rtt, 0.001))
            cwnd = max(cwnd, float(initial))
        elif self._state == _PROBE_UP:
            # Send faster by the loss rate, or loss would cancel the probe's gain.
            self._pacing_rate = bandwidth * _PROBE_GAIN / (1 - min(self.loss, 0.3))
        else:
            self._pacing_rate = bandwidth * (_DRAIN_GAIN if self._state == _DRAIN else 1.0)
        if self._probe_rtt_ends and not self._app_limited_until:
            cwnd = bdp / 2
        self._pacing_rate = max(self._pacing_rate, 2.0 * self.packet_size)
        self.cwnd = max(int(cwnd), _MIN_PACKETS * self.packet_size)
