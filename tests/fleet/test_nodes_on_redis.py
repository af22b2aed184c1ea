"""Real rendezvous processes that share a real Redis, while one or the other fails."""

import itertools
import os

import pytest
from fleet_processes import QUOTED_PASSWORD, wait_for

import tickwire as tw
from support import check_sentence

pytestmark = [pytest.mark.once, pytest.mark.system]


@pytest.fixture
def nodes(redis_server, cluster):
    return cluster.start_nodes(2, "--redis", redis_server.url)


class Chatter:
    """Each frame, every member sends the others its next number, reliably."""

    def __init__(self, cluster, members):
        self.cluster, self.members, self.sent = cluster, members, 0
        for member in members:
            cluster.forget(member)

    def __call__(self):
        for member in self.members:
            member.send_reliable(self.sent)
        self.sent += 1

    def heard(self, member, sender):
        events = self.cluster.events(member, tw.Received)
        return [event.message for event in events if event.peer.id == sender.id]

    def has_delivered(self, count):
        pairs = itertools.permutations(self.members, 2)
        return all(len(self.heard(*pair)) >= count for pair in pairs)

    def check_nothing_was_lost(self):
        self.cluster.until(lambda: self.has_delivered(self.sent))
        for pair in itertools.permutations(self.members, 2):
            assert self.heard(*pair) == list(range(self.sent))

    def other_events(self):
        return {kind for m in self.members for kind in self.cluster.kinds(m)} - {tw.Received}


def refusal(start, *arguments):
    with pytest.raises(tw.ConnectError) as caught:
        start(*arguments)
    check_sentence(caught.value.detail)
    return caught.value.reason


def test_a_code_made_on_one_node_is_joined_through_any_other(redis_server, cluster):
    first, *others = cluster.start_nodes(3, "--redis", redis_server.url)
    host = cluster.found(first)
    members = [host, *(cluster.enter(host.code, node, relay_only=True) for node in others)]
    cluster.check_mesh_talks(members)
    assert (first["connections"], first["joins_total"]) == (3, 2)
    assert [(node["connections"], node["redirects_total"]) for node in others] == [(0, 1)] * 2
    assert refusal(cluster.enter, "ZZZZ-ZZZZ", others[0]) is tw.Reason.NOT_FOUND

    for member in reversed(members):
        member.close()
    wait_for(lambda: not redis_server.client.keys("*:code:*"))
    assert refusal(cluster.enter, host.code, others[0]) is tw.Reason.NOT_FOUND


def test_a_servers_code_and_listing_work_on_any_node_and_outlive_their_own(cluster, nodes):
    first, second = nodes
    server = cluster.listen(rendezvous=first.invite)
    server.advertise("Caves", public=True)
    with tw.discover(rendezvous=second.invite) as discovery:
        (game,) = discovery.poll(10)
        pair = cluster.join(server, game.code, rendezvous=game.invite, relay_only=True)
        assert second["redirects_total"] == 1
        first.kill()
        cluster.check_talks(pair)
        server.advertise("Moved", public=True)
        cluster.until(lambda: [each.name for each in discovery.poll()] == ["Moved"])
    cluster.check_talks(cluster.join(server, game.code, rendezvous=second.invite))


@pytest.mark.parametrize(("how", "within"), [("kill", 10), ("stop", 3.5)])
def test_when_a_node_goes_direct_links_carry_on_and_relayed_ones_move(cluster, nodes, how, within):
    first, second = nodes
    direct, relayed = cluster.gather(2, first), cluster.gather(3, first, relay_only=True)
    cluster.until(lambda: all(peer.route == "direct" for m in direct for peer in m.peers))
    games = undisturbed, moving = Chatter(cluster, direct), Chatter(cluster, relayed)

    def play():
        for game in games:
            game()

    cluster.run(0.3, play)
    began = cluster.time()
    getattr(first, how)()
    cluster.run(0.3, play)
    sent = moving.sent
    cluster.until(lambda: undisturbed.has_delivered(sent))
    assert how == "stop" or second["sessions"] == 0  # so those came with no node at all
    cluster.until(lambda: play() or moving.has_delivered(sent), within)
    assert cluster.time() - began < within

    for game in games:
        game.check_nothing_was_lost()
    assert undisturbed.other_events() == set()
    assert moving.other_events() <= {tw.Interrupted, tw.Resumed}
    for members in (direct, relayed):
        cluster.check_mesh_talks([*members, cluster.enter(members[0].code, second)])
    assert (second["restored_sessions_total"], second["migrations_total"]) == (2, 0)


@pytest.mark.parametrize(("away", "back"), [("stop", "start"), ("freeze", "thaw")])
def test_without_redis_games_go_on_and_new_ones_are_refused_until_it_is_back(
    redis_server, cluster, nodes, away, back
):
    first, second = nodes
    members = cluster.gather(2, first, relay_only=True)
    code, game = members[0].code, Chatter(cluster, members)
    getattr(redis_server, away)()
    cluster.until(lambda: game() or not any(node["registry_available"] for node in nodes))
    assert refusal(cluster.found, first) is tw.Reason.REJECTED
    assert refusal(cluster.enter, code, second) is tw.Reason.REJECTED
    assert [node["refusals_total/unavailable"] for node in nodes] == [1, 1]
    cluster.run(0.3, game)
    game.check_nothing_was_lost()
    assert game.other_events() == set()
    members.append(cluster.enter(code, first))  # its own node needs nobody's help

    getattr(redis_server, back)()
    wait_for(lambda: redis_server.client.keys(f"*:code:{code}"), 5)
    wait_for(lambda: all(node["registry_available"] for node in nodes))
    cluster.check_mesh_talks([*members, cluster.enter(code, second)])
    assert cluster.enter(cluster.found(second).code, first).connected
    for node in nodes:
        assert (node.said.count("cannot be used"), node.said.count("is back")) == (1, 1)


def test_codes_come_back_when_redis_is_wiped_without_a_break(redis_server, cluster, nodes):
    first, second = nodes
    host = cluster.found(first)
    redis_server.client.flushall()

    def join():
        try:
            return cluster.enter(host.code, second)
        except tw.ConnectError as error:
            assert error.reason is tw.Reason.REJECTED  # try again, and never NOT_FOUND
            cluster.run(0.3)

    cluster.check_mesh_talks([host, cluster.until(join, 6)])


def test_dead_nodes_leave_nothing_in_redis(redis_server, cluster, nodes):
    client, code = redis_server.client, cluster.found(nodes[0]).code
    for node in nodes:
        node.kill()
    wait_for(lambda: client.dbsize() == 1, 6)
    [lease] = client.keys(f"*:code:{code}")
    assert 0 < client.ttl(lease) <= 60


def test_the_url_may_come_from_the_environment(redis_server, cluster):
    arguments = ["--listen", "127.0.0.1:0", "--identity", cluster.identity]
    node = cluster.launch(*arguments, env=os.environ | {"TICKWIRE_REDIS": redis_server.url})
    code = cluster.found(node.wait_until_listening()).code
    assert redis_server.client.keys(f"*:code:{code}")


@pytest.mark.parametrize(
    ("fault", "said"),
    [("wrong password", "password"), ("stopped", "refused"), ("no scripts", "permissions")],
)
def test_a_node_does_not_start_with_a_redis_that_it_cannot_use(redis_server, cluster, fault, said):
    url = redis_server.url
    if fault == "wrong password":
        url = url.replace(QUOTED_PASSWORD, "sesame-seed")
    elif fault == "stopped":
        redis_server.stop()
    else:
        redis_server.client.execute_command("ACL SETUSER default -@scripting")
    node = cluster.launch("--listen", "127.0.0.1:0", "--identity", cluster.identity, "--redis", url)
    assert (node.process.wait(20), node.process.stdout.read()) == (1, "")
    assert node.said.startswith(f"Error: Redis at 127.0.0.1:{redis_server.port} cannot be used: ")
    assert said in node.said


def test_nodes_share_codes_through_a_server_that_enforces_hash_slots(cluster, redis_server):
    redis_server.enforce_hash_slots()
    one, other = cluster.start_nodes(2, "--redis", redis_server.url)
    host = cluster.found(one)
    cluster.check_mesh_talks([host, cluster.enter(host.code, other)])
