"""`ping` and `lag` with a join code, and `lag` in front of a rendezvous."""

import contextlib
import signal
import time

import pytest
from cli_support import deaf_port, echoing, game, interrupt, python, rendezvous, tickwire

import tickwire as tw

pytestmark = pytest.mark.once

QUICK = ("--count", 10, "--interval", "5ms")
LATENCY = 0.03
WEB = tw.Web(webtransport=False)


@pytest.fixture
def node():
    with rendezvous() as node:
        yield node


def host(kind, **options):
    return game(**options) if kind == "server" else echoing(tw.host_session(**options))


def join(kind, code, **options):
    return (tw.connect if kind == "server" else tw.join_session)(code, **options)


@contextlib.contextmanager
def lag(*target):
    """Gives the process, and the invite that it prints."""
    with python("-m", "tickwire", "lag", *target, "--latency", LATENCY) as process:
        yield process, process.stdout.readline().strip()


def host_of(player):
    return player.server if isinstance(player, tw.Client) else player.host


def round_trip(player, message="hello"):
    began = time.perf_counter()
    host_of(player).send(message)
    while not any(getattr(event, "message", None) == message for event in player.poll(0.05)):
        assert host_of(player).connected
    return time.perf_counter() - began


def outlast_punching(player, kind, code, node):
    """Wait until a later joiner with no link has gone direct, and then for a second more."""
    with join(kind, code, rendezvous=node.invite) as control:
        while host_of(control).route != "direct":
            assert control.time() < 30
            control.poll(0.01)
            player.poll()
    end = player.time() + 1
    while player.time() < end:
        player.poll(0.05)


@pytest.mark.parametrize("kind", ["server", "session"])
def test_ping_measures_the_relayed_route_to_a_code_and_the_game_sees_nothing(kind):
    attempts = []
    with (
        rendezvous(WEB) as node,
        host(kind, rendezvous=node.invite, authenticate=attempts.append) as (server, events),
    ):
        result = tickwire("ping", server.code, "--rendezvous", node.invite, *QUICK, "--json")
        assert node.stats.relayed_datagrams >= 40
    assert (result.code, result.json["kind"], result.json["route"]) == (0, kind, "relay")
    pings = {name: figures["pings"] for name, figures in result.json["transports"].items()}
    assert pings == {"rudp": 10, "websocket": 10}
    assert attempts == [] == [e for e in events if not isinstance(e, tw.SessionStarted)]


def test_ping_by_a_code_outlasts_the_servers_patience_and_names_the_route(node):
    with game(rendezvous=node.invite, config=tw.Config(connect_timeout=0.5)) as (server, _):
        result = tickwire("ping", server.code.lower(), "--rendezvous", node.invite, "-n", 40)
    assert result.code == 0
    assert "rudp 40" in result.words and "The route was relayed" in result.words


@pytest.mark.slow
def test_ping_by_a_code_does_not_take_the_rendezvous_quota_for_loss(node):
    with game(rendezvous=node.invite) as (server, _):
        options = ("--rendezvous", node.invite, "--interval", "2ms")
        assert tickwire("ping", server.code, *options, "-n", 400).code == 0
        with python("-m", "tickwire", "ping", server.code, *options, "-n", 401) as ping:
            assert "--interval is 20ms" in ping.stderr.readline()
    assert node.stats.relay_drops["quota"] == 0


def test_ping_says_which_part_of_the_way_to_a_code_fails(node):
    def ping(code, invite):
        result = tickwire("ping", code, "--rendezvous", invite, "--timeout", "0.5s")
        assert result.code == 1
        return result.words

    assert "(NOT_FOUND)" in ping("K7QM-4XPD", node.invite)
    assert node.stats.refusals["not_found"] == 1
    with deaf_port() as port:
        assert "Check --rendezvous" in ping("K7QM-4XPD", f"127.0.0.1:{port}")
    with game(rendezvous=node.invite, config=tw.Config(simulate=tw.Link())) as (server, _):
        assert "a game server's invite" in ping(server.code, server.invite())
        server.simulator.link = tw.Link(loss=1)
        assert "the game's host did not answer" in ping(server.code, node.invite)
        server.simulator.link = tw.Link()


def test_lag_and_bots_say_why_they_cannot_take_a_sessions_code(node):
    with tw.host_session(rendezvous=node.invite) as session:
        lagged = tickwire("lag", session.code, "--rendezvous", node.invite)
        bots = tickwire("bots", session.code, "operator:is_", "--rendezvous", node.invite)
    assert (lagged.code, bots.code) == (2, 2)
    assert "on the rendezvous's invite instead" in lagged.words
    assert "cannot be members of a session" in bots.words


@pytest.mark.slow
def test_a_client_of_lag_by_a_code_stays_behind_the_link(node):
    with (
        game(rendezvous=node.invite) as (server, _),
        lag(server.code, "--rendezvous", node.invite) as (process, invite),
    ):
        with tw.connect(invite, rendezvous=node.invite) as first, tw.connect(invite) as second:
            outlast_punching(first, "server", server.code, node)
            assert min(round_trip(each) for each in [first, second] * 3) >= 2 * LATENCY
            round_trip(first, bytes(range(256)) * 1200)  # more than a mere guest may send at once
        assert node.stats.relay_drops["quota"] == 0

        server.close()
        with tw.connect(invite, wait=False):
            said = next(line for line in process.stderr if "could not join" in line)
        assert "(NOT_FOUND)" in said
        assert interrupt(process, signal.SIGTERM).code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "lagged"), [("server", "joiner"), ("server", "host"), ("session", "joiner")]
)
def test_a_game_stays_behind_a_link_in_front_of_its_rendezvous(kind, lagged):
    with rendezvous(WEB) as node, lag(node.invite) as (process, invite):
        invites = {"joiner": node.invite, "host": node.invite, lagged: invite}
        with (
            host(kind, rendezvous=invites["host"]) as (server, _),
            host(kind, rendezvous=node.invite) as (other, _),
            join(kind, server.code, rendezvous=invites["joiner"]) as player,
        ):
            outlast_punching(player, kind, other.code, node)
            assert min(round_trip(player) for _ in range(3)) >= 2 * LATENCY
            assert host_of(player).route == server.peers[0].route == "relay"
            behind = player if lagged == "joiner" else server
            assert "stays on the relay" in behind.report()
        said = interrupt(process).words
    assert "BYPASS" in said and "relay_only=True" in said and "as rendezvous=" in said


@pytest.mark.slow
def test_no_websocket_goes_round_the_link():
    with (
        game(web=WEB) as (server, events),
        lag(server.invite(), "--loss", "100%") as (process, invite),
    ):
        with pytest.raises(tw.ConnectError, match="UNREACHABLE"):
            tw.connect(invite, config=tw.Config(connect_timeout=1.5))
        said = interrupt(process).words
    assert events == []
    assert "its invite has no ?web" in said and "BYPASS" not in said
