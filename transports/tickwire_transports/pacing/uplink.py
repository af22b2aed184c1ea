"""One budget for all of an endpoint's connections, in the manner of RFC 8699.

The budget is the lower of the game's `upload_limit` and the rate that a `RateController` finds from
the delay that the connections share, or a policer's cap if they share its loss. It is enforced on:

- everything, under an `upload_limit`;
- all but the peers outside the bottleneck, while a shared limit has been seen (`coupled`);
- otherwise only on bulk, and only if several connections have some. The budget is then in start-up,
  so it soon doubles out of the way, but a crowd of downloads cannot all burst at once.

Interactive traffic may overdraw the budget, so it leaves at once and bulk pays the debt. When it
must wait too, it is served first. Those who wait take turns by deficit round robin. Acks and
keep-alives never wait, but they count, as does every other byte that the endpoint sends.
"""

from collections import deque
from collections.abc import Callable
from typing import Final, final

from tickwire_transports.counters import Counters
from tickwire_transports.pacing.bottleneck import BottleneckDetector, PathSignals
from tickwire_transports.pacing.pacer import Pacer
from tickwire_transports.pacing.policing import PolicerDetector
from tickwire_transports.pacing.rate import ACK_SPACING, RateController
from tickwire_transports.settings import UNLIMITED
from tickwire_transports.wire import NEVER

_PACKET_SIZE: Final = 1200
_INITIAL_BURST: Final = 16 * _PACKET_SIZE
_INITIAL_RATE: Final = 150_000.0
_OVERDRAFT_TIME: Final = 0.03
_TURN_TIME: Final = 0.001  # a turn is this much of the budget, or one packet if that is more
_BULK_EVERY: Final = 8  # of the turns, when both kinds wait, so that bulk never starves
_CROWD_MEMORY: Final = 1.0
_EMPTY_QUEUE: Final = 0.012
_LOSSY: Final = 0.25
_MAX_ACK_FACTOR: Final = 3.0
_FASTEST_DOUBLING: Final = 0.08  # many connections take longer than one to report a loss

Schedule = Callable[[float, Callable[[float], None]], None]


@final
class Turn:
    """One connection's place in the line for one kind of traffic."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.wake = wake
        self.credit = 0  # negative if its last turn ran over
        self.waiting = False
        self.granted = False


@final
class UplinkShare:
    """What the uplink keeps for one connection. `wake` makes that connection transmit."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.interactive = Turn(wake)
        self.bulk = Turn(wake)
        self.path = PathSignals()


@final
class Uplink:
    """`totals` is where the endpoint counts what it sends. `schedule` sets a timer."""

    def __init__(self, limit: float, totals: Counters, schedule: Schedule) -> None:
        self._limit = limit
        self._ceiling = limit  # or a policer's cap, if that is lower
        self._totals = totals
        self._schedule = schedule
        self._detector = BottleneckDetector()
        self._controller = RateController(_PACKET_SIZE, _INITIAL_RATE, 0.0)
        self.policer = PolicerDetector(self._detector.shares_loss)
        self._pacer = Pacer(min(limit, _INITIAL_RATE), _PACKET_SIZE)
        self._rtt = 0.1
        self._paid = 0  # of the endpoint's bytes, those taken from the pacer or a turn, or exempt
        self._exempt = 0  # and those that went to peers outside the bottleneck
        self._total_at_packet = 0
        self._mean_packet = self._mean_total = 1.0  # a packet, and all bytes from one to the next
        self._interactive: deque[Turn] = deque()
        self._bulk: deque[Turn] = deque()
        self._turns = 0
        self._serve_at = NEVER
        self._bulk_sender: UplinkShare | None = None
        self._bulk_at = -NEVER
        self._crowded_until = -NEVER

    def join(self, share: UplinkShare) -> None:
        self._detector.paths[share.path] = None

    def leave(self, share: UplinkShare) -> None:
        self._detector.paths.pop(share.path, None)
        share.path.sampled_at = -NEVER
        self.end_turns(share)

    def is_coupled(self) -> bool:
        return not self._controller.in_startup or self.policer.has_cap()

    def budget(self) -> float:
        """In bytes a second, as of the latest packet that it applied to."""
        return self._pacer.rate

    def restricts(self, share: UplinkShare) -> bool:
        """Whether the budget applies to the connection's interactive traffic too."""
        return self._limit != NEVER or (self.is_coupled() and not share.path.outside)

    def shared_queue(self, share: UplinkShare) -> float:
        """The part of the connection's queueing delay that the budget answers for."""
        if share.path.outside:
            return 0.0
        return self._controller.standing if self.is_coupled() else self._controller.min_delay

    def has_queue(self, share: UplinkShare) -> bool:
        """Whether the connection's packets wait in a queue that the connections share."""
        if not self._is_measuring():
            return False
        queue = self._controller.standing - self._controller.min_delay
        return queue > _EMPTY_QUEUE / 2 and not share.path.outside

    # Measuring.

    def _is_measuring(self) -> bool:
        """A lone connection's own controller is enough. The last measurements then go stale."""
        return len(self._detector.paths) > 1 or self.is_coupled()

    def on_sent(self, share: UplinkShare, size: int, bulk: bool) -> int:
        """Note a packet that `allowance` permitted. Returns the total to give `on_ack`."""
        turn = share.bulk if bulk else share.interactive
        if turn.granted:
            turn.credit -= size
            self._paid += size
        elif share.path.outside and self._limit == NEVER:
            self._paid += size
            self._exempt += size
        total = self._totals.bytes_sent
        if self.policer.sampling or self.policer.has_cap():
            self._mean_packet += (size - self._mean_packet) / 16
            self._mean_total += (total - self._total_at_packet - self._mean_total) / 16
        self._total_at_packet = total
        return total - self._exempt

    def on_missing(self, share: UplinkShare, sent_at: float, size: int) -> None:
        if len(self._detector.paths) > 1 and not share.path.outside:
            self.policer.on_missing(sent_at, size)

    def on_ack(
        self,
        share: UplinkShare,
        sent_at: float,
        sent_total: int,
        acked: int,
        queue: float,
        rtt: float,
        now: float,
    ) -> None:
        if not self._is_measuring():
            return
        coupled = self.is_coupled()
        shared = self._detector.shared_delay(share.path, queue, now)
        if not share.path.outside:
            self._rtt += (rtt - queue + shared - self._rtt) / 8
            # One troubled peer cannot lower the budget, but neither does it earn a higher one.
            earns = queue < _EMPTY_QUEUE and share.path.loss < _LOSSY
            earned = int(acked * min(1.0, (rtt + ACK_SPACING) / _FASTEST_DOUBLING)) if earns else 0
            controller = self._controller
            controller.overflow += (share.path.overflow - controller.overflow) / 8
            controller.noise += (share.path.noise - controller.noise) / 8
            # Taking the noise off a sample hides it only while the samples then stop at zero.
            controller.tolerance = min(controller.noise, controller.min_delay)
            controller.on_ack(sent_at, sent_total, earned, shared, self._rtt, now)
            if self.policer.sampling:
                self.policer.judge(controller, sent_at, self._rtt, 1.0, now)
        if not coupled and self.is_coupled() and self._limit == NEVER:
            # What went before the budget applied is no debt, or a slow line would stall.
            self._paid = self._totals.bytes_sent

    # Sharing.

    def allowance(self, share: UplinkShare, bulk: bool, now: float) -> int:
        """How many bytes the connection may send. If none, it is woken when its turn comes."""
        if bulk:
            self._note_bulk(share, now)
        crowded = bulk and now < self._crowded_until and not share.path.outside
        if not crowded and not self.restricts(share):
            return UNLIMITED
        turn = share.bulk if bulk else share.interactive
        if turn.granted and turn.credit > 0:
            return turn.credit
        turn.granted = False
        if not turn.waiting:
            self._refill(now)
            spare = self._pacer.tokens if bulk else self._pacer.tokens + self._overdraft()
            if spare >= 1 and not self._interactive and not (bulk and self._bulk):
                return int(spare)
            turn.waiting = True
            (self._bulk if bulk else self._interactive).append(turn)
            self._arm()
        return 0

    def end_turns(self, share: UplinkShare) -> None:
        """The connection has sent what it could. Take back what it has not used."""
        if share.interactive.granted:
            self._end_turn(share.interactive)
        if share.bulk.granted:
            self._end_turn(share.bulk)

    def _end_turn(self, turn: Turn) -> None:
        turn.granted = False
        if turn.credit > 0:
            self._pacer.tokens += turn.credit
            turn.credit = 0

    def _note_bulk(self, share: UplinkShare, now: float) -> None:
        if share is not self._bulk_sender and now - self._bulk_at < _CROWD_MEMORY:
            self._crowded_until = now + _CROWD_MEMORY
        self._bulk_sender = share
        self._bulk_at = now
        if not share.path.outside:
            self._controller.on_bulk(now)

    def _overdraft(self) -> float:
        return self._pacer.rate * _OVERDRAFT_TIME + 2 * _PACKET_SIZE

    def _refill(self, now: float) -> None:
        pacer = self._pacer
        controller = self._controller
        # A cap is measured on packets that get acks, but the budget pays for the acks too.
        with_acks = min(max(self._mean_total / self._mean_packet, 1.0), _MAX_ACK_FACTOR)
        self._ceiling = min(self._limit, self.policer.cap(now) * with_acks)
        controller.rate = min(controller.rate, 2 * self._ceiling)
        # Under a limit, a start-up that no crowd of downloads is driving must hold nobody back.
        controlled = (
            not controller.in_startup or now < self._crowded_until or self._ceiling == NEVER
        )
        pacer.rate = min(self._ceiling, controller.pacing_rate(now) if controlled else NEVER)
        unproven = controller.in_startup and self._ceiling == NEVER
        pacer.burst = _INITIAL_BURST if unproven else _PACKET_SIZE
        pacer.refill(now)
        unpaid = self._totals.bytes_sent - self._paid
        self._paid += unpaid
        # Debt is bounded, as much may have been sent while the budget was not enforced.
        pacer.tokens = max(pacer.tokens - unpaid, -self._overdraft() - _INITIAL_BURST)

    def _arm(self) -> None:
        due = self._pacer.time_of(-self._overdraft() if self._interactive else 0.0)
        if due < self._serve_at:
            self._serve_at = due
            self._schedule(due, self._serve)

    def _serve(self, now: float) -> None:
        if now < self._serve_at:  # an earlier timer has taken this one's place
            return
        self._serve_at = NEVER
        self._refill(now)
        pacer = self._pacer
        if pacer.rate < self._ceiling and not self.policer.is_losing():
            self._controller.on_limited(now)
        quantum = max(_PACKET_SIZE, int(pacer.rate * _TURN_TIME))
        while self._interactive and pacer.tokens > -self._overdraft():
            self._turns += 1
            bulks_turn = len(self._bulk) > 0 and self._turns % _BULK_EVERY == 0
            self._grant(self._bulk if bulks_turn else self._interactive, quantum)
        while self._bulk and pacer.tokens > 0:
            self._grant(self._bulk, quantum)
        if self._interactive or self._bulk:
            self._arm()

    def _grant(self, line: deque[Turn], quantum: int) -> None:
        turn = line.popleft()
        turn.credit += quantum
        self._pacer.tokens -= quantum
        turn.waiting = False
        turn.granted = True
        turn.wake()
