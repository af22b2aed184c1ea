"""The bytes and numbers that docs/protocol.md prints are the implementation's."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

import tickwire as tw
from tickwire_transports import frames
from tickwire_transports.packet.protection import Opener, Sealer

PAGE = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")
BY_HAND = tw.Config(background=False)


def read_golden():
    blocks = re.findall(r"```text\n(.*?)```", PAGE.partition("## Golden packets")[2], re.DOTALL)
    text = re.sub(r"#.*", "", "".join(blocks))
    text = re.sub(r"(\w\w)\*(\d+)", lambda run: run[1] * int(run[2]), text)
    _, *parts = re.split(r"^(\w[\w ]*):", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], map(bytes.fromhex, parts[1::2]), strict=True))


GOLDEN = read_golden()
[FINGERPRINT] = re.findall(r"The fingerprint is `(\w+)`", PAGE)


@pytest.fixture
def play_as(monkeypatch):
    """Makes the next endpoint draw one side's keys and id from the page."""

    def fix(side):
        keys = [GOLDEN[f"{side} static"], GOLDEN[f"{side} ephemeral"]]
        drawn = {6: GOLDEN[f"{side} id"], 32: GOLDEN["identity"]}
        urandom = os.urandom
        monkeypatch.setattr(os, "urandom", lambda size: drawn.get(size) or urandom(size))
        monkeypatch.setattr(
            X25519PrivateKey, "generate", lambda: X25519PrivateKey.from_private_bytes(keys.pop(0))
        )

    return fix


def await_packet(endpoint, socket, kind):
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        assert endpoint.poll(timeout=0.001) == []
        with suppress(BlockingIOError):
            packet, source = socket.recvfrom(9000)
            if packet[0] == kind:
                return packet, source
    raise TimeoutError(f"no packet of kind {kind}")


def await_events(endpoint, count):
    events = []
    while len(events) < count:
        more = endpoint.poll(timeout=10)
        assert more, events
        events += more
    return events


def test_a_real_server_plays_its_side(play_as, udp):
    play_as("server")
    socket = udp()
    with tw.listen(
        "127.0.0.1:0", transports=["rudp"], authenticate=lambda each: each.login, config=BY_HAND
    ) as server:
        assert server.fingerprint == FINGERPRINT
        socket.sendto(GOLDEN["init"], server.address)
        assert await_packet(server, socket, 5)[0] == GOLDEN["response"]
        for name in ("finish", "hello"):
            socket.sendto(GOLDEN[name], server.address)
        [connected] = await_events(server, 1)
        peer = connected.peer
        assert peer.user == "ada"
        for name in ("move", "goodbye"):
            socket.sendto(GOLDEN[name], server.address)
        assert await_events(server, 2) == [
            tw.Received(peer, {"x": 5}, "unreliable_sequenced"),
            tw.Disconnected(peer, tw.Reason.CLOSED_BY_PEER, "bye"),
        ]


def test_a_real_client_plays_its_side(play_as, udp):
    play_as("client")
    socket = udp()
    client = tw.connect(socket.getsockname(), trust=FINGERPRINT, wait=False, config=BY_HAND)
    try:
        init, address = await_packet(client, socket, 4)
        assert init == GOLDEN["init"]
        socket.sendto(GOLDEN["response"], address)
        assert await_packet(client, socket, 6)[0] == GOLDEN["finish"]
        socket.sendto(GOLDEN["welcome"], address)
        events = await_events(client, 2)
        assert events == [
            tw.Connected(client.server),
            tw.Received(client.server, b"hi", "reliable"),
        ]
        assert client.id == 1
        socket.sendto(b"\x09" + b"\x77" * 16, address)
        assert await_events(client, 1)[0].reason is tw.Reason.RESET
    finally:
        client.close(linger=0)


@pytest.mark.parametrize(
    ("name", "sender", "receiver", "earlier"),
    [
        ("hello", "client", "server", 0),
        ("welcome", "server", "client", 0),
        ("move", "client", "server", 1),
        ("goodbye", "client", "server", 256),
    ],
)
def test_each_body_seals_to_its_packet(name, sender, receiver, earlier):
    secret, packet, body = GOLDEN[f"{sender} secret"], GOLDEN[name], GOLDEN[f"{name} body"]
    sealer = Sealer(secret, GOLDEN[f"{receiver} id"])
    for _ in range(earlier):
        sealer.seal(12, b"")
    assert sealer.seal(packet[0], body) == packet
    assert Opener(secret).open(packet) == body


def section(title):
    return PAGE.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def test_the_page_numbers_every_reason():
    listed = re.findall(r"(\d+) \| `([A-Z_]+)`", section("Closing"))
    assert {name: int(number) for number, name in listed} == {r.name: r.value for r in tw.Reason}


def test_the_page_numbers_every_frame():
    listed = re.findall(r"^\| (\d+) \| \[?([A-Z_]+)", section("Frames"), re.MULTILINE)
    known = {name: value for name, value in vars(frames).items() if name.isupper()}
    assert {name: int(number) for number, name in listed} == known
