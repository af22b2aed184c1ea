"""What a `World` and a `Replica` add to their endpoint's report."""

import itertools
import statistics
from collections.abc import Iterable, Iterator

from tickwire._engine.core import Core
from tickwire.sync._audience import Audience
from tickwire.sync._frames import HIDDEN
from tickwire.sync._mirror import Mirror
from tickwire_transports import format_duration

RECENT = 16  # how many of the latest updates are judged
_FEWEST_GAPS = 4
_SLOW = 2.5  # ticks between updates
_NOTICED = 0.07  # seconds between updates


def of_world(
    core: Core, audience: Audience, has_committed: bool, tick_times: Iterable[float]
) -> Iterator[str]:
    """`tick_times` are those of the latest calls of `World.ticks` that found a tick due."""
    if not has_committed:
        yield "The world has never been committed, so nothing has been sent."
    gaps = [later - earlier for earlier, later in itertools.pairwise(tick_times)]
    if pace := _slow_pace(core, gaps):
        yield f"The game is slow to run its ticks: it gets to them {pace}."
    for remote in core.remotes.values():
        if remote.connected and remote.id not in audience.viewers:
            yield f"{remote.connection.name}: The world has not been shown to this peer."


def of_replica(core: Core, mirror: Mirror) -> Iterator[str]:
    if mirror.newest.flags & HIDDEN:
        yield "The host has not shown its world to this end."
        return
    pairs = itertools.pairwise(list(mirror.history)[-RECENT:])
    gaps = [(later.time - max(earlier.time, later.quiet)) / 1000 for earlier, later in pairs]
    if pace := _slow_pace(core, gaps):
        yield f"Updates of the world come {pace}."


def _slow_pace(core: Core, gaps: list[float]) -> str:
    """Empty unless the usual gap is far longer than a tick."""
    period = 1 / core.codec.layout.tick_rate
    if len(gaps) < _FEWEST_GAPS or (gap := statistics.median(gaps)) < max(_SLOW * period, _NOTICED):
        return ""
    return f"only every {format_duration(gap)}, and a tick is {format_duration(period)}"
