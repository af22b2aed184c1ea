"""Players whose UDP is blocked, from the start or in mid-game, on the simulated network."""

import pytest
from tunnel_support import Chatter

import tickwire as tw
from support import MIB, World, check_sentence, noise
from tickwire._api.setup import runtime_of

ROUND_TRIP = 0.08


@pytest.fixture
def world():
    with World("rudp", tw.Link(latency=ROUND_TRIP / 2), frame=0.02) as world:
        yield world


@pytest.fixture
def server(world):
    return world.listen(web=True)


@pytest.mark.parametrize("nat", [None, "symmetric"])
def test_a_player_without_udp_joins_within_half_a_second_and_four_round_trips(world, server, nat):
    client = world.connect(server, host=world.net.host(nat=nat, udp=False))
    assert world.time() <= 0.5 + 4 * ROUND_TRIP + 0.01
    peer = world.expect(server, tw.Connected).peer
    assert (client.server.via, peer.via, peer.transport) == ("websocket", "websocket", "rudp")
    assert peer.address[0] == world.hosts[client].ip


def test_where_udp_works_it_is_used_without_delay(world, server):
    client = world.connect(server)
    assert world.time() <= 2 * ROUND_TRIP + 0.01
    world.run(5)
    assert [client.server.via, server.peers[0].via] == ["udp", "udp"]
    assert server.connect_local().server.via == "local"
    assert world.connect(server, transport="quic").server.via == "udp"


def test_via_websocket_stays_on_it_and_needs_no_offer(world, server):
    pair = world.join(server, server.invite(web=False), via="websocket")
    world.run(6)
    assert [pair.client.server.via, pair.peer.via] == ["websocket", "websocket"]
    world.check_talks(pair)


@pytest.mark.parametrize("way", ["via", "old invite", "quic"])
def test_a_client_that_may_not_tunnel_does_not(world, server, way):
    options = {"via": {"via": "udp"}, "quic": {"transport": "quic"}}.get(way, {})
    invite = server.invite(web=way != "old invite")
    error = world.refusal(invite, host=world.net.host(udp=False), **options)
    assert error.reason is tw.Reason.UNREACHABLE


def test_a_failure_on_both_paths_logs_why_the_websocket_failed(world, caplog):
    caplog.set_level("INFO", "tickwire")
    invite = world.listen().invite().replace("#", "?web#")
    error = world.refusal(invite, host=world.net.host(udp=False))
    assert error.reason is tw.Reason.UNREACHABLE
    assert "did not answer" in error.detail
    assert caplog.text.count("could not be opened. Cause: the connection was refused.") == 1
    check_sentence(error.detail)


def test_the_url_is_used_when_only_it_can_be_found(world):
    host = world.net.host()
    server = world.listen(host=host, web=tw.Web(url=f"ws://{host.ip}:8080/game", bind=":8080"))
    assert world.connect(server.invite("nowhere.example")).server.via == "websocket"


def test_a_name_that_neither_path_can_find_fails_quickly(world, server):
    error = world.refusal(server.invite("nowhere.example"))
    assert "not found" in error.detail
    assert world.time() < 1


@pytest.mark.parametrize("look_up_time", [0, 2.2])
@pytest.mark.parametrize("by_code", [False, True])
def test_a_missing_name_and_a_refused_tunnel_fail_at_once(
    world, monkeypatch, by_code, look_up_time
):
    def resolve(name, port, done):
        answers.append(done)

    host, answers = world.net.host(), []
    monkeypatch.setattr(runtime_of(host, None), "resolve", resolve)
    server = world.listen()
    invite = server.invite("nowhere.example").replace("#", f"?web=ws://{world.hosts[server].ip}/#")
    options = {"rendezvous": invite} if by_code else {}
    client = world.connect("ABCD-EFGH" if by_code else invite, host=host, wait=False, **options)
    world.run(look_up_time + 0.1)
    answers[0]([])
    failure = world.expect(client, tw.ConnectFailed, 0.1 if look_up_time else 0.7)
    assert failure.reason is tw.Reason.UNREACHABLE
    assert "nowhere.example was not found" in failure.detail


def test_a_false_server_is_refused_through_a_tunnel_too(world, server):
    invite = server.invite().replace(server.fingerprint, tw.Identity.generate().fingerprint)
    assert world.refusal(invite, via="websocket").reason is tw.Reason.UNTRUSTED


def test_a_connection_leaves_udp_and_returns_and_loses_nothing(world, server):
    world.net.link = tw.Link(latency=ROUND_TRIP / 2, loss=0.02)
    pair = world.join(server)
    chatter, host = Chatter(world, pair), world.hosts[pair.client]
    world.run(1, chatter)
    host.udp = False
    chatter.until_via("websocket", 3.5)
    world.run(2, chatter)
    host.udp = True
    chatter.until_via("udp", 7)
    world.run(1, chatter)
    chatter.check_all_arrived()


def test_an_idle_connection_moves_too_and_its_tunnel_stays_open(world, server):
    pair = world.join(server)
    world.hosts[pair.client].udp = False
    world.until(lambda: pair.peer.via == "websocket", 3)
    address = pair.peer.address
    world.net.advance(60)
    assert pair.peer.address == address
    world.check_talks(pair)


def test_heavy_loss_and_short_outages_are_no_reason_to_move(world, server):
    pair = world.join(server)
    world.net.link = tw.Link(latency=ROUND_TRIP / 2, loss=0.2)
    for _ in range(10):
        with world.blackout():
            world.net.advance(0.5)
        for _ in range(30):
            world.net.advance(0.2)
            assert pair.client.server.via == "udp"


def test_a_firewall_that_drops_a_flow_once_it_is_busy_causes_ever_fewer_returns(world, server):
    pair = world.join(server)
    host, returns = world.hosts[pair.client], 0
    while world.time() < 120:
        host.udp = False
        while pair.client.server.via == "udp":
            world.net.advance(0.5)
        host.udp = True
        while pair.client.server.via != "udp" and world.time() < 120:
            world.net.advance(0.5)
        returns += 1
    assert 4 <= returns <= 6  # after 3, 6, 12, 24 and 48 answers
    world.check_talks(pair)


@pytest.mark.parametrize("trouble", ["a new address", "an outage"])
def test_a_tunnel_that_breaks_is_redialled(world, server, trouble):
    pair = world.join(server, host=world.net.host(udp=False))
    chatter, host, address = Chatter(world, pair), world.hosts[pair.client], pair.peer.address
    world.run(0.5, chatter)
    if trouble == "a new address":
        host.ip = "10.9.9.9"
    else:
        host.online = False
        world.run(10, chatter)
        host.online = True
    world.until(lambda: chatter() or pair.peer.address != address, 4.5)
    chatter.check_all_arrived()
    assert pair.peer.via == "websocket"


def test_a_restarted_server_resets_a_tunnelled_client(world):
    host, identity = world.net.host(), tw.Identity.generate()
    server = world.listen(host=host, identity=identity, web=True)
    pair = world.join(server, via="websocket")
    world.crash(server)
    ip, host.ip = host.ip, "10.9.9.9"  # its TCP would otherwise deliver the goodbye after all
    world.listen(host=world.net.host(ip), identity=identity, web=True)
    assert world.expect(pair.client, tw.Disconnected, 6).reason is tw.Reason.RESET


def test_a_large_transfer_survives_a_move(world, server):
    world.net.link = tw.Link(latency=0.01, bandwidth=1_000_000)
    pair, blob = world.join(server), noise(MIB)
    pair.peer.send_reliable(blob)
    world.run(0.3)
    world.hosts[pair.client].udp = False
    assert world.receive(pair.client, 1, 6) == [blob]
    assert pair.peer.via == "websocket"


def test_a_simulated_link_applies_to_a_tunnel(world, server):
    config = tw.Config(simulate=tw.Link(latency=0.1))
    pair = world.join(server, via="websocket", config=config)
    world.run(8, pair.client.flush)
    assert pair.peer.stats.rtt > ROUND_TRIP + 0.19


@pytest.mark.slow
@pytest.mark.once
@pytest.mark.parametrize(
    ("link", "most"),
    [
        (tw.Link(latency=0.025, jitter=0.005, loss=0.01), 0.2),
        (tw.Link(latency=0.025, bandwidth=12_000), 1.5),  # its own queue holds 2 s
    ],
    ids=["lossy", "too narrow for all of it"],
)
def test_several_players_keep_fresh_state_through_tunnels_for_minutes(link, most):
    with World("rudp", frame=1 / 30) as world:
        server = world.listen(web=True)
        hosts = [world.net.host(link=link, udp=False) for _ in range(3)]
        clients = [world.join(server, host=host).client for host in hosts]
        ages = []
        while world.time() < 120:
            for key in range(4):
                server.send_unreliable_sequenced([world.time(), bytes(150)], key=key)
            server.poll()
            world.wait(world.frame)
            for client in clients:
                client.send_unreliable(bytes(20))
                events = client.poll()
                assert all(isinstance(event, tw.Received) for event in events)
                ages += [world.time() - event.message[0] for event in events]
        ages = sorted(ages[len(ages) // 10 :])
        assert len(ages) > 3 * 100 * 30
        assert ages[len(ages) * 99 // 100] < most
