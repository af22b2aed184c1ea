"""The receiving half of a connection's channels: frames in, messages out.

A message counts against the receive buffer from its first byte until it is reported as `consumed`.
Its receipt is sent only then, so "delivered" means that the game has it.

A *run* is all the messages of one frame, where each can be delivered in turn. It is checked and
counted as a whole, and stays in its wire form until they are taken.
"""

from typing import Final, final

from tickwire_transports.channels.flow_control import FlowController
from tickwire_transports.channels.message import (
    BULK,
    CONTROL_LANE,
    CONTROL_SPEC,
    LANE_COUNT,
    NO_KEY,
    OVERHEAD,
    PLACEHOLDER,
    TAG_SHIFT,
    Message,
    channel_of,
    read_message,
    skip_messages,
)
from tickwire_transports.channels.receipts import MAX_RECEIPT, encode_outcome
from tickwire_transports.channels.recv_channel import Reassembly, RecvChannel, Sequencer
from tickwire_transports.channels.sender import Sender
from tickwire_transports.counters import Budget, Counters
from tickwire_transports.frames import CREDIT, FRAGMENT, MESSAGES, RECEIPTS, WANT
from tickwire_transports.settings import (
    MAX_UNRELIABLE,
    RELIABLE_UNORDERED,
    STAGE_SLACK,
    UNLIMITED,
    Settings,
)
from tickwire_transports.wire import BYTE, NEVER, Malformed, Reader, varint

_MAX_UNRELIABLE_REASSEMBLIES: Final = 256
_REASSEMBLY_TIMEOUT: Final = 5.0
_RECEIPTS_PER_FRAME: Final = 24  # fits the smallest packet
_RUN: Final = -1  # the tag of an entry in the inbox whose data is a run
_NOTHING: Final[list[bytes]] = []


def _reassembly_id(number: int, lane: int) -> int:
    """One dictionary key for a message number and its lane, which fits in a byte."""
    return number << 8 | lane


@final
class Receiver:
    def __init__(
        self,
        settings: Settings,
        total: Budget,
        counters: Counters,
        sender: Sender,
        control_credit: int,
    ) -> None:
        self.flow_control: Final = FlowController(settings, total, sender)
        self.inbox: list[Message] = []
        self.head = 0  # everything in `inbox` before this has been taken
        self._run: Reader | None = None  # the rest of one, which comes before the inbox
        self._run_lane = 0
        self.control_messages: Final[list[Message]] = []
        self.work = 0  # frames and messages read since the transport last reset it
        self.open = False  # until the login has passed, only the control lane may be used
        self._settings: Final = settings
        self._counters: Final = counters
        self._sender: Final = sender
        self._recv_channels: list[RecvChannel | None] = [None] * LANE_COUNT
        self._recv_channels[CONTROL_LANE] = RecvChannel(CONTROL_LANE, CONTROL_SPEC, control_credit)
        self._sequencers: dict[int, Sequencer] = {}
        self._unreliable_reassemblies: dict[int, Reassembly] = {}  # oldest first
        self._outcomes: list[int] = []  # for the next RECEIPTS frames

    def handle_frame(self, kind: int, reader: Reader, now: float) -> None:
        if kind == MESSAGES:
            self._handle_messages(reader)
        elif kind == FRAGMENT:
            self._handle_fragment(reader, now)
        elif kind == CREDIT:
            self._sender.handle_credit(reader.byte(), reader.varint())
        elif kind == WANT:
            recv = self._recv_channel(reader.byte())
            if recv is None or recv.number == CONTROL_LANE:
                raise Malformed("credit was asked for on a channel that takes none")
            self.flow_control.handle_want(recv, reader.varint())
        elif kind == RECEIPTS:
            count = reader.byte()
            self.work += count
            for _ in range(count):
                self._sender.receipts.resolve(reader.varint())
        else:
            raise Malformed(f"a frame of unknown kind {kind}")

    def _recv_channel(self, lane: int) -> RecvChannel | None:
        """The lane's `RecvChannel`, made on first use, or None if the lane is unreliable."""
        recv = self._recv_channels[lane]
        if recv is not None:
            return recv
        channels = self._sender.channels
        if not self.open:
            raise Malformed("a message came before the login had passed")
        if channel_of(lane) >= len(channels):
            raise Malformed(f"there is no channel {lane}")
        spec = channels[channel_of(lane)]
        if lane >= BULK and spec.delivery != RELIABLE_UNORDERED:
            raise Malformed(f"there is no channel {lane}")
        if not spec.reliable:
            return None
        recv = self._recv_channels[lane] = RecvChannel(lane, spec, self._settings.window)
        self.flow_control.recv_channels.append(recv)
        return recv

    def _size_limit(self, recv: RecvChannel | None) -> int:
        limit = self._settings.max_message_size
        if recv is None:
            return min(limit, MAX_UNRELIABLE) + STAGE_SLACK
        return UNLIMITED if recv.number == CONTROL_LANE else limit + STAGE_SLACK

    def _handle_messages(self, reader: Reader) -> None:
        lane = reader.byte()
        recv = self._recv_channel(lane)
        first = reader.varint()
        count = reader.varint()
        self.work += count
        if count > 1 and lane != CONTROL_LANE and self._accept_run(reader, lane, first, count):
            return
        for number in range(first, first + count):
            size = reader.varint()
            message = read_message(reader, lane, size)
            if recv is None:
                if self._reserve_unreliable(size + OVERHEAD):
                    self._accept_unreliable(number, message)
                else:
                    self._drop(message)
            elif recv.is_new(number):
                recv.charge_credit(size + OVERHEAD)
                recv.arrived += size
                self._accept_reliable(recv, number, message)

    def _accept_run(self, reader: Reader, lane: int, first: int, count: int) -> bool:
        """Returns False, with `reader` where it was, if the messages must be judged one by one."""
        recv = self._recv_channels[lane]
        if recv is None and self._sender.channels[lane].sequenced:
            return False
        start = reader.at
        cost = skip_messages(reader, count)
        if recv is None:
            accepted = self.flow_control.fits_unreliable_window(cost) and self._reserve_unreliable(
                cost
            )
        else:
            accepted = recv.accept_run(first, count, cost)
        if accepted:
            self.inbox.append(Message(lane, reader.data[start : reader.at], _RUN, NO_KEY, 0))
        else:
            reader.at = start
        return accepted

    def _handle_fragment(self, reader: Reader, now: float) -> None:
        lane = reader.byte()
        recv = self._recv_channel(lane)
        number = reader.varint()
        size = reader.varint()
        message = read_message(reader, lane, 0)  # its data comes with the last fragment
        fragment_size = reader.varint()
        index = reader.varint()
        if size > self._size_limit(recv):
            raise Malformed(f"a message of {size:,} bytes is over the limit")
        if index * fragment_size >= size:
            raise Malformed("a fragment lies outside its message")
        chunk = reader.take(min(fragment_size, size - index * fragment_size))

        reassemblies = self._unreliable_reassemblies if recv is None else recv.reassemblies
        reassembly_id = _reassembly_id(number, lane) if recv is None else number
        if recv is not None and not recv.is_new(number):
            return
        reassembly = reassemblies.get(reassembly_id)
        if reassembly is None:
            reassembly = Reassembly(message, size, fragment_size, now)
            if recv is not None:
                recv.charge_credit(size + OVERHEAD)
            elif not self._reserve_unreliable(size + OVERHEAD):
                if not index:
                    self._counters.dropped_on_receive += 1
                self._queue_receipt(message, False)
                return
            reassemblies[reassembly_id] = reassembly
            if len(self._unreliable_reassemblies) > _MAX_UNRELIABLE_REASSEMBLIES:
                self._drop_oldest_reassembly()
        elif reassembly.size != size or reassembly.fragment_size != fragment_size:
            raise Malformed("the fragments of a message disagree")
        if reassembly.add(index, chunk) and recv is not None:
            recv.arrived += len(chunk)
        if reassembly.received == size:
            del reassemblies[reassembly_id]
            if recv is None:
                self._accept_unreliable(number, reassembly.message)
            else:
                self._accept_reliable(recv, number, reassembly.message)

    def _accept_reliable(self, recv: RecvChannel, number: int, message: Message) -> None:
        recv.arrived += OVERHEAD
        inbox = self.control_messages if recv.number == CONTROL_LANE else self.inbox
        if not recv.accept(number, message, inbox):
            self.consumed(message, False)

    def _accept_unreliable(self, number: int, message: Message) -> None:
        if self._sender.channels[message.lane].sequenced:
            sequencer = self._sequencers.get(message.lane)
            if sequencer is None:
                sequencer = self._sequencers[message.lane] = Sequencer()
            if not sequencer.accepts(number, message.key):
                self.consumed(message, False)
                return
        self.inbox.append(message)

    def _reserve_unreliable(self, cost: int) -> bool:
        """Find room for an unreliable message, dropping incomplete ones if need be."""
        while not self.flow_control.reserve_unreliable(cost):
            if not self._unreliable_reassemblies:
                return False
            self._drop_oldest_reassembly()
        return True

    def _drop_oldest_reassembly(self) -> None:
        reassembly = self._unreliable_reassemblies.pop(next(iter(self._unreliable_reassemblies)))
        self.flow_control.release_unreliable(reassembly.size + OVERHEAD)
        self._queue_receipt(reassembly.message, False)

    def _drop(self, message: Message) -> None:
        self._counters.dropped_on_receive += 1
        self._queue_receipt(message, False)

    def _queue_receipt(self, message: Message, delivered: bool) -> None:
        if 0 < message.receipt < MAX_RECEIPT:
            self._outcomes.append(encode_outcome(message.receipt, delivered))

    def extend_control_credit(self, cost: int) -> None:
        """Raise the control lane's limit. That lane has no CREDIT frames: it is read at once."""
        recv = self._recv_channels[CONTROL_LANE]
        if recv is not None:
            recv.credit += cost

    def waiting(self) -> bool:
        return self._run is not None or self.head < len(self.inbox)

    def take(self) -> Message:
        """The next message, while any is `waiting`. Report it to `consumed` afterwards."""
        run = self._run
        if run is None:
            entry = self._pop()
            if entry.tag != _RUN:
                return entry
            run = self._run = Reader(entry.data)
            self._run_lane = entry.lane
        message = read_message(run, self._run_lane, run.varint())
        if not run.more():
            self._run = None
        return message

    def take_rest(self, tag: int, max_size: int, limit: int) -> list[bytes]:
        """See `Connection.receive_rest`."""
        run = self._run
        if run is None:
            return _NOTHING
        rest: list[bytes] = []
        cost = 0
        while run.more() and len(rest) < limit:
            start = run.at
            size = run.varint()
            if size > max_size or run.varint() != tag << TAG_SHIFT:
                run.at = start
                break
            rest.append(run.take(size))
            cost += size + OVERHEAD
        if not run.more():
            self._run = None
        self._release(self._run_lane, cost)
        self._counters.messages_received += len(rest)
        return rest

    def _pop(self) -> Message:
        inbox = self.inbox
        message = inbox[self.head]
        inbox[self.head] = PLACEHOLDER
        self.head += 1
        if self.head == len(inbox):
            inbox.clear()
        elif self.head > 4096 and self.head * 2 > len(inbox):
            del inbox[: self.head]
        else:
            return message
        self.head = 0
        return message

    def consumed(self, message: Message, delivered: bool) -> None:
        """Free a message's room, and send its receipt. It was `delivered`, or else dropped."""
        if not self.open:
            return
        self._release(message.lane, len(message.data) + OVERHEAD)
        if not delivered:
            self._drop(message)
            return
        self._counters.messages_received += 1
        if message.receipt:
            self._queue_receipt(message, True)

    def _release(self, lane: int, cost: int) -> None:
        recv = self._recv_channels[lane]
        if recv is None:
            self.flow_control.release_unreliable(cost)
        else:
            self.flow_control.consume(recv, cost)

    def progress(self, channel: int) -> tuple[int, int] | None:
        """(bytes received, size) of a message that is arriving on `channel` in fragments."""
        for lane in (channel + BULK, channel):
            recv = self._recv_channels[lane]
            if recv is not None and recv.reassemblies:
                reassembly = recv.reassemblies[min(recv.reassemblies)]
                return reassembly.received, reassembly.size
        for reassembly in reversed(list(self._unreliable_reassemblies.values())):
            if reassembly.message.lane == channel:
                return reassembly.received, reassembly.size
        return None

    def has_feedback(self) -> bool:
        """Whether `prepare` may have something to tell the other end."""
        return self.flow_control.due or len(self._outcomes) > 0

    def prepare(self, now: float) -> None:
        """Expire incomplete unreliable messages, and queue the credit and receipts that are due."""
        while self._unreliable_reassemblies and self._reassembly_deadline() <= now:
            self._drop_oldest_reassembly()
        if self.flow_control.due or self.flow_control.deadline <= now:
            self.flow_control.update_credit(now)
        outcomes = self._outcomes
        if outcomes:
            self._outcomes = []
            for start in range(0, len(outcomes), _RECEIPTS_PER_FRAME):
                some = [varint(each) for each in outcomes[start : start + _RECEIPTS_PER_FRAME]]
                self._sender.send_feedback(BYTE[RECEIPTS] + BYTE[len(some)] + b"".join(some))

    def _reassembly_deadline(self) -> float:
        return next(iter(self._unreliable_reassemblies.values())).started_at + _REASSEMBLY_TIMEOUT

    def deadline(self) -> float:
        return min(
            self.flow_control.deadline,
            self._reassembly_deadline() if self._unreliable_reassemblies else NEVER,
        )

    def discard(self) -> None:
        self.open = False
        self.flow_control.discard()
        self.inbox = []
        self.head = 0
        self._run = None
        self._recv_channels = [None] * LANE_COUNT
        self._unreliable_reassemblies = {}
        self._sequencers = {}
        self._outcomes = []
