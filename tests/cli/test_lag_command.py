import contextlib
import json
import socket
import time
from pathlib import Path

import pytest
from cli_support import game, interrupt, python, tickwire

import tickwire as tw
from tickwire.cli.lag import Preset
from tickwire.cli.relay import Relay, UdpUpstream
from tickwire_transports.net.udp import open_socket

pytestmark = pytest.mark.once


@pytest.fixture
def udp():
    """Makes plain sockets on loopback."""
    with contextlib.ExitStack() as cleanup:

        def make():
            made = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            made.bind(("127.0.0.1", 0))
            made.setblocking(False)
            return made

        yield make


def drain(sock):
    arrived = []
    with contextlib.suppress(BlockingIOError):
        while True:
            arrived.append(sock.recvfrom(2048))
    return arrived


def link_of(udp, *options):
    address = f"127.0.0.1:{udp().getsockname()[1]}"
    result = tickwire("lag", address, "--duration", "0.1s", "--json", *options)
    assert result.code == 0
    return tw.Link(**json.loads(result.out.splitlines()[0])["link"])


def test_games_connect_through_the_printed_invite_and_feel_the_delay():
    with (
        game() as (server, _),
        python("-m", "tickwire", "lag", server.invite(), "--latency", "30ms") as lag,
    ):
        invite = lag.stdout.readline().strip()
        assert invite != server.invite() and invite.endswith(f"#{server.fingerprint}")
        with tw.connect(invite) as first, tw.connect(invite, transport="quic") as second:
            for client in (first, second):
                sent_at = time.perf_counter()
                client.send("hello")
                while not any(isinstance(event, tw.Received) for event in client.poll(0.05)):
                    assert client.connected
                assert time.perf_counter() - sent_at >= 0.06
            assert len({peer.address for peer in server.peers}) == 2
        result = interrupt(lag)
    assert (result.code, result.out) == (130, "")
    assert "Clients: 2" in result.words


def test_options_override_a_preset_or_else_start_from_a_perfect_link(udp):
    assert link_of(udp, "--preset", "overseas", "--loss", "50%") == tw.Link(0.09, 0.005, 0.5)
    assert link_of(udp, "--bandwidth", "2mbit") == tw.Link(bandwidth=250_000)
    assert link_of(udp, "--police", "1mbit", "--bucket", "5000") == tw.Link(police=(125_000, 5000))
    assert link_of(udp, "--police", "1MB/s", "--bucket", "2KiB") == tw.Link(police=(1e6, 2048))
    assert link_of(udp) == link_of(udp, "--preset", "wifi")


@pytest.mark.parametrize("preset", Preset)
def test_the_manual_gives_each_presets_figures(udp, preset):
    link = link_of(udp, "--preset", preset)
    times = f"{link.latency * 1000:g} ms | {link.jitter * 1000:g} ms"
    manual = (Path(__file__).parents[2] / "docs/command-line.md").read_text(encoding="utf-8")
    assert f"| `{preset}` | {times} | {link.loss * 100:g}% | {link.burst:g} |" in manual


def test_a_port_in_use_and_a_relay_to_itself_are_explained(udp):
    taken = udp()
    address = f"127.0.0.1:{taken.getsockname()[1]}"
    in_use = tickwire("lag", address, "--listen", address)
    taken.close()
    looped = tickwire("lag", address, "--listen", address, "--duration", "0.1s")
    assert (in_use.code, looped.code) == (1, 2)
    assert "in use" in in_use.words
    assert "itself" in looped.words


def test_the_relay_loses_and_repeats_what_it_says(udp):
    server, client, front = udp(), udp(), open_socket("127.0.0.1", 0)
    link = tw.Link(loss=0.3, duplicate=0.2, seed=1)
    with contextlib.closing(
        Relay(front, lambda: UdpUpstream(server.getsockname()), link, 1)
    ) as relay:
        for number in range(100):
            client.sendto(bytes([number]), front.address)
        relay.serve(0.1)
    arrived = [data for data, _ in drain(server)]
    assert 15 < relay.there.dropped == 100 - len(set(arrived)) < 45
    assert 5 < relay.there.duplicated == len(arrived) - len(set(arrived)) < 30


def test_the_relay_holds_only_so_many_clients_and_hears_only_the_server(udp):
    server, stranger, front = udp(), udp(), open_socket("127.0.0.1", 0)
    clients = [udp() for _ in range(3)]
    with contextlib.closing(
        Relay(front, lambda: UdpUpstream(server.getsockname()), tw.Link(), 2)
    ) as relay:
        for number, client in enumerate(clients):
            client.sendto(b"%d" % number, front.address)
        relay.serve(0.1)
        for data, upstream in drain(server):
            server.sendto(data, upstream)
            stranger.sendto(b"stray", upstream)
        relay.serve(0.1)
    assert [[data for data, _ in drain(client)] for client in clients] == [[b"0"], [b"1"], []]
    assert relay.turned_away == 1
