"""The `tickwire` logger: what it says, and that outsiders can neither flood nor forge it."""

import logging
from logging import INFO

import pytest

import tickwire as tw
from support import World, noise


def test_a_connections_start_and_end_are_logged_at_both_ends_with_the_reason(world, log):
    server = world.listen(host=world.net.host("198.51.100.7"))
    _, _, peer = world.join(server, host=world.net.host("203.0.113.9"))
    server.kick(peer, "No camping.")
    world.run(1)

    start, end = log("[server:7777]", INFO)
    assert start.startswith("[server:7777] Peer 1: Connected through ")
    assert start.endswith("UDP (203.0.x.x).")
    assert ("QUIC" in start) == (world.transport == "quic")
    assert "with KICKED." in end
    assert end.endswith("No camping.")
    start, end = log("[client:", INFO)
    assert "The server: Connected" in start
    assert "with KICKED." in end


def test_a_lossy_game_whose_host_dies_tells_the_whole_story(world, log):
    server, client, _ = world.pair()
    world.net.link = tw.Link(latency=0.02, loss=0.3)
    world.run(5, lambda: [client.send_reliable(b"step"), server.send_unreliable(b"state")])
    world.crash(server)
    world.expect(client, tw.Disconnected)

    story = "\n".join(log("[client:"))
    steps = ["Connected", "Packets are being lost", "Silent for 2.0 s", "Ended after"]
    assert [story.index(step) for step in steps] == sorted(story.index(step) for step in steps)
    assert "The rate limit is" in story
    assert not log("Packets are being lost", INFO)
    assert not log("The rate limit is", INFO)


def test_an_outage_is_logged_with_its_length(world, log):
    _, client, _ = world.pair()
    world.run(1, lambda: client.send_reliable(b"step"))
    world.hosts[client].online = False
    world.run(5)
    world.hosts[client].online = True
    world.expect(client, tw.Resumed)
    (line,) = log("The server: Heard again after ", INFO)
    assert 5 <= float(line.split()[-2]) < 6


def test_a_refusal_is_logged_at_both_ends(world, log):
    server = world.listen(max_peers=1)
    world.join(server)
    world.refusal(server)
    assert log("was refused, with FULL.", INFO)[0].startswith("[server:7777] A newcomer through")
    assert log("Connecting failed, with FULL.", INFO)[0].startswith("[client:")


def test_a_move_to_another_network_is_logged(world, log):
    server = world.listen()
    _, client, peer = world.join(server, host=world.net.host("203.0.113.9"))
    world.hosts[client].ip = "198.51.100.7"
    client.send_reliable(b"here now")
    world.until(lambda: peer.address[0] == "198.51.100.7")
    assert log("Moved", INFO) == [
        "[server:7777] Peer 1: Moved from UDP (203.0.x.x) to UDP (198.51.x.x)."
    ]


def test_a_join_by_code_logs_the_move_off_the_relay(log):
    with World(link=tw.Link(latency=0.02)) as world:
        rendezvous = world.net.rendezvous()
        server = world.listen(rendezvous=rendezvous, host=world.net.host(nat="restricted"))
        client = world.connect(server.code, rendezvous=rendezvous)
        world.expect(client, tw.RouteChanged)
    assert log("The server: Connected through the relay.", INFO)
    assert log("The server: Moved from the relay to UDP", INFO)
    assert not log(server.code)


def test_a_session_logs_its_new_host(log):
    with World(link=tw.Link(latency=0.02)) as world:
        options = {"rendezvous": world.net.rendezvous()}
        host = world.add(tw.host_session(network=world.net.host(), **options))
        member = world.add(tw.join_session(host.code, network=world.net.host(), **options))
        host.close()
        world.expect(member, tw.HostChanged)
        assert log(f"In the session as peer {member.id}. The host is peer 0.", INFO)
        assert log(f"The host is now peer {member.id}.", INFO)
        assert log("The session ended, with CLOSED.", INFO)


@pytest.mark.parametrize(
    ("link", "decision"),
    [
        (tw.Link(latency=0.02, bandwidth=100_000), "to keep the queue short"),
        (tw.Link(latency=0.02, police=(100_000, 10_000)), "as the path drops what is sent faster"),
    ],
)
def test_congestion_control_says_what_limits_a_download(world, log, link, decision):
    _, client, peer = world.pair()
    world.hosts[client].downlink = link
    peer.send_reliable(noise(700_000))
    world.receive(client, 1)
    rates = [float(line.partition(" is ")[2].split()[0]) for line in log(decision)]
    assert any(70 < rate < 140 for rate in rates), log()


def test_a_quiet_healthy_connection_logs_nothing_more(world, log):
    server, client, _ = world.pair()
    world.frame = 0.1
    world.run(5, lambda: [client.send_reliable(b"step"), server.send_unreliable(b"state")])
    before = log()
    world.run(60, lambda: [client.send_reliable(b"step"), server.send_unreliable(b"state")])
    assert log() == before


def test_the_other_ends_text_cannot_forge_a_line(world, log):
    server, client, _ = world.pair()
    client.close("bye\nINFO [server] Peer 9: Connected\x1b[2J")
    world.expect(server, tw.Disconnected)
    assert len(log("bye")) == 2
    assert all(line.isprintable() for line in log())


def knock(world, server, times, **options):
    for _ in range(times):
        client = tw.connect(server.invite(), network=world.net, wait=False, **options)
        for _ in range(4):
            server.poll(0.001), client.poll()
        client.close(linger=0)


def crash(attempt):
    raise ValueError(attempt.login)


@pytest.mark.parametrize(
    ("listening", "connecting", "sign"),
    [
        ({"authenticate": crash}, {"login": "x"}, "authenticate failed"),
        ({"schema": tw.Schema("caves")}, {}, "its version of the game differs"),
        ({"max_peers": 1}, {}, "with FULL"),
    ],
)
def test_strangers_cannot_flood_the_log_or_hide_a_players_lines(log, listening, connecting, sign):
    with World() as world:
        server = world.listen(**listening)
        if "max_peers" in listening:
            world.join(server)
        knock(world, server, 40, **connecting)
        assert 5 <= sum(sign in line for line in log("[server:")) <= 11
        assert len(log("[server:")) <= 25

        world.run(6)
        knock(world, server, 1, **connecting)
        assert "came too fast to record" in [line for line in log("[server:") if sign in line][-1]
        if "max_peers" in listening:
            server.kick(server.peers[0])
            assert log("[server:7777] Peer 1: Ended")


def test_nor_can_strangers_of_another_version_hide_the_games_own_error(log):
    with World() as world:
        server = world.listen(authenticate=crash)
        knock(world, server, 15, schema=tw.Schema("caves"))
        knock(world, server, 1, login="x")
    assert len(log("authenticate failed", logging.ERROR)) == 1


def test_nor_can_they_by_joining_and_leaving(log):
    with World() as world:
        server = world.listen()
        knock(world, server, 80)
        assert "more about connections came too fast to record" in server.report()
        assert 100 <= len(log("[server:")) <= 100 + world.time() + 1


def test_nor_through_aioquics_own_logger(caplog):
    caplog.set_level(logging.DEBUG)
    with World("quic") as world:
        server = world.listen()
        for _ in range(20):
            world.connect(server).close()
    assert len([each for each in caplog.records if each.name.startswith("quic")]) < 100


def test_a_log_handler_that_raises_is_shown_and_harms_no_connection(world, log, capsys):
    class Broken(logging.Handler):
        def emit(self, record):
            raise RuntimeError("main thread is not in main loop")

    logger, handler = logging.getLogger("tickwire"), Broken()
    logger.addHandler(handler)
    try:
        server, client, _ = world.pair()
        client.send("hello")
        assert world.expect(server, tw.Received).message == "hello"
    finally:
        logger.removeHandler(handler)
    assert "main thread is not in main loop" in capsys.readouterr().err
