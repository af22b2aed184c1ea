"""What the two ends must agree on: QUIC's version, the ALPN, and a signature algorithm."""

import re
from pathlib import Path

import aioquic.tls
import pytest

import tickwire as tw
from proving_ground import wire
from support import World
from tickwire.testing import Network
from tickwire_transports.quic import tls


@pytest.mark.parametrize(("server_speaks", "client_speaks"), [(1, 2), (2, 1)])
def test_ends_of_different_versions_are_told_so(monkeypatch, server_speaks, client_speaks):
    assert tls.ALPN == "tickwire/1"
    net = Network()
    monkeypatch.setattr(tls, "ALPN", f"tickwire/{server_speaks}")
    with tw.listen("127.0.0.1:7777", network=net) as server:
        monkeypatch.setattr(tls, "ALPN", f"tickwire/{client_speaks}")
        with pytest.raises(tw.ConnectError) as failure:
            tw.connect(server.invite(), transport="quic", network=net)
        assert failure.value.reason is tw.Reason.VERSION_MISMATCH
        assert server.poll() == []


GREASE = 0x1A2A3A4A  # a version that is reserved for drawing Version Negotiation


def answers_to(version, destination=b"D" * 8, source=b"S" * 8, size=1200, first=0xC0):
    ids = bytes([len(destination), *destination, len(source), *source])
    with World("quic") as world:
        host = world.net.host()
        server = world.listen(host=host)
        sender = wire.Stranger(world.net.host(), (host.ip, server.address[1]))
        sender.send((bytes([first]) + version.to_bytes(4) + ids).ljust(size, b"\xff"))
        world.run(0.1)
        assert sum(server.stats.refused.values()) == 1
        return sender.receive()


@pytest.mark.parametrize(
    ("destination", "source", "first"),
    [(b"D" * 8, b"S" * 20, 0xC0), (b"", b"", 0x80), (b"D" * 255, b"S" * 255, 0xFF)],
    ids=["usual", "least", "most"],
)
def test_an_unknown_quic_version_is_told_the_known_ones(destination, source, first):
    [answer] = answers_to(GREASE, destination, source, first=first)
    ids = bytes([len(source), *source, len(destination), *destination])
    assert answer[0] >= 0xC0
    assert answer[1:] == bytes(4) + ids + bytes.fromhex("00000001 6b3343cf")
    assert len(answer) < 600


def test_no_version_negotiation_answers_a_small_datagram_a_short_header_or_another_one():
    assert answers_to(GREASE, size=1199) == answers_to(GREASE, first=0x40) == answers_to(0) == []


def test_a_client_needs_the_signature_algorithm_that_the_specification_names(monkeypatch):
    page = (Path(__file__).parents[2] / "docs/protocol.md").read_text(encoding="utf-8")
    named = int(re.search(r"`ed25519`\s+\(`(0x\w+)`\)", page)[1], 16)
    push = aioquic.tls.push_client_hello

    def offer(algorithms):
        def push_with_them(buffer, hello):
            hello.signature_algorithms = algorithms
            push(buffer, hello)

        monkeypatch.setattr(aioquic.tls, "push_client_hello", push_with_them)

    with World("quic", frame=0.1) as world:
        server = world.listen()
        offer([named])
        world.check_talks(world.join(server))
        offer([each for each in aioquic.tls.SignatureAlgorithm if each != named])
        with pytest.raises(tw.ConnectError):
            world.connect(server.invite())
