"""Each way for a connection to end, or not to begin, has its reason and a sentence."""

from dataclasses import dataclass

import pytest

import tickwire as tw
from support import KIB, check_sentence, tight


def closed(world):
    _, client, _ = world.pair()
    client.close()
    return client


def closed_by_peer(world):
    server, client, _ = world.pair()
    server.close()
    return client


def kicked(world):
    server, client, peer = world.pair()
    server.kick(peer)
    return client


def timeout(world):
    server, client, _ = world.pair(config=tw.Config(silence_timeout=3))
    world.crash(server)
    return client


def max_retries(world):
    server, client, _ = world.pair(config=tw.Config(retry=tw.RetryPolicy(0.1, 0.2, 2)))
    world.crash(server)
    client.send_reliable(b"hello?")
    return client


def too_slow(world):
    server, _, _ = world.pair(config=tight())
    for _ in range(20):
        server.send_reliable(bytes(60 * KIB))
    return server


def reset(world):
    identity = tw.Identity.generate()
    server, client, _ = world.join(world.listen(identity=identity))
    host = world.crash(server)
    world.listen(host=host, identity=identity)
    host.online = True
    return client


def protocol_error(world):
    @dataclass
    class Move:
        steps: int

    _, client, _ = world.pair(tw.Schema("caves", messages=[Move]))
    client.send(Move("three"))
    return client


def unreachable(world):
    server = world.listen()
    invite = server.invite()
    server.close()
    return world.connect(invite, wait=False, config=tw.Config(connect_timeout=2))


def untrusted(world):
    address = world.hosts[world.listen()].ip, 7777
    return world.connect(address, wait=False, trust=tw.Identity.generate().fingerprint)


def rejected(world):
    def refuse(attempt):
        raise tw.Reject

    return world.connect(world.listen(authenticate=refuse), wait=False)


def full(world):
    server, _, _ = world.join(world.listen(max_peers=1))
    return world.connect(server, wait=False)


def schema_mismatch(world):
    server = world.listen(schema=tw.Schema("caves", version=2))
    return world.connect(server, tw.Schema("caves", version=1), wait=False)


ENDINGS = [closed, closed_by_peer, kicked, timeout, max_retries, too_slow, reset, protocol_error]
FAILURES = [unreachable, untrusted, rejected, full, schema_mismatch]


@pytest.mark.parametrize("cause", ENDINGS + FAILURES)
def test_a_reason_comes_once_and_last_with_a_sentence(world, cause):
    endpoint = cause(world)
    kind = tw.Disconnected if cause in ENDINGS else tw.ConnectFailed
    event = world.expect(endpoint, kind)
    assert event.reason is tw.Reason[cause.__name__.upper()]
    check_sentence(event.detail)
    world.run(1)
    assert world.events(endpoint, tw.Disconnected | tw.ConnectFailed) == [event]
    assert world.events(endpoint)[-1] == event
