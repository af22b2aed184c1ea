"""A member's role: it holds the parts of a session together, and keeps their clock.

One timer ticks ten times a second and each part looks at its own state, so the work does not
depend on whether the game is polling. A pause of this end's own is never held against the others.
"""

from tickwire._config import RetryPolicy
from tickwire._engine import greetings, wiring
from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.logins import Authenticate, Logins
from tickwire._engine.remote import Remote
from tickwire._engine.role import Role
from tickwire._identity.identity import Identity, signing_key
from tickwire._identity.invites import Target
from tickwire._schema.values import encode_plain
from tickwire.p2p.lan._beacon import Beacon, Game
from tickwire.p2p.lan._local_network import LocalNetwork
from tickwire.p2p.member._following import Succession
from tickwire.p2p.member._hosting import HostGatekeeper, Hosting
from tickwire.p2p.member._joining import Joining
from tickwire.p2p.member._mesh import Mesh, Neighbour
from tickwire.p2p.member._view import View
from tickwire.p2p.rendezvous._client import KEEP_ALIVE, RendezvousClient
from tickwire.p2p.rendezvous._punching import Surroundings
from tickwire.p2p.wire import _datagrams as datagrams
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._codes import new_code
from tickwire.p2p.wire._messages import Punch, Registered, SealedRecord, SessionRecord
from tickwire.p2p.wire._roster import Entry, Roster, digest_of
from tickwire_transports import (
    NEVER,
    OPENING,
    Address,
    CloseReason,
    Connection,
    Credentials,
    Malformed,
    Reason,
    RelayAddress,
    Settings,
)
from tickwire_transports.net import is_loopback

_TICK = 0.1
_OWN_PAUSE = 1.0
_LINK_KEEP_ALIVE = 2 / 3
_IN_CONTACT = 2.0
_MOST_UNREPORTED = 1024  # members who came and went while the game was not polling

_CUT_OFF = "The connection was lost: no other player can be reached."


class Member(Role):
    """Call `host` or `join` next, with the lock held."""

    def __init__(
        self,
        core: Core,
        rendezvous: Target | None,
        relay_only: bool,
        authenticate: Authenticate | None,
        logins: type[Logins],
    ) -> None:
        self.core = core
        self.relay_only = relay_only
        self.credentials = Credentials(signing_key(Identity.generate()))
        self.key = self.credentials.fingerprint
        self.code = ""
        self.id = -1
        self.user = encode_plain(None)
        self.roster: Roster | None = None
        self.over = False
        self.awake_since = self._ticked_at = now = core.time()
        self.contact_since = NEVER  # with the rendezvous; on a LAN, with any member
        self.online_since = now  # on a LAN: since when this machine has had a network
        self.joining: Joining | None = None
        self.hosting: Hosting | None = None
        self.view = View(core)
        self.mesh = Mesh(self)
        self.succession = Succession(self)
        self.beacon = Beacon(core, self._describe_game)
        self.logins = logins(core, authenticate, HostGatekeeper(self))
        self._network = LocalNetwork(core)
        self._size = 0
        self._sealed: SealedRecord | None = None
        self._seen_at: messages.WireAddress | None = None
        self._deadline = now + core.config.connect_timeout

        assert core.socket is not None and core.outlet is not None
        loopback = is_loopback(core.socket.address[0])
        self.surroundings = Surroundings(
            self._describe_addresses, self._open_nat, loopback, core.endpoint.send_datagram
        )
        self.settings = self._settings(rendezvous is not None)
        self.rendezvous: RendezvousClient | None = None
        if rendezvous is not None:
            told = (self._request, self._handle_seated, self._handle_refusal)
            self.rendezvous = RendezvousClient(
                core, rendezvous, self._uplink_settings(), self.credentials, *told
            )
        self._send = core.outlet
        core.outlet = self._filter
        endpoint = core.endpoint
        endpoint.listen(
            ["rudp"], self.settings, self.credentials, send_resets=False, admits=self._admits
        )
        endpoint.set_handler(datagrams.KIND, self._handle_datagram)

    def _settings(self, relayed: bool) -> Settings:
        config = self.core.config
        retry = config.p2p_retry or config.retry
        settings = wiring.settings_for(config, self.core.codec.layout, messages.MAX_MEMBERS, retry)
        settings.keep_alive = min(settings.keep_alive, _LINK_KEEP_ALIVE)
        settings.packet_budget -= datagrams.RELAY_HEADER * relayed
        return settings

    def _uplink_settings(self) -> Settings:
        config = self.core.config
        settings = wiring.settings_for(config, self.core.codec.layout, 1, RetryPolicy())
        settings.channels = []
        settings.keep_alive = KEEP_ALIVE
        settings.silence_timeout = settings.interrupt_after = NEVER
        return settings

    @property
    def record(self) -> SessionRecord | None:
        return None if self._sealed is None else self._sealed.record

    # Starting.

    def host(self, size: int) -> None:
        self._size = size
        if self.rendezvous is None:
            self.beacon.open()
            self._found(new_code(self.core.runtime.seed()), self.core.time())
        self._tick(self.core.time())

    def join(self, code: str, hello: greetings.Hello) -> None:
        self.code = code
        self.joining = Joining(self, hello, self.core.time())
        self._tick(self.core.time())

    def settled(self) -> bool:
        return bool(self.view.code) or self.over

    def _found(self, code: str, now: float) -> None:
        self.code, self.id = code, 0
        requires_login = self.logins.authenticate is not None
        entries = [Entry(0, self.key, digest_of(self.user), None)]
        self.roster = Roster(code, 0, self._size, 0, requires_login, True, entries, [])
        self.hosting = Hosting(self, self.roster)
        self.view.start(code, 0, 0)

    def _start_if_joined(self) -> None:
        if self.joining is not None and self.joining.is_done() and not self.over:
            assert self.roster is not None
            self.joining = None
            self.view.start(self.code, self.id, self.roster.host.id)
            for _, neighbour in sorted(self.mesh.neighbours.items()):
                if neighbour.live:
                    self.view.add(neighbour)

    # What its parts tell it.

    def _request(self) -> messages.Request:
        return (
            messages.EnterSession(self.code, self._sealed)
            if self.code
            else messages.CreateSession(self._size)
        )

    def _handle_seated(self, registered: Registered, now: float) -> None:
        record = registered.sealed.record
        if self.over or (self.code and record.code != self.code):
            return
        self._sealed = registered.sealed
        self._note_contact(now)
        moved = self._seen_at not in (None, registered.public_address)
        self._seen_at = registered.public_address
        if not self.code:
            self._found(record.code, now)
        if self.joining is not None:
            self.joining.handle_charter(record, now)
            return
        self.succession.handle_charter(record, now)
        for neighbour in self.mesh.all() if moved else []:
            if neighbour.path is not None and neighbour.live:
                neighbour.path.start_over(now)

    def _handle_refusal(self, close_reason: CloseReason, now: float) -> None:
        if not self.view.code:
            self.end(close_reason, now)

    def follow(self, roster: Roster, now: float) -> None:
        earlier, self.roster = self.roster, roster
        self.mesh.follow(roster, now)
        if earlier is not None and earlier.host.id != roster.host.id:
            self.view.change_host(roster.host.id)
        self._start_if_joined()

    def handle_established(self, neighbour: Neighbour, now: float) -> None:
        if self.joining is not None:
            self._start_if_joined()
        elif len(self.core.remotes) >= _MOST_UNREPORTED:
            self.end(CloseReason(Reason.TOO_SLOW), now)
        elif neighbour.id in self.core.remotes or self.over:
            raise Malformed("a member's id is in use")
        else:
            self.view.add(neighbour)

    def _describe_game(self) -> Game | None:
        if self.hosting is None or self.over:
            return None
        roster = self.hosting.roster
        invite = None if self.rendezvous is None else self.rendezvous.invite
        return Game(self.key, len(roster.entries), roster.size, self.code, invite)

    def _describe_addresses(self, step: int) -> Punch | None:
        if self._seen_at is None:
            return None
        return Punch(step, self._seen_at, self._network.places()[: messages.MAX_ADDRESSES])

    def _open_nat(self, address: Address) -> None:
        if self.core.socket is not None and not self.surroundings.loopback:
            self.core.runtime.send_nearby(self.core.socket, datagrams.OPENING_DATAGRAM, address)

    # What the core tells it.

    def _filter(self, outgoing: list[bytes], addresses: list[Address]) -> None:
        self.succession.hold_back(outgoing, addresses)
        self._send(outgoing, addresses)

    def _admits(self, address: Address) -> bool:
        return not self.over and datagrams.is_relayed(address) == (self.rendezvous is not None)

    def _handle_datagram(self, data: bytes, address: Address, now: float) -> None:
        kind = data[1]
        if kind == datagrams.RELAYED and self.rendezvous is not None:
            self.rendezvous.unwrap(data, address, now)
        elif kind == datagrams.ANSWER:
            if self.joining is not None:
                self.joining.handle_answer(data, address, now)
        elif kind != datagrams.OPENER:
            self.mesh.handle_probe(data, address, now)

    def handle_opening(self, connection: Connection, now: float) -> None:
        if self.rendezvous is not None and connection.owner is self.rendezvous:
            self.rendezvous.handle_readable(connection, now)
        elif self.mesh.handle_readable(connection, now):
            pass
        elif connection.state != OPENING:
            self.logins.cancel(connection)
        elif (greeting := connection.take_greeting()) is not None:
            try:
                self._handle_knock(connection, messages.read_member_greeting(greeting), now)
            except Malformed as fault:
                connection.abort(messages.close_reason_for(fault), now)

    def _handle_knock(
        self, connection: Connection, knock: messages.MemberGreeting, now: float
    ) -> None:
        key, address = connection.fingerprint, connection.address
        connection.pin_address()
        if not key or key == self.key:
            raise Malformed("a member showed no key of its own")
        if isinstance(address, RelayAddress) and address.peer_id != datagrams.relay_id_of(key):
            raise Malformed("a member's key is not the one that the rendezvous knows")
        if isinstance(knock, messages.MeshRequest):
            self.mesh.handle_meet(connection, knock, now)
        elif knock.code != self.code:
            connection.abort(CloseReason(Reason.NOT_FOUND), now)
        else:
            if self.hosting is not None:
                self.hosting.make_way(key, now)
            self.logins.handle_hello(connection, knock.hello, now)

    def report(self, events: list[Handle]) -> None:
        self.view.report(events)

    def handle_retired(self, remote: Remote) -> None:
        self.view.handle_retired(remote)

    def handle_disconnect(self, remote: Remote, detail: str, linger: float) -> None:
        neighbour = self.mesh.neighbours.get(remote.id)
        if neighbour is None or self.roster is None or self.over:
            return
        if self.hosting is not None:
            self.hosting.remove(
                [neighbour], CloseReason(Reason.CLOSED_BY_PEER, detail), self.core.time()
            )
        elif remote.id == self.roster.host.id:
            self.core.begin_close(detail, linger)

    def kick(self, remote: Remote, detail: str) -> None:
        close_reason = CloseReason(Reason.KICKED, detail)
        remote.kick(close_reason)
        neighbour = self.mesh.neighbours.get(remote.id)
        if self.hosting is not None and neighbour is not None and not self.over:
            self.hosting.remove([neighbour], close_reason, self.core.time())

    def _tick(self, now: float) -> None:
        core = self.core
        if now - self._ticked_at > _OWN_PAUSE:
            self.awake_since = now
        self._ticked_at = now
        self.view.tick()
        if self.over:
            self._wind_down(now)
            return
        core.endpoint.call_at(now + _TICK, self._tick)
        if self.rendezvous is not None:
            self.rendezvous.tick(now, self.awake_since)
        self._note_contact(now)
        self.mesh.tick(now)
        if self.view.code:
            self.succession.tick(now)
        elif now >= self._deadline:
            self.end(self._excuse(), now)
        elif self.joining is not None:
            self.joining.tick(now)
        if self.hosting is not None and not self.over:
            self.hosting.tick(now)
            if self.rendezvous is None:
                self.beacon.keep_open(now)

    def _excuse(self) -> CloseReason:
        if self.joining is not None:
            return self.joining.excuse()
        assert self.rendezvous is not None
        return self.rendezvous.excuse

    def _note_contact(self, now: float) -> None:
        if self.rendezvous is not None:
            heard_at = self.rendezvous.heard_at
        else:
            neighbours = [neighbour for neighbour in self.mesh.all() if neighbour.live]
            heard_at = max(
                (neighbour.connection.last_heard() for neighbour in neighbours), default=-NEVER
            )
        in_contact = now - heard_at < _IN_CONTACT
        self.contact_since = min(self.contact_since, now) if in_contact else NEVER
        if self.rendezvous is None:
            peers = [neighbour.connection.address[0] for neighbour in self.mesh.all()]
            online = now - heard_at < KEEP_ALIVE or self._network.can_reach(peers)
            self.online_since = min(self.online_since, now) if online else NEVER

    # Ending.

    def lose_network(self, close_reason: CloseReason | None, now: float) -> None:
        self.end(
            CloseReason(Reason.TIMEOUT if close_reason is None else close_reason.reason, _CUT_OFF),
            now,
        )

    def end(self, close_reason: CloseReason, now: float) -> None:
        """Leave at once, for a reason that is not the game's."""
        if not self.over:
            self.over = True
            self.view.end(close_reason)
            self.mesh.clear(
                CloseReason(close_reason.reason, close_reason.text, messages.LEAVING), now
            )
            self.beacon.close()
            if self.rendezvous is not None:
                self.rendezvous.close(now)

    def handle_close(self, detail: str, now: float) -> None:
        self.view.end(CloseReason(Reason.CLOSED, detail))
        self.beacon.close()
        if self.over:
            return
        self.over = True
        if self.hosting is not None:
            self.hosting.send_rosters(now, everybody=True)
        for neighbour in self.mesh.all():
            if neighbour.remote is not None:
                neighbour.send(messages.Leaving(), now)
        if self.rendezvous is not None:
            self.rendezvous.send(messages.Leaving(), now)
        self._wind_down(now)

    def _wind_down(self, now: float) -> None:
        """The relay is needed until the last link has said goodbye."""
        endpoint = self.core.endpoint
        if all(connection.owner is self.rendezvous for connection in endpoint.connections()):
            if self.rendezvous is not None:
                self.rendezvous.close(now)
        elif self.rendezvous is None or self.rendezvous.connected:
            self.succession.send_crowns()
            endpoint.call_at(now + _TICK / 10, self._wind_down)
        else:
            self.rendezvous.close(now)
