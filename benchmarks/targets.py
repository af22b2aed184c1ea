"""What tickwire aims for, and whether a set of results gets there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .figures import shortfall
from .plan import JOINERS, LIBRARIES, OURS, OVERLOADS
from .results import Failed, NotMeasured, Results

Measure = Callable[[Results, str], float]


@dataclass(frozen=True)
class Target:
    library: str
    case: str
    what: str
    measure: Measure
    at_least: float | None = None
    at_most: float | None = None
    style: str = "{:.2f} x"
    must_hold: bool = False  # an arena figure counts only if 30 Hz was held

    def judge(self, results: Results) -> tuple[str, str]:
        """The figure and the verdict. Raises NotMeasured."""
        try:
            value = self.measure(results, self.library)
        except Failed as failed:
            verdict = "missed" if str(failed) == self.library else "unknown"
            return f"{LIBRARIES[str(failed)].title} failed", verdict
        shown = self.style.format(value)
        if self.must_hold and (why := shortfall(results.figures(self.case, self.library))):
            return f"{shown} ({why})", "missed"
        too_low = self.at_least is not None and value < self.at_least
        too_high = self.at_most is not None and value > self.at_most
        return shown, "missed" if too_low or too_high else "met"

    @property
    def goal(self) -> str:
        if self.at_least is not None:
            return f"at least {self.style.format(self.at_least)}"
        return f"at most {self.style.format(self.at_most)}"


def _own(case: str, figure: str, scale: float = 1) -> Measure:
    return lambda results, library: results.value(case, library, figure) * scale


def _versus(library: str, case: str, figure: str, what: str, rival: str, **bound: float) -> Target:
    def ratio(results: Results, library: str) -> float:
        return results.value(case, library, figure) / results.value(case, rival, figure)

    return Target(library, case, f"{what} / {LIBRARIES[rival].title}'s", ratio, **bound)


def _byte_cost(case: str, most: float) -> Target:
    def cost(results: Results, library: str) -> float:
        lossy = results.value(case, library, "wire_bytes")
        return lossy / results.value("lossy-clean", library, "wire_bytes")

    return Target("rudp", case, "wire bytes / clean path's", cost, at_most=most)


def _speed(
    library: str, case: str, time: str, rival: str, at_least: float, must_hold: bool = False
) -> Target:
    def speed(results: Results, library: str) -> float:
        ours = results.value(case, library, time)
        return results.value(case, rival, time) / ours

    what = f"speed / {LIBRARIES[rival].title}'s"
    return Target(library, case, what, speed, at_least, must_hold=must_hold)


def _arena_growth(results: Results, library: str) -> float:
    large = results.value("arena-1000", library, "cpu") / 1000
    return large / (results.value("arena-256", library, "cpu") / 256)


def _evenness(results: Results, library: str) -> float:
    shares = [results.value("fairness-self", library, name) for name in ("share", "other_share")]
    return min(shares) / sum(shares) if any(shares) else 0.0


def _held(library: str, case: str) -> Target:
    cpu = _own(case, "cpu", 1000)
    what = "CPU a tick, holding 30 Hz"
    return Target(library, case, what, cpu, at_most=1000 / 30, style="{:.1f} ms", must_hold=True)


def _share(library: str, case: str, least: float) -> Target:
    return Target(library, case, "share of the link", _own(case, "share"), least, style="{:.0%}")


def _delay(
    library: str, case: str, what: str, figure: str, most_ms: float, over: str | None = None
) -> Target:
    """If `over` names a case, its delay is subtracted."""

    def delay(results: Results, library: str) -> float:
        base = results.value(over, library, figure) if over else 0.0
        return (results.value(case, library, figure) - base) * 1000

    return Target(library, case, what, delay, at_most=most_ms, style="{:.0f} ms")


def _home(library: str) -> Iterator[Target]:
    for case in OVERLOADS:
        yield _delay(library, case.name, "median age over idle", "p50", 150)
        yield _share(library, case.name, 0.8)
    for case in JOINERS:
        yield _delay(library, case.name, "state p95 over idle", "p95", 100)
        yield _share(library, case.name, 0.8)
    yield _delay(
        library, "home-reliable", "p95 over no redundancy", "p95", 20, over="home-no-redundancy"
    )
    yield _share(library, "home-narrow-return", 0.7)
    policer = "home-policer"
    yield Target(library, policer, "bytes sent / delivered", _own(policer, "cost"), at_most=1.3)
    yield Target(library, policer, "state lost", _own(policer, "lost"), at_most=0.1, style="{:.0%}")


def _memory(library: str, most: float) -> Target:
    size = _own("memory", "bytes", 1 / 1024)
    return Target(library, "memory", "an idle connection", size, at_most=most, style="{:.1f} KiB")


DOWNLOADS = ("download-0", "download-1", "download-5")
TARGETS = [
    _versus("rudp", "lossy-random", "p99", "p99", "kcp", at_most=0.6),
    _byte_cost("lossy-random", 2),
    _versus("rudp", "lossy-bursty", "p99", "p99", "kcp", at_most=0.7),
    _byte_cost("lossy-bursty", 2.2),
    Target(
        "rudp",
        "lossy-clean",
        "redundant bytes",
        _own("lossy-clean", "redundant_bytes"),
        at_most=0,
        style="{:.0f}",
    ),
    _versus("rudp", "stream", "rate", "rate", "enet", at_least=1),
    _versus("rudp", "stream", "rate", "rate", "kcp", at_least=1),
    _speed("rudp", "arena-256", "cpu", "enet", at_least=1.1, must_hold=True),
    _held("rudp", "arena-1000"),
    Target("rudp", "arena-1000", "CPU a client / that at 256", _arena_growth, at_most=1.25),
    _versus("rudp", "ping", "round_trip", "round trip", "enet", at_most=1.2),
    _versus("rudp", "bulk", "rate", "rate", "enet", at_least=2),
    _versus("rudp", "relayed", "cpu", "CPU a datagram", "released", at_most=1 / 3),
    *(_share("rudp", case, 0.85) for case in DOWNLOADS),
    *(
        _delay("rudp", case, "state p99 over idle", "p99", 20, "download-idle")
        for case in DOWNLOADS
    ),
    Target("rudp", "fairness-self", "slower flow's part of both", _evenness, 0.4, style="{:.0%}"),
    Target(
        "rudp",
        "fairness-cubic",
        "Cubic's share of the link",
        _own("fairness-cubic", "other_share"),
        at_least=0.3,
        style="{:.0%}",
    ),
    _memory("rudp", 32),
    _versus("quic", "lossy-random", "p99", "p99", "aioquic", at_most=1),
    _versus("quic", "stream", "rate", "rate", "aioquic", at_least=2.5),
    _held("quic", "arena-256"),
    _speed("quic", "ping", "round_trip", "aioquic", at_least=0.9),
    _versus("quic", "bulk", "rate", "rate", "aioquic", at_least=1),
    _share("quic", "download-5", 0.6),
    _memory("quic", 200),
    *(target for library in OURS for target in _home(library)),
]


def judged(results: Results) -> Iterator[tuple[Target, str, str]]:
    """Each target that the results bear on, with its figure and its verdict."""
    for target in TARGETS:
        try:
            yield target, *target.judge(results)
        except NotMeasured:
            continue
