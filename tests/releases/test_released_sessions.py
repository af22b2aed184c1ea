"""Released members and today's share a P2P session, with either version as the rendezvous."""

from contextlib import ExitStack

import pytest
from release_game import Chat
from release_match import check_traffic
from release_support import TODAY, Worker

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def invite_of():
    """`invite_of(version)` is that of a rendezvous which this module's tests share."""
    invites = {}
    with ExitStack() as cleanup:

        def find(version):
            if version not in invites:
                command = ["tickwire", "rendezvous", "--listen", "127.0.0.1:0"]
                process = cleanup.enter_context(version.start(*command, text=True))
                invites[version] = process.stdout.readline().strip()
            assert invites[version].startswith("tickwire://127.0.0.1:")
            return invites[version]

        yield find


@pytest.fixture(params=["old-rendezvous", "new-rendezvous"])
def party(request, match, release, invite_of):
    return Party(match, invite_of(release if request.param == "old-rendezvous" else TODAY))


@pytest.fixture(params=["direct", "relay"])
def route(request):
    return request.param


class Party:
    """One session."""

    def __init__(self, match, rendezvous):
        self.match, self.rendezvous = match, rendezvous

    def host(self, worker, **options):
        host = self.match.open(worker, "host_session", rendezvous=self.rendezvous, **options)
        self.code = self.match.next(host, "SessionStarted").code
        return host

    def dial(self, worker, **options):
        options["rendezvous"] = self.rendezvous
        return self.match.open(worker, "join_session", self.code, **options)

    def join(self, worker, **options):
        member = self.dial(worker, **options)
        assert self.match.next(member, "SessionStarted").code == self.code
        return member

    def check_mesh(self, members, route="direct"):
        """Each member has a link by `route` to every other, and hears its broadcast."""
        ids = [member.id() for member in members]
        for member, own_id in zip(members, ids, strict=True):
            others = [other for other in ids if other != own_id]
            self.wait_for_links(member, others, route)
        for member, own_id in zip(members, ids, strict=True):
            member.send(Chat(f"I am {own_id}."))
        for member, own_id in zip(members, ids, strict=True):
            events = self.match.take(member, "Received", len(ids) - 1)
            heard = {event.peer: event.message for event in events}
            assert heard == {other: Chat(f"I am {other}.") for other in ids if other != own_id}

    def wait_for_links(self, member, others, route):
        self.match.until(lambda: member.peers() == others)
        self.match.until(lambda: all(member.peer(other).route() == route for other in others))


def test_all_traffic_goes_both_ways_on_a_lossy_link(match, party, sides, route):
    host = party.host(sides[0])
    guest = party.join(sides[1], relay_only=route == "relay", lossy=True)
    party.check_mesh([host, guest], route)
    check_traffic(match, guest.peer(0), guest, host)
    check_traffic(match, host.peer(guest.id()), host, guest)
    assert guest.packets_dropped() > 0


def test_logins_and_refusals(match, party, sides):
    host = party.host(sides[0], max_members=3)
    failure = match.next(party.dial(sides[1], login="stranger"), "ConnectFailed")
    assert (failure.reason, failure.detail, failure.code) == ("REJECTED", "Nobody knows you.", 42)
    failure = match.next(party.dial(sides[1], schema="other"), "ConnectFailed")
    assert failure.reason == "SCHEMA_MISMATCH"

    ann, bob = party.join(sides[0], login="ann"), party.join(sides[1], login="bob")
    party.check_mesh([host, ann, bob])
    assert host.peer(bob.id()).user() == ann.peer(bob.id()).user() == {"login": "bob"}
    assert bob.peer(ann.id()).user() == {"login": "ann"}
    assert match.next(party.dial(sides[1]), "ConnectFailed").reason == "FULL"

    party.code = "ZZZZ-ZZZZ"
    assert match.next(party.dial(sides[1]), "ConnectFailed").reason == "NOT_FOUND"


def test_kicks_and_goodbyes_carry_their_texts(match, party, sides):
    host = party.host(sides[0])
    cheat, witness = party.join(sides[1]), party.join(sides[1])
    party.check_mesh([host, cheat, witness])
    cheat_id = cheat.id()
    host.kick(cheat_id, "No cheating.")
    ending = match.next(cheat, "SessionEnded")
    assert (ending.reason, ending.detail) == ("KICKED", "No cheating.")
    for member in host, witness:
        ending = match.next(member, "Disconnected")
        assert (ending.peer, ending.reason) == (cheat_id, "KICKED")

    witness.close("Good game.", wait=False)
    ending = match.next(host, "Disconnected")
    assert (ending.reason, ending.detail) == ("CLOSED_BY_PEER", "Good game.")


def test_the_host_role_passes_to_the_other_version_and_back(match, party, sides, route):
    options = {"relay_only": route == "relay"}
    members = [party.host(sides[0], **options)]
    members += [party.join(worker, **options) for worker in (sides[1], sides[0])]
    party.check_mesh(members, route)
    for newcomer in sides:  # each joins a host of the other version
        members.pop(0).close(wait=False)
        for member in members:
            assert match.next(member, "HostChanged").host_id == members[0].id()
        members.append(party.join(newcomer, **options))
        party.check_mesh(members, route)


def test_a_host_that_crashes_is_succeeded_by_the_other_version(match, party, sides):
    with ExitStack() as cleanup:
        host = party.host(Worker(sides[0].version, cleanup))
        members = [party.join(sides[1]), party.join(sides[0])]
        party.check_mesh([host, *members])
        match.crash(host)
    for member in members:
        assert match.next(member, "HostChanged").host_id == members[0].id()
    party.check_mesh([*members, party.join(sides[0])])
