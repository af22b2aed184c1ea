"""All the connections on one socket, as the SDK sees them. It does no I/O.

The SDK runs it in steps: `handle_datagram` for each datagram that has arrived, `handle_timers`
once, `transmit`, and then `take_datagrams` for the socket. `deadline` says when the next step is
due if no datagram comes first.
"""

from collections.abc import Callable, Collection
from typing import Final, final

from tickwire_transports import backends
from tickwire_transports.address import Address
from tickwire_transports.channels.message import OVERHEAD
from tickwire_transports.connection import Connection
from tickwire_transports.credentials import Credentials
from tickwire_transports.local import LocalConnection, connect_in_memory
from tickwire_transports.packet.stateless import StatelessResponder, accept_stateless_resets
from tickwire_transports.router import DatagramHandler, Router, Timer
from tickwire_transports.settings import SHARED_SIZE, SMALL_SIZE, Settings, small_reserve

_NOTHING_TO_SEND: Final[tuple[list[bytes], list[Address]]] = ([], [])


def _without(
    intercept: Callable[[bytes, Address], bool], datagrams: list[bytes], addresses: list[Address]
) -> tuple[list[bytes], list[Address]]:
    kept = [index for index, data in enumerate(datagrams) if not intercept(data, addresses[index])]
    return [datagrams[index] for index in kept], [addresses[index] for index in kept]


@final
class TransportEndpoint:
    """`totals` counts every datagram, and `refused` those that were dropped, by cause.

    Args:
        total_buffer: What all connections together may hold, in each direction.
        wake: Called once, after `wake_on_work(True)`, when there is work for a step.
        upload_limit: Bytes a second for all connections together, or `NEVER`.
        seed: Makes the jitter of handshake retries repeatable.
    """

    def __init__(
        self, total_buffer: int, wake: Callable[[], None], seed: int | None, upload_limit: float
    ) -> None:
        self._router: Final = Router(total_buffer, wake, seed, upload_limit)
        self._stateless = StatelessResponder(self._router)
        self._fingerprint = ""  # once it listens
        self._responders: list[backends.Responder] = []
        self._intercept: Callable[[bytes, Address], bool] | None = None
        self.totals = self._router.totals
        self.refused = self._router.refused
        self.journal = self._router.journal

    # Making connections.

    def listen(
        self,
        transports: Collection[str],
        settings: Settings,
        credentials: Credentials,
        *,
        send_resets: bool = True,
        admits: Callable[[Address], bool] | None = None,
    ) -> None:
        """Answer handshakes. Each new connection becomes readable when its greeting has come.

        With `send_resets`, packets for an unknown connection draw a stateless reset (RFC 9000
        10.3). `admits` chooses from which addresses an RUDP handshake may begin.
        """
        self._responders = backends.listen(
            transports, self._router, settings, credentials, self._stateless, admits
        )
        self._fingerprint = credentials.fingerprint
        self._stateless.credentials = credentials if send_resets else None
        self._router.add_sharers(1)  # whoever comes next

    def stop_listening(self) -> None:
        while self._responders:
            self._responders.pop().stop()

    def dial(
        self,
        transport: str,
        settings: Settings,
        address: Address,
        pins: frozenset[str] | None,
        now: float,
        credentials: Credentials | None = None,
    ) -> Connection:
        """Begin to connect. The connection becomes readable once it is `secured`, or has ended.

        `pins` are the fingerprints to accept, or None for any. Without `credentials`, which only
        RUDP can show, this end is anonymous.
        """
        accept_stateless_resets(self._router)
        return backends.dial(transport, self._router, settings, address, pins, now, credentials)

    def dial_in_memory(self, server: "TransportEndpoint", settings: Settings) -> Connection:
        """Connect to an endpoint that shares this one's lock and clock."""
        connection = connect_in_memory(self._router, server._router, settings)
        connection.fingerprint = server._fingerprint
        return connection

    def dial_self(self, settings: Settings) -> Connection:
        """A connection that is its own other end. Greet it and open it."""
        return LocalConnection(self._router, settings, True)

    def connections(self) -> list[Connection]:
        """All that are not yet CLOSED, as a new list."""
        return list(self._router.connections)

    def has_connections(self) -> bool:
        return len(self._router.connections) > 0

    # Datagrams and timers of the SDK's own, outside any connection.

    def set_handler(self, first_byte: int, handler: DatagramHandler) -> None:
        self._router.handlers[first_byte] = handler

    def send_datagram(self, data: bytes, address: Address) -> None:
        """It leaves with the next `take_datagrams`."""
        self._router.send(data, address)

    def intercept_datagrams(self, intercept: Callable[[bytes, Address], bool] | None) -> None:
        """Leave out of `take_datagrams` each datagram for which `intercept` returns True.

        It sees the addresses that connections use, whatever wraps the socket. None stops it.
        """
        self._intercept = intercept

    def requeue_datagram(self, data: bytes, address: Address) -> None:
        """Send an intercepted datagram after all. It is already in `totals`."""
        self._router.datagrams.append(data)
        self._router.addresses.append(address)

    def note_late_poll(self, seconds: float, now: float) -> None:
        self._router.note_pause("The game was slow to poll: messages waited", seconds, now)

    def call_at(self, when: float, action: Callable[[float], None]) -> Timer:
        return self._router.call_at(when, action)

    # A step.

    def handle_datagram(self, data: bytes, address: Address, arrived: float, now: float) -> None:
        self._router.handle_datagram(data, address, arrived, now)

    def handle_timers(self, now: float) -> None:
        """Call it once in each step, after the datagrams that were waiting."""
        self._router.handle_timers(now)

    def has_sendable(self) -> bool:
        return len(self._router.sendable) > 0

    def transmit(self, now: float) -> None:
        """Have each connection that has something to send make its datagrams."""
        self._router.transmit(now)

    def take_datagrams(self) -> tuple[list[bytes], list[Address]]:
        """The datagrams to send, and the address of each. Leave empty lists as they are."""
        router = self._router
        if not router.datagrams:
            return _NOTHING_TO_SEND
        taken = router.datagrams, router.addresses
        router.datagrams, router.addresses = [], []
        return taken if self._intercept is None else _without(self._intercept, *taken)

    def has_readable(self) -> bool:
        return len(self._router.readable) > 0

    def poll_readable(self) -> list[Connection]:
        """The connections that have had something new for the SDK since the last call."""
        return self._router.take_readable()

    def deadline(self) -> float:
        return self._router.deadline()

    def paced_until(self) -> float:
        """Until then, some connection has a deadline that cannot wait for the game's next frame."""
        return self._router.paced_until

    # Waking whoever runs the steps.

    def wake_on_work(self, wanted: bool) -> None:
        self._router.wake_wanted = wanted

    def wake(self) -> None:
        self._router.wake()

    # The shared buffer, and the end.

    def send_buffer_used(self) -> int:
        return self._router.sending.used

    def has_room_to_broadcast(
        self, data: bytes, peers: int, identical: bool, send_buffer: int
    ) -> bool:
        """Whether the total has room for `data`, or something of its size, to each of `peers`."""
        total = self._router.sending
        cost = len(data) + OVERHEAD
        if identical and len(data) > SHARED_SIZE:
            return (
                not total.used or id(data) in total.ref_counts or total.used + cost <= total.limit
            )
        reserve = small_reserve(send_buffer) if len(data) <= SMALL_SIZE else 0
        alone = peers == 1 and not total.used  # a message as large as the buffer must be able to go
        return alone or total.used + cost * peers <= total.limit + reserve * peers

    def receive_buffer_used(self) -> int:
        return self._router.receiving.used

    def release(self) -> None:
        """Let go of every handler and timer, once all connections have closed."""
        self._router.clear()
