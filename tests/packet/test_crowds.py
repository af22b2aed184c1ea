"""A crowd that connects at one moment gets in at the rates that docs/topics/security.md gives."""

import pytest

import tickwire as tw
from support import World

COST = {"rudp": 1, "quic": 6}
RATE = 1000
RATE_PER_ADDRESS = 100


def connect_crowd(transport, count, addresses, timeout, seed=0):
    """When each client's first event came, and its type."""
    config = tw.Config(connect_timeout=timeout, background=False)
    with World(transport, tw.Link(latency=0.02), seed=seed, frame=0.02) as world:
        server = world.listen(max_peers=count)
        hosts = [world.net.host() for _ in range(addresses)]
        invite = server.invite()
        waiting = [
            world.connect(invite, host=hosts[n % addresses], config=config, wait=False)
            for n in range(count)
        ]
        outcomes = []
        while waiting:
            world.polled = [server, *waiting]
            world.step()
            done = {client: events[0] for client in waiting if (events := world.events(client))}
            outcomes += [(world.time(), type(event)) for event in done.values()]
            waiting = [client for client in waiting if client not in done]
        return outcomes


def slow(*values):
    return pytest.param(*values, marks=[pytest.mark.slow, pytest.mark.once])


@pytest.mark.parametrize(
    ("transport", "count", "addresses"),
    [
        ("quic", 60, 1),
        slow("rudp", 2000, 2000),
        slow("rudp", 1000, 3),
        slow("quic", 500, 500),
        slow("quic", 250, 3),
    ],
)
def test_none_fails_whose_turn_comes_in_time(transport, count, addresses):
    last_turn = count * COST[transport] / min(RATE, RATE_PER_ADDRESS * addresses)
    outcomes = connect_crowd(transport, count, addresses, timeout=last_turn + 1)
    assert [kind for _, kind in outcomes] == [tw.Connected] * count


def test_retries_are_spread_out_and_repeat_with_the_seed(transport):
    def retries(seed):
        with World(transport, seed=seed) as world:
            nobody = f"{world.net.host().ip}:7777"
            clients = [world.connect(nobody, trust=tw.Trust.ANY, wait=False) for _ in range(4)]
            counts = []
            world.run(
                2,
                lambda: counts.append(
                    [each._core.endpoint.totals.packets_sent for each in clients]
                ),
            )
            return list(zip(*counts, strict=True))

    assert len(set(retries(1))) == 4
    assert retries(1) == retries(1) != retries(2)
