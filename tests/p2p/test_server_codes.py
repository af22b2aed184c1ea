"""A server that players join by its code, through a rendezvous."""

import asyncio
import itertools

import pytest
from p2p_support import NATS, Party, documented_route

import tickwire as tw
from support import KIB, RELIABLE, check_sentence, noise, numbered
from tickwire import aio
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.p2p.rendezvous._node import Rendezvous
from tickwire.p2p.rendezvous._registry import MemoryRegistry


def refusal(call, *arguments, **options):
    with pytest.raises(tw.ConnectError) as caught:
        call(*arguments, **options)
    check_sentence(caught.value.detail)
    return caught.value


def go_direct(party, pair):
    party.until(lambda: pair.peer.route == pair.client.server.route == "direct", 4)


def test_a_host_who_plays_is_joined_by_its_code_and_the_route_goes_direct(party):
    attempts = []
    server = party.serve(authenticate=lambda attempt: attempts.append(attempt) or attempt.login)
    me = party.add(server.connect_local(login="host"))
    party.expect(me, tw.Connected)
    pair = party.visit(server, typed=f" {server.code.lower().replace('-', ' ')} ", login="guest")
    assert pair.peer.route == pair.client.server.route == "relay"
    go_direct(party, pair)
    party.check_talks(pair)
    assert [peer.user for peer in server.peers] == ["host", "guest"]
    assert party.events(server, tw.SessionStarted) == [tw.SessionStarted(server.code)]
    assert party.routes(server) == party.routes(pair.client) == ["direct"]
    assert pair.peer.address[0] == party.hosts[pair.client].ip
    assert [attempt.relayed for attempt in attempts] == [False, True]


@pytest.mark.once
@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 10), marks=pytest.mark.slow)])
@pytest.mark.parametrize(("one", "other"), list(itertools.product(NATS, NATS)))
def test_each_pairing_takes_the_route_in_the_docs(one, other, seeds):
    route = documented_route(one, other)
    for seed in seeds:
        with Party(tw.Link(latency=0.03, jitter=0.01, loss=0.1), seed=seed, frame=0.1) as party:
            pair = party.visit(party.serve(nat=one), nat=other)
            party.run(4) if route == "relay" else go_direct(party, pair)
            party.check_talks(pair)
            moves = [] if route == "relay" else ["direct"]
            assert [party.routes(end) for end in pair[:2]] == [moves] * 2, seed


def test_the_invite_goes_on_working(world):
    invite = world.net.rendezvous()
    server = world.listen(rendezvous=invite)
    by_invite = world.join(server, rendezvous=invite)
    by_code = world.join(server, server.code, rendezvous=invite)
    for pair in (by_invite, by_code):
        world.check_talks(pair)
    assert (by_invite.peer.transport, by_invite.peer.route) == (world.transport, "direct")
    assert by_code.peer.transport == "rudp"
    assert world.listen().code is None


@pytest.mark.parametrize("shy", ["server", "client"])
def test_relay_only_shows_no_address_and_outlasts_a_guests_limits(party, shy):
    node, sent = party.start_node(), []
    server = party.serve(nat="full-cone", relay_only=shy == "server")
    pair = party.visit(server, nat="full-cone", relay_only=shy == "client")
    for end in pair[:2]:
        end._core.endpoint.intercept_datagrams(lambda data, to: bool(sent.append((len(data), to))))
    party.net.advance(35)
    pair.peer.send(noise(400 * KIB))
    assert party.receive(pair.client, 1, timeout=3) == [noise(400 * KIB)]
    assert {to[:2] for _, to in sent} == {node.node}
    assert max(size for size, _ in sent) <= tw.Config().packet_budget - 16
    assert node.stats.joins == 1


def test_a_path_that_breaks_falls_back_and_a_player_who_moves_is_found(party):
    pair = party.visit(party.serve())
    go_direct(party, pair)
    party.cut(pair.server, pair.client)
    sent = [numbered(number) for number in range(300)]
    party.stream(RELIABLE, pair.client, sent[:150])
    assert pair.peer.route == "relay"
    party.cut(pair.server, pair.client, None)
    party.hosts[pair.client].ip = "10.9.9.9"
    party.stream(RELIABLE, pair.client, sent[150:])
    party.until(lambda: pair.peer.address[0] == "10.9.9.9", 10)
    assert party.receive(pair.server, 300) == sent


def test_the_hosts_outage_loses_nothing(party):
    server = party.serve()
    pairs = [party.visit(server), party.visit(server, relay_only=True)]
    go_direct(party, pairs[0])
    party.hosts[server].online = False
    server.send("during")
    party.net.advance(8)
    party.hosts[server].online = True
    for pair in pairs:
        assert party.receive(pair.client, 1, timeout=6) == ["during"]
    party.check_talks(party.visit(server))
    assert not party.events(server, tw.Disconnected)


@pytest.mark.parametrize("nodes", [1, 2])
def test_the_code_and_the_connections_outlive_a_node(party, nodes):
    registry = MemoryRegistry(party.time)
    first, *others = [party.start_node(registry=registry, guesses=1) for _ in range(nodes)]
    party.run(1.1)
    server = party.serve()
    direct = party.visit(server, rendezvous=(others or [first])[0].invite)
    relayed = party.visit(server, relay_only=True)
    go_direct(party, direct)
    machine = party.kill_node(first)
    server.send("across the gap")
    party.receive(direct.client, 1, timeout=0.2)
    party.run(3)
    node = others[0] if others else party.start_node(machine, guesses=1)
    assert party.receive(relayed.client, 1, timeout=6) == ["across the gap"]
    party.net.advance(35)
    for pair in (direct, relayed, party.visit(server, rendezvous=node.invite)):
        party.check_talks(pair)
    assert party.routes(direct.client) == ["direct"]
    assert (node.stats.sessions_restored, node.stats.refusals["not_found"]) == (1, 0)


@pytest.mark.slow
@pytest.mark.once
def test_an_evening_of_outages_and_restarts_loses_nothing():
    with Party(tw.Link(latency=0.03, jitter=0.01, loss=0.05), frame=0.25) as party:
        node = party.start_node()
        server = party.serve()
        server.advertise("All evening", public=True)
        players = [party.add(server.connect_local())]
        players += [party.visit(server, nat=nat).client for nat in NATS]
        sent = []

        def play():
            sent.append(len(sent))
            for end in (server, *players):
                end.send(sent[-1])

        for turn in range(2):
            party.run(15, play)
            machine = party.kill_node(node)
            party.run(2, play)
            node = party.start_node(machine)
            party.run(15, play)
            party.hosts[server].online = False
            party.run(6, play)
            party.hosts[server].online = True
            party.run(10, play)
            party.hosts[server].ip = f"10.9.9.{turn + 1}"
        party.run(15, play)
        for player in players:
            assert party.receive(player, len(sent)) == sent
        assert sorted(party.receive(server, 5 * len(sent))) == sorted(5 * sent)
        assert [peer.route for peer in server.peers] == ["direct"] * 4 + ["relay"]
        with tw.discover(rendezvous=party.invite, network=party.net.host()) as discovery:
            assert [(each.code, each.players) for each in discovery.poll(3)] == [(server.code, 5)]


def test_closing_delivers_through_the_relay_and_ends_the_code(party):
    node = party.start_node(relay_rate=64 * KIB)
    server = party.serve()
    pair, leaver = party.visit(server, relay_only=True), party.visit(server, relay_only=True)
    leaver.client.send("last words")
    assert leaver.client.close()
    assert party.receive(server, 1) == ["last words"]
    server.send(noise(300 * KIB))
    assert server.close("Good night.", linger=20)
    assert party.expect(pair.client, tw.Disconnected).detail == "Good night."
    assert party.messages(pair.client) == [noise(300 * KIB)]
    assert refusal(party.visit, server).reason is tw.Reason.NOT_FOUND
    party.run(1)
    assert (node.stats.sessions, node.stats.connections) == (0, 0)


def test_only_joins_by_code_count_against_the_member_limit(party):
    party.start_node(max_members=2)
    server = party.serve(host=party.net.host(), max_peers=100)
    party.add(server.connect_local())
    party.join(server)
    first, _ = party.visit(server), party.visit(server)
    full = refusal(party.visit, server)
    assert (full.reason, "at most 2" in full.detail) == (tw.Reason.FULL, True)
    party.join(server)
    server.kick(first.peer)
    party.check_talks(party.visit(server))


def test_a_server_refuses_by_code_as_it_does_by_invite(party):
    def authenticate(attempt):
        raise tw.Reject("Not you, please.", 7)

    server = party.serve(authenticate=authenticate)
    assert refusal(party.visit, server).code == 7
    assert refusal(party.visit, server, tw.Schema("other")).reason is tw.Reason.SCHEMA_MISMATCH
    party.crash(server)
    assert refusal(party.visit, server).reason is tw.Reason.TIMEOUT


def test_trust_pins_the_server(party):
    server = party.serve()
    party.visit(server, trust=server.fingerprint)
    stranger = tw.Identity.generate().fingerprint
    assert refusal(party.visit, server, trust=stranger).reason is tw.Reason.UNTRUSTED


def test_a_code_of_the_other_kind_says_so(party):
    server, session = party.serve(), party.found()
    assert "a server's code" in party.turned_away(server.code).detail
    assert "a session's code" in refusal(party.visit, session).detail


def test_without_waiting_the_outcome_is_an_event(party):
    node = party.start_node()
    server = party.serve(wait=False)
    assert server.code is None
    assert party.expect(server, tw.SessionStarted).code == server.code
    party.kill_node(node)
    assert refusal(party.serve).reason is tw.Reason.UNREACHABLE
    assert "online service" in refusal(party.visit, server).detail
    codeless = party.serve(host=party.net.host(), wait=False)
    assert party.expect(codeless, tw.ConnectFailed).reason is tw.Reason.UNREACHABLE
    party.check_talks(party.join(codeless))
    assert codeless.code is None


def test_arguments_that_cannot_work_say_why(party):
    server = party.serve()
    for words, call in {
        "needs a relay": lambda: party.listen(relay_only=True),
        "use RUDP": lambda: party.serve(transports=["quic"]),
        "whole invite": lambda: party.serve(rendezvous="example.invalid:7700"),
        "Pass rendezvous=": lambda: party.connect(server.code),
        "instead of 8": lambda: party.visit(server, typed="K7QM"),
        "needs a code": lambda: party.visit(server, typed=server.invite(), relay_only=True),
    }.items():
        with pytest.raises(tw.ConfigError, match=words):
            call()


def test_under_asyncio_on_real_sockets():
    async def play(invite):
        async with (
            asyncio.timeout(20),
            aio.listen("127.0.0.1:0", rendezvous=invite) as server,
            aio.connect(server.code, rendezvous=invite) as client,
        ):
            async for event in client:
                if isinstance(event, tw.RouteChanged):
                    client.send(event.route)
                    break
            async for event in server:
                if isinstance(event, tw.Received):
                    return event.message
        return None

    node = Rendezvous(BLOCKING_RUNTIME, "127.0.0.1:0")
    try:
        assert asyncio.run(play(node.invite)) == "direct"
    finally:
        node.close()
