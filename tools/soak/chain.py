"""A session that outlives host after host. Each hosts for a while, says a lot, and leaves.

After every few of those, one is lost instead, and comes back by its ticket once it is succeeded.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from tools.soak.game import FRAME
from tools.soak.player import SILENCE, End
from tools.soak.promises import VERSIONS, Broken, Flow
from tools.soak.seats import HOLD_SEATS, HeldSeats
from tools.soak.traffic import Traffic

import tickwire as tw
from tickwire.testing import Host, Network

_MEMBERS = 3
_TENURES = (16.0, 0.2, 2.0)  # in turn; the longest outlasts every timer that a succession starts
_HOST_TIMEOUT = 3.0
_BURST = 2
_PATIENCE = 60.0


class Chain:
    def __init__(self, network: Network, seed: int) -> None:
        self.tally: Counter[str] = Counter()
        self._network = network
        self._rng = random.Random(seed)
        self._traffic = Traffic(self._rng, False)
        self._members: list[tw.Session] = []  # oldest first
        self._machines: dict[tw.Session, Host] = {}
        self._seats: dict[tw.Session, HeldSeats] = {}  # while it is in the game
        self._versions: dict[int, int] = {}  # of each member's schema, by id, once it is in
        self._joiners_version = 0
        self._flows: defaultdict[tuple[int, int], Flow] = defaultdict(Flow)  # by sender and reader
        self._ends: dict[tuple[int, int], End] = {}  # by the member and its peer

    def play(self, hosts: int) -> None:
        for turn in range(hosts):
            self._fill()
            self._talk_for(_TENURES[(turn - 1) % len(_TENURES)])
            self._replace_host()
            if (turn + 1) % len(_TENURES) == 0:
                self._fill()
                self._talk_for(min(_TENURES))
                self._lose_host()
                self._talk_for(min(_TENURES))
        for member in self._members:
            self._forget(member.id)
            member.close(linger=0)

    def _fill(self) -> None:
        while len(self._members) < _MEMBERS:
            self._join()

    def _join(self, ticket: str | None = None) -> None:
        schema, machine = self._rng.choice(VERSIONS), self._network.host(nat="port-restricted")
        options: dict[str, Any] = {"rendezvous": self._network.rendezvous(), "network": machine}
        if self._members:
            code = self._members[0].code
            member = tw.join_session(code, schema, ticket=ticket, wait=False, **options)
        else:
            member = tw.host_session(
                schema, hold_seats=HOLD_SEATS, host_timeout=_HOST_TIMEOUT, wait=False, **options
            )
        self._members.append(member)
        self._machines[member], self._seats[member] = machine, HeldSeats()
        self._joiners_version = schema.version
        self.tally["joins"] += 1
        others = len(self._members) - 1
        self._until(
            lambda: all(each.connected and len(each.peers) == others for each in self._members),
            "a joiner never met every member",
        )
        self._versions[member.id] = schema.version

    def _talk_for(self, seconds: float) -> None:
        for _ in range(round(seconds / FRAME)):
            for member in self._members:
                self._traffic.send(member, self._flows_from(member), self._rng.randint(0, _BURST))
            self._frame()

    def _replace_host(self) -> None:
        host = self._host()
        flows = self._flows_from(host)
        self._traffic.send_farewell(host, flows)
        self._expect(host, {tw.Reason.CLOSED}, {tw.Reason.CLOSED_BY_PEER})
        host.close(linger=_PATIENCE, wait=False)
        self._await_successor(host)
        if owed := sum(len(flow.owed()) for flow in flows):
            raise Broken(f"host {host.id} closed, and {owed} of its messages never came")
        self._bury(host)

    def _lose_host(self) -> None:
        """It crashes, or else is cut off and learns afterwards that the game has gone on."""
        host, crashes = self._host(), self._rng.random() < 0.5
        seat, ticket, machine = host.id, host.ticket, self._machines[host]
        self._expect(host, {tw.Reason.CLOSED} if crashes else SILENCE, SILENCE)
        machine.online = False
        if crashes:
            host.close(linger=0)
        self._await_successor(host)
        machine.online = True
        self._until(lambda: not host.connected, f"host {seat} never learnt of its successor")
        self._bury(host)
        self._join(ticket)
        *others, back = self._members
        rejoined = [peer.id for other in others for peer in other.peers if peer.rejoined]
        if (back.id, back.rejoined, rejoined.count(seat)) != (seat, True, len(others)):
            raise Broken(f"host {seat} did not get its seat back")
        self.tally["rejoins"] += 1

    def _host(self) -> tw.Session:
        if [member for member in self._members if member.is_host] != self._members[:1]:
            raise Broken("the oldest member is not the one host")
        return self._members[0]

    def _expect(self, host: tw.Session, own: set[tw.Reason], others: set[tw.Reason]) -> None:
        self._seats.pop(host).check_none_held()
        for other in self._members[1:]:
            self._end(host, other.id).expected = own
            self._end(other, host.id).expected = others

    def _await_successor(self, host: tw.Session) -> None:
        others = self._members[1:]
        self._until(
            lambda: all(
                m.host_id == others[0].id and len(m.peers) == len(others) - 1 for m in others
            ),
            f"host {host.id} was never replaced",
        )

    def _bury(self, host: tw.Session) -> None:
        host.close(linger=0)
        self._members.remove(host)
        del self._machines[host]
        self._forget(host.id)
        self.tally["hosts"] += 1

    def _forget(self, member: int) -> None:
        """Count what it sent and was sent. If it comes back, it starts afresh."""
        del self._versions[member]
        for key in [key for key in self._flows if member in key]:
            flow = self._flows.pop(key)
            self._ends.pop(key, None)
            self.tally.update(messages=flow.arrived, receipts=flow.receipts)

    def _flows_from(self, member: tw.Session) -> list[Flow]:
        return [self._flows[member.id, peer.id] for peer in member.peers]

    def _end(self, member: tw.Session, peer: int) -> End:
        key = member.id, peer
        if key not in self._ends:
            name = f"member {member.id}, for member {peer},"
            version = self._versions.get(peer, self._joiners_version)
            self._ends[key] = End(name, self._flows[key], self._flows[peer, member.id], version)
        return self._ends[key]

    def _frame(self) -> None:
        for member in self._members:
            for event in member.poll():
                if isinstance(event, tw.ConnectFailed):
                    raise Broken(f"a member could not join: {event!r}")
                if member in self._seats:
                    self._seats[member].handle(event)
                if hasattr(event, "peer") and not isinstance(event, tw.SeatFreed):
                    self._end(member, event.peer.id).handle(event)
        self._network.advance(FRAME)

    def _until(self, done: Callable[[], bool], failure: str) -> None:
        deadline = self._network.time() + _PATIENCE
        while not done():
            if self._network.time() > deadline:
                raise Broken(failure)
            self._frame()
