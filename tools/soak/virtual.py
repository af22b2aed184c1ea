"""Seeded runs in virtual time."""

import itertools
import time
import traceback
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from aioquic.quic.stream import QuicStream
from tools.soak.chain import Chain
from tools.soak.game import FRAME, Game
from tools.soak.profiles import PROFILES
from tools.soak.promises import Broken

from tickwire.testing import Network

SESSION = "p2p"  # in place of a transport, for a chain of session hosts

_FEWEST_HOSTS = 3
_BURST = 120  # the most messages from one end in one frame
_SLOW_BYTES_PER_MESSAGE = 3000  # on a narrow path, the bandwidth that earns one more of them


class Run(NamedTuple):
    profile: str
    transport: str
    seed: int
    seconds: float

    def command(self) -> str:
        options = " ".join(f"--{name} {value}" for name, value in self._asdict().items())
        return f"python -m tools.soak {options}"


class Outcome(NamedTuple):
    run: Run
    tally: Counter[str]
    failure: str = ""


def _stream_number(stream: QuicStream) -> int:
    return stream.stream_id or 0


def play(run: Run) -> Outcome:
    # aioquic takes its streams' turns from a set, whose order would follow their addresses.
    QuicStream.__hash__ = _stream_number  # type: ignore[method-assign,assignment]
    profile = PROFILES[run.profile]
    seed = run.seed << 32 | zlib.crc32(f"{run.profile} {run.transport}".encode())
    network = Network(seed, profile.link)
    tally: Counter[str] = Counter()
    try:
        if run.transport == SESSION:
            chain = Chain(network, seed)
            tally = chain.tally
            chain.play(max(_FEWEST_HOSTS, int(run.seconds)))
        else:
            burst = min(_BURST, int((profile.link.bandwidth or 1e9) / _SLOW_BYTES_PER_MESSAGE))
            game = Game(profile, [run.transport], seed, network, burst=burst, play_time=run.seconds)
            tally = game.tally
            _play_game(game, network, run.seconds)
        if not tally["messages"]:
            raise Broken("no message arrived at all")
    except Exception:
        return Outcome(run, tally, f"At {network.time():.3f} s: {traceback.format_exc()}")
    return Outcome(run, tally)


def _play_game(game: Game, network: Network, seconds: float) -> None:
    while not game.over:
        game.frame()
        network.advance(FRAME)
        game.open = network.time() < seconds
    game.check_seats_at_close()
    game.close()


def soak(
    profiles: list[str],
    transports: list[str],
    seed: int,
    seconds: float,
    min_messages: int,
    jobs: int,
) -> bool:
    """Run every profile on every transport, seed after seed, until `min_messages` have arrived."""
    started = time.monotonic()
    total: Counter[str] = Counter()
    with ProcessPoolExecutor(jobs) as pool:
        for each in itertools.count(seed):
            runs = [
                Run(name, kind, each, seconds)
                for name in profiles
                for kind in transports
                if kind != SESSION or PROFILES[name].sessions
            ]
            outcomes: Iterator[Outcome] = pool.map(play, runs) if jobs > 1 else map(play, runs)
            for run, tally, failure in outcomes:
                total += tally + Counter(runs=1, failures=bool(failure))
                verdict = f"FAILED\n{failure}Replay it: {run.command()}" if failure else "ok"
                title = f"{run.profile:17} {run.transport} seed {run.seed}"
                print(f"{title} {tally['messages']:9,} messages  {verdict}", flush=True)
            if total["failures"] or total["messages"] >= min_messages:
                break
    figures = ", ".join(f"{count:,} {name}" for name, count in sorted(total.items()))
    print(f"{len(profiles)} profiles in {time.monotonic() - started:.0f} s: {figures}")
    return not total["failures"]
