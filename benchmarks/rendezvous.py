"""What one rendezvous node costs, alone and on Redis: `python -m benchmarks.rendezvous [--write]`.

Each figure is read from the metrics of a real `tickwire rendezvous` process, and is work done for
each second of that process's own CPU time, which other programs distort little. It needs Linux,
the `fleet` extra and redis-server, takes about a minute, and sends only to loopback.
"""

import argparse
import http.client
import math
import os
import platform
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import redis
from prometheus_client.parser import text_string_to_metric_families

import tickwire as tw
from tickwire._engine import core as engine
from tickwire._engine.role import Role
from tickwire._identity.identity import signing_key
from tickwire._identity.invites import parse_target
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire._schema.codec import Codec
from tickwire._schema.schema import layout
from tickwire.p2p.rendezvous._client import KEEP_ALIVE, client_settings
from tickwire.p2p.rendezvous._limits import Limits
from tickwire.p2p.wire import _messages as messages
from tickwire_transports.connection import Connection
from tickwire_transports.credentials import Credentials

from .control import Failure
from .relayed import MESSAGE, POLLED, RATE, RENDEZVOUS, SIZE, play, process, run_until, sessions

PAGE = Path(__file__).parent.parent / "docs/topics/scaling.md"
START, END = "<!-- rendezvous:start -->", "<!-- rendezvous:end -->"

PLAYERS, MINUTES, RELAYED_SHARES, HEADROOM = 100_000, 20, (0.0, 0.1, 0.3), 0.5
_IP_AND_UDP = 28
_RENEWAL = 20  # seconds between a session's claims
_AT_ONCE = 24  # handshakes: fewer than make a node ask for cookies


class Load(NamedTuple):
    held: int = 500  # sessions
    hold_for: float = _RENEWAL  # so that each session's claim is in it
    wave: int = 10  # sessions that form and end together
    waves: int = 10
    relayed: int = 20  # sessions
    relay_for: float = 5.0


class Figures(NamedTuple):
    """Times are the node's CPU seconds."""

    session_bytes: float
    session_idle: float  # for each second that it is held
    join: float
    datagram: float
    datagram_bytes: float
    datagrams_per_message: float


class Node:
    def __init__(self, cleanup: ExitStack, folder: Path, options: list[str]) -> None:
        own = ["--metrics=127.0.0.1:0", f"--identity={tempfile.mkdtemp(dir=folder)}/key"]
        child = cleanup.enter_context(process(*RENDEZVOUS, *own, *options))
        assert child.stdout is not None and child.stderr is not None
        said = child.stderr.readline()
        if not (port := re.search(r":(\d+)/metrics", said)):
            raise Failure(f"the node did not start: {said}")
        self._port = int(port[1])
        self.invite = child.stdout.readline().strip()

    def read(self) -> dict[str, float]:
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=10)
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        connection.close()
        page: dict[str, float] = {}
        for sample in (sample for family in families for sample in family.samples):
            name = re.sub(r"^(tickwire_rendezvous|process)_|_total$", "", sample.name)
            page[name] = page.get(name, 0.0) + sample.value
        if page["refusals"] or not page["registry_available"]:
            raise Failure("the node refused players, or lost its Redis")
        return page | {"time": time.monotonic()}

    def since(self, before: dict[str, float]) -> dict[str, float]:
        return {name: value - before[name] for name, value in self.read().items()}


class Crowd(Role):
    """Members as a node sees them once their routes are direct, cheap enough to have thousands."""

    def __init__(self) -> None:
        config = POLLED
        codec = Codec(layout(None), "client", config.max_message_size)
        self.core = engine.Core(
            BLOCKING_RUNTIME, BLOCKING_RUNTIME.bind("127.0.0.1", 0, True), codec, config
        )
        self._settings = client_settings(self.core)
        self._requests: dict[Connection, messages.Request] = {}
        self.unregistered: set[Connection] = set()
        self.core.start(self)

    def gather(self, invite: str) -> None:
        """Begin to register one more session."""
        target = parse_target(invite, None)
        members = [Credentials(signing_key(tw.Identity.generate())) for _ in range(SIZE)]

        def dial(member: Credentials, request: messages.Request) -> None:
            address, now = (target.host, target.port), self.core.time()
            connection = self.core.endpoint.dial(
                "rudp", self._settings, address, target.pins, now, member
            )
            connection.accept_control(
                partial(registered, connection, isinstance(request, messages.CreateSession))
            )
            self._requests[connection] = request
            self.unregistered.add(connection)

        def registered(connection: Connection, hosts: bool, data: bytes, now: float) -> None:
            message = messages.read_from_rendezvous(data)
            if (
                connection in self.unregistered
                and hosts
                and isinstance(message, messages.Registered)
            ):
                messages.send(
                    connection, messages.MemberList(1, [each.fingerprint for each in members]), now
                )
                for member in members[1:]:
                    dial(member, messages.EnterSession(message.sealed.record.code, None))
            self.unregistered.discard(connection)

        dial(members[0], messages.CreateSession(SIZE))

    def handle_opening(self, connection: Connection, now: float) -> None:
        if connection.close_reason is not None and not self.core.closing:
            raise Failure(f"a member was dropped: {connection.close_reason.reason.name}")
        if connection.take_greeting() is not None:
            connection.open()
        elif connection.secured and connection in self._requests:
            connection.greet(messages.write_greeting(self._requests.pop(connection)), now)

    def close(self) -> None:
        with self.core.lock:
            self.core.begin_close("", 0.0)
            self.core.finish_close()


def hold(nodes: list[Node], load: Load) -> list[tuple[float, float]]:
    """Each node's bytes and CPU share for one session. They wait side by side, to save time."""
    crowd = Crowd()
    step = partial(crowd.core.poll, 0.002)
    try:
        empty = [node.read() for node in nodes]
        for node in nodes * load.held:
            run_until(lambda: len(crowd.unregistered) < _AT_ONCE // (SIZE - 1), step, "registering")
            crowd.gather(node.invite)
        run_until(lambda: not crowd.unregistered, step, "registering")
        crowd.core.poll(1.0)
        full = [node.read() for node in nodes]
        crowd.core.poll(load.hold_for)
        figures = []
        for node, before, start in zip(nodes, empty, full, strict=True):
            grown, idle = node.since(before), node.since(start)
            if (grown["sessions"], grown["connections"]) != (load.held, load.held * SIZE):
                raise Failure("the node did not keep every session")
            if idle["received_packets"] < 0.7 * load.held * SIZE * load.hold_for / KEEP_ALIVE:
                raise Failure("the players fell behind with their keep-alives")
            share = idle["cpu_seconds"] / idle["time"]
            figures.append((grown["resident_memory_bytes"] / load.held, share / load.held))
        return figures
    finally:
        crowd.close()


def join(node: Node, load: Load) -> float:
    """CPU for one player to arrive, meet the others, and leave."""
    before = node.read()
    for _ in range(load.waves):
        with sessions(node.invite, load.wave, "direct"):
            pass
    time.sleep(0.2)
    spent = node.since(before)
    return spent["cpu_seconds"] / (spent["joins"] + spent["created_sessions"])


def relay(node: Node, load: Load) -> tuple[float, float, float]:
    """CPU and bytes for one datagram, and datagrams for one message."""
    with sessions(node.invite, load.relayed, "relay") as members:
        before = node.read()
        sent = play(members, load.relay_for)
        spent = node.since(before)
    count = spent["relayed_packets"]
    return spent["cpu_seconds"] / count, spent["relayed_bytes"] / count, count / sent


def measure(load: Load, redis_server: str = "redis-server") -> tuple[Figures, Figures, str]:
    """A node's figures alone and on Redis, and Redis's version. Raises Failure."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as cleanup:
        folder, socket = Path(name), Path(name, "redis")
        options = ["--port", "0", "--unixsocket", str(socket), "--save", "", "--dir", name]
        cleanup.enter_context(process(redis_server, *options))
        run_until(socket.exists, partial(time.sleep, 0.02), "starting Redis")
        with redis.Redis(unix_socket_path=str(socket)) as client:
            version = client.info()["redis_version"]
        kinds = [[], [f"--redis=unix://{socket}"]]
        with ExitStack() as nodes:
            held = hold([Node(nodes, folder, kind) for kind in kinds], load)
        figures = []
        for kind, holding in zip(kinds, held, strict=True):
            with ExitStack() as nodes:
                node = Node(nodes, folder, kind)
                figures.append(Figures(*holding, join(node, load), *relay(node, load)))
        return figures[0], figures[1], version


class Need(NamedTuple):
    """What PLAYERS need. The first three are cores."""

    holding: float
    joining: float
    relaying: float
    datagrams: float
    megabits: float
    nodes: int


def estimate(figures: Figures, relayed: float) -> Need:
    datagrams = PLAYERS * relayed * (SIZE - 1) * RATE * figures.datagrams_per_message
    cores = (
        PLAYERS / SIZE * figures.session_idle,
        PLAYERS / (MINUTES * 60) * figures.join,
        datagrams * figures.datagram,
    )
    limits = Limits()
    by_limits = max(PLAYERS / SIZE / limits.max_sessions, PLAYERS / limits.max_connections)
    by_quota = datagrams * max(figures.datagram_bytes, 128) / limits.total_relay_rate
    nodes = math.ceil(max(sum(cores) / HEADROOM, by_limits, by_quota)) + 1
    return Need(*cores, datagrams, datagrams * (figures.datagram_bytes + _IP_AND_UDP) * 8e-6, nodes)


def _round(value: float) -> str:
    """To two significant figures."""
    value = float(f"{value:.2g}")
    return f"{value:,.0f}" if value >= 10 else f"{value:g}"


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    build = "interpreted" if engine.__file__.endswith(".py") else "compiled"
    cpu = f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}"
    return f"{cpu}, Linux, Python {platform.python_version()}, the {build} build"


def report(alone: Figures, shared: Figures, load: Load, where: str) -> str:
    def measured(label: str, figure: Callable[[Figures], float]) -> str:
        return f"| {label} | {_round(figure(alone))} | {_round(figure(shared))} |"

    needs = [estimate(shared, share) for share in RELAYED_SHARES]

    def needed(label: str, figure: Callable[[Need], float]) -> str:
        return f"| {label} | {' | '.join(_round(figure(need)) for need in needs)} |"

    count, joins = PLAYERS // SIZE, PLAYERS / (MINUTES * 60)
    each = f"{shared.datagrams_per_message:.2f}"
    requests = count / _RENEWAL + joins * (1 + 1 / SIZE)
    return f"""\
## What one node costs

Measured by `python -m benchmarks.rendezvous --write` over loopback, on
{where}.
Each rate is the work done under a partial load, divided by the node's CPU time, kernel included.
No node was actually driven to these rates. Datagrams cost less when they come in bunches, so the
figures can differ between runs, and the idle ones by as much as a factor of two.

| Sessions of {SIZE} players | Alone | On Redis |
|---|--:|--:|
{measured("Memory for a session, KiB", lambda f: f.session_bytes / 1024)}
{measured("CPU for an idle session, µs a second", lambda f: f.session_idle * 1e6)}
{measured("Idle sessions that would fill a core", lambda f: 1 / f.session_idle)}
{measured("Joins for a CPU second", lambda f: 1 / f.join)}
{measured("Relayed datagrams for a CPU second", lambda f: 1 / f.datagram)}

- **Sessions:** each node held {load.held:,} for {load.hold_for:g} s. Their players were stand-ins
  on one socket, which make real connections and keep them alive as players do.
- **Joins:** {load.wave * load.waves * SIZE:,} real players, hosts included. Each connected, met
  the others through the relay, went direct, and left.
- **Relaying:** {load.relayed * SIZE} real players for {load.relay_for:g} s. Each sent the others
  {MESSAGE} bytes {RATE} times a second, which made {each} datagrams for each message, of
  {shared.datagram_bytes:.0f} bytes on average.

## An estimate for {PLAYERS:,} players

This is calculated from the "On Redis" column. Nothing of this size has been run. It assumes:

- sessions of {SIZE} that last {MINUTES} minutes: {count:,} at once, and {joins:.0f} joins a second;
- that a player whose links are relayed sends as above: {SIZE - 1} x {RATE} x {each} datagrams a
  second;
- that costs grow in proportion, and that a network card costs what loopback does;
- one core for each node, at most {HEADROOM:.0%} busy and within the default limits, and one spare.

How many links need the relay depends on your players' networks, so there are three cases.

| Links that are relayed | {" | ".join(f"{share:.0%}" for share in RELAYED_SHARES)} |
|---|{"--:|" * len(needs)}
{needed("Relayed datagrams a second", lambda n: n.datagrams)}
{needed("Relayed traffic, Mbit/s in and again out", lambda n: n.megabits)}
{needed("Cores to hold the sessions", lambda n: n.holding)}
{needed("Cores for joins", lambda n: n.joining)}
{needed("Cores to relay", lambda n: n.relaying)}
| **Nodes** | {" | ".join(f"**{need.nodes}**" for need in needs)} |

The sessions would take {_round(count * shared.session_bytes / 2**30)} GiB over all the nodes.
Redis would hold {count:,} small keys and get about {_round(requests)} requests a second: one for
each session every {_RENEWAL} s, one to end it, and at most one for each join.
"""


def rewrite(page: Path, block: str) -> None:
    before, start, rest = page.read_text(encoding="utf-8").partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise Failure(f"{page} has lost its markers")
    page.write_text(f"{before}{START}\n\n{block}\n{END}{after}", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.rendezvous", description=__doc__)
    parser.add_argument("--write", action="store_true", help="put the result in the scaling page")
    write = parser.parse_args().write
    if sys.platform != "linux" or not shutil.which("redis-server"):
        parser.error("it needs Linux, with redis-server on the PATH")
    try:
        alone, shared, version = measure(Load())
        block = report(alone, shared, Load(), f"{_machine()}, with Redis {version}")
        print(block)
        if write:
            rewrite(PAGE, block)
    except Failure as failure:
        sys.exit(f"The measurement failed: {failure}.")


if __name__ == "__main__":
    main()
