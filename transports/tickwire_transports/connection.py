"""A connection, as the SDK sees it on every transport.

    OPENING --open--> OPEN --close--> LINGERING --> CLOSING --> CLOSED
       `---------------`--------abort---------------^

While OPENING, the transport does its handshake and each end then sends one greeting. LINGERING
delivers what is still queued, and CLOSING repeats the goodbye. `close_reason` is set on reaching
CLOSING, and from then on no new message arrives.

A connection keeps state, not a queue of events, so what waits for a game that is not polling is
bounded. When that state changes, `TransportEndpoint.poll_readable` returns the connection.
"""

from collections.abc import Callable
from typing import Final

from tickwire_transports.address import Address
from tickwire_transports.channels.message import Message
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.counters import Counters, Health, PathStats
from tickwire_transports.settings import ChannelSpec

OPENING: Final = 0
OPEN: Final = 1
LINGERING: Final = 2
CLOSING: Final = 3
CLOSED: Final = 4

# What `poll_event` returns.
NO_EVENT: Final = 0
INTERRUPTED: Final = 1
RESUMED: Final = 2

CONTROL_IN_FLIGHT: Final = 1 << 20

ControlHandler = Callable[[bytes, float], None]
"""Takes a control message and the time. It may raise `Malformed`, which ends the connection."""


class Connection:
    """The SDK may read these attributes, and sets only `owner` and `agreement`.

    Attributes:
        is_initiator: This end dialled.
        secured: The other end has proved who it is, so this end may greet it.
        fingerprint: The other end's, if it showed one.
        binding: Once `secured`, bytes that both ends have and no other connection does, even if
            its other end plays along (RFC 5056). A signature over them cannot be replayed.
        max_message_size: The lower of the two ends' limits.
        refusal_hint: A refusal that nobody has signed. It can only explain a failure to connect.
        name: What the journal calls it, once `introduce` has been called.
        owner: Whatever the SDK wants to find from the connection.
        agreement: What the SDK has learned of the other end's schema.
    """

    def __init__(
        self, transport: str, address: Address, is_initiator: bool, max_message_size: int
    ) -> None:
        self.transport = transport
        self.address = address
        self.is_initiator = is_initiator
        self.state = OPENING
        self.secured = False
        self.fingerprint = ""
        self.binding = b""
        self.max_message_size = max_message_size
        self.close_reason: CloseReason | None = None
        self.refusal_hint: CloseReason | None = None
        self.counters: Final = Counters()
        self.name = ""
        self.owner: object = None
        self.agreement: object = None

    # Opening.

    def greet(self, payload: bytes, now: float) -> None:
        """Send this end's greeting: a login, or the answer to it."""
        raise NotImplementedError

    def has_greeting(self) -> bool:
        raise NotImplementedError

    def take_greeting(self) -> bytes | None:
        """The other end's greeting, once, when it has arrived."""
        raise NotImplementedError

    def expect_greeting(self) -> None:
        """Take the other end's next control message as one more greeting."""
        raise NotImplementedError

    def use_channels(self, channels: list[ChannelSpec], now: float) -> None:
        """Replace the channels, before this end's last greeting. It ends if one has been used."""
        raise NotImplementedError

    def open(self) -> None:
        """Let messages flow, once both ends have greeted."""
        raise NotImplementedError

    def introduce(self, name: str, now: float) -> None:
        """Note in the journal that it has connected, and from now on what becomes of it."""
        raise NotImplementedError

    # Sending.

    def try_send(self, message: Message, mandatory: bool) -> bool:
        """`reserve` and then `send`, in one call. Returns whether the message was queued."""
        raise NotImplementedError

    def reserve(self, message: Message, mandatory: bool) -> bool:
        """Whether `message` may be sent now, after dropping whatever its channel allows for it.

        Only this connection's own send buffer can refuse a `mandatory` one. Its caller has asked
        `TransportEndpoint.has_room_to_broadcast`.
        """
        raise NotImplementedError

    def send(self, message: Message) -> None:
        """Queue a message that `reserve` has just allowed."""
        raise NotImplementedError

    def count_dropped(self, receipt: int) -> None:
        """Count a message that was not queued. Its receipt, unless 0, becomes unconfirmed."""
        raise NotImplementedError

    def new_receipt(self) -> int:
        """A number for `Message.receipt`. It comes out of `poll_receipts` exactly once."""
        raise NotImplementedError

    def poll_receipts(self) -> list[tuple[int, bool]] | None:
        """The receipts that now have an outcome, each with whether it was delivered."""
        raise NotImplementedError

    # Receiving.

    def has_messages(self) -> bool:
        raise NotImplementedError

    def receive(self) -> Message:
        """The next message, while it `has_messages`. Pass it to `consumed` afterwards."""
        raise NotImplementedError

    def consumed(self, message: Message, delivered: bool) -> None:
        """Free the message's share of the receive buffer, and answer its receipt."""
        raise NotImplementedError

    def receive_rest(self, tag: int, max_size: int, limit: int) -> list[bytes]:
        """The data of up to `limit` more messages from the frame of the one just received.

        It stops at one that has another tag, a key, a receipt or over `max_size` bytes, and may
        stop sooner. They count as consumed and delivered. Do not change the list.
        """
        raise NotImplementedError

    def discard_received(self) -> None:
        """Free whatever has arrived and has not been consumed. Only for a connection that ended."""
        raise NotImplementedError

    def poll_event(self) -> int:
        """INTERRUPTED and RESUMED in turn, or NO_EVENT. Of several outages, only the latest."""
        raise NotImplementedError

    def mark_readable(self) -> None:
        """Have `TransportEndpoint.poll_readable` return this connection."""
        raise NotImplementedError

    # Control messages: the SDK's own, reliable, and in order after the greeting.

    def send_control(self, data: bytes) -> None:
        raise NotImplementedError

    def accept_control(self, handle: ControlHandler, in_flight: int = CONTROL_IN_FLIGHT) -> None:
        """Call `handle` as each arrives. At most `in_flight` bytes may be on their way at once."""
        raise NotImplementedError

    def control_backlog(self) -> int:
        """Bytes of control messages that the other end has not acknowledged."""
        raise NotImplementedError

    # Closing.

    def close(self, text: str, linger_until: float) -> None:
        """Deliver what is queued, until `linger_until` at the latest, and say goodbye."""
        raise NotImplementedError

    def abort(self, close_reason: CloseReason, now: float, await_reply: bool = True) -> None:
        """Drop what is queued and say goodbye: until it is answered, or else just once."""
        raise NotImplementedError

    def reject(self, close_reason: CloseReason, now: float) -> None:
        """`abort` and `discard_received`. The reason stands even if it had already ended."""
        raise NotImplementedError

    def all_acknowledged(self) -> bool:
        """Whether no reliable message is waiting for its ack, and none was dropped at the end."""
        raise NotImplementedError

    # Migration. A responder follows its peer to a new address by itself, unless it is pinned.

    def pin_address(self) -> None:
        """From now on only `migrate` changes the address."""
        raise NotImplementedError

    def migrate(self, address: Address, now: float) -> None:
        """Send to `address` from now on. The caller knows that the other end receives there."""
        raise NotImplementedError

    def validate_path(self, address: Address, now: float) -> None:
        """Migrate to `address` if the other end proves that it receives there (RFC 9000 8.2)."""
        raise NotImplementedError

    def expect_policer(self, until: float) -> None:
        """The caller has been told that this path drops what is sent above some rate."""
        raise NotImplementedError

    # Statistics.

    def path_stats(self) -> PathStats:
        raise NotImplementedError

    def health(self) -> Health:
        raise NotImplementedError

    def last_heard(self) -> float:
        """When the latest authentic packet arrived."""
        raise NotImplementedError

    def remote_time(self, now: float) -> float:
        """An estimate of the other end's clock."""
        raise NotImplementedError

    def queued(self, channel: int) -> int:
        """Messages on `channel` that are unsent, or reliable and unacknowledged."""
        raise NotImplementedError

    def queued_bytes(self) -> int:
        """The size of those messages, on all channels."""
        raise NotImplementedError

    def is_drained(self) -> bool:
        """Whether nothing at all is queued."""
        raise NotImplementedError

    def progress(self, channel: int) -> tuple[int, int] | None:
        """Bytes received and in all, of the earliest message that is arriving in fragments."""
        raise NotImplementedError
