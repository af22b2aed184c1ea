"""A member's state, and every change of it. `_states.py` has the diagram.

Changes come from the rendezvous's records, from what `Member` has read, and from a timer that ticks
whether or not the game is polling. Everything here needs the core's lock.
"""

from collections.abc import Callable

from tickwire._engine.core import Core
from tickwire._engine.logins import Logins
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
from tickwire.p2p.rendezvous._ticks import TICK
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._codes import new_code
from tickwire.p2p.wire._messages import CreateSession, EnterSession, SessionRecord
from tickwire.p2p.wire._roster import Entry, Roster, digest_of
from tickwire_transports import (
    CloseReason,
    Credentials,
    Reason,
)


class Lifecycle:
    """`target` is the rendezvous, or None on a LAN. `on_control` is for the `Mesh`."""

    def __init__(
        self,
        core: Core,
        request: Creating | Application,
        holder: TicketHolder,
        target: Target | None,
        relay_only: bool,
        seats: Seats,
        logins: Logins,
        on_control: Callable[[Neighbour, bytes, float], None],
    ) -> None:
        now = core.time()
        credentials = Credentials(signing_key(Identity.generate()))
        network = LocalNetwork(core)
        self._core = core
        self._holder = holder
        self.view = View(core, seats)
        self.code = request.code if isinstance(request, Application) else ""
        self._start_by = now + core.config.connect_timeout
        self._logins = logins
        self.claim = HostClaim(core.endpoint, self.view)
        self.rendezvous: RendezvousClient | None = None
        if target is not None:
            first: messages.Request = (
                CreateSession(request.size)
                if isinstance(request, Creating)
                else EnterSession(self.code, None)
            )
            self.rendezvous = RendezvousClient(
                core, target, credentials, first, self._handle_record, self._handle_refusal
            )
        self.beacon = Advertiser(core, self._describe_game, self.rendezvous)
        self._connectivity = Connectivity(self.rendezvous, network, now)
        puncher = HolePuncher(core, self.rendezvous, network)
        puncher.forwarded = isinstance(request, Creating) and request.forwarded
        self.mesh = mesh = Mesh(
            core,
            credentials,
            relay_only,
            puncher,
            self._connectivity,
            Seating(seats),
            on_control,
        )
        self.state: State
        if isinstance(request, Application):
            directory = self.rendezvous or HostFinder(network, request.code)
            self.state = Joining(mesh, directory, request, holder, core.codec.layout, now)
        else:
            self.state = request

    def start(self) -> None:
        """Raises `ListenError` if a host on a LAN cannot listen for joiners."""
        if isinstance(self.state, Creating) and self.rendezvous is None:
            self.beacon.open()
            self._become_first_host(new_code(self._core.runtime.seed()), self.state)
        self._tick(self._core.time())

    def settled(self) -> bool:
        """True once the session has started, or has failed to."""
        return not isinstance(self.state, Creating | Joining)

    # Changes of state.

    def _become_first_host(self, code: str, creating: Creating) -> None:
        mesh = self.mesh
        ticket_key = self._holder.take_new_seat(code) if creating.rules.hold_seats else b""
        own = Entry(0, mesh.own_key, digest_of(creating.user), None, ticket_key=ticket_key)
        self.code = code
        roster = Roster(code, 0, creating.size, 0, False, True, [own], [], creating.rules)
        hosting = self._become_host(roster)
        mesh.enter(0, creating.user)
        mesh.follow(hosting.roster, self._core.time())
        self.view.start(hosting.roster, 0, creating.user, False)

    def _become_host(self, roster: Roster) -> Hosting:
        checks_logins = self._logins.authenticate is not None
        self.state = hosting = Hosting(self.mesh, self.rendezvous, roster, checks_logins)
        return hosting

    def become_follower_if_joined(self) -> None:
        mesh = self.mesh
        if isinstance(self.state, Joining) and mesh.roster is not None and self.state.is_done():
            self.state = Following(mesh, self.rendezvous)
            self.view.start(mesh.roster, mesh.own_id, mesh.own_user, self._holder.rejoined)
            for _, neighbour in sorted(mesh.neighbours.items()):
                if neighbour.established:
                    self.view.add(neighbour)

    def run_election(self, now: float) -> None:
        state = self.state
        if isinstance(state, Following | Hosting):
            self.mesh.drop_false_claimants(now)
        if isinstance(state, Hosting):
            self.claim.send()
            state.seek_appointment(now)
        elif isinstance(state, Following):
            match state.decide(now):
                case election.ReportHostLost() if self.rendezvous is not None:
                    self.rendezvous.report_host_lost(now)
                case election.Follow(host_id):
                    self.end_if(state.accept_claim(host_id, now), now)
                    if self.state is state:
                        self.view.change_host(self.mesh.neighbours[host_id])
                case election.TakeOver():
                    self._take_over(state.successor_roster(now), now)
                case election.Leave(reason):
                    self.end_if(reason, now)

    def _take_over(self, roster: Roster, now: float) -> None:
        self.claim.begin([self.mesh.neighbours[entry.id] for entry in roster.entries[1:]])
        hosting = self._become_host(roster)
        hosting.publish(hosting.roster, now)
        self.view.change_host(None)

    def end_if(self, why: CloseReason | None, now: float) -> None:
        """Given a reason, leave at once. This is for reasons other than the game's `close`."""
        if why is not None and not isinstance(self.state, Ended):
            # No seat should be held for a newcomer whose game never gets the ticket.
            reason = Reason.CLOSED if self._is_taking_new_seat() else why.reason
            self.state = Ended()
            self.view.end(why)
            self.mesh.close_all(CloseReason(reason, why.text, messages.LEAVING), now)
            self.beacon.close()
            if self.rendezvous is not None:
                self.rendezvous.close(now)

    def _is_taking_new_seat(self) -> bool:
        return (
            not self.view.started and self._holder.ticket is not None and not self._holder.rejoined
        )

    def close(self, detail: str, now: float) -> None:
        returning = not self.view.started and self._holder.has_ticket_for(self.code)
        if returning and not self._is_taking_new_seat():  # a goodbye would give up the seat
            self.mesh.close_all(CloseReason(Reason.TIMEOUT, "", messages.LEAVING), now)
        self.view.end(CloseReason(Reason.CLOSED, detail))
        self.beacon.close()
        state, self.state = self.state, Ended()
        if isinstance(state, Ended):
            return
        if isinstance(state, Hosting):
            state.send_rosters(now, everybody=True)
        for neighbour in self.mesh.all():
            if neighbour.remote is not None:
                neighbour.send(messages.Leaving(), now)
        if self.rendezvous is not None:
            self.rendezvous.send(messages.Leaving(), now)
        self._drain(now)

    # Timers.

    def _tick(self, now: float) -> None:
        self._connectivity.uptime.tick(now)
        self.view.tick()
        if isinstance(self.state, Ended):
            self._drain(now)
            return
        self._core.endpoint.call_at(now + TICK, self._tick)
        if self.rendezvous is None:
            self._connectivity.observe_lan(self.mesh.all(), now)
        else:
            self.rendezvous.tick(now)
        self.mesh.tick(now)
        self._tick_state(now)

    def _tick_state(self, now: float) -> None:
        state = self.state
        if isinstance(state, Joining):
            late = now >= self._start_by + state.extra_time
            self.end_if(state.timeout_reason() if late else state.tick(now), now)
        elif isinstance(state, Creating) and now >= self._start_by and self.rendezvous is not None:
            self.end_if(self.rendezvous.failure, now)
        else:
            self.run_election(now)
        if self._answers_on_lan(now):
            self.beacon.keep_open(now)
        if isinstance(self.state, Hosting):
            self.end_if(self.state.tick(now), now)

    def _answers_on_lan(self, now: float) -> bool:
        """While the host is silent any member answers, to tell joiners to wait for a successor."""
        state = self.state
        stands_in = isinstance(state, Following) and state.misses_host(now)
        return self.rendezvous is None and (stands_in or isinstance(state, Hosting))

    def _drain(self, now: float) -> None:
        """Stay registered until the last connection has closed, as it may need the relay."""
        endpoint, rendezvous = self._core.endpoint, self.rendezvous
        draining = any(each.owner is not rendezvous for each in endpoint.connections())
        if draining and (rendezvous is None or rendezvous.registered):
            self.claim.send()
            endpoint.call_at(now + TICK / 10, self._drain)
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
            self.end_if(state.handle_record(record, now), now)
        if isinstance(state, Following | Hosting):
            self.run_election(now)
            if moved:
                self.mesh.restart_punching(now)

    def _handle_refusal(self, why: CloseReason, now: float) -> None:
        if not self.settled():
            self.end_if(why, now)

    def _describe_game(self) -> Game | None:
        roster, is_host = self.mesh.roster, isinstance(self.state, Hosting)
        if roster is None or not (is_host or self._answers_on_lan(self._core.time())):
            return None
        invite = None if self.rendezvous is None else self.rendezvous.invite
        return Game(
            self.mesh.own_key, len(roster.seat_ids), roster.size, self.code, invite, is_host
        )
