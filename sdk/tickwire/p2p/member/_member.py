"""A member's role: it hands the game's calls, and what others send, to the current state.

`Lifecycle` holds that state, and changes it. Everything here needs the core's lock.
"""

from tickwire._engine import versions
from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.logins import Authenticate, Login, LoginHandler, Logins
from tickwire._engine.remote import Remote
from tickwire._engine.role import Role
from tickwire._engine.seats import CRASHED, Seats
from tickwire._engine.ticket_holder import TicketHolder
from tickwire._identity.invites import Target
from tickwire.p2p.member._following import Following
from tickwire.p2p.member._hosting import Hosting
from tickwire.p2p.member._joining import Application, Joining
from tickwire.p2p.member._lifecycle import Lifecycle
from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.member._states import Creating, Ended, State
from tickwire.p2p.wire import _datagrams as datagrams
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._roster import Roster, verify
from tickwire_transports import (
    OPENING,
    Address,
    CloseReason,
    Connection,
    Malformed,
    Reason,
    RelayAddress,
)

_MAX_UNREPORTED = 1024  # members who came and went while the game was not polling

_NOT_HOSTING = CloseReason(Reason.TIMEOUT, "The game is changing hosts. Try again in a moment.")


class Member(Role, LoginHandler):
    """Call `start` after `core.start`. `target` is the rendezvous, or None on a LAN."""

    kind = "member"

    sides = versions.JOINER_AND_HOST

    def __init__(
        self,
        core: Core,
        request: Creating | Application,
        holder: TicketHolder,
        target: Target | None,
        relay_only: bool,
        authenticate: Authenticate | None,
        logins: type[Logins],
    ) -> None:
        self.core = core
        self.holder = holder
        self._seats = seats = Seats(core)
        self._logins = logins(core, authenticate, self, seats)
        self._life = life = Lifecycle(
            core, request, holder, target, relay_only, seats, self._logins, self._handle_control
        )
        self.view, self.beacon = life.view, life.beacon
        self._mesh, self._rendezvous = life.mesh, life.rendezvous
        settings, credentials = life.mesh.settings, life.mesh.credentials
        core.endpoint.listen(
            ["rudp"], settings, credentials, send_resets=False, admits=self._answers_handshake
        )
        core.endpoint.set_handler(datagrams.KIND, self._handle_datagram)

    @property
    def state(self) -> State:
        return self._life.state

    def relay_address(self) -> Address:
        assert self._rendezvous is not None
        return self._rendezvous.relay.node

    # What the game asks.

    def start(self) -> None:
        self._life.start()

    def settled(self) -> bool:
        return self._life.settled()

    @property
    def accepting(self) -> bool:
        return self._mesh.roster is not None and self._mesh.roster.accepting

    def set_accepting(self, accepting: bool) -> None:
        if isinstance(self.state, Hosting):
            self.state.set_accepting(accepting, self.core.time())

    def kick(self, remote: Remote, detail: str) -> None:
        reason = CloseReason(Reason.KICKED, detail)
        self._seats.kick(remote.id, reason)
        if isinstance(self.state, Hosting):
            self.state.evict(remote.id, reason, self.core.time())

    def handle_disconnect(self, remote: Remote, detail: str, linger: float) -> None:
        roster = self._mesh.roster
        if remote.is_self:
            self.core.begin_close(detail, linger)
        elif roster is None or self.core.remotes.get(remote.id, remote) is not remote:
            return
        elif isinstance(self.state, Hosting):
            reason = CloseReason(Reason.CLOSED_BY_PEER, detail)
            self._seats.evict(remote.id, CloseReason(Reason.CLOSED, detail))
            self.state.evict(remote.id, reason, self.core.time())
        elif isinstance(self.state, Following) and remote.id == roster.host.seat_id:
            self.core.begin_close(detail, linger)

    def report(self, events: list[Handle]) -> None:
        self.view.report(events)

    def handle_retired(self, remote: Remote) -> None:
        self.view.handle_retired(remote)

    def handle_crash(self, now: float) -> None:
        if self.holder.ticket is not None and self.view.started:
            self._life.end_if(CRASHED, now)

    def handle_close(self, detail: str, now: float) -> None:
        self._life.close(detail, now)

    # New connections.

    def _answers_handshake(self, source: Address) -> bool:
        """A session that has a rendezvous answers only through the relay."""
        expected = isinstance(source, RelayAddress) == (self._rendezvous is not None)
        return expected and not isinstance(self.state, Ended)

    def handle_opening(self, connection: Connection, now: float) -> None:
        if self._rendezvous is not None and connection.owner is self._rendezvous:
            self._rendezvous.handle_readable(connection, now)
        elif (neighbour := self._mesh.find(connection)) is not None:
            self._continue_handshake(neighbour, now)
        elif connection.state != OPENING:
            self._logins.cancel(connection)
        elif (greeting := self._mesh.take_greeting(connection, self.sides, now)) is not None:
            try:
                self._handle_greeting(connection, greeting, now)
            except Malformed as fault:
                connection.abort(messages.close_reason_for(fault), now)

    def _continue_handshake(self, neighbour: Neighbour, now: float) -> None:
        if neighbour.entry is not None:
            self._mesh.continue_handshake(neighbour, now)
        elif isinstance(self.state, Joining):
            self._life.end_if(self.state.continue_handshake(neighbour, now), now)

    def _handle_greeting(self, connection: Connection, data: bytes, now: float) -> None:
        greeting = messages.read_member_greeting(data)
        key, address = connection.fingerprint, connection.address
        connection.pin_address()
        if not key or key == self._mesh.own_key:
            raise Malformed("a member showed no key of its own")
        if isinstance(address, RelayAddress) and address.peer_id != datagrams.relay_id_of(key):
            raise Malformed("a member's key is not the one that the rendezvous knows")
        if isinstance(greeting, messages.MeshRequest):
            self._mesh.handle_request(connection, greeting, now)
        elif greeting.code != self._life.code:
            connection.abort(CloseReason(Reason.NOT_FOUND), now)
        else:
            if isinstance(self.state, Hosting):
                self.state.remove_earlier_join(key, now)
            self._logins.handle_hello(connection, greeting.hello, now)

    def refusal(self, login: Login) -> CloseReason | None:
        return self.state.refusal(login) if isinstance(self.state, Hosting) else _NOT_HOSTING

    def accept(self, login: Login, user: object, now: float) -> None:
        assert isinstance(self.state, Hosting)  # or `refusal` would have refused
        self.state.admit(login, user, now)

    # From other members.

    def _handle_control(self, neighbour: Neighbour, data: bytes, now: float) -> None:
        connection = neighbour.connection
        if connection.has_greeting() and self._mesh.find(connection):  # both came in one packet
            self._continue_handshake(neighbour, now)
        message = messages.read_from_member(data)
        if connection.close_reason is not None:
            return
        entry, route = neighbour.entry, neighbour.route
        match message:
            case messages.Admitted() if entry is None and isinstance(self.state, Joining):
                self.state.handle_admitted(neighbour, message, now)
            case messages.MemberInfo() if entry is not None and route is None:
                self._mesh.establish(neighbour, entry, message, now)
                self._handle_established(neighbour, now)
            case messages.SignedRoster() if route is not None:
                roster = verify(message, connection.fingerprint, self._life.code)
                self._handle_roster(neighbour, roster, now)
            case messages.Punch() if route is not None:
                route.handle_punch(message, now)
            case messages.SeatTerms() if isinstance(self.state, Joining) and self._mesh.roster:
                self._mesh.schemas.handle_seats(message, self._mesh.roster)
            case messages.Leaving():
                neighbour.said_leaving = True
            case _:
                raise Malformed("a control message came out of turn")

    def _handle_established(self, neighbour: Neighbour, now: float) -> None:
        if isinstance(self.state, Joining):
            self._life.become_follower_if_joined()
        elif len(self.core.remotes) >= _MAX_UNREPORTED:
            self._life.end_if(CloseReason(Reason.TOO_SLOW), now)
        elif self.view.is_taken(neighbour.seat_id) or isinstance(self.state, Ended):
            raise Malformed("a member's id is in use")
        else:
            self.view.add(neighbour)

    def _handle_roster(self, sender: Neighbour, roster: Roster, now: float) -> None:
        mesh = self._mesh
        if mesh.roster is None or sender.removed_at is not None or isinstance(self.state, Ended):
            return
        if roster.host.id != sender.id:
            raise Malformed("a roster gives its host another id")
        if sender.id != mesh.roster.host.id:
            self._handle_claim(sender, now)
            sender.claimed_roster = roster
            self._life.run_election(now)
        elif roster.find(mesh.own_id) is not None:
            mesh.follow(roster, now)
            self._life.become_follower_if_joined()
        elif isinstance(self.state, Following):
            self.state.handle_removal(now)

    def _handle_claim(self, claimant: Neighbour, now: float) -> None:
        if claimant.claimed_at is None:
            claimant.claimed_at = now
            self.view.pause_claimant(claimant)

    def _handle_datagram(self, data: bytes, source: Address, now: float) -> None:
        kind = data[1]
        if kind == datagrams.RELAYED and self._rendezvous is not None:
            self._rendezvous.relay.count_refused(data, source)
        elif kind == datagrams.ANSWER:
            if isinstance(self.state, Joining):
                self.state.handle_lan_answer(data, source, now)
        elif kind != datagrams.OPENER and (authentic := self._mesh.authenticate_probe(data)):
            sender, route, probe = authentic
            if probe.kind == datagrams.HOST_CLAIM:
                self._handle_claim(sender, now)
                route.send_probe(datagrams.HOST_CLAIM_ACK, 0, source)
            elif probe.kind == datagrams.HOST_CLAIM_ACK:
                self._life.claim.release(sender)
            else:
                route.handle_probe(probe, source, now)
