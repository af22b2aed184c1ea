"""`endpoint.report()`: it names the cause of lag, and gives nothing away."""

import asyncio
import re

import tickwire as tw
import tickwire.aio
from support import World

GAME = tw.Schema("caves", version=3)


def row(report, who):
    """The figures of one peer, by their heading."""
    heading, *rows = (re.split(r" {2,}", line) for line in report.split("\n\n")[1].splitlines())
    return next(dict(zip(heading, cells, strict=True)) for cells in rows if cells[0] == who)


def findings(endpoint):
    return endpoint.report().split("\n\n")[-2]


def percent(cell):
    return float(cell.removesuffix("%"))


def play(world, server, seconds, size=200):
    """State goes down and inputs go up, 30 times a second."""
    world.frame = 1 / 30

    def frame():
        server.send_unreliable_sequenced(bytes(size))
        for client in world.polled:
            if client is not server and client.connected:
                client.send_unreliable(b"input")

    world.run(seconds, frame)


def test_it_has_the_versions_and_each_peers_route_and_figures(world):
    server = world.listen(schema=GAME, config=tw.Config(silence_timeout=60))
    world.add(server.connect_local())
    near, far = (world.net.host(link=tw.Link(latency=delay)) for delay in (0.01, 0.04))
    _, client, _ = world.join(server, schema=GAME, host=near)
    world.join(server, schema=GAME, host=far)
    play(world, server, 5)

    report = server.report()
    assert re.match(rf"tickwire {tw.__version__}, (compiled|interpreted) build, CPython 3", report)
    assert "Game: caves, version 3" in report
    assert "Settings: silence_timeout=60" in report
    assert row(report, "Peer 1")["Route"] == "local"
    for who, milliseconds in (("Peer 2", 20), ("Peer 3", 80)):
        figures = row(report, who)
        assert figures["Route"] == f"direct {world.transport}/{client.server.via}"
        assert figures["Round trip"] == f"{server.peers[int(who[-1]) - 1].stats.rtt * 1000:.0f} ms"
        assert milliseconds <= int(figures["Best"].removesuffix(" ms")) <= milliseconds + 25
        assert figures["Loss out"] == figures["Loss in"] == "0.0%"
        assert 6 < float(figures["Sending"].removesuffix(" kB/s")) < 9
    assert "Peer 3: Connected" in report


def test_a_healthy_game_has_no_findings_and_no_troubles_in_its_history(world):
    world.net.link = tw.Link(latency=0.02, jitter=0.01, loss=0.002)
    server, client, _ = world.pair()
    play(world, server, 20)
    for endpoint in (server, client):
        assert findings(endpoint) == "Nothing looks wrong with the network now."
        assert len(endpoint.report().split("\n\n")[-1].splitlines()) == 2  # with "Connected"


def test_it_tells_which_player_loses_packets_and_in_which_direction(world):
    server, _, _ = world.pair()
    _, unlucky, _ = world.join(server)
    world.hosts[unlucky].downlink = tw.Link(loss=0.2)
    play(world, server, 12)

    seen_there, seen_here = row(server.report(), "Peer 2"), row(unlucky.report(), "The server")
    assert 12 < percent(seen_there["Loss out"]) < 28
    assert 12 < percent(seen_here["Loss in"]) < 28
    assert percent(seen_there["Loss in"]) == 0
    assert "Peer 2: Packets are being lost" in findings(server)
    assert "Peer 1" not in findings(server)

    world.hosts[unlucky].downlink = None
    play(world, server, 25)
    assert "Nothing looks wrong" in findings(unlucky)
    assert 12 < int(re.search(r"has ended. At its worst it was (\d+)%", unlucky.report())[1]) < 35


def test_it_tells_a_host_that_sends_more_than_its_line_carries(world):
    server = world.listen(host=world.net.host(uplink=tw.Link(latency=0.02, bandwidth=60_000)))
    for _ in range(3):
        world.join(server)
    play(world, server, 6, size=1000)
    rates = re.findall(r"more to send than the line can take, at about (\S+) kB", findings(server))
    assert len(rates) == 3
    assert 40 < sum(map(float, rates)) < 62

    play(world, server, 8, size=100)
    assert "Nothing looks wrong" in findings(server)


def test_it_tells_a_round_trip_that_has_swollen_from_one_that_is_always_long(world):
    server, client, _ = world.pair()
    _, distant, _ = world.join(server, host=world.net.host(link=tw.Link(latency=0.1)))
    play(world, server, 1)
    world.hosts[client].uplink = tw.Link(latency=0.3)
    play(world, server, 4)
    assert re.search(r"The round trip is \d{3} ms, up from \d\d? ms", findings(client))
    assert "never under" not in findings(client)
    assert re.search(r"never under 2\d\d ms: the other end is far away", findings(distant))
    assert "up from" not in findings(distant)


def test_it_tells_a_slow_frame_from_a_slow_network(world):
    server, client, _ = world.pair()
    with world.unpolled(client):
        play(world, server, 1.5)
    world.step()
    assert re.search(r"The game was slow to poll: messages waited 1\.[45] s", client.report())
    assert "slow to poll" not in server.report()


def test_a_game_without_the_service_thread_is_told_that_it_did_not_run(world):
    server, client, _ = world.pair(client_config=tw.Config(background=False))
    with world.unpolled(client):
        play(world, server, 4)
    world.step()
    assert "The program did not run for at least" in client.report()


def test_it_names_silence_and_the_games_own_simulated_link(world):
    server, client, _ = world.pair(client_config=tw.Config(simulate=tw.Link(latency=0.01)))
    world.crash(server)
    world.run(5)
    assert "The server: Nothing has been heard for 5." in findings(client)
    assert "Config.simulate is on" in findings(client)


def test_after_the_end_it_still_says_why_however_long_the_player_waits(world):
    server, client, _ = world.pair()
    world.crash(server)
    world.expect(client, tw.Disconnected)
    world.wait(3600)
    assert "This end: client, closed" in client.report()
    assert re.search(r"60:0\d\.\d  The server: Ended after .* with TIMEOUT", client.report())


def test_it_says_why_connecting_failed():
    with World() as world:
        client = world.connect("10.9.9.9:7777", trust=world.listen().fingerprint, wait=False)
        world.expect(client, tw.ConnectFailed)
        assert "Connecting failed, with UNREACHABLE." in client.report()


def test_old_events_drop_out():
    with World(frame=0.2) as world:
        server, _, peer = world.pair()
        server.kick(peer)
        world.run(1)
        assert "KICKED" in server.report()
        world.wait(601)
        assert server.report().endswith("No recent events.\n")


def test_it_gives_nothing_away(log):
    def authenticate(attempt):
        if attempt.login["name"] == "Crasher":
            raise KeyError(attempt.login)
        if attempt.login["name"] != "Wanderer":
            raise tw.Reject(f"There is no {attempt.login['name']}.")
        return attempt.login

    with World(link=tw.Link(latency=0.01)) as world:
        net = world.net
        rendezvous = net.rendezvous(web=True)
        server = world.listen(
            host=net.host("198.51.100.7"),
            rendezvous=rendezvous,
            authenticate=authenticate,
            hold_seats=30,
        )
        login = {"name": "Wanderer", "password": "hunter2"}
        by_code = {"target": server.code, "rendezvous": rendezvous}
        clients = [
            world.connect(server, host=net.host("203.0.113.9"), login=login),
            world.connect(host=net.host("203.0.113.10", udp=False), login=login, **by_code),
        ]
        for name in ("Intruder", "Crasher"):
            clients.append(world.connect(server, login={"name": name}, wait=False))
        world.run(2, lambda: server.send_reliable("the treasure is under the oak"))
        tickets = [client.ticket for client in clients[:2]]
        assert row(clients[1].report(), "The server")["Route"] == "relay rudp/websocket"
        assert "It uses WebSocket" in findings(clients[1])
        reports = [endpoint.report() for endpoint in (server, *clients)]
        server.kick(server.peers[0], "Wanderer found the treasure.")
        world.run(1)
        reports += [endpoint.report() for endpoint in (server, *clients)]

    text = "".join(reports)
    secrets = [server.code, server.fingerprint, rendezvous.partition("#")[2], *tickets, "hunter2"]
    for secret in [*secrets, "Wanderer", "Intruder", "Crasher", "treasure"]:
        assert secret not in text
    assert "KICKED" in text
    assert "REJECTED" in text
    for secret in secrets:
        assert not log(secret)
    after_versions = [line for each in reports for line in each.splitlines()[2:]]
    assert not re.findall(r"\d+\.\d+\.\d+\.\d+", "\n".join(after_versions + log()))


def test_an_ipv6_address_is_cut_short_too():
    with World() as world:
        server = world.listen(host=world.net.host("2001:db8:aaaa::1"))
        world.join(
            server, server.invite("2001:db8:aaaa::1"), host=world.net.host("2001:db8:bbbb::2")
        )
        assert "UDP (2001:db8:x:x)" in server.report()
        assert "bbbb" not in server.report()


def test_a_sessions_report_has_every_other_member_and_the_rendezvous():
    with World(link=tw.Link(latency=0.01)) as world:
        options = {"rendezvous": world.net.rendezvous()}
        host = world.add(tw.host_session(network=world.net.host(), **options))
        direct, hidden = (
            world.add(
                tw.join_session(host.code, network=world.net.host(), relay_only=each, **options)
            )
            for each in (False, True)
        )
        world.run(3)
        report = host.report()
        assert row(report, f"Peer {direct.id}")["Route"] == "direct rudp/udp"
        assert row(report, f"Peer {hidden.id}")["Route"] == "relay rudp/udp"
        assert row(report, "The rendezvous")["Round trip"] == "20 ms"
        assert len(report.split("\n\n")[1].splitlines()) == 4
        assert host.code not in report


def test_asyncio_endpoints_have_it_too():
    async def main():
        async with (
            tw.aio.listen("127.0.0.1:0") as server,
            tw.aio.connect(server.invite()) as client,
        ):
            return server.report(), client.report()

    of_server, of_client = asyncio.run(main())
    assert "Peer 1: Connected through UDP (loopback)." in of_server
    assert row(of_client, "The server")["Route"] == "direct rudp/udp"
