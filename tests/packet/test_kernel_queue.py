"""A host behind a deep queue of the kernel's own (tbf), on real sockets and in real time.

host -- router -- players, with the queue on the router's way to the players
"""

import json
import statistics
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

import pytest

import namespaces

pytestmark = [pytest.mark.system, pytest.mark.once]

PROGRAM = Path(__file__).with_name("home_line_game.py")
QUEUE = "tbf rate {}bit burst 1600 latency 5s"


@dataclass(frozen=True)
class Game:
    line: int  # bits a second
    players: int = 0  # each gets `hz` state messages of `size` bytes a second
    hz: float = 30
    size: int = 64
    joiners: int = 0  # each gets `map` bytes
    map: int = 0
    session: bool = False
    seconds: int = 28  # unless the maps arrive sooner
    frame: float = 0.01

    def idleness(self, report, least_share):
        """The median second decides, so that a slow spell of the machine does not."""
        if (share := statistics.median(report["carried"]) * 8 / self.line) < least_share:
            yield f"{share:.1%} of the line was used"

    def over_idle(self, states):
        return [state["age"] - self.size * 8 / self.line for state in states]


OVERLOAD = Game(500_000, players=4, hz=18, size=1000)  # 115% of the line
JOINERS = Game(2_000_000, players=1, joiners=4, map=1_000_000)
BROADCAST = Game(1_000_000, joiners=15, map=300_000, session=True, frame=0.05)


def tell(process, value):
    print(json.dumps(value), file=process.stdin, flush=True)


def hear(process):
    return json.loads(process.stdout.readline())


class Match:
    def __init__(self, lab, game, transport):
        host, router, players = (lab.namespace() for _ in range(3))
        lab.run(router, "ip link add lan type bridge; ip link set lan up")
        for number, machine in enumerate((host, players), 1):
            lab.run(
                router,
                f"ip link add to{number} type veth peer name eth0 netns {machine};"
                f"ip link set to{number} master lan up",
            )
            lab.run(
                machine,
                f"ip address add 192.168.1.{number}/24 brd + dev eth0; ip link set eth0 up;"
                "ip route add default dev eth0",
            )
        lab.run(router, f"tc qdisc add dev to2 root {QUEUE.format(game.line)}")
        arguments = json.dumps(asdict(game)), transport
        self._host = lab.spawn(host, PROGRAM, "host", *arguments)
        self._players = lab.spawn(players, PROGRAM, "players", *arguments)

    def join(self):
        tell(self._players, hear(self._host))

    def wait_until_joined(self):
        assert hear(self._players) == "joined"

    def start(self):
        now = time.monotonic()
        tell(self._players, now)
        tell(self._host, now)

    def report(self):
        report = hear(self._players)
        tell(self._host, "stop")
        report["incidents"] += hear(self._host)
        return report


def overload_faults(report):
    settled = [state for state in report["states"] if state["at"] >= 8]
    if (age := statistics.median(OVERLOAD.over_idle(settled))) > 0.15:
        yield f"the median age was {age:.3f} s over idle"
    if len({state["player"] for state in settled}) < OVERLOAD.players:
        yield "a player got no state"
    yield from OVERLOAD.idleness(report, 0.8)


def joiners_faults(report):
    ages = JOINERS.over_idle(report["states"])
    if len(ages) < 0.8 * JOINERS.hz * len(report["carried"]):
        yield f"only {len(ages)} states arrived"
    if (age := statistics.quantiles(ages, n=20)[-1]) > 0.1:
        yield f"the state's p95 age was {age:.3f} s over idle"
    yield from JOINERS.idleness(report, 0.8)


def broadcast_faults(report):
    """The point is that there is no incident, which means little unless the line was busy."""
    return BROADCAST.idleness(report, 0.5)


MATCHES = {
    "a session's broadcast": (BROADCAST, "rudp", broadcast_faults),
    "too much state, on RUDP": (OVERLOAD, "rudp", overload_faults),
    "too much state, on QUIC": (OVERLOAD, "quic", overload_faults),
    "maps for joiners, on RUDP": (JOINERS, "rudp", joiners_faults),
    "maps for joiners, on QUIC": (JOINERS, "quic", joiners_faults),
}


def test_state_stays_fresh_and_nobody_is_interrupted_behind_a_deep_queue(needs):
    """One test, so that the matches can do their waiting at the same time."""
    trial = f"tc qdisc add dev lo root {QUEUE.format(1_000_000)}"
    namespaces.require(needs, ("ip", "tc"), trial, "tbf")
    with ExitStack() as cleanup:
        lab = namespaces.Namespaces(cleanup)
        matches = {name: Match(lab, game, kind) for name, (game, kind, _) in MATCHES.items()}
        for step in (Match.join, Match.wait_until_joined, Match.start):
            for match in matches.values():
                step(match)
        reports = {name: match.report() for name, match in matches.items()}
    faults = [
        f"{name}: {fault}"
        for name, (_, _, faults_of) in MATCHES.items()
        for fault in (*reports[name]["incidents"][:3], *faults_of(reports[name]))
    ]
    assert not faults, "\n".join(faults)
