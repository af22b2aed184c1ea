"""One endpoint's connections: which one a datagram is for, and which need attention.

An idle connection is only on the timer heap. It gets a new entry there only when its deadline moves
earlier. If the deadline has moved later, the old entry fires and is put back for the new time.
"""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from random import Random
from typing import Final, cast, final

from tickwire_transports.address import Address
from tickwire_transports.close_reason import ClosePacket
from tickwire_transports.connection import Connection
from tickwire_transports.counters import Budget, Counters, Refusals
from tickwire_transports.formats import format_duration
from tickwire_transports.handshake_limiter import HandshakeLimiter
from tickwire_transports.journal import TROUBLES, Journal
from tickwire_transports.pacing.uplink import Uplink
from tickwire_transports.packet_kinds import QUIC, QUIC_LONG_HEADER, is_known
from tickwire_transports.wire import NEVER

DatagramHandler = Callable[[bytes, Address, float], None]
"""Takes a datagram that no connection claims, its source, and the time."""

RUDP_ID_SIZE: Final = 6
QUIC_ID_SIZE: Final = 8

_MAX_CLOSE_PACKETS: Final = 4096
_SPARE_TIMERS: Final = 256  # a heap this small is not worth sweeping
_FRAME_TIME: Final = 0.0205  # a deadline nearer than this cannot wait for the game's next frame
_PAUSE: Final = 0.25  # a timer that fires this late shows that this end was not running
_PAUSE_NOTES_APART: Final = 10.0  # seconds, for a pause of one second; less for a longer one


def quic_destination_id(packet: bytes) -> bytes:
    """A long header has a 4-byte version, then the id behind its length (RFC 8999 section 5)."""
    if packet[0] & QUIC_LONG_HEADER:
        return packet[6 : 6 + packet[5]]
    return packet[1 : 1 + QUIC_ID_SIZE]


@final
class Timer:
    def __init__(self, action: Callable[[float], None]) -> None:
        self.action: Callable[[float], None] | None = action

    def cancel(self) -> None:
        self.action = None


def _is_cancelled(target: object) -> bool:
    return isinstance(target, Timer) and target.action is None


class RoutedConnection(Connection):
    """What the router needs of a connection."""

    def __init__(
        self, transport: str, address: Address, is_initiator: bool, max_message_size: int
    ) -> None:
        super().__init__(transport, address, is_initiator, max_message_size)
        self.sendable = False  # it is on the router's list of that name
        self.readable = False  # it is on the router's list of that name
        self.deadline = NEVER  # when `handle_timer` is needed
        self.heap_time = NEVER  # the time of its entry on the router's heap, which may be earlier
        self.routes: list[bytes] = []  # the connection ids that lead to it

    def handle_datagram(self, data: bytes, address: Address, arrived: float, now: float) -> None:
        raise NotImplementedError

    def handle_timer(self, now: float, late: float) -> None:
        """Fire what is due. This end was not running for the last `late` seconds."""
        raise NotImplementedError

    def transmit(self, now: float) -> float:
        """Send all that may go, and return when `handle_timer` is next needed."""
        raise NotImplementedError

    def mark_sendable(self) -> None:
        """Have `transmit` called in this step or the next."""
        raise NotImplementedError

    def abandon(self, now: float) -> None:
        """End at once, as an exception has cut its work short and its state cannot be trusted."""
        raise NotImplementedError


def _hand_over(
    connection: RoutedConnection, data: bytes, address: Address, arrived: float, now: float
) -> None:
    try:
        connection.handle_datagram(data, address, arrived, now)
    except BaseException:
        connection.abandon(now)
        raise


def _transmit(connection: RoutedConnection, now: float) -> float:
    try:
        return connection.transmit(now)
    except BaseException:
        connection.abandon(now)
        raise


@final
class Router:
    def __init__(
        self,
        total_buffer: int,
        wake: Callable[[], None],
        seed: int | None = None,
        upload_limit: float = NEVER,
    ) -> None:
        self.sending = Budget(total_buffer)
        self.receiving = Budget(total_buffer)
        self.totals = Counters()
        self.refused = Refusals()
        self.journal = Journal()
        self.handshake_limiter = HandshakeLimiter()
        self.connections: dict[RoutedConnection, None] = {}
        self.handlers: dict[int, DatagramHandler] = {}  # by first byte
        self.datagrams: list[bytes] = []  # to be sent, each to its entry in `addresses`
        self.addresses: list[Address] = []
        self.readable: list[RoutedConnection] = []
        self.sendable: list[RoutedConnection] = []
        self.steps = 0
        self.stepped_at = 0.0
        self.paced_until = 0.0  # the latest deadline that was set less than `_FRAME_TIME` ahead
        self.wake_wanted = False  # set by a driver that wants `wake` called when there is work
        self._wake = wake
        self._random = Random(seed)
        self._routes: dict[bytes, RoutedConnection] = {}
        self._close_packets: dict[bytes, ClosePacket] = {}
        self._timers: list[tuple[float, int, object]] = []
        self._timers_made = 0
        self._sweep_above = _SPARE_TIMERS
        self._pause_noted_at = -NEVER
        self.uplink = Uplink(upload_limit, self.totals, self._pace_at)

    def wake(self) -> None:
        if self.wake_wanted:
            self.wake_wanted = False
            self._wake()

    def jitter(self, wait: float) -> float:
        """About `wait`, so that a crowd that began together does not retry together."""
        return wait * self._random.uniform(0.5, 1.5)

    def add(self, connection: RoutedConnection) -> None:
        self.connections[connection] = None

    def remove(self, connection: RoutedConnection) -> None:
        del self.connections[connection]
        for identifier in list(connection.routes):
            self.unroute(identifier, connection)
        self.wake()

    def add_sharers(self, count: int) -> None:
        self.sending.sharers += count
        self.receiving.sharers += count

    def route(self, identifier: bytes, connection: RoutedConnection) -> bool:
        """Give `connection` the datagrams that bear `identifier`, unless it is taken."""
        if identifier in self._routes:
            return False
        self._routes[identifier] = connection
        connection.routes.append(identifier)
        return True

    def unroute(self, identifier: bytes, connection: RoutedConnection) -> None:
        if self._routes.get(identifier) is connection:
            del self._routes[identifier]
            connection.routes.remove(identifier)

    def retain_close_packet(self, identifier: bytes, close_packet: ClosePacket) -> None:
        """Answer later datagrams for a connection that has ended with `close_packet`."""
        if len(self._close_packets) >= _MAX_CLOSE_PACKETS:
            self._close_packets = dict(list(self._close_packets.items())[_MAX_CLOSE_PACKETS // 4 :])
        self._close_packets[identifier] = close_packet

    def close_packet(self, identifier: bytes) -> ClosePacket | None:
        return self._close_packets.get(identifier)

    def add_sendable(self, connection: RoutedConnection) -> None:
        self.sendable.append(connection)
        self.wake()

    def add_readable(self, connection: RoutedConnection) -> None:
        self.readable.append(connection)
        self.wake()

    def take_readable(self) -> list[Connection]:
        taken = self.readable
        self.readable = []
        for connection in taken:
            connection.readable = False
        return cast(list[Connection], taken)

    def send(self, data: bytes, address: Address) -> None:
        self.datagrams.append(data)
        self.addresses.append(address)
        self.totals.packets_sent += 1
        self.totals.bytes_sent += len(data)

    def handle_datagram(self, data: bytes, address: Address, arrived: float, now: float) -> None:
        size = len(data)
        self.totals.packets_received += 1
        self.totals.bytes_received += size
        if size <= QUIC_ID_SIZE:
            self.refused.malformed += 1
            return
        kind = data[0]
        if kind < QUIC:
            identifier = data[1 : 1 + RUDP_ID_SIZE]
        else:
            identifier = quic_destination_id(data)
            kind = QUIC
        connection = self._routes.get(identifier)
        if connection is not None:
            _hand_over(connection, data, address, arrived, now)
            return
        handler = self.handlers.get(kind)
        if handler is not None:
            handler(data, address, now)
        elif is_known(kind):
            self.refused.unknown += 1
        else:
            self.refused.malformed += 1

    def call_at(self, when: float, action: Callable[[float], None]) -> Timer:
        if len(self._timers) > self._sweep_above:
            self._sweep_timers()
        timer = Timer(action)
        self._schedule(when, timer)
        self.wake()
        return timer

    def _sweep_timers(self) -> None:
        """Forget cancelled timers, which would otherwise take memory until they were due."""
        live = [entry for entry in self._timers if not _is_cancelled(entry[2])]
        heapify(live)
        self._timers[:] = live  # in place, as `handle_timers` may be running
        self._sweep_above = 2 * len(live) + _SPARE_TIMERS

    def _pace_at(self, when: float, action: Callable[[float], None]) -> None:
        """Set a timer that cannot wait for the game's next frame."""
        self.paced_until = max(self.paced_until, when)
        self.call_at(when, action)

    def _schedule(self, when: float, target: object) -> None:
        self._timers_made += 1
        heappush(self._timers, (when, self._timers_made, target))

    def deadline(self) -> float:
        return self._timers[0][0] if self._timers else NEVER

    def arm(self, connection: RoutedConnection, deadline: float) -> None:
        connection.deadline = deadline
        if deadline < connection.heap_time:
            connection.heap_time = deadline
            self._schedule(deadline, connection)

    def handle_timers(self, now: float) -> None:
        """Ends a step: call it once, after the datagrams that were waiting."""
        self.steps += 1
        self.stepped_at = now
        timers = self._timers
        while timers and timers[0][0] <= now:
            when, _, target = heappop(timers)
            if isinstance(target, RoutedConnection):
                if target.heap_time == when:
                    self._fire(target, now - when, now)
            elif isinstance(target, Timer) and target.action is not None:
                action, target.action = target.action, None
                action(now)

    def _fire(self, connection: RoutedConnection, late: float, now: float) -> None:
        connection.heap_time = NEVER
        if connection.deadline > now and late <= _PAUSE:
            self.arm(connection, connection.deadline)
        else:
            if late > _PAUSE and connection.name:
                self.note_pause("The program did not run for at least", late, now)
            connection.mark_sendable()
            try:
                connection.handle_timer(now, late if late > _PAUSE else 0.0)
            except BaseException:
                connection.abandon(now)
                raise

    def note_pause(self, opening: str, seconds: float, now: float) -> None:
        """Note that this end kept its peers waiting, unless such a note is recent."""
        if now - self._pause_noted_at > _PAUSE_NOTES_APART / seconds:
            self._pause_noted_at = now
            self.journal.note(TROUBLES, now, f"{opening} {format_duration(seconds)}.")

    def transmit(self, now: float) -> None:
        sendable = self.sendable
        self.sendable = []
        served = 0
        try:
            for connection in sendable:
                deadline = _transmit(connection, now)
                if deadline < now + _FRAME_TIME:
                    self.paced_until = max(self.paced_until, deadline)
                self.arm(connection, deadline)
                connection.sendable = False
                served += 1
        finally:  # Ctrl-C must not strand the others
            if served < len(sendable):
                self.sendable.extend(sendable[served:])

    def clear(self) -> None:
        """Let go of everything, once the endpoint has closed."""
        self.handlers = {}
        self._close_packets = {}
        self._timers = []
