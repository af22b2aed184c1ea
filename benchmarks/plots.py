"""The plots of docs/performance.md."""

import math
from collections.abc import Callable
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .control import Report
from .plan import LIBRARIES
from .report import ROWS, number
from .results import Results

COLOURS = {
    "rudp": "#0b5cad",
    "interpreted": "#a6c8ea",
    "quic": "#4aa3df",
    "enet": "#e08a1e",
    "kcp": "#b5446e",
    "aioquic": "#5b9a68",
    "websockets": "#8a8a8a",
}
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "tickwire",  # the same results give the same file
}


def _succeeded(results: Results, case: str) -> dict[str, Report]:
    return {name: got for name, got in results.libraries(case).items() if "error" not in got}


def _line(axes: Axes, library: str, x: list[float], y: list[float]) -> None:
    width = 2.4 if LIBRARIES[library].ours else 1.4
    axes.plot(x, y, color=COLOURS[library], lw=width, label=LIBRARIES[library].title)


def _delay_panel(axes: Axes, results: Results, case: str) -> None:
    for name, result in _succeeded(results, case).items():
        # On this axis each further nine of the percentile takes the same width.
        rarity = [100 / (100 - percent) for percent, _ in result["percentiles"]]
        delays = [delay * 1000 for _, delay in result["percentiles"]]
        _line(axes, name, rarity, delays)
    axes.set_xscale("log")
    axes.set_xticks([2, 10, 20, 100, 500], ["50", "90", "95", "99", "99.8"])
    axes.minorticks_off()
    axes.set(xlim=(1, 500), xlabel="percentile", ylabel="one-way delay, ms")
    axes.set_ylim(bottom=0)
    axes.grid(color="#e6e6e6")
    axes.legend(frameon=False, loc="upper left")


def _age_panel(axes: Axes, results: Results, case: str) -> None:
    for name, result in _succeeded(results, case).items():
        ages = [math.nan if age is None else age * 1000 for age in result["timeline"]]
        _line(axes, name, [second + 0.5 for second in range(len(ages))], ages)
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.set_yticks([30, 100, 300, 1000, 3000, 10_000])
    axes.minorticks_off()
    axes.set(xlabel="seconds", ylabel="oldest state in each second, ms")
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=20)
    axes.grid(color="#e6e6e6")
    axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=3)


def _panels(
    results: Results, panel: Callable[[Axes, Results, str], None], titles: dict[str, str]
) -> Figure | None:
    cases = [case for case in titles if _succeeded(results, case)]
    if not cases:
        return None
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, case in zip(figure.subplots(1, len(cases), squeeze=False)[0], cases, strict=True):
        panel(axes, results, case)
        axes.set_title(f"{titles[case]} (lower is better)")
    return figure


def lossy(results: Results) -> Figure | None:
    titles = {
        "lossy-random": "5% random loss, 25 ms each way",
        "lossy-bursty": "5% loss in bursts, 25 ms each way",
    }
    return _panels(results, _delay_panel, titles)


def home(results: Results) -> Figure | None:
    titles = {
        "home-overload-115": "State at 115% of 500 kbit/s",
        "home-joiners-4": "Four maps through 2 Mbit/s",
    }
    return _panels(results, _age_panel, titles)


def speed(results: Results) -> Figure | None:
    rows = [row for row in ROWS if row.case in ("stream", "arena-256", "ping", "bulk")]
    rows = [row for row in rows if _succeeded(results, row.case)]
    if not rows:
        return None
    lines = (len(rows) + 1) // 2
    figure = Figure(figsize=(9, 2.3 * lines), layout="constrained")
    for index, row in enumerate(rows):
        axes = figure.add_subplot(lines, min(len(rows), 2), index + 1)
        ran = _succeeded(results, row.case)
        values = [result[row.figure] * row.scale for result in ran.values()]
        titles = [LIBRARIES[name].title for name in ran]
        bars = axes.barh(titles, values, color=[COLOURS[name] for name in ran])
        axes.bar_label(bars, [number(value) for value in values], padding=3)
        better = "higher" if row.best is max else "lower"
        axes.set_title(f"{row.case}: {row.label} ({better} is better)", loc="right")
        axes.set(xticks=[], xlim=(0, max(values) * 1.15))
        axes.spines["bottom"].set_visible(False)
        axes.invert_yaxis()
    return figure


def draw(results: Results, folder: Path, suffix: str = "svg") -> list[Path]:
    """Write each plot that the results allow, and return the files."""
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    with matplotlib.rc_context(STYLE):
        for name, plot in {"lossy": lossy, "home": home, "speed": speed}.items():
            if (figure := plot(results)) is not None:
                written.append(folder / f"{name}.{suffix}")
                figure.savefig(written[-1], metadata={"Date": None, "Creator": None})
    return written
