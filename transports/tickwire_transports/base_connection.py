"""What every transport's connection shares: the channels, the greetings and the life cycle.

A transport subclasses this. It carries the frames that `sender` makes, hands the frames that
arrive to `receiver`, and calls `after_receive`.
"""

from typing import Final

from tickwire_transports.address import Address
from tickwire_transports.channels.lane import Lane, count_drop
from tickwire_transports.channels.message import CONTROL_LANE, NO_KEY, OVERHEAD, Message
from tickwire_transports.channels.receipts import receipt_of, was_delivered
from tickwire_transports.channels.receiver import Receiver
from tickwire_transports.channels.sender import Sender
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.connection import (
    CLOSED,
    CLOSING,
    CONTROL_IN_FLIGHT,
    INTERRUPTED,
    LINGERING,
    NO_EVENT,
    OPEN,
    OPENING,
    RESUMED,
    ControlHandler,
)
from tickwire_transports.formats import format_duration, format_path
from tickwire_transports.journal import CONNECTIONS, STRANGERS
from tickwire_transports.reasons import Reason
from tickwire_transports.router import RoutedConnection, Router
from tickwire_transports.settings import ChannelSpec, Settings
from tickwire_transports.wire import NEVER, Malformed, Reader, varint

_MAX_INITIATOR_GREETING: Final = 8 << 10
_MAX_RESPONDER_GREETING: Final = 96 << 10
_MIN_WINDOW: Final = 1 << 10


class BaseConnection(RoutedConnection):
    def __init__(
        self,
        router: Router,
        settings: Settings,
        transport: str,
        address: Address,
        is_initiator: bool,
    ) -> None:
        super().__init__(transport, address, is_initiator, settings.max_message_size)
        self.router: Final = router
        self.settings: Final = settings
        self.sender: Final = Sender(settings, router.sending, self.counters)
        self.receiver: Final = Receiver(
            settings,
            router.receiving,
            self.counters,
            self.sender,
            _MAX_RESPONDER_GREETING if is_initiator else _MAX_INITIATOR_GREETING,
        )
        # A responder may send as soon as it has greeted, and a message may overtake the greeting.
        self.receiver.open = is_initiator
        self.linger_until = NEVER
        self.liveness_changes = 0  # odd while the other end is silent
        self._changes_reported = 0
        self._greeting: bytes | None = None
        self._greeted = False
        self._has_parameters = False
        self._has_share = False  # of the endpoint's buffers
        self._handle_control: ControlHandler | None = None
        self._goodbye_text = ""
        self._dropped_reliable = False
        self._introduced_at = 0.0
        router.add(self)

    # What a transport provides, beside the methods of `RoutedConnection`.

    def start_closing(self, now: float, await_reply: bool) -> None:
        """Tell the other end of `close_reason`, and `finish_closing` when that is done."""
        raise NotImplementedError

    def local_parameters(self, now: float) -> bytes:
        """The transport parameters that it adds to this end's greeting."""
        return b""

    def handle_parameters(self, parameters: Reader, now: float) -> None:
        """The other end's `local_parameters`."""

    def describe_path(self) -> str:
        return format_path(self.address)

    def describe_figures(self) -> str:
        """What to add to the note that it has ended."""
        return ""

    # The interface of `Connection`, which documents it.

    def greet(self, payload: bytes, now: float) -> None:
        settings = self.settings
        parameters = self.local_parameters(now)
        numbers = (settings.max_message_size, settings.window, settings.lookahead, len(parameters))
        self.send_control(b"".join([varint(number) for number in numbers]) + parameters + payload)

    def has_greeting(self) -> bool:
        return self._greeting is not None

    def take_greeting(self) -> bytes | None:
        greeting, self._greeting = self._greeting, None
        return greeting

    def expect_greeting(self) -> None:
        self._greeted = False
        self.receiver.extend_control_credit(_MAX_RESPONDER_GREETING)

    def use_channels(self, channels: list[ChannelSpec], now: float) -> None:
        if self.receiver.waiting() or self.receiver.flow_control.recv_channels:
            self.protocol_error(Malformed("a message came before the channels were agreed"), now)
        else:
            self.sender.channels = channels

    def open(self) -> None:
        self.receiver.open = True
        if self.state == OPENING:
            self.state = OPEN
            self._has_share = True
            self.router.add_sharers(1)
            self.router.handshake_limiter.leave(self)

    def introduce(self, name: str, now: float) -> None:
        self.name = name
        self._introduced_at = now
        self.note(f"Connected through {self.describe_path()}.", now)

    def try_send(self, message: Message, mandatory: bool) -> bool:
        lane = self.sender.lane_for(message.channel, len(message.data))
        if not self.sender.reserve(lane, message, mandatory):
            return False
        self._push(lane, message)
        return True

    def reserve(self, message: Message, mandatory: bool) -> bool:
        lane = self.sender.lane_for(message.channel, len(message.data))
        return self.sender.reserve(lane, message, mandatory)

    def send(self, message: Message) -> None:
        self._push(self.sender.lane_for(message.channel, len(message.data)), message)

    def _push(self, lane: Lane, message: Message) -> None:
        try:
            lane.push(message)
        except BaseException:
            self.abandon(self.router.stepped_at)
            raise
        self.counters.messages_sent += 1
        if not self.sendable:
            self.mark_sendable()

    def count_dropped(self, receipt: int) -> None:
        count_drop(receipt, self.sender.receipts, self.counters)
        if receipt:
            self.mark_readable()

    def new_receipt(self) -> int:
        return self.sender.receipts.issue()

    def poll_receipts(self) -> list[tuple[int, bool]] | None:
        receipts = self.sender.receipts
        outcomes = receipts.outcomes
        if not outcomes:
            return None
        receipts.outcomes = []
        return [(receipt_of(outcome), was_delivered(outcome)) for outcome in outcomes]

    def has_messages(self) -> bool:
        return self.receiver.waiting()

    def receive(self) -> Message:
        return self.receiver.take()

    def consumed(self, message: Message, delivered: bool) -> None:
        self.receiver.consumed(message, delivered)
        self._offer_feedback()

    def receive_rest(self, tag: int, max_size: int, limit: int) -> list[bytes]:
        rest = self.receiver.take_rest(tag, max_size, limit)
        if rest:
            self._offer_feedback()
        return rest

    def _offer_feedback(self) -> None:
        if not self.sendable and self.receiver.has_feedback():
            self.mark_sendable()

    def discard_received(self) -> None:
        self.receiver.discard()

    def poll_event(self) -> int:
        unreported = self.liveness_changes - self._changes_reported
        if not unreported:
            return NO_EVENT
        if self._changes_reported % 2:
            self._changes_reported += 1
            return RESUMED
        whole_outages_to_skip = (unreported - 1) // 2
        self._changes_reported += 2 * whole_outages_to_skip + 1
        return INTERRUPTED

    def mark_readable(self) -> None:
        if not self.readable:
            self.router.add_readable(self)  # first, as being listed twice does no harm
            self.readable = True

    def send_control(self, data: bytes) -> None:
        if self.state < CLOSING:
            self.sender.lane(CONTROL_LANE).push(Message(CONTROL_LANE, data, 0, NO_KEY, 0))
            self.mark_sendable()

    def accept_control(self, handle: ControlHandler, in_flight: int = CONTROL_IN_FLIGHT) -> None:
        self._handle_control = handle
        self.receiver.extend_control_credit(in_flight)

    def control_backlog(self) -> int:
        return self.sender.lane(CONTROL_LANE).used if self.state < CLOSING else 0

    def close(self, text: str, linger_until: float) -> None:
        if self.state < LINGERING:
            self.state = LINGERING
            self._goodbye_text = text
        self.linger_until = min(self.linger_until, linger_until)
        self.mark_sendable()

    def abort(self, close_reason: CloseReason, now: float, await_reply: bool = True) -> None:
        if self.end(close_reason, now):
            self.start_closing(now, await_reply)
        elif self.state == CLOSING and not await_reply:
            self.start_closing(now, False)

    def reject(self, close_reason: CloseReason, now: float) -> None:
        self.abort(close_reason, now)
        self.close_reason = close_reason
        self.receiver.discard()
        self.mark_readable()

    def all_acknowledged(self) -> bool:
        return not self._dropped_reliable and not self.sender.buffered_reliable()

    def queued(self, channel: int) -> int:
        return self.sender.buffered(channel)

    def queued_bytes(self) -> int:
        return self.sender.queued_bytes()

    def is_drained(self) -> bool:
        return not self.sender.buffer.used

    def progress(self, channel: int) -> tuple[int, int] | None:
        return self.receiver.progress(channel)

    # What a transport calls.

    def mark_sendable(self) -> None:
        if not self.sendable:
            self.router.add_sendable(self)
            self.sendable = True

    def after_receive(self, now: float) -> None:
        """Act on the frames that `receiver` has just been given. Raises `Malformed`."""
        receiver = self.receiver
        while receiver.control_messages and self.state < CLOSING:
            data = receiver.control_messages.pop(0).data
            if not self._greeted:
                self._handle_greeting(data, now)
            elif self._handle_control is None:
                raise Malformed("a second greeting")
            else:
                receiver.extend_control_credit(len(data) + OVERHEAD)
                self._handle_control(data, now)
        if self.owner is not None and (receiver.waiting() or self.sender.receipts.outcomes):
            self.mark_readable()

    def _handle_greeting(self, data: bytes, now: float) -> None:
        self._greeted = True
        reader = Reader(data)
        max_message_size, window, lookahead = reader.varint(), reader.varint(), reader.varint()
        if not max_message_size or window < _MIN_WINDOW:
            raise Malformed("limits under which no message could be sent")
        parameters = Reader(reader.take(reader.varint()))
        if not self._has_parameters:  # a second greeting only repeats them
            self._has_parameters = True
            self.max_message_size = min(self.max_message_size, max_message_size)
            self.sender.accept_parameters(window, lookahead)
            self.handle_parameters(parameters, now)
        self._greeting = reader.rest()
        self.mark_readable()

    def before_transmit(self, now: float) -> None:
        """Do the channels' upkeep. It may end the connection."""
        sender = self.sender
        self.receiver.prepare(now)
        sender.prepare(now)
        if sender.receipts.outcomes:
            self.mark_readable()
        if sender.feedback_overflowed():
            self.abort(CloseReason(Reason.TOO_SLOW), now)
        elif self.state == LINGERING and (now >= self.linger_until or sender.all_acked()):
            self.abort(CloseReason(Reason.CLOSED, self._goodbye_text), now)

    def protocol_error(self, fault: Malformed, now: float) -> None:
        self.abort(CloseReason.for_fault(f"The protocol was broken: {fault}."), now)

    def abandon(self, now: float) -> None:
        cause = "An exception, such as one from a signal handler, cut the connection's work short."
        try:
            self.abort(CloseReason.for_fault(cause), now, False)
        except Exception:  # it is too damaged to say goodbye, so the other end must time out
            self.finish_closing()
        self.mark_readable()

    def end(self, close_reason: CloseReason, now: float) -> bool:
        """Enter CLOSING and free the send queues. Returns False if that had been done."""
        if self.state >= CLOSING:
            return False
        self.state = CLOSING
        self.close_reason = close_reason
        self._dropped_reliable = self.sender.buffered_reliable() > 0
        self.sender.discard()
        if self._has_share:
            self.router.add_sharers(-1)
        self.router.handshake_limiter.leave(self)
        self.mark_readable()
        self._note_end(close_reason, now)
        return True

    def note(self, text: str, now: float, aside: str = "") -> None:
        if self.name:
            self.router.journal.note(CONNECTIONS, now, f"{self.name}: {text}", aside)

    def _note_end(self, close_reason: CloseReason, now: float) -> None:
        """An attempt to dial is not noted, as the SDK makes several and reports on them as one."""
        reason = close_reason.reason.name
        if self.name:
            age = format_duration(now - self._introduced_at)
            text = f"Ended after {age}, with {reason}.{self.describe_figures()}"
            self.note(text, now, close_reason.detail)
        elif not self.is_initiator:
            left = close_reason.reason is Reason.CLOSED_BY_PEER
            outcome = "left without joining" if left else f"was refused, with {reason}"
            text = f"A newcomer through {self.describe_path()} {outcome}."
            self.router.journal.note(STRANGERS, now, text, close_reason.text)

    def finish_closing(self) -> None:
        if self.state != CLOSED:
            self.state = CLOSED
            self.router.remove(self)
