"""One rendezvous node: it gives out codes, introduces players, relays, and appoints hosts.

It needs no storage. Each member holds the session record under a seal that only this identity can
make, so any node can restore the session after a restart, or after another node has died. Of two
records the later wins. All of a session's members are on the node that holds its code's lease.

A server with a code is like a session of one, except that the guests whom it admits may stay.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from tickwire._config import Config
from tickwire._engine import wiring
from tickwire._engine.core import Core
from tickwire._engine.role import Role
from tickwire._engine.serving import ServerSockets
from tickwire._engine.web import Web
from tickwire._identity.identity import Trust, resolve_identity, signing_key
from tickwire._identity.invites import parse_bind, parse_target
from tickwire._runtime.interfaces import Runtime
from tickwire._schema.codec import Codec
from tickwire._schema.schema import layout
from tickwire.p2p.rendezvous._directory import Directory
from tickwire.p2p.rendezvous._limits import Limits, NodeStats, PrefixLimits, prefix_of
from tickwire.p2p.rendezvous._open_rooms import OpenRooms
from tickwire.p2p.rendezvous._registrations import Registrations
from tickwire.p2p.rendezvous._registry import (
    UNAVAILABLE,
    MemoryRegistry,
    Node,
    Registry,
    Unavailable,
)
from tickwire.p2p.rendezvous._relay import Relay
from tickwire.p2p.rendezvous._rooms import CLOSE_GRACE, Participant, Room
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._codes import new_code
from tickwire.p2p.wire._datagrams import KIND
from tickwire.p2p.wire._messages import Kind, SessionRecord
from tickwire_transports import (
    NEVER,
    CloseReason,
    Connection,
    Credentials,
    Malformed,
    Reason,
    with_cause,
)

T = TypeVar("T")

_SWEEP_EVERY = 1.0
_NODE_LEASE = 4.0
_CONTROL_IN_FLIGHT = 64 << 10

_UNAVAILABLE = CloseReason(
    Reason.REJECTED, "The game's online service cannot take new players just now. Try again."
)
_MOVING = CloseReason(
    Reason.TIMEOUT,
    "The game is moving to another server. Try again in a moment.",
    messages.TRY_AGAIN,
)
_FULL = CloseReason(
    Reason.FULL, "The game's online service has no room for another game. Try again later."
)
_TOO_MANY_PLAYERS = CloseReason(
    Reason.FULL, "The game's online service has no room for another player. Try again later."
)
_TOO_MANY_FROM_ADDRESS = CloseReason(
    Reason.FULL, "Too many players on your network are online at once. Try again later."
)
_TOO_MANY_GUESSES = CloseReason(Reason.REJECTED, "Too many wrong codes were tried. Wait a minute.")
_OTHER_KIND = "This code is for another kind of game. Check it, or ask for a new one."
_IS_OTHER_KIND = {
    "server": CloseReason(
        Reason.NOT_FOUND, with_cause(_OTHER_KIND, "It is a server's code. Join it with connect().")
    ),
    "session": CloseReason(
        Reason.NOT_FOUND,
        with_cause(_OTHER_KIND, "It is a session's code. Join it with join_session()."),
    ),
}


class Rendezvous(Role):
    """Starts at once. Its `core` runs in the background, or else its maker must poll it.

    Args:
        public: Where players reach this node, if that is not the bound `address`.
        registry: What it shares with other nodes of the same `identity`.
        web: Its tunnels. `invite` then offers them, and `old_invite` does not.

    Raises:
        ConfigError: An argument, or the key file, cannot work.
        ListenError: The address cannot be bound.
    """

    kind = "rendezvous"

    def __init__(
        self,
        runtime: Runtime,
        address: wiring.HostPort,
        identity: wiring.IdentitySource = None,
        *,
        public: wiring.HostPort | None = None,
        limits: Limits | None = None,
        registry: Registry | None = None,
        web: Web | None = None,
        background: bool = True,
    ) -> None:
        self.limits = limits = limits or Limits()
        self.stats = NodeStats()
        bound = parse_bind(address)
        known_as = None if public is None else parse_target(public, Trust.ANY)
        key = signing_key(resolve_identity(identity))
        config = Config(silence_timeout=limits.expiry, interrupt_after=None, background=background)
        codec = Codec(layout(None), "server", config.max_message_size)
        sockets = ServerSockets(runtime, *bound, web)
        socket = sockets.udp
        host, port = socket.address[:2]
        if known_as is not None:
            host, port = known_as.host, known_as.port
        elif host in ("::", "0.0.0.0"):
            host = runtime.lan_address()
        self.node: Node = (host, port)
        self._callers = itertools.count(1)
        self.core = core = Core(runtime, socket, codec, config)
        self._registry = registry or MemoryRegistry(runtime.clock)
        self.nodes = [self.node]
        self._participants: dict[Connection, Participant] = {}
        self._prefixes = PrefixLimits(limits)
        self._relay = Relay(core.endpoint, limits, self.stats)
        secret, quota = key.private_bytes_raw(), self._relay.quota
        self._registrations = Registrations(secret, quota)
        self._directory = Directory(self.node, secret, self._registry, self._locked, quota)
        self._rooms = OpenRooms(
            self.node,
            self._registry,
            self._locked,
            self._registrations,
            self._directory,
            self.stats,
        )
        settings = wiring.settings_for(config, codec.layout, 1, config.retry)
        settings.channels = []
        with wiring.starting(core):
            credentials = Credentials(key, f"{runtime.name()} {socket.address}".encode())
            sockets.attach(core, credentials.fingerprint)
            self.invite = sockets.invite(host, port, credentials.fingerprint, True)
            self.old_invite = sockets.invite(host, port, credentials.fingerprint, False)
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

    # Registering.

    def handle_opening(self, connection: Connection, now: float) -> None:
        greeting = connection.take_greeting()
        if connection.close_reason is not None:
            self._handle_closed(connection, connection.close_reason, now)
        elif greeting is not None:
            try:
                self._handle_request(connection, messages.read_request(greeting), now)
            except Malformed as fault:
                self._refuse(connection, "protocol", messages.close_reason_for(fault))

    def _handle_request(
        self, connection: Connection, request: messages.Request, now: float
    ) -> None:
        who = prefix_of(connection.address[0])
        if not connection.fingerprint:
            raise Malformed("a member showed no key")
        if len(self._participants) >= self.limits.max_connections:
            self._refuse(connection, "members", _TOO_MANY_PLAYERS)
        elif self._prefixes.connections[who] >= self.limits.max_per_address:
            self._refuse(connection, "address", _TOO_MANY_FROM_ADDRESS)
        else:
            participant = self._participants[connection] = Participant(connection, who, now)
            self._prefixes.connections[who] += 1
            self.stats.connections = len(self._participants)
            connection.accept_control(
                partial(self._rooms.handle_control, participant), _CONTROL_IN_FLIGHT
            )
            connection.greet(b"", now)
            connection.open()
            connection.introduce(f"Caller {next(self._callers)}", now)
            match request:
                case messages.CreateSession(size):
                    self._create(participant, "session", size)
                case messages.CreateServer():
                    self._create(participant, "server", self.limits.max_members)
                case messages.EnterSession():
                    self._enter(participant, "session", request, now)
                case messages.EnterServer():
                    self._enter(participant, "server", request, now)
                case messages.Browse(game):
                    participant.expires_at = NEVER
                    self._directory.browse(participant, game, now)

    def _create(self, participant: Participant, kind: Kind, size: int) -> None:
        if size > self.limits.max_members:
            text = (
                f"The game's online service allows at most {self.limits.max_members} players in a "
                "game. Start a smaller one."
            )
            self._refuse(participant.connection, "members", CloseReason(Reason.FULL, text))
            return
        record = SessionRecord(new_code(self.core.runtime.seed()), size, 0, 0, [participant.key])

        def claimed(holder: Node | Unavailable, now: float) -> None:
            if holder is UNAVAILABLE:
                self._refuse(participant.connection, "unavailable", _UNAVAILABLE)
            elif holder != self.node or record.code in self._rooms.by_code:
                self._create(participant, kind, size)
            else:
                room = Room(kind, record, self.limits, now, restored=False)
                self.stats.sessions_created += self._open(participant, room, now)

        self._rooms.claim(record.code, claimed)

    def _enter(
        self, participant: Participant, kind: Kind, request: messages.Enter, now: float
    ) -> None:
        code, sealed = request.code, request.sealed
        if sealed and not (
            sealed.record.code == code and self._registrations.is_sealed(kind, sealed)
        ):
            sealed = None
        # Only a key that is in a record can restore it. A server's client waits for the server.
        record = sealed.record if sealed and participant.key in sealed.record.keys else None
        returning = record is not None or (sealed is not None and kind == "server")
        if not returning and not self._prefixes.may_guess(participant.prefix, now):
            self._refuse(participant.connection, "guesses", _TOO_MANY_GUESSES)
            return

        def found(holder: Node | Unavailable | None, now: float) -> None:
            room = self._rooms.by_code.get(code)
            if room is not None and room.kind != kind:
                self._refuse(participant.connection, "not_found", _IS_OTHER_KIND[room.kind])
            elif room is not None:
                if record is not None and record.version > room.record.version:
                    room.record = record
                self._register(participant, room, now)
            elif holder is UNAVAILABLE:
                self._refuse(participant.connection, "unavailable", _UNAVAILABLE)
            elif holder is None and not returning:
                self._prefixes.guessed_wrong(participant.prefix, now)
                self._refuse(participant.connection, "not_found", CloseReason(Reason.NOT_FOUND))
            elif holder is not None and holder != self.node and holder in self.nodes:
                self._rooms.redirect(participant, holder, now)
            elif holder == self.node and record is not None:
                room = Room(kind, record, self.limits, now, restored=True)
                self.stats.sessions_restored += self._open(participant, room, now)
            else:
                participant.connection.abort(_MOVING, now)

        if code in self._rooms.by_code:
            found(self.node, now)
        elif record is None:
            self._registry.locate(code, self._locked(found))
        else:
            self._rooms.claim(code, found)

    def _open(self, participant: Participant, room: Room, now: float) -> bool:
        if len(self._rooms.by_code) >= self.limits.max_sessions:
            self._refuse(participant.connection, "sessions", _FULL)
        if participant.connection.close_reason is not None:
            self._registry.release(room.record.code, self.node)
            return False
        self._rooms.add(room)
        self._register(participant, room, now)
        return True

    def _register(self, participant: Participant, room: Room, now: float) -> None:
        if participant.connection.close_reason is not None:
            return
        if not room.has_member(participant):
            turned_away = room.make_place_for(participant)
            if turned_away is not None:
                self._refuse(turned_away.connection, "members", CloseReason(Reason.FULL))
            if turned_away is participant:
                return
            self.stats.joins += 1
        earlier = room.participants.get(participant.relay_id)
        if earlier is not None:
            earlier.connection.abort(_MOVING, now, False)
        participant.room = room
        room.participants[participant.relay_id] = participant
        self._relay.by_token[participant.relay_token] = participant
        self._rooms.set_record(room, room.record, now)

    def _refuse(self, connection: Connection, cause: str, close_reason: CloseReason) -> None:
        self.stats.refusals[cause] += 1
        connection.abort(close_reason, self.core.time())

    def _handle_closed(self, connection: Connection, close_reason: CloseReason, now: float) -> None:
        participant = self._participants.pop(connection, None)
        if participant is None or self.core.closing:
            return
        self.stats.connections = len(self._participants)
        self._prefixes.leave(participant.prefix)
        self._directory.forget(participant)
        room = participant.room
        if room is None:
            return
        if close_reason.reason is Reason.CLOSED_BY_PEER:
            self._rooms.leave(participant, room, now)
        self._rooms.close_if_empty(room, now)

        def release_relay(now: float) -> None:
            self._relay.by_token.pop(participant.relay_token, None)
            if room.participants.get(participant.relay_id) is participant:
                del room.participants[participant.relay_id]

        self.core.endpoint.call_at(now + CLOSE_GRACE, release_relay)

    # Upkeep.

    def _sweep(self, now: float) -> None:
        if self.core.closing:
            return
        self.core.endpoint.call_at(now + _SWEEP_EVERY, self._sweep)
        self._registry.announce(self.node, _NODE_LEASE, self._locked(self._handle_nodes))
        for participant in self._participants.values():
            if now >= participant.expires_at:
                participant.connection.abort(
                    CloseReason(Reason.TIMEOUT, "The host did not answer."), now
                )
        self._rooms.sweep(now)
        self._directory.sweep(self._registrations.fallback_nodes, now)

    def _handle_nodes(self, nodes: list[Node] | Unavailable, now: float) -> None:
        returned = nodes is not UNAVAILABLE and not self.stats.registry_available
        self.stats.registry_available = nodes is not UNAVAILABLE
        if nodes is not UNAVAILABLE:
            # Each lists the nodes after itself first, so fallbacks are spread over all nodes.
            self.nodes = sorted(nodes, key=lambda node: (node <= self.node, node))
            others = self.nodes[: messages.MAX_NODES] if len(nodes) > 1 else []
            self._registrations.fallback_nodes = others
        if returned:  # it may have lost its leases, so renew them now
            self._rooms.renew_at_next_sweep(now)

    def _locked(self, then: Callable[[T, float], None]) -> Callable[[T], None]:
        """A callback for the registry, which may call it on any thread."""

        def done(answer: T) -> None:
            with self.core.lock:
                if not self.core.closing:
                    then(answer, self.core.time())

        return done
