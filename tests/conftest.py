import os
import subprocess
import sys
import textwrap
import threading
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")

# A WebSocket to loopback must not leave for the developer's own proxy.
_not_proxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
if _not_proxied != "*":
    os.environ["no_proxy"] = f"{_not_proxied},127.0.0.1,::1,localhost".lstrip(",")


@pytest.fixture(params=["rudp", "quic"])
def transport(request):
    return request.param


@pytest.fixture
def needs():
    """`needs(found, "what")` skips without a system-level tool, except where CI requires it."""

    def check(found, what):
        if found:
            return
        if os.environ.get("TICKWIRE_REQUIRE_SYSTEM_TESTS"):
            pytest.fail(f"this run requires {what}")
        pytest.skip(f"needs {what}")

    return check


@pytest.fixture(params=["up", "down"])
def direction(request):
    """From client to server, and from server to client."""
    return request.param


# The fixtures below import on use, so that tests of the lower layers never load the SDK.


@pytest.fixture
def world(transport):
    """A simulated network with a clean path and a round trip of 20 ms."""
    import tickwire as tw
    from support import World

    with World(transport, tw.Link(latency=0.01)) as world:
        yield world


@pytest.fixture
def loopback(transport):
    """Real sockets, in real time."""
    from support import Loopback

    with Loopback(transport) as loopback:
        yield loopback


@pytest.fixture
def arena(transport):
    """A server with an honest player, who must be served on time whatever the others do."""
    from proving_ground import Arena

    with Arena(transport) as arena:
        yield arena


@pytest.fixture
def spawn():
    """`spawn(source, *args)` runs Python in a process of its own, for a minute at most."""
    with ExitStack() as cleanup:

        def start(source, *args):
            command = [sys.executable, "-u", "-c", textwrap.dedent(source), *map(str, args)]
            child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
            )
            cleanup.enter_context(child)
            cleanup.callback(child.kill)
            watchdog = threading.Timer(60, child.kill)
            watchdog.start()
            cleanup.callback(watchdog.cancel)
            return child

        yield start
