"""One endpoint, whatever its role and however it is driven.

`step` moves datagrams and runs the protocol; any thread may do that. `collect` turns what has
arrived into events, runs the game's decoders and stages, and changes what the game can see; only a
poll does that. The one lock is never held while waiting, nor while `authenticate` runs.
"""

from collections import deque
from collections.abc import Callable
from threading import RLock, get_ident
from typing import Any, Final, final

from tickwire._api.events import Event
from tickwire._config import Config
from tickwire._engine.remote import Remote
from tickwire._errors import ConfigError, NotConnected, UsageError
from tickwire._runtime.interfaces import Driver, Role, Runtime
from tickwire._schema.codec import Codec
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.connection import Connection
from tickwire_transports.net.datagram_socket import DatagramSocket
from tickwire_transports.net.simulator import SimulatedSocket
from tickwire_transports.reasons import Reason
from tickwire_transports.router import Router
from tickwire_transports.settings import UNLIMITED
from tickwire_transports.wire import NEVER, Address

_DATAGRAMS_PER_READ: Final = 128
_READS_PER_STEP: Final = 32
_MESSAGES_PER_POLL: Final = 16_384
_MESSAGES_PER_PEER: Final = 4096
_FEWEST_PER_PEER: Final = 16
_CHORES_PER_POLL: Final = 64
_LONGEST_WAIT: Final = 0.25  # a signal that lands on another thread does not end the wait
_get_ident: Final[Callable[[], object]] = get_ident


@final
class Core:
    def __init__(
        self,
        runtime: Runtime,
        port: DatagramSocket | None,
        codec: Codec,
        config: Config,
        host: "Core | None" = None,
    ) -> None:
        """A core with no `port` lives in memory beside `host`, and shares its lock and clock."""
        self.runtime = runtime
        self.codec = codec
        self.config = config
        self.lock: Any = RLock() if host is None else host.lock
        self.acquire = self.lock.acquire
        self.release = self.lock.release
        self._clock: Callable[[], float] = runtime.clock
        self.origin: float = runtime.clock() if host is None else host.origin
        self.socket = port
        self.simulator: SimulatedSocket | None = None
        link = config.simulate
        if port is not None and link is not None:
            seed = runtime.seed() if link.seed is None else link.seed
            port = self.simulator = SimulatedSocket(port, link, seed, self.time)
        self.port = port
        self._receive = None if port is None else port.receive
        self.outlet = None if port is None else port.send

        self.router = Router(config.total_buffer, self._alarm)
        self.role = Role()
        self.driver = Driver()
        self.remotes: dict[int, Remote] = {}  # from admission to the last event
        self.members: dict[int, Remote] = {}  # those that the game sees as connected
        self.departures = 0
        self.on_retire: list[Callable[[Remote], None]] = []
        self.upstream: Remote | None = None  # a client's server
        self.events: list[Event] = []
        self.events_taken = 0  # one by one
        self.chores: deque[Callable[[], None]] = deque()  # the game's code, for a poll to run
        self.failure: BaseException | None = None  # from a background step, for a poll to raise
        self.polling = False
        self.sleeping = False  # a thread is in `driver.wait`
        self.sleeper: object = None  # and which
        self.attended_at = -NEVER
        self.stepped_at = -NEVER
        self.closing = False
        self.released = False
        self._ready: list[Remote] = []
        self._reporting = False
        self._openings: deque[Connection] = deque()
        self._closed: list[Connection] = []
        self.smallest_limit = UNLIMITED

    def start(self, role: Role) -> None:
        self.role = role
        self.driver = self.runtime.drive(self)

    def time(self) -> float:
        return self._clock() - self.origin

    def _alarm(self) -> None:
        self.driver.alarm()

    # Peers.

    def admit(self, connection: Connection, number: int, side: str, user: object) -> Remote:
        remote = self.remotes[number] = Remote(self, connection, number, side, user)
        self.smallest_limit = min(self.smallest_limit, remote.size_limit())
        connection.owner = remote
        connection.open()
        connection.mark_readable()
        return remote

    def arrive(self, remote: Remote) -> None:
        if not remote.closed_here:
            remote.connected = True
            self.members[remote.id] = remote

    def depart(self, remote: Remote) -> None:
        if remote.connected:
            remote.connected = False
            del self.members[remote.id]
            self.departures += 1

    def retire(self, remote: Remote) -> None:
        self.depart(remote)
        del self.remotes[remote.id]
        self.role.handle_retired(remote)
        for note in self.on_retire:
            note(remote)

    def emit(self, event: Event) -> None:
        self.events.append(event)
        self.router.wake()

    def request_report(self) -> None:
        self._reporting = True
        self.router.wake()

    def _report(self) -> None:
        self._reporting = False
        self.role.report(self.events)

    # Sending.

    def send_upstream(
        self, message: object, delivery: int, channel: object, key: object, receipt: object
    ) -> int:
        return self.server().send(message, delivery, channel, key, receipt)

    def server(self) -> Remote:
        remote = self.upstream
        if remote is None or not remote.announced:
            raise NotConnected("The client is not connected. Poll until Connected comes.")
        return remote

    # Running. `step` and `collect` need the lock.

    def step(self) -> float:
        """Send, read, fire the timers that are due, and send again. Returns the time."""
        now = self.stepped_at = self.time()
        if self.released:
            return now
        router = self.router
        if router.sendable:
            self._transmit(now)
        receive = self._receive
        if receive is not None:
            for _ in range(_READS_PER_STEP):
                arrivals = receive(_DATAGRAMS_PER_READ)
                if not arrivals:
                    break
                now = self.time()
                for data, address, age in arrivals:
                    router.handle_datagram(data, address, now - age, now)
                if len(arrivals) < _DATAGRAMS_PER_READ:
                    break
                self._transmit(now)  # acks, so that a sender need not wait for the whole backlog
                if self.released:
                    break
        router.handle_timers(now)
        self._transmit(now)
        return now

    def _transmit(self, now: float) -> None:
        router = self.router
        while router.sendable or router.readable:
            if router.readable:
                self._sort_readable(now)
            router.transmit(now)
        if router.datagrams:
            datagrams, addresses = router.datagrams, router.addresses
            router.datagrams, router.addresses = [], []
            if self.outlet is not None:
                self.outlet(datagrams, addresses)
        if self.closing and not router.connections and not self.sleeping:
            self._release()

    def _sort_readable(self, now: float) -> None:
        readable = self.router.readable
        self.router.readable = []
        for connection in readable:
            remote = connection.owner
            if isinstance(remote, Remote):
                self._ready.append(remote)
            else:
                self._openings.append(connection)
        while self._openings:
            connection = self._openings.popleft()
            connection.readable = False
            self.role.handle_opening(connection, now)
            if connection.close_reason is not None and connection.owner is None:
                connection.receiver.discard()

    def flush(self) -> None:
        self.acquire()
        try:
            self._transmit(self.time())
        finally:
            self.release()

    def deadline(self) -> float:
        """When `step` is next needed, if no datagram comes first."""
        router = self.router
        if self.released:
            return NEVER
        if router.sendable or router.readable or (self.closing and not router.connections):
            return -NEVER
        if self.simulator is not None:
            return min(router.deadline(), self.simulator.next_release())
        return router.deadline()

    def has_events(self) -> bool:
        return (
            self._reporting or len(self.events) + len(self._ready) + len(self.router.readable) > 0
        )

    def collect(self, now: float, most: int) -> None:
        """Add to `events` what each peer has waiting, up to `most` messages of each."""
        if self.router.readable:
            self._sort_readable(now)
        ready = self._ready
        if not ready:
            return
        self._ready = []
        quota = min(most, max(_FEWEST_PER_PEER, _MESSAGES_PER_POLL // len(ready)))
        served = 0
        try:
            for remote in ready:
                remote.connection.readable = False
                if remote.collect(self.events, quota, now):
                    remote.connection.mark_readable()
                served += 1
        finally:  # Ctrl-C in a stage or a decoder must not strand the others
            for place in range(served, len(ready)):
                ready[place].connection.readable = False
                ready[place].connection.mark_readable()

    def next_event(self) -> Event | None:
        """The next event, with no message after it taken from its connection."""
        self._raise_failure()
        now = self.attended_at = self.time()
        while not self.events:
            self._sort_readable(now)
            if not self._ready:
                if not self._reporting:
                    return None
                self._report()
                continue
            remote = self._ready.pop(0)
            remote.connection.readable = False
            if remote.collect(self.events, 1, now):
                remote.connection.mark_readable()
        self.events_taken += 1
        return self.events.pop(0)

    def _raise_failure(self) -> None:
        if self.failure is not None:
            failure, self.failure = self.failure, None
            raise failure

    def inject(self, data: bytes, address: Address) -> None:
        """Take a datagram that the driver has read from the socket itself."""
        now = self.time()
        if self.simulator is None:
            self.router.handle_datagram(data, address, now, now)
        else:
            self.simulator.hold_incoming(data, address, now)

    def run_chores(self) -> None:
        """Must not have the lock."""
        for _ in range(min(len(self.chores), _CHORES_PER_POLL)):
            if self.chores:
                self.chores.popleft()()

    def poll(self, timeout: object) -> list[Event]:
        patience = timeout if isinstance(timeout, float) else _seconds(timeout)
        if not patience >= 0:
            raise ConfigError(f"timeout must be 0 or more seconds, not {timeout!r}.")
        self.acquire()
        if self.polling:
            self.release()
            raise UsageError("poll() is already running on this endpoint. Poll from one place.")
        self.polling = True
        try:
            return self._poll(patience)
        finally:
            self.polling = False
            self.release()

    def _poll(self, patience: float) -> list[Event]:
        self._raise_failure()
        self.router.wake()
        if self.released and not self.has_events():
            if patience:  # nothing more can come, but a loop around this must not spin
                self._unlocked(self.driver.idle, min(patience, 0.05))
            return []
        now = self.attended_at = self.step()
        end = now + patience
        while True:
            if self.chores:
                self.release()
                try:
                    self.run_chores()
                finally:
                    self.acquire()
                now = self.time()
            self.collect(now, _MESSAGES_PER_PEER)
            if self._reporting:
                self._report()
            self._transmit(now)
            if self.events or now >= end or self.released:
                events = self.events
                self.events = []
                return events
            if not self._ready and not self.chores:
                self._sleep(min(end, self.deadline()) - now)
            now = self.attended_at = self.step()

    def _sleep(self, seconds: float) -> None:
        if self.sleeping:  # another thread is watching the socket
            self._unlocked(self.driver.idle, max(0.0, min(seconds, 0.001)))
        elif seconds > 0:
            self.sleeping = self.router.asleep = True
            self.sleeper = _get_ident()
            try:
                self._unlocked(self.driver.wait, min(seconds, _LONGEST_WAIT))
            finally:
                self.sleeping = self.router.asleep = False
                self.sleeper = None

    def _unlocked(self, pause: Callable[[float], None], seconds: float) -> None:
        self.release()
        try:
            pause(seconds)
        finally:
            self.acquire()

    def block(self, done: Callable[[], object], timeout: float) -> None:
        """Keep the protocol running until `done()`, or for `timeout`. Needs the lock."""
        self.router.wake()
        now = self.attended_at = self.step()
        end = now + timeout
        while not done() and now < end:
            self._sleep(min(end, self.deadline()) - now)
            now = self.attended_at = self.step()

    # Closing. All of it needs the lock.

    def begin_close(self, detail: str, linger: float) -> None:
        now = self.time()
        if not self.closing:
            self.closing = True
            self._closed = [remote.connection for remote in self.remotes.values()]
            if self.upstream is not None:
                self._closed = [self.upstream.connection]
            self.role.handle_close(detail, now)
            for connection in list(self.router.connections):
                if connection.owner is None:
                    connection.abort(CloseReason(Reason.CLOSED, detail), now)
        for remote in list(self.remotes.values()):
            remote.close(detail, linger)
            remote.connection.mark_readable()
        self.router.wake()

    def finish_close(self) -> None:
        """Stop waiting for answers: say each goodbye once more, and let go of the socket."""
        now = self.time()
        for connection in list(self.router.connections):
            connection.close("", now)
        self._transmit(now)
        for connection in list(self.router.connections):
            connection.abort(CloseReason(Reason.CLOSED), now, False)
        self._transmit(now)

    def disown(self) -> None:
        """In a forked child: never speak on the parent's connections, which would reuse nonces."""
        self.lock = RLock()
        self.acquire, self.release = self.lock.acquire, self.lock.release
        self.outlet = self._receive = None
        self.closing = self.released = True
        self.polling = self.sleeping = self.router.asleep = False
        if self.socket is not None:
            self.socket.close()

    def all_acknowledged(self) -> bool:
        return all(each.flushed and not each.sender.held_reliably() for each in self._closed)

    def _release(self) -> None:
        if not self.released:
            self.released = True
            self.chores.clear()
            self.router.clear()
            self.driver.close()
            if self.port is not None:
                self.port.close()


def _seconds(timeout: object) -> float:
    if isinstance(timeout, int):
        return float(timeout)
    raise ConfigError(f"timeout must be a number of seconds, not {timeout!r}.")
