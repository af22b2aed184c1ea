"""The interface between the SDK and a transport: channels, and a life cycle.

    OPENING --open--> OPEN --close--> CLOSING --> PARTING --> GONE
       `---------------`--------abort-------------^

Each end greets once while OPENING. `close_reason` is set once, on leaving LINGERING at the
latest, and from then on nothing new reaches the inbox. A connection keeps state, not a queue of
events, so what waits for a game that is not polling is bounded. A transport subclasses this,
carries the sender's pieces, and feeds the receiver.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from tickwire_transports.channels.message import CONTROL_LANE, NO_KEY, OVERHEAD, Message
from tickwire_transports.channels.receiver import Receiver
from tickwire_transports.channels.sender import Sender
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.counters import Counters
from tickwire_transports.reasons import Reason
from tickwire_transports.settings import Settings
from tickwire_transports.wire import NEVER, Address, Malformed, Reader, varint

if TYPE_CHECKING:
    from tickwire_transports.router import Router

OPENING: Final = 0
OPEN: Final = 1
LINGERING: Final = 2
CLOSING: Final = 3
CLOSED: Final = 4

_MAX_INITIATOR_GREETING: Final = 8 << 10
_MAX_RESPONDER_GREETING: Final = 96 << 10
_CONTROL_IN_FLIGHT: Final = 1 << 20
_MIN_WINDOW: Final = 1 << 10


class Connection:
    def __init__(
        self,
        router: "Router",
        settings: Settings,
        transport: str,
        address: Address,
        is_initiator: bool,
    ) -> None:
        self.router = router
        self.settings = settings
        self.transport = transport
        self.address = address
        self.is_initiator = is_initiator
        self.counters = Counters()
        self.sender = Sender(settings, router.sending, self.counters)
        self.receiver = Receiver(
            settings,
            router.receiving,
            self.counters,
            self.sender,
            _MAX_RESPONDER_GREETING if is_initiator else _MAX_INITIATOR_GREETING,
        )
        # The answering end may send as soon as it has greeted, and its greeting may be overtaken.
        self.receiver.open = is_initiator
        self.state = OPENING
        self.owner: object = None  # the SDK's

        self.secured = False  # the other end has proved who it is, so this one may greet it
        self.fingerprint = ""  # the other end's, if it showed one
        self.greeting: bytes | None = None
        self.silences = 0  # rises when the other end falls silent, and again when it is heard
        self.close_reason: CloseReason | None = None
        self.flushed = True  # at the end, every reliable message had been acknowledged
        self.hint: CloseReason | None = None  # an unauthenticated refusal

        self.sendable = False
        self.readable = False
        self.deadline = NEVER  # when `handle_timer` is needed
        self.alarm = NEVER  # its entry on the router's heap, which may be earlier
        self.routes: list[bytes] = []
        self.linger_until = NEVER
        self._farewell = ""
        self._greeted = False
        self._handle_control: Callable[[bytes, float], None] | None = None
        router.adopt(self)

    # What a transport provides.

    def handle_datagram(self, data: bytes, address: Address, arrived: float, now: float) -> None:
        raise NotImplementedError

    def handle_timer(self, now: float, late: float) -> None:
        """Fire what is due. This end was not running for the last `late` seconds."""
        raise NotImplementedError

    def transmit(self, now: float) -> float:
        """Send all that may go, and return when `handle_timer` is next needed."""
        raise NotImplementedError

    def part(self, now: float, patient: bool) -> None:
        """Tell the other end of `close_reason`, until it answers if `patient`; then `vanish`."""
        raise NotImplementedError

    def local_parameters(self, now: float) -> bytes:
        """What the transport adds to this end's greeting."""
        return b""

    def handle_parameters(self, parameters: Reader, now: float) -> None:
        """The other end's `local_parameters`."""

    def remote_time(self, now: float) -> float:
        return now

    def measure(self) -> tuple[float, float, float, float]:
        """The round trip, its jitter, the share of packets lost, and bytes a second."""
        return 0.0, 0.0, 0.0, 0.0

    # What the SDK calls.

    def greet(self, payload: bytes, now: float) -> None:
        settings = self.settings
        parameters = self.local_parameters(now)
        numbers = (settings.max_message_size, settings.window, settings.ahead, len(parameters))
        data = b"".join([varint(number) for number in numbers]) + parameters + payload
        self.send_control(data)

    def send_control(self, data: bytes) -> None:
        """Send something of the SDK's own, reliably and in order after the greeting."""
        if self.state < CLOSING:
            self.sender.lane(CONTROL_LANE).push(Message(CONTROL_LANE, data, 0, NO_KEY, 0))
            self.mark_sendable()

    def accept_control(
        self, handle: Callable[[bytes, float], None], in_flight: int = _CONTROL_IN_FLIGHT
    ) -> None:
        """Call `handle` with each note and the time, as it arrives. It may raise `Malformed`."""
        self._handle_control = handle
        self.receiver.extend_control_credit(in_flight)

    def open(self) -> None:
        """Let messages flow, once both ends have greeted."""
        self.receiver.open = True
        if self.state == OPENING:
            self.state = OPEN
            self.router.opened(self)

    def close(self, text: str, linger_until: float) -> None:
        """Deliver what is queued, until `linger_until` at the latest, and say goodbye."""
        if self.state < LINGERING:
            self.state = LINGERING
            self._farewell = text
        self.linger_until = min(self.linger_until, linger_until)
        self.mark_sendable()

    def abort(self, close_reason: CloseReason, now: float, patient: bool = True) -> None:
        """Drop what is queued, and say goodbye now."""
        if self.end(close_reason):
            self.part(now, patient)
        elif self.state == CLOSING and not patient:
            self.part(now, False)

    def mark_sendable(self) -> None:
        """There may be something to transmit."""
        if not self.sendable:
            self.sendable = True
            self.router.add_sendable(self)

    def mark_readable(self) -> None:
        """There may be something for the SDK."""
        if not self.readable:
            self.readable = True
            self.router.add_readable(self)

    # What a transport calls.

    def digest(self, now: float) -> None:
        """Act on the frames that the receiver has just been given."""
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
        if self.owner is not None and (receiver.waiting() or self.sender.ledger.outcomes):
            self.mark_readable()

    def _handle_greeting(self, data: bytes, now: float) -> None:
        self._greeted = True
        reader = Reader(data)
        max_message_size, window, ahead = reader.varint(), reader.varint(), reader.varint()
        if not max_message_size or window < _MIN_WINDOW:
            raise Malformed("terms under which no message could be sent")
        self.sender.accept_parameters(max_message_size, window, ahead)
        self.handle_parameters(Reader(reader.take(reader.varint())), now)
        self.greeting = reader.rest()
        self.mark_readable()

    def prepare(self, now: float) -> None:
        """Do the channels' upkeep before a transmission. It may end the connection."""
        sender = self.sender
        self.receiver.prepare(now)
        sender.prepare(now)
        if sender.ledger.outcomes:
            self.mark_readable()
        if sender.overwhelmed():
            self.abort(CloseReason(Reason.TOO_SLOW), now)
        elif self.state == LINGERING and (now >= self.linger_until or sender.settled()):
            self.abort(CloseReason(Reason.CLOSED, self._farewell), now)

    def refuse(self, fault: Malformed, now: float) -> None:
        self.abort(CloseReason(Reason.PROTOCOL_ERROR, f"The protocol was broken: {fault}."), now)

    def end(self, close_reason: CloseReason) -> bool:
        """Record the ending and free the queues, unless that has been done."""
        if self.state >= CLOSING:
            return False
        self.state = CLOSING
        self.close_reason = close_reason
        self.flushed = not self.sender.held_reliably()
        self.sender.discard()
        self.router.opened(self)
        self.mark_readable()
        return True

    def vanish(self) -> None:
        if self.state != CLOSED:
            self.state = CLOSED
            self.router.forget(self)
