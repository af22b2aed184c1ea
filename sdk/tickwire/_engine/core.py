"""One endpoint, whatever its role and however it is driven.

`step` moves datagrams and runs the protocol; any thread may do that. `_collect` turns what has
arrived into events, runs the game's decoders and stages, and changes what the game can see; only a
poll does that. The one lock is never held while waiting, nor while `authenticate` runs.
"""

from collections import deque
from collections.abc import Callable
from threading import get_ident
from typing import Final, TypeVar, final

from tickwire._config import Config
from tickwire._engine.context import Context, Reader
from tickwire._engine.event_factory import EventFactory, Handle
from tickwire._engine.remote import Remote
from tickwire._engine.role import Role
from tickwire._errors import ConfigError, NotConnected, UsageError
from tickwire._runtime import interrupts
from tickwire._runtime.interfaces import Runtime
from tickwire._runtime.lock import new_lock
from tickwire._schema.codec import Codec
from tickwire_transports import (
    NEVER,
    UNLIMITED,
    CloseReason,
    Connection,
    Reason,
    RelayAddress,
    TunnelAddress,
)
from tickwire_transports.net import DatagramSocket, SimulatedSocket

_DATAGRAMS_PER_READ: Final = 128
_READS_PER_STEP: Final = 32
_MESSAGES_PER_POLL: Final = 16_384
_MESSAGES_PER_PEER: Final = 4096
_FEWEST_PER_PEER: Final = 16
_CALLBACKS_PER_POLL: Final = 64
_LONGEST_WAIT: Final = 0.25  # a signal that lands on another thread does not end the wait
_LATE_POLL: Final = 0.25  # seconds that a message has waited
_NO_GAME: Final = EventFactory()
_get_ident: Final[Callable[[], object]] = get_ident
_pending_interrupt: Final = interrupts.pending
_raise_pending_interrupt: Final[Callable[[], None]] = interrupts.raise_pending

Wrapper = TypeVar("Wrapper", bound=DatagramSocket)


@final
class Core(Context):
    """A core with no `socket` lives in memory `beside` another. Give it a role with `start`."""

    def __init__(
        self,
        runtime: Runtime,
        socket: DatagramSocket | None,
        codec: Codec,
        config: Config,
        factory: EventFactory = _NO_GAME,
        beside: Context | None = None,
    ) -> None:
        super().__init__(runtime, codec, config, factory, beside)
        self.socket = socket  # as the runtime made it
        self._io = socket  # the same, inside its wrappers
        self.simulator: SimulatedSocket | None = None
        link = config.simulate
        if socket is not None and link is not None:
            seed = runtime.seed() if link.seed is None else link.seed
            self._io = self.simulator = SimulatedSocket(socket, link, seed, self.time)
        self.role = Role()

        self.remotes: dict[int, Remote] = {}  # by id, from admission to the last event
        self.connected: dict[int, Remote] = {}  # those that the game sees as connected
        self.departures = 0  # how many have left `connected`
        self.server: Remote | None = None  # a client's one peer
        self.smallest_size_limit = UNLIMITED  # the lowest `max_message_size` that any peer has had
        self.on_retire: list[Callable[[Remote], None]] = []
        self.on_seat_freed: list[Callable[[Remote], None]] = []
        self.held_seats: dict[int, Remote] = {}  # as the game has been told of them
        self._ready: list[Remote] = []  # those that may have events
        self._opening: deque[Connection] = deque()  # readable, and with no `Remote`
        self._role_has_events = False

        self.callbacks: deque[Callable[[], None]] = deque()  # the game's code, for a poll to run
        self.failure: BaseException | None = None  # from a background step, for a poll to raise
        self.polling = False
        self.sleeper: object = None  # the id of the thread that is in `driver.wait`, if any
        self.attended_at = -NEVER  # when the game last polled, or blocked in a call
        self.stepped_at = -NEVER
        self.released_at = NEVER
        self.events_taken = 0  # by `next_event`
        self._lingering: list[Connection] = []  # the peers' connections, when closing began

    def wrap_socket(self, wrap: Callable[[DatagramSocket], Wrapper]) -> Wrapper:
        """Send and receive through `wrap(socket)` from now on. Call it before `start`."""
        assert self._io is not None
        self._io = wrapper = wrap(self._io)
        return wrapper

    def start(self, role: Role) -> None:
        self.role = role
        port = "" if self.socket is None else f":{self.socket.address[1]}"
        self.endpoint.journal.name = role.kind + port
        self.driver = self.runtime.drive(self)
        interrupts.guard(self, self.lock)

    # Peers.

    def admit(self, connection: Connection, peer_id: int, side: str, user: object) -> Remote:
        remote = self.remotes[peer_id] = Remote(self, connection, peer_id, side, user)
        self.smallest_size_limit = min(self.smallest_size_limit, connection.max_message_size)
        connection.owner = remote
        connection.open()
        name = "The server" if self.role.kind == "client" else f"Peer {peer_id}"
        connection.introduce(name, self.time())
        connection.mark_readable()
        return remote

    def via(self, connection: Connection) -> str:
        """What carries its packets, as `Peer.via` gives it."""
        if connection.transport == "local":
            return "local"
        address = connection.address
        if isinstance(address, RelayAddress):
            address = self.role.relay_address()
        return address.via if isinstance(address, TunnelAddress) else "udp"

    def handle_connected(self, peer_id: int) -> None:
        self.connected[peer_id] = self.remotes[peer_id]

    def handle_departed(self, peer_id: int) -> None:
        del self.connected[peer_id]
        self.departures += 1

    def handle_finished(self, peer_id: int) -> None:
        remote = self.remotes.pop(peer_id)
        self.role.handle_retired(remote)
        for observe in self.on_retire:
            observe(remote)

    def has_seat(self, peer_id: int) -> bool:
        return peer_id in self.remotes or peer_id in self.held_seats

    def claim(self, channel: str, reader: Reader) -> None:
        """Give `reader` a private channel's messages, and the reliable ones that came early."""
        self.readers[channel] = reader
        for remote in self.remotes.values():
            remote.offer_unclaimed()

    def require_server(self) -> Remote:
        remote = self.server
        if remote is None or not remote.announced:
            raise NotConnected("The client is not connected. Poll until Connected comes.")
        return remote

    # Running the protocol. All but `flush` need the lock.

    def step(self) -> float:
        """Send, read, fire the timers that are due, and send again. Returns the time."""
        now = self.stepped_at = self.time()
        if self.released:
            return now
        endpoint = self.endpoint
        if endpoint.has_sendable():
            self._transmit(now)
        io = self._io
        if io is not None:
            for _ in range(_READS_PER_STEP):
                arrivals = io.receive(_DATAGRAMS_PER_READ)
                if not arrivals:
                    break
                now = self.time()
                for data, address, age in arrivals:
                    endpoint.handle_datagram(data, address, now - age, now)
                if len(arrivals) < _DATAGRAMS_PER_READ:
                    break
                self._transmit(now)  # acks, so that a sender need not wait for the whole backlog
                if self.released:
                    break
        endpoint.handle_timers(now)
        self._transmit(now)
        return now

    def flush(self) -> None:
        self.acquire()
        try:
            self._transmit(self.time())
        finally:
            self.release()

    def _transmit(self, now: float) -> None:
        endpoint = self.endpoint
        while endpoint.has_sendable() or endpoint.has_readable():
            self._dispatch_readable(now)
            if endpoint.has_sendable():
                endpoint.transmit(now)
        datagrams, addresses = endpoint.take_datagrams()
        if datagrams and self._io is not None:
            self._io.send(datagrams, addresses)
        if self.closing and not endpoint.has_connections() and self.sleeper is None:
            self._release()

    def _dispatch_readable(self, now: float) -> None:
        """A peer's connection waits for a poll. Any other goes to the role at once."""
        if not self.endpoint.has_readable() and not self._opening:
            return
        for connection in self.endpoint.poll_readable():
            remote = connection.owner
            if not isinstance(remote, Remote):
                self._opening.append(connection)
            elif not remote.ready:
                remote.ready = True
                remote.ready_at = now
                self._ready.append(remote)
        while self._opening:
            connection = self._opening.popleft()
            if isinstance(connection.owner, Remote):  # admitted since it became readable
                continue
            try:
                self.role.handle_opening(connection, now)
            except KeyboardInterrupt:  # the next step tries again
                self._opening.appendleft(connection)
                raise
            if connection.close_reason is not None and connection.owner is None:
                connection.discard_received()

    # What a driver asks.

    def descriptors(self) -> list[int]:
        return [] if self._io is None else self._io.descriptors()

    def deadline(self) -> float:
        """When `step` is next needed, if no datagram comes first."""
        endpoint = self.endpoint
        if self.released:
            return NEVER
        can_release = self.closing and not endpoint.has_connections()
        if endpoint.has_sendable() or endpoint.has_readable() or can_release:
            return -NEVER
        if self.simulator is not None:
            return min(endpoint.deadline(), self.simulator.next_release())
        return endpoint.deadline()

    def is_sleeping(self) -> bool:
        """Whether a thread of the game's is in `driver.wait`, and so is watching the socket."""
        return self.sleeper is not None

    def is_pacing(self) -> bool:
        """Whether the next deadline is too pressing to wait for the game's next frame."""
        return self.stepped_at <= self.endpoint.paced_until() or self.simulator is not None

    def has_sendable(self) -> bool:
        return self.endpoint.has_sendable()

    def has_connections(self) -> bool:
        return self.endpoint.has_connections()

    def wake_on_work(self, wanted: bool) -> None:
        """Whether to call `driver.wake`, once, when there is something to send or report."""
        self.endpoint.wake_on_work(wanted)

    def has_callbacks(self) -> bool:
        return len(self.callbacks) > 0

    def run_callbacks(self) -> None:
        """The caller must not hold the lock."""
        for _ in range(min(len(self.callbacks), _CALLBACKS_PER_POLL)):
            if self.callbacks:
                self.callbacks.popleft()()

    # Making events. All of it needs the lock.

    def request_report(self) -> None:
        """Have the next poll call `Role.report`."""
        self._role_has_events = True
        self.endpoint.wake()

    def _report_role(self) -> None:
        self._role_has_events = False
        self.role.report(self.events)

    def has_events(self) -> bool:
        waiting = len(self.events) + len(self._ready) > 0
        return waiting or self._role_has_events or self.endpoint.has_readable()

    def _collect(self, now: float) -> None:
        """Add to `events` what each peer has waiting, up to a fair share of one poll."""
        self._dispatch_readable(now)
        ready = self._ready
        if not ready:
            return
        self._ready = []
        quota = min(_MESSAGES_PER_PEER, max(_FEWEST_PER_PEER, _MESSAGES_PER_POLL // len(ready)))
        served = 0
        try:
            for remote in ready:
                self._collect_from(remote, quota, now)
                served += 1
        finally:  # Ctrl-C in a stage or a decoder must not strand the others
            if served < len(ready):
                self._ready.extend(ready[served:])

    def _collect_from(self, remote: Remote, quota: int, now: float) -> None:
        remote.ready = False
        if now - remote.ready_at > _LATE_POLL and remote.connected:
            self._note_late_poll(remote, now)
        more = True
        try:
            more = remote.collect(self.events, quota, now)
        finally:
            if more:
                remote.connection.mark_readable()

    def _note_late_poll(self, remote: Remote, now: float) -> None:
        if remote.connection.has_messages():
            self.endpoint.note_late_poll(now - remote.ready_at, now)

    def next_event(self) -> Handle | None:
        """The next event. No message after it is taken from its connection."""
        self._raise_failure()
        now = self.attended_at = self.time()
        while not self.events:
            self._dispatch_readable(now)
            if self._ready:
                self._collect_from(self._ready.pop(0), 1, now)
            elif self._role_has_events:
                self._report_role()
            else:
                return None
        self.events_taken += 1
        return self.events.pop(0)

    def _raise_failure(self) -> None:
        if self.failure is not None:
            failure, self.failure = self.failure, None
            raise failure

    # Polling and blocking.

    def poll(self, timeout: object) -> list[Handle]:
        seconds = timeout if isinstance(timeout, float) else _seconds(timeout)
        if not seconds >= 0:
            raise ConfigError(f"timeout must be 0 or more seconds, not {timeout!r}.")
        self.acquire()
        if self.polling:
            self.release()
            raise UsageError("poll() is already running on this endpoint. Poll from one place.")
        self.polling = True
        try:
            return self._poll(seconds)
        finally:
            self.polling = False
            self.release()

    def _poll(self, timeout: float) -> list[Handle]:
        self._raise_failure()
        self.endpoint.wake()
        if self.released and not self.has_events():
            if timeout:  # nothing more can come, but a loop around this must not spin
                self._unlocked(self.driver.sleep, min(timeout, 0.05))
            return []
        now = self.attended_at = self.step()
        end = now + timeout
        while True:
            if self.callbacks:
                self.release()
                try:
                    self.run_callbacks()
                finally:
                    self.acquire()
                now = self.time()
            self._collect(now)
            if self._role_has_events:
                self._report_role()
            self._transmit(now)
            if self.events or _pending_interrupt:  # the events then stay, for the next poll
                _raise_pending_interrupt()
            if self.events or now >= end or self.released:
                events = self.events
                self.events = []
                return events
            if not self._ready and not self.callbacks:
                self._sleep(min(end, self.deadline()) - now)
            now = self.attended_at = self.step()

    def block(self, done: Callable[[], object], timeout: float) -> None:
        """Keep the protocol running until `done()`, or for `timeout`. Needs the lock."""
        self.endpoint.wake()
        now = self.attended_at = self.step()
        end = now + timeout
        while not done() and now < end:
            self._sleep(min(end, self.deadline()) - now)
            now = self.attended_at = self.step()

    def _sleep(self, seconds: float) -> None:
        if self.sleeper is not None:  # another thread is watching the socket
            self._unlocked(self.driver.sleep, max(0.0, min(seconds, 0.001)))
        elif seconds > 0:
            self.sleeper = _get_ident()
            self.wake_on_work(True)
            try:
                self._unlocked(self.driver.wait, min(seconds, _LONGEST_WAIT))
            finally:
                self.sleeper = None
                self.wake_on_work(False)

    def _unlocked(self, pause: Callable[[float], None], seconds: float) -> None:
        try:
            self.release()
            if _pending_interrupt:
                _raise_pending_interrupt()
            pause(seconds)
        finally:
            self.acquire()

    # Closing. All of it needs the lock.

    def begin_close(self, detail: str, linger: float) -> None:
        now = self.time()
        if not self.closing:
            self.closing = True
            peers = list(self.remotes.values()) if self.server is None else [self.server]
            self._lingering = [remote.connection for remote in peers]
            self.role.handle_close(detail, now)
            for connection in self.endpoint.connections():
                if connection.owner is None:
                    connection.abort(CloseReason(Reason.CLOSED, detail), now)
        for remote in list(self.remotes.values()):
            remote.close(detail, linger)
            remote.connection.mark_readable()
        self.endpoint.wake()

    def handle_exit(self, error: object) -> None:
        """Call it before closing for `error`, or for None. Ctrl-C and `sys.exit` are no crash."""
        if isinstance(error, Exception) and not self.closing:
            self.role.handle_crash(self.time())

    def finish_close(self) -> None:
        """Stop waiting for answers: say each goodbye once more, and let go of the socket."""
        now = self.time()
        for connection in self.endpoint.connections():
            connection.close("", now)
        self._transmit(now)
        for connection in self.endpoint.connections():
            connection.abort(CloseReason(Reason.CLOSED), now, False)
        self._transmit(now)

    def all_acknowledged(self) -> bool:
        return all(connection.all_acknowledged() for connection in self._lingering)

    def disown(self) -> None:
        """In a forked child: never speak on the parent's connections, which would reuse nonces."""
        self.lock = new_lock()
        self.acquire, self.release = self.lock.__enter__, self.lock.release
        self._io = None
        self.closing = self.released = True
        self.polling = False
        self.sleeper = None
        self.wake_on_work(False)
        for remote in list(self.remotes.values()):  # so that a send raises, and is not lost unseen
            remote.close("", 0.0)
        if self.socket is not None:
            self.socket.close()

    def _release(self) -> None:
        if not self.released:
            self.released = True
            self.released_at = self.time()
            self.callbacks.clear()
            self.endpoint.release()
            self.driver.close()
            interrupts.unguard(self)
            if self._io is not None:
                self._io.close()


def _seconds(timeout: object) -> float:
    if isinstance(timeout, int):
        return float(timeout)
    raise ConfigError(f"timeout must be a number of seconds, not {timeout!r}.")
