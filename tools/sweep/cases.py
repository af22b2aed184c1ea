"""Draws a scenario from a seed, and says what must hold in it."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace

from tools.sweep.match import Outcome, percentile, play
from tools.sweep.scenario import KBIT, MBIT, PACKET, WIRE_OVERHEAD, Line, Scenario

import tickwire as tw

MIXES = ("fits", "overload", "download", "reliable")

_PACKETS_PER_CASE = 2500  # a fast line is run for less time, down to a least number of rounds
_LEAST_ROUNDS = 60
_LONGEST = 24.0
_HARM_RUNS = 4


def draw(seed: int, fastest: float = 100 * MBIT) -> tuple[str, Scenario]:
    """The name of a mix of traffic, and its scenario."""
    rng = random.Random(seed)
    mix = MIXES[seed % len(MIXES)]
    line = _draw_line(rng, fastest)
    # Each peer needs a few packets a second of the line, or its keep-alives alone fill it.
    peers = min(rng.choice((1, 1, 2, 4, 8, 16, 32)), max(1, int(line.rate / (8 * PACKET))))
    # The simulated queue counts packets, and must hold a tick's small packet for each peer.
    line = replace(line, least_packets=4 + peers)
    trouble = rng.choice(("none", "none", "none", "change", "rival"))
    later = _change(rng, line) if trouble == "change" else None
    rival = trouble == "rival" and line.bucket is None and not line.loss and mix != "reliable"
    if rival and line.queue is None:  # its slow start would fill 2 s, a real silence for all
        line = replace(line, queue=0.5)
    slowest = min(line.rate, (later or line).rate)
    rounds = (later or line).rtt + 4 * PACKET / slowest + 0.03
    if rival:  # it keeps the queue about half full, and that is part of every round trip
        rounds += (line.queue or 0) / 2
    seconds = min(_LONGEST, max(_PACKETS_PER_CASE * PACKET / line.rate, _LEAST_ROUNDS * rounds))
    scenario = Scenario(
        line,
        later=later,
        rival=rival,
        seconds=seconds * (1.5 if later else 1),
        settle=seconds / 2,
        transport=rng.choice(("rudp", "rudp", "quic")),
        seed=seed,
    )
    return mix, _add_traffic(rng, mix, scenario, peers, slowest)


def _draw_line(rng: random.Random, fastest: float) -> Line:
    rate = math.exp(rng.uniform(math.log(100 * KBIT), math.log(fastest)))
    loss, burst = rng.choice(((0, 1), (0, 1), (0, 1), (0.01, 1), (0.05, 1), (0.1, 1), (0.03, 4)))
    line = Line(
        rate,
        rtt=rng.choice((0.004, 0.02, 0.04, 0.08, 0.15, 0.3)),
        queue=rng.choice((None, None, 0.5, 0.1, 0.03)),
        loss=loss,
        burst=burst,
        jitter=rng.choice((0, 0, 0.002, 0.01)),
        reorder=rng.choice((0, 0, 0, 0.02)),
        back=rng.choice((None, None, max(rate / 20, 100 * KBIT))),
    )
    if rng.random() < 0.15:
        return replace(line, bucket=max(10 * PACKET, int(rate * rng.choice((0.05, 0.4)))))
    return line


def _change(rng: random.Random, line: Line) -> Line:
    return rng.choice(
        (
            replace(line, rate=max(100 * KBIT, line.rate / 4)),
            replace(line, rate=line.rate * 3),
            replace(line, rtt=line.rtt + 0.1),
            replace(line, rtt=line.rtt / 3),
        )
    )


def _add_traffic(
    rng: random.Random, mix: str, scenario: Scenario, peers: int, slowest: float
) -> Scenario:
    if mix == "download":
        light = min(slowest / 10, 6000.0)
        together = peers == 1 and rng.random() < 0.5
        return replace(
            scenario,
            state=light,
            state_size=100 if light > 1500 else 40,
            downloaders=0 if together else peers,
            shared_download=together,
        )
    if mix == "reliable":
        peers = min(peers, 8, max(1, int(slowest / 8000)))
        load = min(slowest * rng.uniform(0.2, 0.7), peers * 30 * (450 + WIRE_OVERHEAD))
        return replace(scenario, players=peers, reliable=load, rival=False)
    fastest = max(scenario.line.rate, scenario.measured_line.rate)
    share = rng.uniform(0.2, 0.6)
    load = slowest * share if mix == "fits" else fastest * rng.choice((1.05, 1.15, 2))
    size = 1000 if load > 60 * 200 * peers or rng.random() < 0.5 else 200
    keys = rng.choice((0, 0, 10**6)) if mix == "overload" else 0
    # Keys that a tick's messages do not share, and the next tick's repeat.
    keys = keys and math.ceil(load / 30 / peers / size)
    return replace(scenario, players=peers, state=load, state_size=size, keys=keys)


def violations(mix: str, scenario: Scenario, outcome: Outcome) -> Iterator[str]:
    """The properties that do not hold, in words."""
    line = scenario.measured_line
    yield from map(str, outcome.incidents[:1])
    if mix == "reliable":
        yield from _redundancy_harm(scenario, outcome)
        return
    yield from _staleness(mix, scenario, outcome)
    if mix == "fits":
        dropped = outcome.dropped / max(1, outcome.state_sent)
        if dropped > (0.3 if scenario.rival else 0.01 if line.loss else 0.0):
            yield f"{dropped:.1%} of the state was dropped on a line with room"
        return
    share = outcome.goodput / line.rate
    least = 0.15 if scenario.rival else 0.8 - 2 * line.loss
    if share < least:
        yield f"{share:.0%} of the line was used"
    if scenario.rival and outcome.rival_bytes / outcome.seconds / line.rate < _rival_floor(line):
        yield f"the rival kept {outcome.rival_bytes / outcome.seconds / line.rate:.0%}"
    headers = len(outcome.state_ages) * WIRE_OVERHEAD
    waste = outcome.wire_bytes / max(1.0, outcome.goodput * outcome.seconds + headers)
    if waste > 1.3 / (1 - line.loss):
        yield f"{waste:.2f} bytes were sent for each that was used"
    shares = list((outcome.bulk_bytes if mix == "download" else outcome.state_bytes).values())
    fairness = sum(shares) ** 2 / (len(shares) * sum(each**2 for each in shares) or 1)
    if fairness < 0.85:  # Jain's index
        yield f"the peers' fairness was {fairness:.2f}"


def _rival_floor(line: Line) -> float:
    """Reno cannot fill a line whose queue is far below its bandwidth-delay product, even alone."""
    return 0.3 if (line.queue or 2.0) >= line.rtt and not line.reorder else 0.05


def _staleness(mix: str, scenario: Scenario, outcome: Outcome) -> Iterator[str]:
    line = scenario.measured_line
    if not outcome.state_ages:
        yield "no state arrived"
        return
    # The target queue is a packet and a half, and one that has begun cannot be overtaken.
    unavoidable = 3 * PACKET / line.rate + 2 * line.jitter + percentile(outcome.rival_queue, 0.95)
    if mix == "overload":
        name, age, limit = "median", percentile(outcome.state_ages, 0.5), 0.15
    else:
        name, age, limit = "p95", percentile(outcome.state_ages, 0.95), 0.1
    if mix != "download":  # one message for each player leaves at the same moment
        unavoidable += scenario.players * scenario.state_size / line.rate
    if age > limit + unavoidable:
        yield f"state's {name} age was {age * 1000:.0f} ms over idle"


def _redundancy_harm(scenario: Scenario, outcome: Outcome) -> Iterator[str]:
    """Runs with and without lose different packets. So harm counts if it shows over several."""
    ages, plain = list(outcome.reliable_ages), list[float]()
    for run in range(_HARM_RUNS):
        again = replace(scenario, seed=scenario.seed + 1000 * run)
        ages += play(again).reliable_ages if run else []
        plain += play(replace(again, config=tw.Config(redundancy=False))).reliable_ages
        # Chance alone moves a percentile by a point or two.
        harm = percentile(ages, 0.95) - percentile(plain, 0.97)
        if harm <= max(0.02, PACKET / scenario.measured_line.rate) + 1e-6:
            return
    yield f"redundancy added {harm * 1000:.0f} ms to p95"
