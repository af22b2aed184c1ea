"""One connection's congestion control. Its aim: the queue that we cause is short.

A packet may go when three things allow it:

- the pacer, at the rate that `RateController` finds from the delay, or at a policer's cap;
- the congestion window, which only stops a sender whose acks have stopped coming;
- the endpoint's `Uplink`, if the connections share a budget.

Traffic is *bulk* or *interactive* (see `Lane.bulk`). Interactive traffic may overdraw the pacer and
the window a little, so that it never waits for the room that bulk has taken. Bulk shares the
overdraft only after a packet's worth of interactive traffic, so that neither can starve the other.
"""

from typing import Final, final

from mypy_extensions import mypyc_attr

from tickwire_transports.channels.scheduler import WANTS_BULK
from tickwire_transports.channels.sent_frames import SentFrame
from tickwire_transports.pacing.pacer import Pacer
from tickwire_transports.pacing.policing import PolicerDetector
from tickwire_transports.pacing.rate import ACK_SPACING, RateController
from tickwire_transports.pacing.uplink import Uplink, UplinkShare
from tickwire_transports.wire import NEVER

_INITIAL_PACKETS: Final = 16
_MIN_PACKETS: Final = 6
_INITIAL_RTT: Final = 0.1
_STARTUP_PACING_GAIN: Final = 2.0
_WINDOW_GAIN: Final = 1.25
_MAX_ACK_GAP: Final = 0.1
_CHANCE_LOSS: Final = 0.1  # about two packets of the last 16
_OUTAGE: Final = 0.15
_MAX_JITTER: Final = 0.03
_JITTER_SPREAD: Final = 2.0  # the noise in a round trip, for each unit of jitter
_OVERDRAFT_TIME: Final = 0.02
_OVERDRAFT_PACKETS: Final = 2
_CONGESTED_PATIENCE: Final = 0.03
_BANDWIDTH_MEMORY: Final = 2.0
_LOSS_MEMORY: Final = 1024.0  # packets
_NO_FRAMES: Final[list[SentFrame]] = []


@final
@mypyc_attr(acyclic=True)
class SentPacket:
    """A packet in flight (RFC 9002 appendix A.1.1)."""

    def __init__(self, number: int, size: int, sent_at: float) -> None:
        self.number = number
        self.size = size
        self.sent_at = sent_at
        self.frames = _NO_FRAMES
        self.sent_total = 0  # the connection's bytes, up to and with this packet
        self.uplink_total = 0  # the same for the endpoint
        self.missed_at = 0.0


@final
class CongestionController:
    """The window, the pacer and the measurements of one connection.

    Attributes:
        loss: The share of packets lost lately.
        bandwidth: The best recent delivery rate.
        packets_settled: How many have been acknowledged or lost, of which `packets_lost`.
        overloaded_at: When interactive traffic last had to wait, on a path known to be full.
        jitter: The mean difference between one round trip and the next.
    """

    def __init__(self, packet_size: int, uplink: Uplink, share: UplinkShare) -> None:
        self.packet_size = packet_size
        self.bytes_in_flight = 0
        self.loss = 0.0
        self.packets_settled = self.packets_lost = 0
        self.overloaded_at = -NEVER
        self._uplink = uplink
        self._share = share
        self._recent = 0.0
        self._recent_lost = 0.0
        self._sent_total = 0
        self._newly_acked = 0
        self._sending_bulk = False
        self._interactive_run = 0  # bytes sent since bulk last had a chance
        self._held_back_at = -NEVER
        self._blocked_until = NEVER
        self._sent_at = -NEVER
        self._policer = PolicerDetector()
        self.restart()
        uplink.join(share)

    def restart(self) -> None:
        """Forget the path, as it is a new one (RFC 9000 section 9.4)."""
        self.cwnd = _INITIAL_PACKETS * self.packet_size
        self.bandwidth = 0.0
        self.jitter = 0.0
        self._rate = RateController(self.packet_size, self.cwnd / _INITIAL_RTT, NEVER)
        self._pacer = Pacer(self._rate.rate, self.cwnd)
        self._policer.forget(self._sent_at)
        self._latest_rtt = 0.0
        self._acked_at = 0.0
        self._waiting_since = 0.0  # for an ack
        self._ack_gap = 0.0  # the longest lately, between acks that the sender was waiting for
        self._bandwidth_at = 0.0

    def close(self) -> None:
        self._uplink.leave(self._share)

    @property
    def min_rtt(self) -> float:
        return self._rate.min_delay

    def best_rtt(self) -> float:
        """Unlike `min_rtt`, it never rises to take in another flow's queue."""
        return self._rate.lowest_delay

    def policy(self, now: float) -> tuple[str, float]:
        """For the log: what sets the rate now, in words, and that rate."""
        rate, cap = self._rate, self._policer.cap_at(now)
        if self.shares_budget() and self._uplink.budget() <= 2 * min(rate.rate, cap):
            return "for all peers together, as they share one line", self._uplink.budget()
        if cap < rate.rate:
            return "as the path drops what is sent faster", cap
        if rate.in_startup:
            return "and rises as it is used, since there is no queue", rate.rate
        if rate.has_foreign_queue(now):
            return "beside another flow's queue, or on a longer route", rate.rate
        return "to keep the queue short", rate.rate

    # Sending.

    def allowance(self, now: float, demand: int) -> int:
        """How many bytes may go now, for a scheduler's `demand`. No demand counts as interactive.

        If it is positive, a whole packet may go, and `may_send_bulk` says with what in it.
        """
        bulk = demand & WANTS_BULK != 0
        interactive = demand != WANTS_BULK
        self._sending_bulk = False
        own = self._own_allowance(now, bulk, interactive)
        if own <= 0:
            self._note_wait(interactive, now)
            return 0
        self._blocked_until = NEVER  # if the uplink refuses, it wakes the connection
        overdrawn = self._pacer.tokens < 1 or self.bytes_in_flight >= self.cwnd
        if bulk and overdrawn and self._interactive_run < self.packet_size:
            bulk = False
            self._block(0, 0)
        shared = self._uplink.allowance(self._share, True, now) if bulk else 0
        self._sending_bulk = shared > 0
        if not shared and interactive:
            shared = self._uplink.allowance(self._share, False, now)
            self._note_wait(not shared, now)
        return min(own, shared)

    def _note_wait(self, interactive_waits: bool, now: float) -> None:
        if interactive_waits and self._is_congested():
            self.overloaded_at = now

    def _is_congested(self) -> bool:
        return not self._rate.in_startup or self._policer.has_cap() or self.shares_budget()

    def _block(self, overdraft: int, window_overdraft: int) -> None:
        full = self.bytes_in_flight >= self.cwnd + window_overdraft
        self._blocked_until = NEVER if full else self._pacer.time_of(float(-overdraft))

    def may_send_bulk(self) -> bool:
        return self._sending_bulk

    def _own_allowance(self, now: float, bulk: bool, interactive: bool) -> int:
        rate = self._rate
        pacer = self._pacer
        cap = self._policer.cap(now)
        wanted = rate.pacing_rate(now) * (_STARTUP_PACING_GAIN if rate.in_startup else 1.0)
        unproven = rate.in_startup and cap == NEVER
        pacer.rate = min(wanted, cap)
        pacer.burst = self.packet_size * (_INITIAL_PACKETS if unproven else 1)
        pacer.refill(now)
        overdraft = window_overdraft = 0
        if interactive:
            window_overdraft = _INITIAL_PACKETS * self.packet_size
            packets = _INITIAL_PACKETS if unproven else _OVERDRAFT_PACKETS
            overdraft = int(pacer.rate * _OVERDRAFT_TIME) + packets * self.packet_size
        if bulk:
            rate.on_bulk(now)
        window = self.cwnd + window_overdraft - self.bytes_in_flight
        tokens = int(pacer.tokens) + overdraft
        wants_more = window <= 0 or tokens <= 0 or (unproven and self.is_pressed())
        if wants_more and wanted <= cap and not self._policer.is_losing():
            rate.on_limited(now)
        if window <= 0 or tokens <= 0:
            self._block(overdraft, window_overdraft)
            if not bulk:
                self._held_back_at = now
        return min(window, tokens)

    def next_send_time(self) -> float:
        """After an allowance of 0, when to ask again. `NEVER` if an ack or a turn must come."""
        return self._blocked_until

    def end_transmit(self) -> None:
        """The connection has sent all that it is going to, for now."""
        self._sending_bulk = False
        self._uplink.end_turns(self._share)

    def shares_budget(self) -> bool:
        """If so, even a resend after a timeout waits its turn, or many would flood the uplink."""
        return self._uplink.restricts(self._share)

    def is_pressed(self) -> bool:
        """Whether so much of the window is in flight that a delayed ack could stall the sender."""
        return self.bytes_in_flight * 2 > self.cwnd

    def is_nearly_blocked(self) -> bool:
        """Whether one more packet fills the window."""
        return self.bytes_in_flight + self.packet_size >= self.cwnd

    def is_saturated(self, now: float) -> bool:
        """Whether the path has just shown that it has no room for more interactive traffic."""
        held_back = now - self._held_back_at < self._latest_rtt
        return held_back or self._policer.has_cap() or self._uplink.has_queue(self._share)

    def patience(self, now: float) -> float:
        """How long a message may be held back before that shows that the path has no room.

        In start-up the rate is still doubling, so a backlog is about to clear.
        """
        if self._is_congested():
            return _CONGESTED_PATIENCE
        return _INITIAL_RTT + 3 * self._latest_rtt

    def handle_sent(self, sent_packet: SentPacket) -> None:
        size = sent_packet.size
        if not self.bytes_in_flight:
            self._acked_at = NEVER
            self._waiting_since = sent_packet.sent_at
        self._sent_at = sent_packet.sent_at
        self._sent_total += size
        sent_packet.sent_total = self._sent_total
        sent_packet.uplink_total = self._uplink.on_sent(self._share, size, self._sending_bulk)
        self._interactive_run = 0 if self._sending_bulk else self._interactive_run + size
        self.bytes_in_flight += size
        self._pacer.tokens -= size

    # What became of the packets.

    def handle_delivered(self, sent_packet: SentPacket) -> None:
        self.bytes_in_flight -= sent_packet.size
        self._newly_acked += sent_packet.size
        if self._policer.sampling:
            self._policer.on_delivered(sent_packet.sent_at, sent_packet.size)
        path = self._share.path
        path.loss -= path.loss / 16
        if self._uplink.policer.sampling and not path.outside:
            self._uplink.policer.on_delivered(sent_packet.sent_at, sent_packet.size)

    def handle_missing(self, sent_packet: SentPacket) -> None:
        self.bytes_in_flight -= sent_packet.size
        self._policer.on_missing(sent_packet.sent_at, sent_packet.size)
        self._share.path.loss += (1 - self._share.path.loss) / 16
        self._uplink.on_missing(self._share, sent_packet.sent_at, sent_packet.size)

    def handle_black_hole(self, now: float) -> None:
        """The packets that went missing were too large for the path, and not too many."""
        self.restart()
        self._uplink.policer.forget(now)
        self._share.path.loss = self._share.path.overflow = 0.0

    def expect_policer(self, until: float) -> None:
        self._policer.expected_until = until

    def handle_abandoned(self, sent_packet: SentPacket) -> None:
        """The packet is no longer in flight, and its fate says nothing about congestion."""
        self.bytes_in_flight -= sent_packet.size

    def update_loss_rate(self, packets: int, lost: int) -> None:
        """Count `packets` whose fate is now known, of which `lost` were lost."""
        self.packets_settled += packets
        self.packets_lost += lost
        self._recent += packets
        self._recent_lost += lost
        self.loss = self._recent_lost / self._recent
        if self._recent > _LOSS_MEMORY:
            self._recent /= 2
            self._recent_lost /= 2

    def handle_ack(self, newest: SentPacket, rtt: float, now: float) -> None:
        """Update the model, after the deliveries and losses that one ack has shown."""
        rate = self._rate
        acked, self._newly_acked = self._newly_acked, 0
        if self._latest_rtt:
            self.jitter += (min(abs(rtt - self._latest_rtt), _MAX_JITTER) - self.jitter) / 16
        else:
            rate.rate = self.cwnd / (rtt + ACK_SPACING)
        self._latest_rtt = rtt
        self._ack_gap = max(min(now - self._acked_at, _MAX_ACK_GAP), self._ack_gap * 0.98)
        if now - self._waiting_since > 3 * rtt + _OUTAGE:
            self._policer.ignore_before(now - rtt)
        self._acked_at = self._waiting_since = now

        path = self._share.path
        noise = rate.noise = path.noise = _JITTER_SPREAD * self.jitter
        rate.tolerance = noise + self._uplink.shared_queue(self._share)
        rate.overflow = path.overflow = max(
            0.0, path.loss - self._policer.background - _CHANCE_LOSS
        )
        rate.on_ack(newest.sent_at, newest.sent_total, acked, rtt, rtt, now)
        path.delivery_rate = rate.delivery_rate * (1 - path.loss)
        queue = max(0.0, rtt - rate.min_delay - noise - rate.claimed_queue(now))
        self._uplink.on_ack(
            self._share, newest.sent_at, newest.uplink_total, acked, queue, rtt, now
        )
        if self._policer.sampling:
            self._policer.judge(rate, newest.sent_at, rtt, self.loss, now)
        self._update_window()
        self._update_bandwidth(acked / max(rtt, ACK_SPACING), now)

    def _update_window(self) -> None:
        rate = self._rate
        if rate.in_startup:
            window = rate.rate * (rate.min_delay + ACK_SPACING)
            least = _INITIAL_PACKETS
        else:
            window = _WINDOW_GAIN * rate.rate * (rate.standing + self._ack_gap + 2 * self.jitter)
            least = _MIN_PACKETS
        self.cwnd = max(int(window), least * self.packet_size)

    def _update_bandwidth(self, of_one_ack: float, now: float) -> None:
        measured = (self._rate.delivery_rate or of_one_ack) * (1 - self.loss)
        if measured >= self.bandwidth or now - self._bandwidth_at > _BANDWIDTH_MEMORY:
            self.bandwidth = measured
            self._bandwidth_at = now
