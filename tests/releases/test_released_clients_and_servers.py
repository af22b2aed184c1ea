"""A released client plays on today's server, and today's client on a released server."""

import pytest
from release_game import Chat, packet_size
from release_match import check_traffic

pytestmark = pytest.mark.system


@pytest.fixture
def listen(match, sides):
    return lambda **options: match.open(sides[0], "listen", "127.0.0.1:0", **options)


@pytest.fixture
def dial(match, sides, transport):
    def dial(server, **options):
        return match.open(sides[1], "connect", server.invite(), transport=transport, **options)

    return dial


@pytest.fixture
def join(match, dial, transport):
    """`join(server)` is a connected client, and the server's peer for it."""

    def join(server, **options):
        client = dial(server, **options)
        assert match.next(client, "Connected").peer == 0
        assert match.next(server, "Connected").peer == client.id()
        peer = server.peer(client.id())
        assert peer.transport() == transport
        return client, peer

    return join


@pytest.mark.parametrize("lossy", [False, True], ids=["clean", "lossy"])
def test_all_traffic_goes_both_ways(match, listen, join, lossy):
    server = listen()
    client, peer = join(server, lossy=lossy)
    check_traffic(match, client, client, server)
    check_traffic(match, peer, server, client)
    assert not lossy or client.packets_dropped() > 0


@pytest.mark.parametrize("mtu", [1100, 550, None])
def test_today_finds_the_packet_size_before_it_sends_to_a_release(match, sides, new, mtu):
    server = match.open(sides[0], "listen", "127.0.0.1:0", schema="plain", mtu=mtu)
    client = match.open(sides[1], "connect", server.invite(), schema="plain")
    match.next(client, "Connected")
    peer = server.peer(match.next(server, "Connected").peer)
    sender, receiver = (peer, client) if sides[0] is new else (client.peer(0), server)
    for size in 20_000, 1_000_000:
        sender.send_reliable(bytes(size))
        assert match.receive(receiver, 1) == [bytes(size)]
    expected = {1100: 1024, 550: 512, None: 1200}[mtu]
    match.until(lambda: sender.worker.call(packet_size, sender.number, sender.peer_id) == expected)


def test_plain_values_go_both_ways(match, listen, join):
    values = [None, True, -(2**63), 2**64 - 1, 0.1, "\U0001f3b2", b"\0", [1, [2]], {"a": {1: b""}}]
    server = listen(schema="plain")
    client, _ = join(server, schema="plain")
    for sender, receiver in (client, server), (server, client):
        for value in values:
            sender.send(value)
        assert match.receive(receiver, len(values)) == values


def test_logins_arrive(listen, join):
    server = listen()
    for login in None, {"name": "ann", "level": 3}, bytes(range(250)) * 16:
        assert join(server, login=login)[1].user() == {"login": login}


def test_refusals_say_why(match, listen, dial, join):
    server = listen(max_peers=1)
    failure = match.next(dial(server, login="stranger"), "ConnectFailed")
    assert (failure.reason, failure.detail, failure.code) == ("REJECTED", "Nobody knows you.", 42)

    failure = match.next(dial(server, schema="other"), "ConnectFailed")
    assert failure.reason == "SCHEMA_MISMATCH"
    assert "channel 'levels' exists only on the server" in failure.detail.lower()

    join(server)
    assert match.next(dial(server), "ConnectFailed").reason == "FULL"


def test_a_kick_carries_its_text(match, listen, join):
    server = listen()
    client, _ = join(server)
    server.kick(client.id(), "No cheating.")
    ending = match.next(client, "Disconnected")
    assert (ending.reason, ending.detail) == ("KICKED", "No cheating.")


def test_a_goodbye_follows_the_last_message_and_carries_its_text(match, listen, join, direction):
    server = listen()
    client, _ = join(server)
    leaver, other = (client, server) if direction == "up" else (server, client)
    leaver.send(Chat("One more thing."))
    assert leaver.close("Good game.")
    ending = match.next(other, "Disconnected")
    assert (ending.reason, ending.detail) == ("CLOSED_BY_PEER", "Good game.")
    assert match.receive(other, 1) == [Chat("One more thing.")]
