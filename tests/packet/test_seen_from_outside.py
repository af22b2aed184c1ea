"""What a relay between the two ends sees, and what it cannot do to them."""

import random
import time

import pytest

import tickwire as tw
from relay import Relay
from support import MODES, Loopback, check_promise, noise, numbered

SECRET = b"the treasure is under the third stair"


def through(relay, server):
    return server.invite(*relay.address)


def refused(endpoint):
    return sum(endpoint.stats.refused.values())


def chatter(loopback, pair, relay):
    """Exchange messages, and give the datagrams of the packet layer that both transports share."""
    start = len(relay.seen())
    for n in range(10):
        for sender in (pair.client, pair.peer):
            sender.send_reliable(["stream", n])
            sender.send_reliable_unordered(["datagram", n])
        for endpoint in (pair.server, pair.client):
            loopback.receive(endpoint, 2 * (n + 1))
    recorded = [datagram for datagram in relay.seen()[start:] if 4 <= datagram.data[0] <= 15]
    assert len(recorded) >= 20
    return recorded


def check_unharmed(loopback, pair):
    loopback.check_talks(pair)
    for endpoint in (pair.server, pair.client):
        assert loopback.count(endpoint) == 20 + 2
        assert len(loopback.events(endpoint, tw.Connected)) == 1
        assert not loopback.events(endpoint, tw.Disconnected)


def test_promises_hold_and_nothing_is_readable_or_oversized(loopback):
    server = loopback.listen(authenticate=lambda attempt: attempt.login)
    sent = [numbered(n) + SECRET * (100 if n % 20 == 5 else 1) for n in range(60)]
    with Relay(server.address, loss=0.1, duplicate=0.05, jitter=0.01) as relay:
        options = {"login": SECRET * 50, "wait": False, "config": tw.Config(connect_timeout=30)}
        _, client, peer = loopback.join(server, through(relay, server), **options)
        assert peer.user == SECRET * 50
        for message in sent:
            for mode in MODES:
                mode.send(client, message)
                mode.send(peer, message)
            loopback.run(0.005)

        def complete(endpoint):
            ordered, unordered, newest = (loopback.messages(endpoint, m.name) for m in MODES[:3])
            return min(len(ordered), len(unordered)) >= len(sent) and sent[-1] in newest

        loopback.until(lambda: complete(server) and complete(client))
        client.close(SECRET.decode())
        assert loopback.expect(server, tw.Disconnected).detail == SECRET.decode()
        seen = relay.seen()

    for endpoint in (server, client):
        for mode in MODES:
            assert loopback.messages(endpoint, mode.name)
            check_promise(mode, sent, loopback.messages(endpoint, mode.name))
    assert not all(datagram.passed for datagram in seen)
    assert 1000 < max(len(datagram.data) for datagram in seen) <= 1200
    wire = b"".join(datagram.data for datagram in seen)
    assert not any(SECRET[at : at + 8] in wire for at in range(len(SECRET) - 7))


def test_rudp_keeps_to_the_first_bytes_that_other_protocols_leave_free():
    with Loopback("rudp") as loopback:
        server = loopback.listen()
        with Relay(server.address) as relay:
            pair = loopback.join(server, through(relay, server))
            loopback.check_talks(pair)
            pair.client.close()
            assert {datagram.data[0] for datagram in relay.seen()} <= set(range(4, 16))


def test_replayed_datagrams_are_counted_and_harmless(loopback):
    server = loopback.listen()
    with Relay(server.address) as relay:
        pair = loopback.join(server, through(relay, server))
        recorded = chatter(loopback, pair, relay)
        for datagram in relay.seen():
            relay.inject(datagram)
        up = sum(datagram.direction == "up" for datagram in recorded)
        loopback.until(lambda: server.stats.refused["replayed"] >= up)
        loopback.until(lambda: pair.client.stats.refused["replayed"] >= len(recorded) - up)
        check_unharmed(loopback, pair)


def test_altered_datagrams_are_counted_and_harmless(loopback):
    server = loopback.listen()
    chance = random.Random(1)
    with Relay(server.address) as relay:
        pair = loopback.join(server, through(relay, server))
        recorded = chatter(loopback, pair, relay)
        before = refused(server) + refused(pair.client)
        for datagram in recorded:
            relay.inject(datagram, datagram.data[:-1] + bytes([datagram.data[-1] ^ 1]))
        loopback.until(lambda: refused(server) + refused(pair.client) >= before + len(recorded))
        for datagram in relay.seen():
            altered = bytearray(datagram.data)
            altered[chance.randrange(min(len(altered), 32))] ^= 1 << chance.randrange(8)
            relay.inject(datagram, bytes(altered))
            relay.inject(datagram, datagram.data[: chance.randrange(len(altered))])
            loopback.step()
        check_unharmed(loopback, pair)


def test_stray_datagrams_are_counted_and_harmless(loopback):
    server = loopback.listen()
    with Relay(server.address) as relay:
        pair = loopback.join(server, through(relay, server))
        chatter(loopback, pair, relay)
        paths = relay.seen("up")[0], relay.seen("down")[0]
        for first in (*range(17), 0x40, 0x7F, 0x80, 0xC0, 0xFF):
            for size in (0, 20, 60, 1199, 3000):
                for path in paths:
                    relay.inject(path, bytes([first]) + noise(size, first))
            loopback.step()
        loopback.until(lambda: min(refused(server), refused(pair.client)) >= 50)
        check_unharmed(loopback, pair)


@pytest.mark.slow
def test_an_unvalidated_address_gets_at_most_three_times_what_it_sent(loopback):
    server = loopback.listen()
    with Relay(server.address) as relay:
        relay.blocked = {"down"}
        loopback.connect(through(relay, server), wait=False)
        loopback.until(lambda: relay.seen("down"))
        relay.blocked = {"up", "down"}
        loopback.run(1.5)  # long enough for the server to repeat itself
        offered = sum(len(datagram.data) for datagram in relay.seen("up") if datagram.passed)
        assert sum(len(datagram.data) for datagram in relay.seen("down")) <= 3 * offered
    assert loopback.events(server) == []


def test_a_new_address_gets_at_most_three_times_what_it_sent_until_it_answers(loopback):
    server = loopback.listen()
    with Relay(server.address) as relay:
        pair = loopback.join(server, through(relay, server))
        chatter(loopback, pair, relay)
        old_address = pair.peer.address
        relay.blocked = {"up", "down"}
        loopback.run(0.1)
        relay.rebind()
        start, answered = len(relay.seen()), len(relay.seen("down"))
        relay.blocked = {"down"}
        pair.client.send_unreliable(b"from a new port")
        pair.peer.send_reliable(noise(50_000))
        pair.peer.send_reliable_unordered(noise(50_000))
        loopback.until(lambda: relay.seen("down")[answered:])
        loopback.run(0.5)
        since = relay.seen()[start:]
        offered = sum(len(d.data) for d in since if d.direction == "up" and d.passed)
        assert sum(len(d.data) for d in since if d.direction == "down") <= 3 * offered
        assert pair.peer.address == old_address
        relay.blocked = set()
        assert loopback.receive(pair.client, 22)[20:] == [noise(50_000)] * 2
        assert pair.peer.address != old_address


@pytest.mark.slow
def test_a_dead_path_gives_max_retries_no_sooner_than_the_policy_says():
    config = tw.Config(retry=tw.RetryPolicy(0.3, 1.0, 5))
    with Loopback(frame=0.01) as loopback:
        server = loopback.listen()
        with Relay(server.address) as relay:
            clients = [
                loopback.join(server, through(relay, server), transport=name, config=config).client
                for name in ("rudp", "quic")
            ]
            loopback.run(0.3)
            relay.blocked = {"up", "down"}
            start = time.monotonic()
            for client in clients:
                client.send_reliable(b"into the void")
            for client in clients:
                assert loopback.expect(client, tw.Disconnected).reason is tw.Reason.MAX_RETRIES
                assert loopback.times(client, tw.Disconnected)[0] - start > 4.8
