"""The service thread keeps connections going while the game is not polling."""

import pytest

import tickwire as tw
from support import KIB, Loopback, noise


def test_the_service_thread_sends_and_acknowledges_for_a_game_that_is_not_polling(loopback):
    server, client, _ = loopback.pair()
    with loopback.unpolled(server, client):
        client.send_reliable(noise(100 * KIB))
        loopback.until(lambda: client.server.queued("reliable") == 0)
    assert loopback.receive(server, 1) == [noise(100 * KIB)]


def test_the_service_thread_sends_within_about_ten_milliseconds(world):
    server, client, _ = world.pair()
    world.frame = 0.001
    with world.unpolled(client):
        world.run(0.5)
        client.send_unreliable("queued")
        assert world.receive(server, 1, timeout=0.01 + 0.02) == ["queued"]


def test_without_the_service_thread_nothing_leaves_before_flush(world):
    server, client, _ = world.pair(config=tw.Config(background=False))
    with world.unpolled(client):
        client.send_reliable("queued")
        world.run(0.5)
        assert world.messages(server) == []
        client.flush()
        assert world.receive(server, 1, timeout=0.1) == ["queued"]


def test_one_service_thread_runs_only_while_an_endpoint_wants_it(spawn):
    child = spawn("""
        import threading
        import tickwire as tw

        def service():
            return [t for t in threading.enumerate() if t.name == "tickwire-service"]

        with tw.listen("127.0.0.1:0", config=tw.Config(background=False)):
            print(threading.active_count())
        with tw.listen("127.0.0.1:0") as server, tw.connect(server.invite()):
            threads = service()
            print([thread.daemon for thread in threads])
        threads[0].join(20)
        print(service())
    """)
    assert child.stdout.read().split() == ["1", "[True]", "[]"]


def test_a_game_that_stops_polling_for_three_timeouts_stays_connected(world, direction):
    pair = world.pair(config=tw.Config(silence_timeout=3, retry=tw.RetryPolicy(0.3, 1.0, 2)))
    active, paused = pair.ends(direction)
    with world.unpolled(paused):
        active.send_reliable(b"while you were away")
        world.run(9)
    assert world.receive(paused, 1) == [b"while you were away"]
    assert world.kinds(active) == [tw.Connected]
    assert world.kinds(paused) == [tw.Connected, tw.Received]
    world.check_talks(pair)


def test_a_dead_peer_times_out_while_the_game_is_not_polling(world, direction):
    paused, victim = world.pair(config=tw.Config(silence_timeout=3)).ends(direction)
    with world.unpolled(paused):
        world.crash(victim)
        world.run(9)
    assert world.expect(paused, tw.Disconnected, timeout=0.05).reason is tw.Reason.TIMEOUT


STALLER = """
    import sys, time
    import tickwire as tw

    invite, stall = sys.argv[1:]
    server = tw.listen("127.0.0.1:0")
    clients = [tw.connect(invite, transport=name) for name in ("rudp", "quic")]
    print(server.invite())
    while len(server.peers) < 2:
        server.poll(1)
    end = time.monotonic() + 4.5
    while time.monotonic() < end:
        if stall == "asleep":
            time.sleep(0.5)
    for endpoint in (server, *clients):
        endpoint.poll()
        endpoint.send_reliable("back")
    sys.stdin.readline()
"""


@pytest.mark.slow
@pytest.mark.parametrize("stall", ["asleep", "computing"])
def test_the_service_thread_carries_a_stalled_process(spawn, stall):
    """The other process is a server and a client, on both transports, all stalled at once."""
    config = tw.Config(silence_timeout=1.5, interrupt_after=1)
    with Loopback(frame=0.02) as loop:
        server = loop.listen(config=config)
        invite = spawn(STALLER, server.invite(), stall).stdout.readline().strip()
        clients = [loop.connect(invite, transport=name, config=config) for name in ("rudp", "quic")]
        assert loop.receive(server, 2) == ["back"] * 2
        for client in clients:
            assert loop.receive(client, 1) == ["back"]
        for endpoint in (server, *clients):
            assert not loop.events(endpoint, tw.Disconnected)
