"""The rendezvous: its limits, its restarts, and several nodes that share a registry."""

import pytest
from p2p_support import Party

import tickwire as tw
from support import KIB, RELIABLE, check_sentence, numbered
from tickwire.p2p.rendezvous._registry import UNAVAILABLE, MemoryRegistry
from tickwire.testing._topology import VirtualHost


class DistantRegistry:
    """A registry that answers a frame later, and can be away."""

    def __init__(self, party):
        self.away = False
        self.wipe = lambda: setattr(self, "store", MemoryRegistry(party.time))
        self.wipe()
        self.calls = []
        party.add(self)

    def __getattr__(self, name):
        return lambda *arguments: self.calls.append((name, arguments))

    def poll(self, timeout):
        calls, self.calls = self.calls, []
        for name, arguments in calls:
            if not self.away:
                getattr(self.store, name)(*arguments)
            elif callable(arguments[-1]):
                arguments[-1](UNAVAILABLE)
        return []

    def close(self, linger):
        self.calls.clear()


def outcome(party, session):
    return party.expect(session, (tw.SessionStarted, tw.ConnectFailed))


def two_nodes(party, registry=None):
    registry = registry or MemoryRegistry(party.time)
    nodes = [party.start_node(registry=registry) for _ in range(2)]
    party.run(1.1)
    return nodes


def test_each_limit_refuses_in_words_and_is_counted(party):
    node = party.start_node(max_sessions=1, max_members=4, max_per_address=2, max_connections=3)
    errors = [party.turned_away(None, max_members=5)]
    host = party.found(max_members=4)
    errors.append(party.turned_away(None, max_members=2))
    party.enter(host, nat=party.hosts[host])
    errors.append(party.turned_away(host, nat=party.hosts[host]))
    party.enter(host)
    errors.append(party.turned_away(host))
    assert len({error.detail for error in errors}) == 4
    for error in errors:
        assert error.reason is tw.Reason.FULL
        check_sentence(error.detail)
    counted = {cause: count for cause, count in node.stats.refusals.items() if count}
    assert counted == {"members": 2, "sessions": 1, "address": 1}
    assert (node.stats.sessions, node.stats.connections, node.stats.joins) == (1, 3, 2)


def test_guessing_is_limited_for_the_guesser_alone_and_not_for_ever(party):
    party.start_node(guesses=3)
    host = party.found()
    guesser = party.net.host()
    reasons = [party.turned_away(f"ZZZZ-ZZZ{n}", host=guesser).reason for n in range(4)]
    assert reasons == [tw.Reason.NOT_FOUND] * 3 + [tw.Reason.REJECTED]
    assert "Too many wrong codes" in party.turned_away(host, host=guesser).detail
    assert party.enter(host).connected
    party.net.advance(20)
    assert party.enter(host, host=guesser).connected


@pytest.mark.parametrize("limit", ["relay_rate", "total_relay_rate"])
def test_the_relay_keeps_to_its_quota_and_reliable_data_still_arrives(party, limit, caplog):
    node = party.start_node(**{limit: 50 * KIB})
    host, guest = party.gather(2, relay_only=True)
    began, before = party.time(), node.stats.relayed_bytes
    host.send(bytes(200 * KIB))
    assert party.receive(guest, 1, timeout=10) == [bytes(200 * KIB)]
    assert node.stats.relayed_bytes - before <= 50 * KIB * (1 + party.time() - began)
    assert node.stats.relay_drops["quota"] > 0
    assert 1 <= len(caplog.messages) <= 2  # once for each member
    for warning in caplog.messages:
        assert "51,200 bytes a second" in warning
        assert " --" + limit.replace("_", "-") in warning


def test_a_direct_session_costs_the_relay_nothing(party):
    node = party.start_node()
    members = party.gather(3)
    before = node.stats.relayed_datagrams
    party.stream(RELIABLE, members[1], [numbered(number) for number in range(100)])
    assert node.stats.relayed_datagrams == before > 0


def test_a_session_whose_members_are_all_silent_expires(party):
    node = party.start_node(expiry=5)
    members = party.gather(2)
    for member in members:
        party.crash(member)
    party.net.advance(6)
    assert (node.stats.sessions, node.stats.connections) == (0, 0)
    assert party.turned_away(members[0].code).reason is tw.Reason.NOT_FOUND


@pytest.mark.parametrize("stop", ["cleanly", "killed"])
@pytest.mark.parametrize("away", [0, 6])
def test_a_restart_leaves_direct_links_alone_and_the_code_works_again(party, stop, away):
    node = party.start_node()
    members = party.gather(3)
    for member in members:
        party.forget(member)
    node.close() if stop == "cleanly" else party.kill_node(node)
    party.run(away)
    node = party.start_node(party.hosts[node])
    party.until(lambda: node.stats.connections == 3, 3)
    party.run(4)
    assert [party.events(member) for member in members] == [[], [], []]
    assert (node.stats.sessions_restored, node.stats.migrations) == (1, 0)
    party.check_mesh_talks([*members, party.enter(members[0])])


def test_relayed_links_come_back_after_a_restart_with_nothing_lost(party):
    node = party.start_node()
    host, guest = party.gather(2, relay_only=True)
    machine = party.kill_node(node)
    sent = [numbered(number) for number in range(300)]
    party.stream(RELIABLE, guest, sent)
    party.start_node(machine)
    assert party.receive(host, 300, timeout=4) == sent
    party.run(5)
    party.hosted_by(host, [host, guest], timeout=0.1)


@pytest.mark.parametrize("how", ["closes", "is killed"])
def test_a_host_may_go_while_the_rendezvous_is_away(party, how):
    node = party.start_node()
    host, *others = party.gather(3)
    machine = party.kill_node(node)
    if how == "closes":
        host.close()
        party.hosted_by(others[0], others, timeout=1)
    else:
        party.crash(host)
    party.run(5)
    party.start_node(machine)
    party.run(2)
    late = party.enter(host.code)
    party.check_mesh_talks([*others, late])
    party.hosted_by(others[0], [*others, late], timeout=0.1)


@pytest.mark.parametrize("dead_addresses", [0, 20])
def test_players_follow_a_name_that_moves_after_the_node_has_died(
    party, monkeypatch, dead_addresses
):
    node = party.start_node()
    addresses = [node.node]
    monkeypatch.setattr(VirtualHost, "resolve", lambda self, host, port, done: done(addresses))
    party.invite = node.invite.replace(node.node[0], "rendezvous.invalid")
    host = party.found()
    party.kill_node(node)
    addresses += [(f"192.0.2.{number + 1}", 7700) for number in range(dead_addresses)]
    party.net.advance(8)
    moved = party.start_node()
    addresses[:] = [moved.node]
    party.until(lambda: moved.stats.sessions, 6)
    party.check_mesh_talks([host, party.enter(host)])


def test_a_node_with_another_identity_is_not_followed(party):
    node = party.start_node()
    members = party.gather(2)
    party.identity = tw.Identity.generate()
    impostor = party.start_node(party.kill_node(node))
    party.run(8)
    assert impostor.stats.connections == 0
    party.check_mesh_talks(members)


def test_a_code_made_on_one_node_is_joined_through_another(party):
    first, second = two_nodes(party)
    host = party.found(rendezvous=first.invite)
    guest = party.enter(host, rendezvous=second.invite, relay_only=True)
    party.check_mesh_talks([host, guest])
    assert (first.stats.connections, second.stats.connections) == (2, 0)
    assert second.stats.redirects == 1
    assert party.turned_away("ZZZZ-ZZZZ", rendezvous=second.invite).reason is tw.Reason.NOT_FOUND


@pytest.mark.parametrize(("stop", "within"), [("killed", 8), ("cleanly", 2)])
def test_relayed_members_move_to_another_node_when_theirs_goes(party, stop, within):
    first, second = two_nodes(party)
    members = party.gather(3, relay_only=True, host_timeout=3)
    party.kill_node(first) if stop == "killed" else first.close()
    late = party.enter(members[0], rendezvous=second.invite, wait=False)
    members[1].send("across the gap")
    assert party.receive(members[2], 1, timeout=within) == ["across the gap"]
    party.check_mesh_talks([*members, late])
    assert not any(party.events(m, (tw.Disconnected, tw.HostChanged)) for m in members)
    party.crash(members[0])
    party.hosted_by(members[1], [*members[1:], late], timeout=5)


@pytest.mark.once
def test_members_who_fail_over_to_different_nodes_end_up_on_one():
    with Party(tw.Link(latency=0.02, loss=0.05), frame=0.05) as party:
        registry = MemoryRegistry(party.time)
        first, *others = [party.start_node(registry=registry) for _ in range(3)]
        party.run(2)
        members = party.gather(2, relay_only=True)
        for member, node in zip(members, others, strict=True):
            party.cut(member, node, tw.Link(latency=0.3))
        party.kill_node(first)
        party.check_mesh_talks(members)
        party.run(1)
        assert sorted(node.stats.connections for node in others) == [0, 2]


def test_while_the_registry_is_away_games_go_on_and_new_ones_are_refused(party):
    registry = DistantRegistry(party)
    first, second = two_nodes(party, registry)
    host = party.found(wait=False)
    outcome(party, host)
    guest = party.enter(host, relay_only=True)
    registry.away = True
    for attempt in (
        party.found(wait=False),
        party.enter(host, rendezvous=second.invite, wait=False),
    ):
        refusal = outcome(party, attempt)
        assert refusal.reason is tw.Reason.REJECTED
        check_sentence(refusal.detail)
    party.run(2)
    assert not first.stats.registry_available
    neighbour = party.enter(host)
    host.close()
    party.hosted_by(guest, [guest, neighbour], timeout=1)

    registry.wipe()
    registry.away = False
    party.run(3)
    late = party.enter(guest, rendezvous=second.invite, wait=False)
    party.check_mesh_talks([guest, neighbour, late])
