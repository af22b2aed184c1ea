"""A connection that cannot send sleeps until it can. One that spins would take a whole core."""

import pytest

import tickwire as tw
from support import MODES, noise

_MOST_A_SECOND = 1000  # a spin makes 20,000


def wakeups_a_second(world, endpoint, each_frame=None):
    router = endpoint._core.endpoint._router
    before = router.steps
    world.run(1, each_frame)
    return router.steps - before


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
@pytest.mark.parametrize("size", [4, 3000])
def test_no_end_spins_on_a_lossy_link_or_once_the_other_has_died(world, mode, size):
    world.frame = 1 / 30
    server, client, _ = world.pair()
    world.net.link = tw.Link(latency=0.02, loss=0.3)
    for _ in range(3):
        sending = wakeups_a_second(world, client, lambda: mode.send(client, noise(size)))
        assert sending < _MOST_A_SECOND
    world.crash(server)
    for _ in range(3):
        assert wakeups_a_second(world, client) < _MOST_A_SECOND
