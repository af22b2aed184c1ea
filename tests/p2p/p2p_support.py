"""A game loop around the members of a session, on a simulated network."""

import re
from pathlib import Path

import tickwire as tw
from support import World
from tickwire._api.setup import runtime_of
from tickwire.p2p.rendezvous._limits import Limits
from tickwire.p2p.rendezvous._node import Rendezvous

NATS = ["full-cone", "restricted", "port-restricted", "symmetric"]
CUT = tw.Link(loss=1.0)
USUAL = tw.Link(latency=0.02)
PAGE = Path(__file__).parents[2] / "docs" / "topics" / "p2p.md"


def documented_route(one, other):
    row = re.search(rf"^\| {one} \|(.*)\|$", PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    return row[1].split("|")[NATS.index(other)].strip()


class Party(World):
    """With `lan`, there is no rendezvous. Otherwise each member is behind a `nat` of its own."""

    def __init__(self, link=USUAL, *, seed=0, frame=0.02, lan=False, nat="port-restricted"):
        super().__init__("rudp", link, seed=seed, frame=frame)
        self.lan = lan
        self.nat = None if lan else nat
        self.identity = tw.Identity.generate()
        self.invite = None

    def start_node(self, host=None, registry=None, **limits):
        """A rendezvous whose host and figures a test can reach. The first is everybody's."""
        host = host or self.net.host()
        machine, limits = runtime_of(host, None), Limits(**limits)
        node = Rendezvous(machine, ":7700", self.identity, limits=limits, registry=registry)
        self.hosts[node] = host
        self.invite = self.invite or node.invite
        return node

    def kill_node(self, node):
        """End it as a killed process ends, on a machine that stays up."""
        host = self.hosts[node]
        host.online = False
        node.close(linger=0)
        host.online = True
        return host

    def _open(self, call, *arguments, host=None, nat=None, **options):
        host = host or self.net.host(nat=nat or self.nat)
        if not self.lan:
            options.setdefault("rendezvous", self.invite or self.net.rendezvous())
        session = call(*arguments, network=host, **options)
        self.hosts[session] = host
        return self.add(session)

    def found(self, schema=None, **options):
        return self._open(tw.host_session, schema, **options)

    def enter(self, code, schema=None, **options):
        """`code` may be a member whose session to join."""
        return self._open(tw.join_session, getattr(code, "code", code), schema, **options)

    def serve(self, schema=None, **options):
        """A server that has a code."""
        return self._open(tw.listen, ":0", schema, **options)

    def visit(self, server, schema=None, *, typed=None, host=None, nat=None, **options):
        """Join a server by its code, or by what was `typed` for it. Returns the `Pair`."""
        options.setdefault("rendezvous", self.invite or self.net.rendezvous())
        host = host or self.net.host(nat=nat or self.nat)
        return self.join(server, typed or server.code, schema=schema, host=host, **options)

    def turned_away(self, code, schema=None, **options):
        """The `ConnectError` that a blocking join, or with no `code` a host, must raise."""
        try:
            self.enter(code, schema, **options) if code else self.found(schema, **options)
        except tw.ConnectError as error:
            return error
        raise AssertionError("it was let in")

    def gather(self, size, schema=None, host_timeout=10, **options):
        """A session of `size` members, oldest first, once their routes have settled."""
        members = [self.found(schema, host_timeout=host_timeout, **options)]
        members += [self.enter(members[0], schema, **options) for _ in range(size - 1)]
        self.meshed(members)
        self.run(1)
        return members

    def meshed(self, members, timeout=None):
        """Run until each of `members` has exactly the others as its peers."""

        def done():
            if not all(member.connected for member in members):
                return False
            ids = {member.id for member in members}
            return all({p.id for p in m.peers} == ids - {m.id} for m in members)

        self.until(done, timeout)

    def hosted_by(self, host, members, timeout):
        """Run until all of `members` know `host` as the host, and only it thinks that it is."""
        self.until(lambda: all(member.host_id == host.id for member in members), timeout)
        assert [member for member in members if member.is_host] == [host]

    def check_mesh_talks(self, members):
        self.meshed(members)
        word = f"still here at {self.time()}"
        for member in members:
            assert member.send_reliable(word) == len(members) - 1
        self.until(lambda: all(self.messages(m).count(word) == len(members) - 1 for m in members))

    def cut(self, one, other, link=CUT):
        self.net.set_link(self.hosts[one], self.hosts[other], link)

    def routes(self, member):
        return [event.route for event in self.events(member, tw.RouteChanged)]

    def story(self, member):
        """The kinds of its events, without those about the path."""
        noise = (tw.RouteChanged, tw.Interrupted, tw.Resumed)
        return [kind for kind in self.kinds(member) if kind not in noise]


def peer_of(member, other):
    (peer,) = [peer for peer in member.peers if peer.id == other.id]
    return peer
