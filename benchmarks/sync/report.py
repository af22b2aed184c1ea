"""The results and their targets as Markdown."""

from collections.abc import Iterator

from ..report import number, table
from .measure import Figures
from .trace import SCENES

MARKER = "sync"
LOSSES = {"0%": 0.0, "1%": 0.01, "5%": 0.05}

Runs = dict[str, Figures]  # one scene's, by name

# The label, the run, its figure and the scale.
ROWS = [
    ("Bytes a client and tick: tickwire", "clean", "bytes", 1),
    ("Bytes: Colyseus", "colyseus", "bytes", 1),
    ("Bytes: snapshots", "snapshots", "bytes", 1),
    ("Encoding CPU a tick, µs: tickwire", "clean", "encoding", 1e6),
    ("Encoding CPU: Colyseus", "colyseus", "encoding", 1e6),
    ("Encoding CPU: snapshots", "snapshots", "encoding", 1e6),
    ("Server CPU a tick, µs: tickwire", "world", "server", 1e6),
    ("Server CPU: tickwire sending 10 bytes", "ten bytes", "server", 1e6),
    ("Server CPU: snapshots over ENet", "snapshots", "server", 1e6),
    ("Commits not there within their tick, %: simulated", "clean", "late", 100),
    ("Commits not there within their tick, %: loopback", "world", "late", 100),
    ("UDP bytes a client and tick: perfect path", "clean", "udp", 1),
    *((f"UDP bytes: {loss} loss", loss, "udp", 1) for loss in LOSSES),
    ("UDP bytes: 5% loss, if the same 200 keep moving", "same movers", "udp", 1),
    *((f"Draws that outrun the buffer, %: {loss} loss", loss, "outrun", 100) for loss in LOSSES),
]

# The label, the figure, the two runs whose ratio is judged, and the most for "all" and "near".
RATIOS = [
    ("Bytes / Colyseus's", "bytes", "clean", "colyseus", (0.55, 0.75)),
    ("Encoding CPU / Colyseus's", "encoding", "clean", "colyseus", (2, 0.8)),
    ("Server CPU / that of sending 10 bytes", "server", "world", "ten bytes", (1.6, 1.6)),
    ("UDP bytes at 5% loss / at none", "udp", "5%", "0%", (1.7, 1.7)),
]
MOST_OUTRUN = 0.5  # percent
MOST_LATE = 0.02  # a run in which more commits came late has not done the work, and meets nothing


def _judged(results: dict[str, Runs]) -> Iterator[tuple[str, str, float, float, bool]]:
    for label, figure, ours, other, goals in RATIOS:
        for scene, goal in zip(SCENES, goals, strict=True):
            one, two = results[scene][ours], results[scene][other]
            kept_up = max(one.get("late", 0), two.get("late", 0)) <= MOST_LATE
            yield label, scene, goal, one[figure] / two[figure], kept_up
    for scene in SCENES:
        worst = max(results[scene][loss]["outrun"] for loss in LOSSES)
        yield "Draws that outrun the buffer, worst %", scene, MOST_OUTRUN, worst * 100, True


def _verdict(goal: float, value: float, kept_up: bool) -> str:
    if not kept_up:
        return "missed: fell behind"
    return "met" if value <= goal else "missed"


def markdown(results: dict[str, Runs], conditions: list[str]) -> str:
    figures = [
        [label, *(number(results[scene][run][figure] * scale) for scene in SCENES)]
        for label, run, figure, scale in ROWS
    ]
    targets = [
        [label, scene, f"{goal:g}", f"{value:.4g}", _verdict(goal, value, kept_up)]
        for label, scene, goal, value, kept_up in _judged(results)
    ]
    return "\n\n".join(
        [
            table(["Figure", *SCENES], figures, 1),
            table(["Figure", "Scene", "At most", "Measured", "Verdict"], targets, 2),
            "\n".join(f"- {line}" for line in conditions),
        ]
    )
