"""One rendezvous node: it gives out codes, introduces members, relays, and appoints hosts.

It keeps nothing that matters. Each member holds the session's charter under a seal that only this
identity can make, so any node can bring the session back after a restart or another's death. Of two
charters the later wins. All of a session's members are on the node that has its code's lease.
"""

import hmac
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from tickwire._config import Config
from tickwire._engine import wiring
from tickwire._engine.core import Core
from tickwire._engine.role import Role
from tickwire._identity.identity import Trust, resolve_identity, signing_key
from tickwire._identity.invites import format_invite, parse_bind, parse_target
from tickwire._runtime.interfaces import Runtime
from tickwire._schema.codec import Codec
from tickwire._schema.schema import layout
from tickwire.p2p.rendezvous._limits import Limits, Subscribers, Tally, subscriber
from tickwire.p2p.rendezvous._registry import (
    UNAVAILABLE,
    MemoryRegistry,
    Node,
    Registry,
    Unavailable,
)
from tickwire.p2p.rendezvous._rooms import Relay, Room, Visitor
from tickwire.p2p.wire import _messages as notes
from tickwire.p2p.wire._codes import new_code
from tickwire.p2p.wire._datagrams import KIND
from tickwire.p2p.wire._messages import Charter, Create, Enter, Sealed, Seated
from tickwire_transports import CloseReason, Connection, Credentials, Malformed, Reason, derive

T = TypeVar("T")

_SWEEP_EVERY = 1.0
_NODE_LEASE = 4.0
_CODE_LEASE = 60.0
_RENEW_AFTER = 20.0
_LAST_WORDS = 2.0  # a member's goodbyes to the others may come just after its goodbye to this node
_MOST_GUESTS = 64
_MOST_UNSENT = 8 << 10
_CONTROL_IN_FLIGHT = 64 << 10

_UNAVAILABLE = CloseReason(
    Reason.REJECTED, "The rendezvous cannot take new players now. Try again."
)
_MOVING = CloseReason(Reason.TIMEOUT, "The game is moving to another server.", notes.TRY_AGAIN)
_FULL = CloseReason(Reason.FULL, "The rendezvous has no room for another game. Try again later.")
_CROWDED = CloseReason(
    Reason.FULL, "The rendezvous has no room for another player. Try again later."
)
_GREEDY = CloseReason(Reason.FULL, "The rendezvous has too many players from this address.")
_GUESSING = CloseReason(Reason.REJECTED, "Too many wrong codes were tried. Wait a minute.")


class Rendezvous(Role):
    """Starts at once. Whoever makes one drives its `core`, or lets the machine do so.

    Args:
        public: Where players reach this node, if that is not the bound `address`.
        registry: What it shares with other nodes of the same `identity`.

    Raises:
        ConfigError: An argument, or the key file, cannot work.
        ListenError: The address cannot be bound.
    """

    def __init__(
        self,
        runtime: Runtime,
        address: wiring.HostPort,
        identity: wiring.IdentitySource = None,
        *,
        public: wiring.HostPort | None = None,
        limits: Limits | None = None,
        registry: Registry | None = None,
        background: bool = True,
    ) -> None:
        self.limits = limits = limits or Limits()
        self.tally = Tally()
        bound = parse_bind(address)
        known_as = None if public is None else parse_target(public, Trust.ANY)
        key = signing_key(resolve_identity(identity))
        config = Config(silence_timeout=limits.expiry, interrupt_after=None, background=background)
        codec = Codec(layout(None), "server", config.max_message_size)
        socket = wiring.bind(runtime, *bound, True)
        host, port = socket.address[:2]
        if known_as is not None:
            host, port = known_as.host, known_as.port
        elif host in ("::", "0.0.0.0"):
            host = runtime.lan_address()
        credentials = Credentials(key, f"{runtime.name()} {socket.address}".encode())
        self.node: Node = (host, port)
        self.invite = format_invite(host, port, credentials.fingerprint)
        self.core = core = Core(runtime, socket, codec, config)
        self._seal_key = derive(key.private_bytes_raw(), b"charter")
        self._registry = registry or MemoryRegistry(runtime.clock)
        self._nodes = [self.node]
        self._refuges: list[Node] = []  # where members should try, if this node goes
        self._rooms: dict[str, Room] = {}
        self._visitors: dict[Connection, Visitor] = {}
        self._subscribers = Subscribers(limits)
        self._relay = Relay(core.endpoint, limits, self.tally)
        settings = wiring.settings_for(config, codec.layout, 1, config.retry)
        settings.channels = []
        with core.lock:
            core.endpoint.listen(["rudp"], settings, credentials)
            core.endpoint.set_handler(KIND, self._relay.handle_datagram)
            core.start(self)
            self._sweep(core.time())

    def close(self, linger: float = 1.0) -> None:
        """Send the members to other nodes, or leave them to wait. Blocks for up to `linger`."""
        core = self.core
        with core.lock:
            core.begin_close("The rendezvous is stopping.", 0.0)
            core.block(lambda: core.released, linger)
            core.finish_close()

    def handle_close(self, detail: str, now: float) -> None:
        self._registry.withdraw(self.node)
        self.core.endpoint.stop_listening()

    # Arriving.

    def handle_opening(self, connection: Connection, now: float) -> None:
        greeting = connection.take_greeting()
        if connection.close_reason is not None:
            self._handle_ending(connection, connection.close_reason, now)
        elif greeting is not None:
            try:
                self._handle_request(connection, notes.read_request(greeting), now)
            except Malformed as fault:
                self._refuse(connection, "protocol", notes.refusal_of(fault))

    def _handle_request(self, connection: Connection, request: notes.Request, now: float) -> None:
        who = subscriber(connection.address[0])
        if not connection.fingerprint:
            raise Malformed("a member showed no key")
        if len(self._visitors) >= self.limits.max_connections:
            self._refuse(connection, "members", _CROWDED)
        elif self._subscribers.connections[who] >= self.limits.max_per_address:
            self._refuse(connection, "address", _GREEDY)
        else:
            visitor = self._visitors[connection] = Visitor(connection, who, now)
            self._subscribers.connections[who] += 1
            self.tally.connections = len(self._visitors)
            connection.accept_control(partial(self._handle_note, visitor), _CONTROL_IN_FLIGHT)
            connection.greet(b"", now)
            connection.open()
            if isinstance(request, Create):
                self._create(visitor, request.size)
            else:
                self._enter(visitor, request, now)

    def _create(self, visitor: Visitor, size: int) -> None:
        if size > self.limits.max_members:
            text = f"This rendezvous allows at most {self.limits.max_members} members in a session."
            self._refuse(visitor.connection, "members", CloseReason(Reason.FULL, text))
            return
        charter = Charter(new_code(self.core.runtime.seed()), size, 0, 0, [visitor.key])

        def claimed(holder: Node | Unavailable, now: float) -> None:
            if holder is UNAVAILABLE:
                self._refuse(visitor.connection, "unavailable", _UNAVAILABLE)
            elif holder != self.node or charter.code in self._rooms:
                self._create(visitor, size)
            else:
                self.tally.sessions_created += self._open(visitor, charter, now, False)

        self._claim(charter.code, claimed)

    def _enter(self, visitor: Visitor, request: Enter, now: float) -> None:
        code, sealed = request.code, request.sealed
        if sealed is not None and not (
            hmac.compare_digest(sealed.seal, self._sealed(sealed.charter).seal)
            and sealed.charter.code == code
            and visitor.key in sealed.charter.keys
        ):
            sealed = None
        if sealed is None and not self._subscribers.may_guess(visitor.subscriber, now):
            self._refuse(visitor.connection, "guesses", _GUESSING)
            return

        def found(holder: Node | Unavailable | None, now: float) -> None:
            room = self._rooms.get(code)
            if room is not None:
                if sealed is not None and sealed.charter.version > room.charter.version:
                    room.charter = sealed.charter
                self._seat(visitor, room, now)
            elif holder is UNAVAILABLE:
                self._refuse(visitor.connection, "unavailable", _UNAVAILABLE)
            elif holder is None:
                self._subscribers.guessed_wrong(visitor.subscriber, now)
                self._refuse(visitor.connection, "not_found", CloseReason(Reason.NOT_FOUND))
            elif holder != self.node and holder in self._nodes:
                self._redirect(visitor, holder, now)
            elif holder == self.node and sealed is not None:
                self.tally.sessions_restored += self._open(visitor, sealed.charter, now, True)
            else:
                visitor.connection.abort(_MOVING, now)

        if code in self._rooms:
            found(self.node, now)
        elif sealed is None:
            self._registry.locate(code, self._resume(found))
        else:
            self._claim(code, found)

    def _open(self, visitor: Visitor, charter: Charter, now: float, restored: bool) -> bool:
        if len(self._rooms) >= self.limits.max_sessions:
            self._refuse(visitor.connection, "sessions", _FULL)
        if visitor.connection.close_reason is not None:
            self._registry.release(charter.code, self.node)
            return False
        room = self._rooms[charter.code] = Room(charter, self.limits, now, restored)
        self.tally.sessions = len(self._rooms)
        self._seat(visitor, room, now)
        return True

    def _seat(self, visitor: Visitor, room: Room, now: float) -> None:
        if visitor.key not in room.charter.keys:
            if len(room.visitors) >= room.charter.size + _MOST_GUESTS:
                self._refuse(visitor.connection, "members", CloseReason(Reason.FULL))
            self.tally.joins += visitor.connection.close_reason is None
        if visitor.connection.close_reason is not None:
            return
        earlier = room.visitors.get(visitor.seat)
        if earlier is not None:
            earlier.connection.abort(_MOVING, now, False)
        visitor.room = room
        room.visitors[visitor.seat] = self._relay.tickets[visitor.ticket] = visitor
        self._amend(room, room.charter, now)

    def _redirect(self, visitor: Visitor, node: Node, now: float) -> None:
        self.tally.redirects += 1
        notes.tell(visitor.connection, notes.Elsewhere(node), now)
        visitor.connection.close("", now + _LAST_WORDS)

    def _refuse(self, connection: Connection, cause: str, close_reason: CloseReason) -> None:
        self.tally.refusals[cause] += 1
        connection.abort(close_reason, self.core.time())

    # Staying.

    def _handle_note(self, visitor: Visitor, data: bytes, now: float) -> None:
        if not visitor.notes.take(1, now):
            raise Malformed("notes came too fast")
        note = notes.read_to_rendezvous(data)
        room = visitor.room
        if room is None:
            return
        charter = room.charter
        if isinstance(note, notes.Leaving):
            self._leave(visitor, room, now)
        elif isinstance(note, notes.HostLost):
            if note.term == charter.term and visitor.key in charter.keys:
                self._appoint(room, now)
        elif visitor.key == charter.keys[0] and note.serial > charter.serial:
            if note.keys[0] != visitor.key or len(note.keys) > charter.size:
                raise Malformed("a list of members does not fit its session")
            self._amend(room, replace(charter, serial=note.serial, keys=note.keys), now)

    def _appoint(self, room: Room, now: float) -> None:
        charter = room.succession(now)
        if charter is not None:
            self.tally.migrations += 1
            self._amend(room, charter, now)

    def _amend(self, room: Room, charter: Charter, now: float) -> None:
        room.amend(charter, now)
        sealed = self._sealed(charter)
        for visitor in room.visitors.values():
            self._inform(visitor, sealed, now)

    def _inform(self, visitor: Visitor, sealed: Sealed, now: float) -> None:
        """Tell it what has changed. One that is behind is told later, by `_sweep`."""
        connection = visitor.connection
        seated = Seated(visitor.ticket, connection.address[:2], self._refuges, sealed)
        if seated != visitor.told and notes.backlog(connection) < _MOST_UNSENT:
            visitor.told = seated
            notes.tell(connection, seated, now)

    def _sealed(self, charter: Charter) -> Sealed:
        return Sealed(charter, hmac.digest(self._seal_key, notes.write(charter), "sha256"))

    # Leaving.

    def _leave(self, visitor: Visitor, room: Room, now: float) -> None:
        visitor.leaving = True
        if visitor.key == room.charter.keys[0]:
            self._appoint(room, now)
        self._close_if_empty(room, now)

    def _handle_ending(self, connection: Connection, close_reason: CloseReason, now: float) -> None:
        visitor = self._visitors.pop(connection, None)
        if visitor is None or self.core.closing:
            return
        self.tally.connections = len(self._visitors)
        self._subscribers.leave(visitor.subscriber)
        room = visitor.room
        if room is None:
            return
        if close_reason.reason is Reason.CLOSED_BY_PEER:
            self._leave(visitor, room, now)
        self._close_if_empty(room, now)

        def vacate(now: float) -> None:
            self._relay.tickets.pop(visitor.ticket, None)
            if room.visitors.get(visitor.seat) is visitor:
                del room.visitors[visitor.seat]

        self.core.endpoint.call_at(now + _LAST_WORDS, vacate)

    def _close_if_empty(self, room: Room, now: float) -> None:
        if not room.members() and self._forget(room):
            self._registry.release(room.charter.code, self.node)
            for visitor in room.visitors.values():
                if not visitor.leaving:
                    visitor.connection.abort(
                        CloseReason(Reason.NOT_FOUND, "The game has ended."), now
                    )

    def _forget(self, room: Room) -> bool:
        known = self._rooms.get(room.charter.code) is room
        if known:
            del self._rooms[room.charter.code]
            self.tally.sessions = len(self._rooms)
        return known

    # Upkeep.

    def _sweep(self, now: float) -> None:
        if self.core.closing:
            return
        self.core.endpoint.call_at(now + _SWEEP_EVERY, self._sweep)
        self._registry.announce(self.node, _NODE_LEASE, self._resume(self._handle_nodes))
        for visitor in self._visitors.values():
            if now >= visitor.until:
                visitor.connection.abort(
                    CloseReason(Reason.TIMEOUT, "The host did not answer."), now
                )
        for room in list(self._rooms.values()):
            if any(self._is_behind(each, room) for each in room.visitors.values()):
                self._amend(room, room.charter, now)
            if now - room.claimed_at >= _RENEW_AFTER:
                room.claimed_at = now
                self._claim(room.charter.code, partial(self._handle_renewal, room))

    def _is_behind(self, visitor: Visitor, room: Room) -> bool:
        told = visitor.told
        return (
            told is None
            or told.sealed.charter != room.charter
            or told.seen_at != visitor.connection.address[:2]
            or told.nodes != self._refuges
        )

    def _handle_nodes(self, nodes: list[Node] | Unavailable, now: float) -> None:
        returned = nodes is not UNAVAILABLE and not self.tally.registry_available
        self.tally.registry_available = nodes is not UNAVAILABLE
        if nodes is not UNAVAILABLE:
            # Each lists the nodes after itself first, so no one node is everybody's refuge.
            self._nodes = sorted(nodes, key=lambda node: (node <= self.node, node))
            self._refuges = self._nodes[: notes.MAX_NODES] if len(nodes) > 1 else []
        if returned:  # perhaps empty
            for room in self._rooms.values():
                room.claimed_at = now - _RENEW_AFTER

    def _handle_renewal(self, room: Room, holder: Node | Unavailable, now: float) -> None:
        if holder is not UNAVAILABLE and holder != self.node and self._forget(room):
            for visitor in room.visitors.values():
                self._redirect(visitor, holder, now)

    def _claim(self, code: str, then: Callable[[Node | Unavailable, float], None]) -> None:
        self._registry.claim(code, self.node, _CODE_LEASE, self._resume(then))

    def _resume(self, then: Callable[[T, float], None]) -> Callable[[T], None]:
        """A callback for the registry, which may call it on any thread."""

        def done(answer: T) -> None:
            with self.core.lock:
                if not self.core.closing:
                    then(answer, self.core.time())

        return done
