"""The interface between the SDK and a transport: channels, and a life cycle.

    OPENING --open--> OPEN --close--> CLOSING --> PARTING --> GONE
       `---------------`--------abort-------------^

Each end sends one greeting while it is OPENING. `ending` is set once, on leaving CLOSING at the
latest, and from then on nothing new reaches the inbox. A connection keeps state, not a queue of
events, so what waits for a game that is not polling is bounded. A transport subclasses this,
carries the sender's pieces, and feeds the receiver.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Final

from tickwire_transports.channels.message import GREETING, NO_KEY, OVERHEAD, Message
from tickwire_transports.channels.receiver import Receiver
from tickwire_transports.channels.sender import Sender
from tickwire_transports.close_reason import Ending
from tickwire_transports.counters import Counters
from tickwire_transports.reasons import Reason
from tickwire_transports.settings import Settings
from tickwire_transports.wire import NEVER, Address, Malformed, Reader, varint

if TYPE_CHECKING:
    from tickwire_transports.router import Router

OPENING: Final = 0
OPEN: Final = 1
CLOSING: Final = 2
PARTING: Final = 3
GONE: Final = 4

_MAX_CALLER_GREETING: Final = 8 << 10
_MAX_ANSWERER_GREETING: Final = 96 << 10
_NOTES_IN_FLIGHT: Final = 1 << 20
_MIN_WINDOW: Final = 1 << 10


class Connection:
    def __init__(
        self, router: "Router", settings: Settings, transport: str, address: Address, dialled: bool
    ) -> None:
        self.router = router
        self.settings = settings
        self.transport = transport
        self.address = address
        self.dialled = dialled
        self.counters = Counters()
        self.sender = Sender(settings, router.sending, self.counters)
        self.receiver = Receiver(
            settings,
            router.receiving,
            self.counters,
            self.sender,
            _MAX_ANSWERER_GREETING if dialled else _MAX_CALLER_GREETING,
        )
        # The answering end may send as soon as it has greeted, and its greeting may be overtaken.
        self.receiver.open = dialled
        self.state = OPENING
        self.owner: object = None  # the SDK's

        self.secured = False  # the other end has proved who it is, so this one may greet it
        self.fingerprint = ""  # the other end's, if it showed one
        self.greeting: bytes | None = None
        self.silences = 0  # rises when the other end falls silent, and again when it is heard
        self.ending: Ending | None = None
        self.flushed = True  # at the end, every reliable message had been acknowledged
        self.hint: Ending | None = None  # an unauthenticated refusal

        self.dirty = False
        self.has_news = False
        self.deadline = NEVER  # when `handle_timer` is needed
        self.alarm = NEVER  # its entry on the router's heap, which may be earlier
        self.routes: list[bytes] = []
        self.linger_until = NEVER
        self._farewell = ""
        self._greeted = False
        self._handle_note: Callable[[bytes, float], None] | None = None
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
        """Tell the other end of `ending`, until it answers if `patient`; then `vanish`."""
        raise NotImplementedError

    def local_terms(self, now: float) -> bytes:
        """What the transport adds to this end's greeting."""
        return b""

    def handle_terms(self, terms: Reader, now: float) -> None:
        """The other end's `local_terms`."""

    def remote_time(self, now: float) -> float:
        return now

    def measure(self) -> tuple[float, float, float, float]:
        """The round trip, its jitter, the share of packets lost, and bytes a second."""
        return 0.0, 0.0, 0.0, 0.0

    # What the SDK calls.

    def greet(self, payload: bytes, now: float) -> None:
        settings = self.settings
        terms = self.local_terms(now)
        numbers = (settings.max_message_size, settings.window, settings.ahead, len(terms))
        data = b"".join([varint(number) for number in numbers]) + terms + payload
        self.note(data)

    def note(self, data: bytes) -> None:
        """Send something of the SDK's own, reliably and in order after the greeting."""
        if self.state < PARTING:
            self.sender.lane(GREETING).push(Message(GREETING, data, 0, NO_KEY, 0))
            self.touch()

    def accept_notes(
        self, handle: Callable[[bytes, float], None], in_flight: int = _NOTES_IN_FLIGHT
    ) -> None:
        """Call `handle` with each note and the time, as it arrives. It may raise `Malformed`."""
        self._handle_note = handle
        self.receiver.widen_greeting_lane(in_flight)

    def open(self) -> None:
        """Let messages flow, once both ends have greeted."""
        self.receiver.open = True
        if self.state == OPENING:
            self.state = OPEN
            self.router.opened(self)

    def close(self, text: str, linger_until: float) -> None:
        """Deliver what is queued, until `linger_until` at the latest, and say goodbye."""
        if self.state < CLOSING:
            self.state = CLOSING
            self._farewell = text
        self.linger_until = min(self.linger_until, linger_until)
        self.touch()

    def abort(self, ending: Ending, now: float, patient: bool = True) -> None:
        """Drop what is queued, and say goodbye now."""
        if self.end(ending):
            self.part(now, patient)
        elif self.state == PARTING and not patient:
            self.part(now, False)

    def touch(self) -> None:
        """There may be something to transmit."""
        if not self.dirty:
            self.dirty = True
            self.router.mark_dirty(self)

    def notify(self) -> None:
        """There may be something for the SDK."""
        if not self.has_news:
            self.has_news = True
            self.router.mark_news(self)

    # What a transport calls.

    def digest(self, now: float) -> None:
        """Act on the frames that the receiver has just been given."""
        receiver = self.receiver
        while receiver.greetings and self.state < PARTING:
            data = receiver.greetings.pop(0).data
            if not self._greeted:
                self._handle_greeting(data, now)
            elif self._handle_note is None:
                raise Malformed("a second greeting")
            else:
                receiver.widen_greeting_lane(len(data) + OVERHEAD)
                self._handle_note(data, now)
        if self.owner is not None and (receiver.waiting() or self.sender.ledger.outcomes):
            self.notify()

    def _handle_greeting(self, data: bytes, now: float) -> None:
        self._greeted = True
        reader = Reader(data)
        max_message_size, window, ahead = reader.varint(), reader.varint(), reader.varint()
        if not max_message_size or window < _MIN_WINDOW:
            raise Malformed("terms under which no message could be sent")
        self.sender.accept_terms(max_message_size, window, ahead)
        self.handle_terms(Reader(reader.take(reader.varint())), now)
        self.greeting = reader.rest()
        self.notify()

    def prepare(self, now: float) -> None:
        """Do the channels' upkeep before a transmission. It may end the connection."""
        sender = self.sender
        self.receiver.prepare(now)
        sender.prepare(now)
        if sender.ledger.outcomes:
            self.notify()
        if sender.overwhelmed():
            self.abort(Ending(Reason.TOO_SLOW), now)
        elif self.state == CLOSING and (now >= self.linger_until or sender.settled()):
            self.abort(Ending(Reason.CLOSED, self._farewell), now)

    def refuse(self, fault: Malformed, now: float) -> None:
        self.abort(Ending(Reason.PROTOCOL_ERROR, f"The protocol was broken: {fault}."), now)

    def end(self, ending: Ending) -> bool:
        """Record the ending and free the queues, unless that has been done."""
        if self.state >= PARTING:
            return False
        self.state = PARTING
        self.ending = ending
        self.flushed = not self.sender.held_reliably()
        self.sender.discard()
        self.router.opened(self)
        self.notify()
        return True

    def vanish(self) -> None:
        if self.state != GONE:
            self.state = GONE
            self.router.forget(self)
