"""The sending half of a connection's channels: its lanes, and what may be queued on them.

A transport calls `prepare`, and has a scheduler fill its packets. It reports what became of each
frame to `handle_acked`, `handle_missing` or `handle_lost`. Lanes are made on first use, so an idle
connection has hardly any.
"""

from typing import Final, final

from tickwire_transports.channels.lane import Lane
from tickwire_transports.channels.message import (
    BULK,
    CONTROL_LANE,
    CONTROL_SPEC,
    FEEDBACK_LANE,
    LANE_COUNT,
    OVERHEAD,
    Message,
    channel_of,
)
from tickwire_transports.channels.receipts import Receipts
from tickwire_transports.channels.reliable import ReliableLane
from tickwire_transports.channels.scheduler import Scheduler
from tickwire_transports.channels.send_buffer import SendBuffer
from tickwire_transports.channels.sent_frames import SentFrame
from tickwire_transports.channels.stall import StallTimer
from tickwire_transports.channels.unreliable import UnreliableLane
from tickwire_transports.counters import Budget, Counters
from tickwire_transports.frames import WANT
from tickwire_transports.settings import (
    DROP_OLDEST,
    RELIABLE,
    RELIABLE_UNORDERED,
    SMALL_SIZE,
    UNLIMITED,
    ChannelSpec,
    Settings,
    small_reserve,
)
from tickwire_transports.wire import BYTE, NEVER, Malformed, varint

_MAX_FEEDBACK_BACKLOG: Final = 1 << 20
_MAX_FEEDBACK_FRAMES: Final = 1 << 14
_FEEDBACK_SPEC: Final = ChannelSpec(RELIABLE_UNORDERED, priority=UNLIMITED)


@final
class Sender:
    def __init__(self, settings: Settings, total: Budget, counters: Counters) -> None:
        self.settings: Final = settings
        self.channels = settings.channels  # for both directions
        self.buffer: Final = SendBuffer(total)
        self.receipts: Final = Receipts()
        self.stall: Final = StallTimer()
        self.packet_scheduler: Final = Scheduler()
        self.stream_scheduler: Scheduler | None = None  # for the ordered lanes, on QUIC
        self.patience = NEVER  # how long a flush of state may wait before a later one replaces it
        self._counters = counters
        self._window = 0
        self._lookahead = 0
        self._lanes: list[Lane | None] = [None] * LANE_COUNT
        self._reliable: list[ReliableLane] = []
        self._unreliable: list[UnreliableLane] = []
        self._feedback_backlog = 0

    def accept_parameters(self, window: int, lookahead: int) -> None:
        """Apply the other end's transport parameters."""
        self._window = window
        self._lookahead = lookahead

    def lane_for(self, channel: int, size: int) -> Lane:
        """The lane for a message of `size` bytes on `channel`."""
        if size > SMALL_SIZE and self.channels[channel].delivery == RELIABLE_UNORDERED:
            channel += BULK
        return self.lane(channel)

    def lane(self, number: int) -> Lane:
        lane = self._lanes[number]
        return lane if lane is not None and lane.active else self._activate(number)

    def _activate(self, number: int) -> Lane:
        lane = self._lanes[number]
        if lane is None:
            lane = self._lanes[number] = self._make_lane(number)
        lane.active = True
        if isinstance(lane, ReliableLane):
            self._reliable.append(lane)
        elif isinstance(lane, UnreliableLane):
            self._unreliable.append(lane)
        return lane

    def _make_lane(self, number: int) -> Lane:
        if number >= FEEDBACK_LANE:
            spec = _FEEDBACK_SPEC if number == FEEDBACK_LANE else CONTROL_SPEC
            credit = UNLIMITED
        else:
            spec = self.channels[channel_of(number)]
            credit = self._window
        if not spec.reliable:
            return UnreliableLane(number, spec, self.buffer, self.receipts, self._counters)
        reliable = ReliableLane(
            number, spec, self.buffer, self.receipts, self._counters, self.stall, credit
        )
        reliable.streamed = self.stream_scheduler is not None and spec.delivery == RELIABLE
        return reliable

    def buffered(self, channel: int) -> int:
        """How many messages `channel` has buffered, in both of its lanes."""
        small = self._lanes[channel]
        large = self._lanes[channel + BULK]
        return (0 if small is None else small.buffered) + (0 if large is None else large.buffered)

    def buffered_reliable(self) -> int:
        return sum(lane.buffered for lane in self._reliable if lane.number < FEEDBACK_LANE)

    def queued_bytes(self) -> int:
        return sum(
            lane.used - lane.buffered * OVERHEAD
            for lane in [*self._reliable, *self._unreliable]
            if lane.number < FEEDBACK_LANE
        )

    def all_acked(self) -> bool:
        """Whether everything has been sent, and all that is reliable acknowledged."""
        return not self.buffer.used and all(lane.all_acked() for lane in self._reliable)

    def is_idle(self) -> bool:
        """Whether `prepare` would find nothing to send, and nothing to ask for."""
        for lane in self._reliable:
            if not lane.is_idle():
                return False
        return not self.packet_scheduler.lanes

    def reserve(self, lane: Lane, message: Message, mandatory: bool) -> bool:
        """Whether the lane may take `message`, after any drop that its policy allows."""
        if not mandatory and not self.reserve_slot(lane, message.key):
            return False
        return self._fits(lane, message, mandatory) or self.reserve_bytes(lane, message, mandatory)

    def reserve_slot(self, lane: Lane, key: int) -> bool:
        """Whether the channel has capacity for one more, after dropping its oldest if it may."""
        spec = lane.spec
        buffered = lane.buffered
        if spec.delivery == RELIABLE_UNORDERED:
            buffered = self.buffered(channel_of(lane.number))
        if buffered < spec.capacity or (spec.sequenced and lane.replaces(key)):
            return True
        if spec.overflow != DROP_OLDEST or not isinstance(lane, UnreliableLane):
            return False
        lane.drop_oldest()
        return True

    def reserve_bytes(self, lane: Lane, message: Message, mandatory: bool) -> bool:
        """Drop unreliable messages if that makes `message` fit. Returns whether it did."""
        if not lane.spec.reliable and lane.spec.overflow != DROP_OLDEST:
            return False
        droppable = [each for each in self._unreliable if lane.spec.reliable or each is lane]
        kept = self.buffer.used - sum(victim.used for victim in droppable)
        if kept and kept + len(message.data) > self.settings.send_buffer:
            return False  # dropping would not help
        for victim in droppable:
            while victim.drop_oldest():
                if self._fits(lane, message, mandatory):
                    return True
        return False

    def _fits(self, lane: Lane, message: Message, mandatory: bool) -> bool:
        buffer = self.buffer
        size = len(message.data)
        cost = size + OVERHEAD
        total = buffer.total
        limit = self.settings.send_buffer
        in_total = total.used + cost <= total.unshared or mandatory or buffer.total_admits(message)
        if in_total and buffer.used + cost <= limit:
            return True
        reserve = small_reserve(limit)
        if size <= SMALL_SIZE and lane.used + cost <= reserve:
            return True
        # A message as large as the buffer itself must be able to go.
        return not lane.used and buffer.used <= reserve and (in_total or total.used <= reserve)

    def send_feedback(self, data: bytes) -> SentFrame:
        """Send an encoded CREDIT, WANT, RECEIPTS or CONFIRM frame, reliably and before messages."""
        frame = SentFrame(FEEDBACK_LANE, data, True)
        self._feedback_backlog += len(data) + OVERHEAD
        self._reliable_lane(FEEDBACK_LANE).push_frame(frame)
        return frame

    def feedback_overflowed(self) -> bool:
        """Whether the other end keeps causing feedback frames without acknowledging them."""
        if not self._feedback_backlog:
            return False
        feedback = self._lanes[FEEDBACK_LANE]
        return self._feedback_backlog > _MAX_FEEDBACK_BACKLOG or (
            isinstance(feedback, ReliableLane) and feedback.retained_frames() > _MAX_FEEDBACK_FRAMES
        )

    def _reliable_lane(self, number: int) -> ReliableLane:
        lane = self.lane(number)
        assert isinstance(lane, ReliableLane)
        return lane

    def handle_credit(self, number: int, credit: int) -> None:
        lane = self._lanes[number]
        if not isinstance(lane, ReliableLane) or number in (FEEDBACK_LANE, CONTROL_LANE):
            raise Malformed("credit for a channel that takes none")
        lane.credit = max(lane.credit, credit)

    def prepare(self, now: float) -> None:
        """Ask for the credit that is needed, and schedule each lane that can send."""
        for lane in self._reliable:
            if lane.buffered:
                wanted = lane.credit_to_request(self._lookahead)
                if wanted:
                    self.send_feedback(
                        BYTE[WANT] + BYTE[lane.number] + varint(wanted)
                    ).watched = True
                    self.stall.handle_sent(now)
        for lane in self._reliable:
            if lane.ready():
                lane.bulk = lane.number < FEEDBACK_LANE and lane.has_backlog()
                if not lane.scheduled:
                    self._scheduler_for(lane).add(lane)
        for unreliable in self._unreliable:
            if unreliable.buffered:
                unreliable.drop_stale(now, self.patience)
                if unreliable.buffered and not unreliable.scheduled:
                    self.packet_scheduler.add(unreliable)

    def _scheduler_for(self, lane: Lane) -> Scheduler:
        streams = self.stream_scheduler
        return streams if lane.streamed and streams is not None else self.packet_scheduler

    def handle_acked(self, frame: SentFrame, now: float) -> None:
        if not frame.reliable:
            frame.acknowledged = True
        elif not frame.acknowledged and self._reliable:
            if frame.lane == FEEDBACK_LANE:
                self._feedback_backlog -= len(frame.data) + OVERHEAD
            lane = self._reliable_lane(frame.lane)
            lane.handle_acked(frame, now)
            if frame.lane >= FEEDBACK_LANE and lane.all_acked():
                # The internal lanes are seldom used, so stop visiting one that is done.
                lane.active = False
                self._reliable.remove(lane)

    def handle_missing(self, frame: SentFrame) -> None:
        """The packet that carried `frame` seems lost, so resend the frame if it is reliable."""
        if frame.reliable and not frame.acknowledged and self._reliable:
            self._reliable_lane(frame.lane).resend(frame)

    def handle_lost(self, frame: SentFrame) -> None:
        """The packet that carried `frame` is lost for certain, so its receipts fail."""
        if frame.receipts is not None:
            for receipt in frame.receipts:
                self.receipts.fail(receipt)

    def deadline(self, now: float, pto: float) -> float:
        """When the next resend or expiry is due. Call it after sending all that may go."""
        earliest = NEVER
        for lane in self._reliable:
            earliest = min(earliest, lane.resend_time(self.settings.backoff, pto))
        for unreliable in self._unreliable:
            if unreliable.buffered:
                earliest = min(earliest, unreliable.stamp_held_back(now))
        return earliest

    def handle_timeout(self, now: float, pto: float, room: int) -> int:
        """Queue the resends that are due. Returns how many lanes had any."""
        count = 0
        for lane in self._reliable:
            if lane.resend_time(self.settings.backoff, pto) <= now:
                lane.handle_timeout(room)
                count += 1
        return count

    def discard(self) -> None:
        """Drop everything, as the connection has ended."""
        self.buffer.refund_all()
        self.receipts.fail_all()
        self.stall.outstanding = 0
        self._lanes = [None] * LANE_COUNT
        self._reliable = []
        self._unreliable = []
        self.packet_scheduler.lanes = []
        if self.stream_scheduler is not None:
            self.stream_scheduler.lanes = []
