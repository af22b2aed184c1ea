"""The cost of a relayed datagram: real players, whose only route is a real rendezvous process."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import tickwire as tw

from .control import Failure, Report
from .plan import Case, Library

SIZE = 4  # of a session
RATE, MESSAGE = 30, 100  # each member sends the others this many bytes, this often
POLLED = tw.Config(background=False)
RENDEZVOUS = [sys.executable, "-m", "tickwire", "rendezvous", "--listen=127.0.0.1:0"]
RENDEZVOUS += ["--max-per-address=50000"]

_RELEASED = Path(sys.prefix, "released")  # where `make bench` installs version 0.1
_DESCRIBE = "from benchmarks.adapters.tickwire import version; print(version())"


def run_until(done: Callable[[], object], step: Callable[[], object], what: str) -> None:
    end = time.monotonic() + 60
    while not done():
        if time.monotonic() > end:
            raise Failure(f"{what} took over a minute")
        step()


@contextmanager
def process(*command: str, **variables: str) -> Iterator[subprocess.Popen[str]]:
    env = {name: value for name, value in os.environ.items() if name != "TICKWIRE_REDIS"}
    pipe = subprocess.PIPE
    root = Path(__file__).parent.parent
    with subprocess.Popen(
        command, stdout=pipe, stderr=pipe, text=True, env=env | variables, cwd=root
    ) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def sessions(invite: str, count: int, route: str) -> Iterator[list[tw.Session]]:
    """The real members of `count` full sessions, once every connection takes `route`."""
    members: list[tw.Session] = []

    def add(start: Callable[..., tw.Session], *code: str) -> None:
        only = route == "relay"
        members.append(start(*code, rendezvous=invite, relay_only=only, wait=False, config=POLLED))

    def step() -> None:
        for member in members:
            member.poll()

    def is_settled(member: tw.Session) -> bool:
        return [peer.route for peer in member.peers] == [route] * (SIZE - 1)

    try:
        for _ in range(count):
            add(tw.host_session)
        run_until(lambda: all(member.connected for member in members), step, "hosting")
        for host in members[:] * (SIZE - 1):
            add(tw.join_session, host.code)
        run_until(lambda: all(map(is_settled, members)), step, "joining")
        yield members
    finally:
        for member in members:
            member.close(linger=0)


def play(members: list[tw.Session], seconds: float) -> int:
    """Returns how many messages were sent."""
    start, sent, arrived = time.monotonic(), 0, 0
    turns = round(seconds * RATE) * len(members)
    for turn in range(turns):  # spread over each frame, as separate machines would be
        time.sleep(max(0.0, start + seconds * turn / turns - time.monotonic()))
        member = members[turn % len(members)]
        arrived += sum(isinstance(event, tw.Received) for event in member.poll())
        sent += member.send_unreliable(bytes(MESSAGE))
        member.flush()
    if arrived < 0.9 * sent:
        raise Failure(f"only {arrived} of {sent} relayed messages arrived")
    return sent


class RelayedTrial:
    """Has the steps of a `Trial`. The library is the node's, and the players are always today's."""

    def __init__(self, case: Case, library: Library) -> None:
        self.case = case
        self.library = library
        self.version = ""
        self._cleanup = ExitStack()
        self._members: list[tw.Session] = []
        self._node_pid = 0

    def prepare(self) -> None:
        variables = {} if self.library.ours else {"PYTHONPATH": str(_RELEASED)}
        if variables and not _RELEASED.is_dir():
            raise Failure("it is not installed: `make bench` does that, from git's history")
        log = logging.getLogger("tickwire")  # each player would warn that the node is old
        self._cleanup.callback(log.setLevel, log.level)
        log.setLevel(logging.ERROR)
        with process(sys.executable, "-c", _DESCRIBE, **variables) as child:
            self.version = child.communicate()[0].strip()
        node = self._cleanup.enter_context(process(*RENDEZVOUS, **variables))
        assert node.stdout is not None
        if not (invite := node.stdout.readline().strip()):
            raise Failure(f"the node did not start: {node.communicate()[1]}")
        self._node_pid = node.pid
        crowd = sessions(invite, self.case.clients // SIZE, "relay")
        self._members = self._cleanup.enter_context(crowd)

    def hold(self) -> None:
        play(self._members, self.case.warm_up)

    def start(self, at: float) -> None:
        """Nothing to do: the players run in this process, in `collect`."""

    def collect(self) -> Report:
        cpu, datagrams = self._totals()
        play(self._members, self.case.seconds)
        cpu_after, datagrams_after = self._totals()
        return {
            "servers": [{"cpu": cpu_after - cpu}],
            "clients": [{"datagrams": datagrams_after - datagrams}],
        }

    def _totals(self) -> tuple[float, int]:
        """The node's CPU seconds, and the datagrams that it has brought to the players."""
        threads = Path(f"/proc/{self._node_pid}/task").glob("*/schedstat")
        cpu = sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9
        peers = [peer for member in self._members for peer in member.peers]
        return cpu, sum(peer.stats.packets_received for peer in peers)

    def close(self) -> None:
        self._cleanup.close()
