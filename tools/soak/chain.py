"""A session that outlives host after host. Each hosts for a while, says a lot, and leaves."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable

from tools.soak.game import FRAME
from tools.soak.player import End
from tools.soak.promises import SCHEMA, Broken, Flow
from tools.soak.traffic import Traffic

import tickwire as tw
from tickwire.testing import Network

_MEMBERS = 3
_TENURES = (16.0, 0.2, 2.0)  # in turn; the longest outlasts every timer that a succession starts
_BURST = 2
_PATIENCE = 60.0
_SESSION_EVENTS = (tw.SessionStarted, tw.SessionEnded, tw.HostChanged, tw.RouteChanged)


class Chain:
    def __init__(self, network: Network, seed: int) -> None:
        self.tally: Counter[str] = Counter()
        self._network = network
        self._rng = random.Random(seed)
        self._traffic = Traffic(self._rng, False)
        self._members: list[tw.Session] = []  # oldest first
        self._flows: defaultdict[tuple[int, int], Flow] = defaultdict(Flow)  # by sender and reader
        self._ends: dict[tuple[int, int], End] = {}  # by the member and its peer

    def play(self, hosts: int) -> None:
        for turn in range(hosts):
            while len(self._members) < _MEMBERS:
                self._join()
            self._talk_for(_TENURES[(turn - 1) % len(_TENURES)])
            self._replace_host()
        self.tally["messages"] = sum(flow.arrived for flow in self._flows.values())
        self.tally["receipts"] = sum(flow.receipts for flow in self._flows.values())
        for member in self._members:
            member.close(linger=0)

    def _join(self) -> None:
        rendezvous, host = self._network.rendezvous(), self._network.host(nat="port-restricted")
        if self._members:
            code = self._members[0].code
            member = tw.join_session(code, SCHEMA, rendezvous=rendezvous, wait=False, network=host)
        else:
            member = tw.host_session(SCHEMA, rendezvous=rendezvous, wait=False, network=host)
        self._members.append(member)
        self.tally["joins"] += 1
        others = len(self._members) - 1
        self._until(
            lambda: all(each.connected and len(each.peers) == others for each in self._members),
            "a joiner never met every member",
        )

    def _talk_for(self, seconds: float) -> None:
        for _ in range(round(seconds / FRAME)):
            for member in self._members:
                self._traffic.send(member, self._flows_from(member), self._rng.randint(0, _BURST))
            self._frame()

    def _replace_host(self) -> None:
        host, *others = self._members
        if [member for member in self._members if member.is_host] != [host]:
            raise Broken("the oldest member is not the one host")
        flows = self._flows_from(host)
        self._traffic.send_farewell(host, flows)
        for other in others:
            self._end(host, other.id).expected = {tw.Reason.CLOSED}
            self._end(other, host.id).expected = {tw.Reason.CLOSED_BY_PEER}
        host.close(linger=_PATIENCE, wait=False)
        self._until(
            lambda: all(
                m.host_id == others[0].id and len(m.peers) == len(others) - 1 for m in others
            ),
            f"host {host.id} was never replaced",
        )
        if owed := sum(len(flow.owed()) for flow in flows):
            raise Broken(f"host {host.id} closed, and {owed} of its messages never came")
        host.close(linger=0)
        self._members = others
        self.tally["hosts"] += 1

    def _flows_from(self, member: tw.Session) -> list[Flow]:
        return [self._flows[member.id, peer.id] for peer in member.peers]

    def _end(self, member: tw.Session, peer: int) -> End:
        key = member.id, peer
        if key not in self._ends:
            name = f"member {member.id}, for member {peer},"
            self._ends[key] = End(name, self._flows[key], self._flows[peer, member.id])
        return self._ends[key]

    def _frame(self) -> None:
        for member in self._members:
            for event in member.poll():
                if isinstance(event, tw.ConnectFailed):
                    raise Broken(f"a member could not join: {event!r}")
                if not isinstance(event, _SESSION_EVENTS):
                    self._end(member, event.peer.id).handle(event)
        self._network.advance(FRAME)

    def _until(self, done: Callable[[], bool], failure: str) -> None:
        deadline = self._network.time() + _PATIENCE
        while not done():
            if self._network.time() > deadline:
                raise Broken(failure)
            self._frame()
