import signal
import threading
import time

import pytest
from cli_support import deaf_port, game, interrupt, python, rendezvous, tickwire

import tickwire as tw

pytestmark = pytest.mark.once

QUICK = ("--count", 10, "--interval", "5ms")


def test_ping_needs_no_schema_or_login_and_the_game_sees_nothing():
    attempts = []
    with game(tw.Schema("caves"), authenticate=attempts.append) as (server, events):
        server.accepting = False
        result = tickwire("ping", server.invite(), *QUICK, "--json")
    assert (result.code, attempts, events) == (0, [], [])
    assert (result.json["kind"], result.json["route"]) == ("server", "direct")
    assert list(result.json["transports"]) == ["rudp", "quic"]
    for figures in result.json["transports"].values():
        assert (figures["pings"], figures["loss_there"], figures["loss_back"]) == (10, 0, 0)
        assert figures["fingerprint"] == server.fingerprint
        assert figures["rtt"]["min"] > 0


@pytest.mark.slow
def test_ping_measures_a_bad_link(transport):
    link = tw.Link(latency=0.01, jitter=0.004, loss=0.15, seed=1)
    with game(config=tw.Config(simulate=link)) as (server, _):
        options = ("--transport", transport, "-n", 400, "--interval", "2ms", "--timeout", "20s")
        figures = tickwire("ping", server.invite(), *options, "--json").json["transports"]
    assert figures[transport]["rtt"]["p50"] > 0.012
    assert figures[transport]["jitter"] > 0.0005
    assert 0.07 < figures[transport]["loss_there"] < 0.25
    assert 0.03 < figures[transport]["loss_back"] < 0.3


def test_ping_outlasts_the_servers_patience_with_a_stranger():
    with game(config=tw.Config(connect_timeout=0.3)) as (server, events):
        result = tickwire("ping", server.invite(), "--transport", "rudp", "-n", 40, "--json")
    assert (result.code, result.json["transports"]["rudp"]["pings"], events) == (0, 40, [])


def test_ping_shows_an_identity_that_it_could_not_check():
    with game() as (server, _):
        result = tickwire("ping", f"127.0.0.1:{server.address[1]}", *QUICK)
    assert f"not checked. It is {server.fingerprint}" in result.words


def test_ping_explains_a_stale_invite():
    with game() as (server, _):
        stale = server.invite().replace(server.fingerprint, tw.Identity.generate().fingerprint)
        result = tickwire("ping", stale)
    assert result.code == 1
    assert result.words.count("(UNTRUSTED)") == 2
    assert "identity=PATH" in result.words


def test_ping_explains_silence():
    with deaf_port() as port:
        result = tickwire("ping", f"127.0.0.1:{port}", "--timeout", "0.1s")
    assert result.code == 1
    assert result.words.count("(UNREACHABLE)") == 2
    assert "firewall" in result.words


def test_one_transport_is_enough():
    with game(transports=["rudp"]) as (server, _):
        result = tickwire("ping", server.invite(), *QUICK, "--timeout", "0.5s")
    assert result.code == 0
    assert "may not offer quic" in result.words


def test_ping_reports_a_server_that_falls_silent():
    def cut_the_link():
        while server.stats.packets_received < 10:
            time.sleep(0.005)
        server.simulator.link = tw.Link(loss=1)

    with game(config=tw.Config(simulate=tw.Link())) as (server, _):
        threading.Thread(target=cut_the_link, daemon=True).start()
        options = ("--transport", "rudp", "-n", 1000, "--timeout", "0.5s")
        result = tickwire("ping", server.invite(), *options)
    assert result.code == 1
    assert "stopped answering" in result.words


@pytest.mark.parametrize(
    ("number", "code"),
    [(signal.SIGINT, 130), pytest.param(signal.SIGTERM, 143, marks=pytest.mark.slow)],
)
def test_a_signal_ends_a_ping_with_its_figures_so_far(number, code):
    with (
        game() as (server, _),
        python("-m", "tickwire", "ping", server.invite(), "-n", 10_000, "--json") as ping,
    ):
        while server.stats.packets_received < 8 and ping.poll() is None:
            time.sleep(0.01)
        result = interrupt(ping, number)
    assert (result.code, result.err) == (code, "")
    assert 0 < result.json["transports"]["rudp"]["pings"] < 10_000


def test_ping_knows_a_rendezvous_and_does_not_wait_for_quic_there():
    with rendezvous(tw.Web(webtransport=False)) as node:
        result = tickwire("ping", node.invite, *QUICK)
    assert result.code == 0
    assert "A rendezvous answered" in result.words
    assert "rudp 10" in result.words and "websocket 10" in result.words
    assert "quic" not in result.words


def test_ping_tells_a_player_without_udp_that_websocket_works():
    with game(web=tw.Web(webtransport=False)) as (server, events), deaf_port() as port:
        web = f"ws://127.0.0.1:{server.address[1]}/"
        invite = f"tickwire://127.0.0.1:{port}?web={web}#{server.fingerprint}"
        result = tickwire("ping", invite, *QUICK, "--timeout", "0.8s")
    assert (result.code, events) == (0, [])
    assert "websocket 10" in result.words
    assert "UDP does not get through, but WebSocket works" in result.words
    assert "may not offer" not in result.words


def test_ping_says_that_an_offered_websocket_does_not_work():
    with game() as (server, _):
        result = tickwire("ping", server.invite().replace("#", "?web#"), *QUICK, "--timeout", "1s")
    assert result.code == 0
    assert "could not be opened. Cause: the connection was refused." in result.words
    assert "players without UDP need the WebSocket" in result.words
