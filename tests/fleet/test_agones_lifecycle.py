"""Against the stand-in, in real time. Reports come every 20 ms."""

import asyncio
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import pytest
from agones_stand_in import StandIn

import tickwire as tw
from support import Loopback
from tickwire import aio, fleet

pytestmark = pytest.mark.once
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")

INTERVAL = 0.02
GOODBYE = "The server is shutting down."


@pytest.fixture
def game():
    with Loopback() as loop:
        loop.patience = 10
        yield loop


def attach(server, **options):
    return fleet.Agones(server, interval=INTERVAL, **options)


def wait_for(done):
    """Waits without polling anything."""
    end = time.monotonic() + 10
    while not done():
        assert time.monotonic() < end
        time.sleep(0.002)


def health_stops(sidecar):
    """Blocks until ten intervals have passed with no health."""
    for _ in range(10):
        before = sidecar.health
        time.sleep(10 * INTERVAL)
        if sidecar.health == before:
            return True
    return False


def health_goes_on(sidecar):
    target = sidecar.health + 4
    return lambda: sidecar.health >= target


def test_a_server_reports_its_whole_life(game, sidecar):
    server = game.listen()
    with attach(server):
        game.until(lambda: sidecar.state == "Ready")
        assert sidecar.annotations == {"agones.dev/sdk-fingerprint": server.fingerprint}
        assert sidecar.labels == {"agones.dev/sdk-accepting": "true"}
        pairs = [game.join(server), game.join(server, transport="quic")]
        game.until(lambda: sidecar.players == 2)
        pairs[0].client.close(wait=False)
        game.until(lambda: sidecar.players == 1)
        game.until(health_goes_on(sidecar))
    assert game.expect(pairs[1].client, tw.Disconnected).detail == GOODBYE
    assert sidecar.calls.index("/metadata/annotation") < sidecar.calls.index("/ready")
    assert sidecar.calls[-1] == "/shutdown"
    for path in ("/ready", "/shutdown", "/metadata/annotation"):
        assert sidecar.calls.count(path) == 1
    assert "tickwire-agones" not in [thread.name for thread in threading.enumerate()]


def test_a_game_is_ready_only_once_it_polls_and_accepts(game, sidecar):
    server = game.listen()
    with attach(server):
        assert health_stops(sidecar)
        assert (sidecar.health, sidecar.state) == (0, "Scheduled")
        server.accepting = False
        game.until(health_goes_on(sidecar))
        assert sidecar.state == "Scheduled"
        server.accepting = True
        game.until(lambda: sidecar.state == "Ready")


def test_a_late_sidecar_is_told_everything_and_complained_of_once(game, late_sidecar, caplog):
    server = game.listen()
    with attach(server):
        game.join(server)
        game.until(lambda: caplog.messages)
        game.run(5 * INTERVAL)
        late_sidecar.start()
        game.until(lambda: late_sidecar.state == "Ready")
        assert late_sidecar.players == 1
    [complaint] = caplog.messages
    assert f"does not answer on port {late_sidecar.port}" in complaint


def test_refused_calls_are_made_again(game, sidecar):
    sidecar.failures = {"/metadata/annotation": 3, "/ready": 2, "/shutdown": 2}
    with attach(game.listen()):
        game.until(lambda: sidecar.state == "Ready")
        assert sidecar.annotations
    assert sidecar.state == "Shutdown"


@pytest.mark.parametrize("earlier", [{}, {"agones.dev/sdk-fingerprint": "of the last run"}])
def test_ready_waits_until_the_fingerprint_is_stored(game, sidecar, caplog, earlier):
    sidecar.storing, sidecar.annotations = False, dict(earlier)
    server = game.listen()
    with attach(server):
        game.until(lambda: caplog.messages)
        game.until(health_goes_on(sidecar))
        assert "/ready" not in sidecar.calls
        sidecar.storing = True
        game.until(lambda: sidecar.state == "Ready")
        assert sidecar.annotations == {"agones.dev/sdk-fingerprint": server.fingerprint}
        game.until(lambda: sidecar.labels)
    [complaint] = caplog.messages
    assert "has not stored the annotation" in complaint


def test_a_lost_answer_to_ready_does_not_free_an_allocated_server(game, sidecar):
    sidecar.on_ready = lambda: setattr(sidecar, "state", "Allocated")
    with attach(game.listen()):
        game.until(lambda: "/ready" in sidecar.calls)
        game.until(health_goes_on(sidecar))
        assert sidecar.state == "Allocated"


def test_an_undeclared_counter_is_logged_once_and_stops_nothing(game, sidecar, caplog):
    with attach(game.listen(), counter="seats"):
        game.until(lambda: sidecar.state == "Ready")
        game.until(health_goes_on(sidecar))
    [complaint] = caplog.messages
    assert "/v1beta1/counters/seats with 404" in complaint


def test_no_counter_is_touched_without_a_name(game, sidecar):
    with attach(game.listen(), counter=None):
        game.until(lambda: sidecar.state == "Ready")
    assert not [path for path in sidecar.calls if "counters" in path]


def test_the_game_goes_on_while_the_sidecar_sits_on_a_request(game, sidecar, caplog):
    sidecar.awake.clear()
    server = game.listen()
    with attach(server):
        assert sidecar.asked.wait(10)
        game.check_talks(game.join(server))
        assert (sidecar.calls, caplog.messages) == ([], [])  # not answered, and not timed out
        sidecar.awake.set()


def test_proxy_variables_are_ignored(game, sidecar, monkeypatch):
    proxy = StandIn().start()
    for name in ("http_proxy", "all_proxy", "no_proxy"):
        value = "" if name == "no_proxy" else f"http://127.0.0.1:{proxy.port}"
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)
    try:
        with attach(game.listen()):
            game.until(lambda: sidecar.state == "Ready")
    finally:
        proxy.stop()
    assert not proxy.asked.is_set()


def test_health_stops_while_the_game_hangs_though_its_players_are_served(game, sidecar):
    server = game.listen()
    with attach(server):
        client = game.join(server).client
        game.until(health_goes_on(sidecar))
        client.send_reliable(b"anyone there?")
        assert health_stops(sidecar)
        wait_for(lambda: client.server.queued("reliable") == 0)
        game.until(health_goes_on(sidecar))


def test_a_game_stuck_in_authenticate_is_hung(game, sidecar):
    server = game.listen(authenticate=lambda attempt: health_stops(sidecar))
    with attach(server):
        assert game.join(server, wait=False).peer.user is True


def test_a_game_that_waits_in_one_long_poll_is_healthy(game, sidecar):
    server = game.listen()
    with ThreadPoolExecutor() as pool, attach(server) as agones:
        poll = pool.submit(server.poll, 30)
        wait_for(health_goes_on(sidecar))
        agones.drain()
        assert poll.result(10) == []


def test_a_drain_lets_players_finish(game, sidecar):
    server = game.listen()
    with attach(server) as agones:
        pair = game.join(server)
        assert not agones.draining
        agones.drain()
        assert agones.draining
        assert game.refusal(server).reason == tw.Reason.REJECTED
        game.until(lambda: sidecar.labels.get("agones.dev/sdk-accepting") == "false")
        game.until(health_goes_on(sidecar))
        game.check_talks(pair)
        assert agones.running
        assert sidecar.state != "Shutdown"
        pair.client.close(wait=False)
        game.until(lambda: not agones.running)
        wait_for(lambda: sidecar.state == "Shutdown")


def test_a_drain_waits_for_a_player_whose_seat_is_held(game, sidecar):
    server = game.listen(hold_seats=60, config=tw.Config(silence_timeout=1))
    with attach(server) as agones:
        lost = game.join(server, config=tw.Config(simulate=tw.Link())).client
        agones.drain()
        lost.simulator.link = tw.Link(loss=1.0)
        assert game.expect(server, tw.Disconnected).seat_held
        game.until(health_goes_on(sidecar))
        back = game.connect(server, ticket=lost.ticket)
        assert back.rejoined
        back.close(wait=False)
        game.until(lambda: not agones.running)


def test_a_drain_that_runs_out_says_goodbye_and_the_game_sees_every_departure(game, sidecar):
    server = game.listen()
    with attach(server, drain_timeout=0.05) as agones:
        pair = game.join(server)
        pair.peer.send_reliable(b"final score")
        agones.drain()
        wait_for(lambda: sidecar.state == "Shutdown")
        assert agones.running
        assert [type(event) for event in server.poll()] == [tw.Disconnected]
        assert not agones.running
    ending = game.expect(pair.client, tw.Disconnected)
    assert (ending.reason, ending.detail) == (tw.Reason.CLOSED_BY_PEER, GOODBYE)
    assert game.messages(pair.client) == [b"final score"]


async def test_an_idle_asyncio_server_is_healthy_until_its_loop_is_blocked(sidecar):
    async with aio.listen("127.0.0.1:0") as server, attach(server):
        await asyncio.to_thread(wait_for, health_goes_on(sidecar))
        assert sidecar.state == "Ready"
        assert health_stops(sidecar)
        await asyncio.to_thread(wait_for, health_goes_on(sidecar))
    assert sidecar.state == "Shutdown"


async def test_an_asyncio_game_is_hung_when_it_leaves_events_unread_not_when_it_lags(sidecar):
    async with (
        aio.listen("127.0.0.1:0") as server,
        attach(server),
        aio.connect(server.invite()) as client,
    ):
        for _ in range(5000):
            client.send_reliable(b"")
        assert await asyncio.to_thread(health_stops, sidecar)
        recovered, read = health_goes_on(sidecar), 0
        async for _ in server:
            read += 1
            if recovered() or read == 2000:
                break
            await asyncio.sleep(0.002)
        assert recovered()


SERVERS = {
    "blocking": """
        import tickwire as tw
        from tickwire import fleet

        with tw.listen("127.0.0.1:0") as server, fleet.Agones(server, interval=0.02) as agones:
            print(server.invite())
            while agones.running:
                for event in server.poll(30):
                    if isinstance(event, tw.Received):
                        event.peer.send_reliable(event.message)
    """,
    "asyncio": """
        import asyncio
        import tickwire as tw
        from tickwire import aio, fleet

        async def main():
            async with aio.listen("127.0.0.1:0") as server, fleet.Agones(server, interval=0.02):
                print(server.invite())
                async for event in server:
                    if isinstance(event, tw.Received):
                        event.peer.send_reliable(event.message)

        asyncio.run(main(), debug=True)  # which raises at a call from the wrong thread
    """,
}


@posix
@pytest.mark.parametrize("kind", SERVERS)
def test_sigterm_drains_a_process(game, sidecar, spawn, kind):
    child = spawn(SERVERS[kind])
    invite = child.stdout.readline().strip()
    client = game.connect(invite)
    game.until(lambda: (sidecar.state, sidecar.players) == ("Ready", 1))
    child.send_signal(signal.SIGTERM)
    game.until(lambda: sidecar.labels["agones.dev/sdk-accepting"] == "false")
    assert game.refusal(invite).reason == tw.Reason.REJECTED
    child.send_signal(signal.SIGTERM)
    client.send_reliable(b"still playing")
    assert game.receive(client, 1) == [b"still playing"]
    assert sidecar.state == "Ready"
    client.close()
    assert child.wait(10) == 0
    assert sidecar.calls[-1] == "/shutdown"


@posix
def test_with_no_block_a_forked_worker_can_be_ended_and_the_exit_is_reported(sidecar, spawn):
    child = spawn("""
        import multiprocessing, os, signal
        import tickwire as tw
        from tickwire import fleet

        agones = fleet.Agones(tw.listen("127.0.0.1:0"), interval=0.02)
        end = lambda: os.kill(os.getpid(), signal.SIGTERM)
        worker = multiprocessing.get_context("fork").Process(target=end)
        worker.start()
        worker.join()
        print(worker.exitcode, agones.draining)
    """)
    assert child.stdout.read().split() == [str(-signal.SIGTERM), "False"]
    assert child.wait(10) == 0
    assert sidecar.calls.count("/shutdown") == 1


@pytest.mark.parametrize("handle", [True, False])
def test_sigterm_is_taken_only_when_asked_and_is_given_back(game, sidecar, handle):
    before = signal.getsignal(signal.SIGTERM)
    with attach(game.listen(), handle_sigterm=handle):
        assert (signal.getsignal(signal.SIGTERM) != before) == handle
    assert signal.getsignal(signal.SIGTERM) == before


def test_outside_agones_it_reports_nothing_and_still_drains(game, sidecar, monkeypatch, caplog):
    monkeypatch.setenv("AGONES_SDK_HTTP_PORT", "")
    with attach(game.listen()) as agones:
        agones.drain()
        game.until(lambda: not agones.running)
    assert (sidecar.calls, caplog.messages) == ([], [])


@pytest.mark.parametrize("port", ["http", "0", "65536", "-1", "1.5"])
def test_a_bad_port_variable_is_named(game, monkeypatch, port):
    monkeypatch.setenv("AGONES_SDK_HTTP_PORT", port)
    with pytest.raises(tw.ConfigError, match="AGONES_SDK_HTTP_PORT must be a port"):
        attach(game.listen())


@pytest.mark.parametrize(
    "option", [{"counter": "a/b"}, {"counter": 1}, {"drain_timeout": -1}, {"interval": 0}], ids=str
)
def test_a_bad_option_is_named(game, option):
    with pytest.raises(tw.ConfigError, match=next(iter(option))):
        fleet.Agones(game.listen(), **option)


def test_misuse_says_what_to_do(game):
    server = game.listen()
    with pytest.raises(tw.ConfigError, match="server must be"):
        attach(game.connect(server))
    with ThreadPoolExecutor() as pool, pytest.raises(tw.UsageError, match="handle_sigterm=False"):
        pool.submit(attach, server).result()
    server.close()
    with pytest.raises(tw.UsageError, match="has closed"):
        attach(server)


async def test_the_wrong_kind_of_with_is_refused_and_leaves_sigterm_alone(sidecar):
    before = signal.getsignal(signal.SIGTERM)
    async with aio.listen("127.0.0.1:0") as server:
        with pytest.raises(tw.UsageError, match="async with"), attach(server):
            pass
    with tw.listen("127.0.0.1:0") as server, pytest.raises(tw.UsageError, match="plain `with`"):
        async with attach(server):
            pass
    assert signal.getsignal(signal.SIGTERM) == before
    wait_for(lambda: sidecar.calls.count("/shutdown") == 2)


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PUT", "/ready", "{}"),
        ("POST", "/health", ""),
        ("PUT", "/metadata/label", '{"key": "invite", "value": "a#b"}'),
        ("PATCH", "/v1beta1/counters/players", '{"count": 1}'),
    ],
)
def test_the_stand_in_objects_to_what_the_specification_forbids(sidecar, method, path, body):
    with closing(HTTPConnection("127.0.0.1", sidecar.port)) as connection:
        connection.request(method, path, body, {"Content-Type": "application/json"})
        assert connection.getresponse().status == 400
    assert path in sidecar.violations.pop()
