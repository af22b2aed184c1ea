"""A member's role: it hands each input to the current state, and makes every change of state.

`_states.py` has the diagram. The inputs are the game's calls, what arrives from the network, and a
timer that ticks ten times a second whether or not the game is polling. Everything here needs the
core's lock.
"""

from tickwire._engine import versions
from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.logins import Authenticate, Login, LoginHandler, Logins
from tickwire._engine.remote import Remote
from tickwire._engine.role import Role
from tickwire._engine.seats import Seats
from tickwire._engine.ticket_holder import TicketHolder
from tickwire._identity.identity import Identity, signing_key
from tickwire._identity.invites import Target
from tickwire.p2p.lan._beacon import Game
from tickwire.p2p.lan._host_finder import HostFinder
from tickwire.p2p.lan._local_network import LocalNetwork
from tickwire.p2p.member import _election as election
from tickwire.p2p.member._connectivity import Connectivity
from tickwire.p2p.member._following import Following
from tickwire.p2p.member._host_claim import HostClaim
from tickwire.p2p.member._hosting import Hosting
from tickwire.p2p.member._joining import Application, Joining
from tickwire.p2p.member._mesh import Mesh
from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.member._seating import Seating
from tickwire.p2p.member._states import Creating, Ended, State
from tickwire.p2p.member._view import View
from tickwire.p2p.rendezvous._advertiser import Advertiser
from tickwire.p2p.rendezvous._client import RendezvousClient
from tickwire.p2p.rendezvous._punching import HolePuncher
from tickwire.p2p.wire import _datagrams as datagrams
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._codes import new_code
from tickwire.p2p.wire._messages import CreateSession, EnterSession, SessionRecord
from tickwire.p2p.wire._roster import Entry, Roster, digest_of, verify
from tickwire_transports import (
    OPENING,
    Address,
    CloseReason,
    Connection,
    Credentials,
    Malformed,
    Reason,
    RelayAddress,
)

_TICK = 0.1
_MAX_UNREPORTED = 1024  # members who came and went while the game was not polling

_NOT_HOSTING = CloseReason(Reason.TIMEOUT, "The game is changing hosts.")


class Member(Role, LoginHandler):
    """Call `start` after `core.start`. `target` is the rendezvous, or None on a LAN."""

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
        now = core.time()
        credentials = Credentials(signing_key(Identity.generate()))
        network = LocalNetwork(core)
        self.core = core
        self.holder = holder
        self._seats = Seats(core)
        self.view = View(core, self._seats)
        self._code = request.code if isinstance(request, Application) else ""
        self._start_by = now + core.config.connect_timeout
        self._logins = logins(core, authenticate, self, self._seats)
        self._claim = HostClaim(core.endpoint, self.view)
        self._rendezvous: RendezvousClient | None = None
        if target is not None:
            first: messages.Request = (
                CreateSession(request.size)
                if isinstance(request, Creating)
                else EnterSession(self._code, None)
            )
            self._rendezvous = RendezvousClient(
                core, target, credentials, first, self._handle_record, self._handle_refusal
            )
        self.beacon = Advertiser(core, self._describe_game, self._rendezvous)
        self._connectivity = Connectivity(self._rendezvous, network, now)
        puncher = HolePuncher(core, self._rendezvous, network)
        puncher.forwarded = isinstance(request, Creating) and request.forwarded
        self._mesh = mesh = Mesh(
            core,
            credentials,
            relay_only,
            puncher,
            self._connectivity,
            Seating(self._seats),
            self._handle_control,
        )
        self.state: State
        if isinstance(request, Application):
            directory = self._rendezvous or HostFinder(network, request.code)
            self.state = Joining(mesh, directory, request, holder, core.codec.layout, now)
        else:
            self.state = request
        core.endpoint.listen(
            ["rudp"], mesh.settings, credentials, send_resets=False, admits=self._answers_handshake
        )
        core.endpoint.set_handler(datagrams.KIND, self._handle_datagram)

    # What the game asks.

    def start(self) -> None:
        """Raises `ListenError` if a host on a LAN cannot listen for joiners."""
        if isinstance(self.state, Creating) and self._rendezvous is None:
            self.beacon.open()
            self._become_first_host(new_code(self.core.runtime.seed()), self.state)
        self._tick(self.core.time())

    def settled(self) -> bool:
        """True once the session has started, or has failed to."""
        return not isinstance(self.state, Creating | Joining)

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

    # Changes of state.

    def _become_first_host(self, code: str, creating: Creating) -> None:
        mesh = self._mesh
        ticket_key = self.holder.take_new_seat(code) if creating.rules.hold_seats else b""
        own = Entry(0, mesh.own_key, digest_of(creating.user), None, ticket_key=ticket_key)
        self._code = code
        roster = Roster(code, 0, creating.size, 0, False, True, [own], [], creating.rules)
        hosting = self._become_host(roster)
        mesh.enter(0, creating.user)
        mesh.follow(hosting.roster, self.core.time())
        self.view.start(hosting.roster, 0, creating.user, False)

    def _become_host(self, roster: Roster) -> Hosting:
        checks_logins = self._logins.authenticate is not None
        self.state = hosting = Hosting(self._mesh, self._rendezvous, roster, checks_logins)
        return hosting

    def _become_follower_if_joined(self) -> None:
        mesh = self._mesh
        if isinstance(self.state, Joining) and mesh.roster is not None and self.state.is_done():
            self.state = Following(mesh, self._rendezvous)
            self.view.start(mesh.roster, mesh.own_id, mesh.own_user, self.holder.rejoined)
            for _, neighbour in sorted(mesh.neighbours.items()):
                if neighbour.established:
                    self.view.add(neighbour)

    def _run_election(self, now: float) -> None:
        state = self.state
        if isinstance(state, Following | Hosting):
            self._mesh.drop_false_claimants(now)
        if isinstance(state, Hosting):
            self._claim.send()
            state.seek_appointment(now)
        elif isinstance(state, Following):
            match state.decide(now):
                case election.ReportHostLost() if self._rendezvous is not None:
                    self._rendezvous.report_host_lost(now)
                case election.Follow(host_id):
                    self._end_if(state.accept_claim(host_id, now), now)
                    if self.state is state:
                        self.view.change_host(self._mesh.neighbours[host_id])
                case election.TakeOver():
                    self._take_over(state.successor_roster(now), now)
                case election.Leave(reason):
                    self._end_if(reason, now)

    def _take_over(self, roster: Roster, now: float) -> None:
        self._claim.begin([self._mesh.neighbours[entry.id] for entry in roster.entries[1:]])
        hosting = self._become_host(roster)
        hosting.publish(hosting.roster, now)
        self.view.change_host(None)

    def _end_if(self, why: CloseReason | None, now: float) -> None:
        """Given a reason, leave at once. This is for reasons other than the game's `close`."""
        if why is not None and not isinstance(self.state, Ended):
            # No seat should be held for a newcomer whose game never gets the ticket.
            reason = Reason.CLOSED if self._is_taking_new_seat() else why.reason
            self.state = Ended()
            self.view.end(why)
            self._mesh.close_all(CloseReason(reason, why.text, messages.LEAVING), now)
            self.beacon.close()
            if self._rendezvous is not None:
                self._rendezvous.close(now)

    def _is_taking_new_seat(self) -> bool:
        return not self.view.started and self.holder.ticket is not None and not self.holder.rejoined

    def handle_close(self, detail: str, now: float) -> None:
        returning = not self.view.started and self.holder.has_ticket_for(self._code)
        if returning and not self._is_taking_new_seat():  # a goodbye would give up the seat
            self._mesh.close_all(CloseReason(Reason.TIMEOUT, "", messages.LEAVING), now)
        self.view.end(CloseReason(Reason.CLOSED, detail))
        self.beacon.close()
        state, self.state = self.state, Ended()
        if isinstance(state, Ended):
            return
        if isinstance(state, Hosting):
            state.send_rosters(now, everybody=True)
        for neighbour in self._mesh.all():
            if neighbour.remote is not None:
                neighbour.send(messages.Leaving(), now)
        if self._rendezvous is not None:
            self._rendezvous.send(messages.Leaving(), now)
        self._drain(now)

    # Timers.

    def _tick(self, now: float) -> None:
        self._connectivity.detect_pause(now)
        self.view.tick()
        if isinstance(self.state, Ended):
            self._drain(now)
            return
        self.core.endpoint.call_at(now + _TICK, self._tick)
        if self._rendezvous is None:
            self._connectivity.observe_lan(self._mesh.all(), now)
        else:
            self._rendezvous.tick(now)
        self._mesh.tick(now)
        self._tick_state(now)

    def _tick_state(self, now: float) -> None:
        state = self.state
        if isinstance(state, Joining):
            late = now >= self._start_by + state.extra_time
            self._end_if(state.timeout_reason() if late else state.tick(now), now)
        elif isinstance(state, Creating) and now >= self._start_by and self._rendezvous is not None:
            self._end_if(self._rendezvous.failure, now)
        else:
            self._run_election(now)
        if self._answers_on_lan(now):
            self.beacon.keep_open(now)
        if isinstance(self.state, Hosting):
            self._end_if(self.state.tick(now), now)

    def _answers_on_lan(self, now: float) -> bool:
        """While the host is silent any member answers, to tell joiners to wait for a successor."""
        state = self.state
        stands_in = isinstance(state, Following) and state.misses_host(now)
        return self._rendezvous is None and (stands_in or isinstance(state, Hosting))

    def _drain(self, now: float) -> None:
        """Stay registered until the last connection has closed, as it may need the relay."""
        endpoint, rendezvous = self.core.endpoint, self._rendezvous
        draining = any(each.owner is not rendezvous for each in endpoint.connections())
        if draining and (rendezvous is None or rendezvous.registered):
            self._claim.send()
            endpoint.call_at(now + _TICK / 10, self._drain)
        elif rendezvous is not None:
            rendezvous.close(now)

    # From the rendezvous, and the LAN.

    def _handle_record(self, record: SessionRecord, moved: bool, now: float) -> None:
        if isinstance(self.state, Creating):
            self._become_first_host(record.code, self.state)
        state = self.state
        if isinstance(state, Following):
            state.handle_record(record, now)
        elif isinstance(state, Joining | Hosting):
            self._end_if(state.handle_record(record, now), now)
        if isinstance(state, Following | Hosting):
            self._run_election(now)
            if moved:
                self._mesh.restart_punching(now)

    def _handle_refusal(self, why: CloseReason, now: float) -> None:
        if not self.settled():
            self._end_if(why, now)

    def _describe_game(self) -> Game | None:
        roster, is_host = self._mesh.roster, isinstance(self.state, Hosting)
        if roster is None or not (is_host or self._answers_on_lan(self.core.time())):
            return None
        invite = None if self._rendezvous is None else self._rendezvous.invite
        return Game(
            self._mesh.own_key, len(roster.seat_ids), roster.size, self._code, invite, is_host
        )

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
            self._end_if(self.state.continue_handshake(neighbour, now), now)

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
        elif greeting.code != self._code:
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
                roster = verify(message, connection.fingerprint, self._code)
                self._handle_roster(neighbour, roster, now)
            case messages.Punch() if route is not None:
                route.handle_punch(message, now)
            case messages.SeatTerms() if isinstance(self.state, Joining) and self._mesh.roster:
                self._mesh.schemas.handle_held(message, self._mesh.roster)
            case messages.Leaving():
                neighbour.said_leaving = True
            case _:
                raise Malformed("a control message came out of turn")

    def _handle_established(self, neighbour: Neighbour, now: float) -> None:
        if isinstance(self.state, Joining):
            self._become_follower_if_joined()
        elif len(self.core.remotes) >= _MAX_UNREPORTED:
            self._end_if(CloseReason(Reason.TOO_SLOW), now)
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
            self._run_election(now)
        elif roster.find(mesh.own_id) is not None:
            mesh.follow(roster, now)
            self._become_follower_if_joined()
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
                self._claim.release(sender)
            else:
                route.handle_probe(probe, source, now)
