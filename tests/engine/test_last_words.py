"""A message sent just before `close` arrives, and so does the goodbye."""

import pytest

import tickwire as tw
from relay import Relay
from support import World, noise

LAST_WORDS = noise(50_000)

LEAVER = """
    import os, random, sys
    import tickwire as tw

    if sys.argv[1] == "listen":
        endpoint = tw.listen("127.0.0.1:0")
        print(endpoint.address[1], endpoint.fingerprint)
    else:
        config = tw.Config(connect_timeout=30)
        endpoint = tw.connect(sys.argv[1], transport=sys.argv[2], config=config)
    while not any(isinstance(event, tw.Received) for event in endpoint.poll(1)):
        pass
    endpoint.send_reliable(random.Random(0).randbytes(50_000))
    os._exit(0 if endpoint.close(linger=30) else 1)
"""


def check_parting(loop, endpoint, timeout=None):
    goodbye = loop.expect(endpoint, tw.Disconnected, timeout)
    assert goodbye.reason is tw.Reason.CLOSED_BY_PEER
    assert loop.messages(endpoint) == [LAST_WORDS]
    assert loop.events(endpoint)[-1] == goodbye


@pytest.mark.parametrize("seed", range(5))
def test_sending_and_closing_in_one_frame_loses_nothing(transport, direction, seed):
    with World(transport, tw.Link(latency=0.025, loss=0.1), seed=seed) as world:
        leaver, other = world.pair().ends(direction)
        leaver.send_reliable(LAST_WORDS)
        assert leaver.close() is True
        world.crash(leaver)
        check_parting(world, other, timeout=1)


def test_a_lost_goodbye_is_said_again(world, direction):
    leaver, other = world.pair().ends(direction)
    leaver.send_reliable(LAST_WORDS)
    world.run(2)
    with world.blackout():
        leaver.close(wait=False)
        world.run(0.05)
    check_parting(world, other, timeout=2)


def test_a_client_process_may_end_as_soon_as_close_returns(loopback, spawn):
    server = loopback.listen()
    with Relay(server.address, loss=0.1) as relay:
        child = spawn(LEAVER, server.invite(*relay.address), loopback.transport)
        loopback.expect(server, tw.Connected).peer.send_reliable("go")
        check_parting(loopback, server)
        assert child.wait(40) == 0


def test_a_server_process_may_end_as_soon_as_close_returns(loopback, spawn):
    child = spawn(LEAVER, "listen")
    port, pin = child.stdout.readline().split()
    with Relay(("127.0.0.1", int(port)), loss=0.1) as relay:
        client = loopback.connect(relay.address, trust=pin, config=tw.Config(connect_timeout=30))
        client.send_reliable("go")
        check_parting(loopback, client)
        assert child.wait(40) == 0


def test_a_blocking_close_outlasts_the_loss_of_its_first_goodbye(loopback):
    server = loopback.listen()
    with Relay(server.address) as relay:
        _, client, _ = loopback.join(server, server.invite(*relay.address))
        client.send_reliable(LAST_WORDS)
        loopback.until(lambda: loopback.count(server) and not client.server.queued("reliable"))
        loopback.run(0.1)
        relay.lose_next["up"] = 1
        client.close(linger=30)
        loopback.until(lambda: not relay.lose_next["up"])
        check_parting(loopback, server, timeout=10)
