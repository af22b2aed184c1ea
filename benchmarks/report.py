"""The results as Markdown, padded so that it reads as well in a terminal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from .control import Report
from .figures import shortfall
from .plan import JOINERS, LIBRARIES, OVERLOADS
from .results import Results
from .targets import judged


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 or value == 0 else f"{value:.1f}"


@dataclass(frozen=True)
class Row:
    case: str
    label: str
    figure: str
    scale: float = 1
    best: Callable[..., str] | None = min  # None if the row is no contest
    remark: Callable[[Report], str] = lambda _: ""

    def cell(self, result: Report | None) -> str:
        if result is not None and "error" in result:
            return "failed"
        if result is None or self.figure not in result:
            return "-"
        shown, remark = number(result[self.figure] * self.scale), self.remark(result)
        return f"{shown} ({remark})" if remark else shown


def _lost(result: Report) -> str:
    return f"{1 - result['delivered']:.0%} lost" if result["delivered"] < 0.9 else ""


def _other_flow(result: Report) -> str:
    return f"other: {number(result['other_share'] * 100)}"


def _home_rows() -> Iterator[Row]:
    def share(case: str) -> Row:
        return Row(case, "% of the link", "share", 100, max)

    for case in OVERLOADS:
        yield Row(case.name, "median age over idle, ms", "p50", 1e3)
        yield share(case.name)
    for case in JOINERS:
        yield Row(case.name, "state p95 over idle, ms", "p95", 1e3, remark=_lost)
        yield share(case.name)
    for name in ("home-reliable", "home-no-redundancy"):
        yield Row(name, "p95 over idle, ms", "p95", 1e3)
    yield share("home-narrow-return")
    yield share("home-policer")
    yield Row("home-policer", "bytes sent for 100 delivered", "cost", 100)
    yield Row("home-policer", "% of the state lost", "lost", 100)


def _rows() -> Iterator[Row]:
    for path in ("random", "bursty", "clean"):
        case = f"lossy-{path}"
        yield Row(case, "p99 delay, ms", "p99", 1e3, best=None if path == "clean" else min)
        yield Row(case, "wire bytes a message", "wire_bytes")
        yield Row(case, "redundant bytes in all", "redundant_bytes", best=None)
    yield Row("stream", "thousand messages/s", "rate", 1e-3, max)
    for clients in (64, 256, 1000):
        yield Row(f"arena-{clients}", "server CPU a tick, ms", "cpu", 1e3, remark=shortfall)
    yield Row("ping", "round trip, µs", "round_trip", 1e6)
    yield Row("bulk", "MB/s", "rate", 1e-6, max)
    yield Row("bulk-jumbo", "MB/s", "rate", 1e-6, best=None)
    yield Row("download-idle", "state p99, ms", "p99", 1e3, best=None)
    for percent in (0, 1, 5):
        yield Row(f"download-{percent}", "% of the link", "share", 100, max)
        yield Row(f"download-{percent}", "state p99, ms", "p99", 1e3, remark=_lost)
    yield from _home_rows()
    for case in ("fairness-self", "fairness-cubic"):
        yield Row(case, "% of the link", "share", 100, best=None, remark=_other_flow)
    yield Row("relayed", "node's CPU a datagram, µs", "cpu", 1e6)
    yield Row("memory", "KiB an idle connection", "bytes", 1 / 1024, best=None)


ROWS = list(_rows())


def table(header: list[str], rows: list[list[str]], text_columns: int) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * (w - 1) + ("-" if i < text_columns else ":") for i, w in enumerate(widths)]

    def line(cells: list[str]) -> str:
        padded = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [header, rule, *rows]))


def _figures(results: Results) -> str:
    names = [n for n in LIBRARIES if any(n in results.libraries(case) for case in results.cases)]
    rows = []
    for row in ROWS:
        cells = [row.cell(results.libraries(row.case).get(name)) for name in names]
        if set(cells) - {"-"}:
            rows.append([row.case, row.label, *cells])
    return table(["Case", "Figure", *(LIBRARIES[name].title for name in names)], rows, 2)


def _targets(results: Results) -> str:
    rows = [
        [LIBRARIES[target.library].title, target.case, target.what, target.goal, figure, verdict]
        for target, figure, verdict in judged(results)
    ]
    header = ["Library", "Case", "Figure", "Target", "Measured", "Verdict"]
    return table(header, rows, 4) if rows else ""


def _rival_wins(results: Results) -> str:
    lines, contests = [], 0
    for row in ROWS:
        ran = results.libraries(row.case)
        values = {name: result[row.figure] for name, result in ran.items() if row.figure in result}
        rivals = [name for name in values if not LIBRARIES[name].ours]
        if row.best is None or "rudp" not in values or not rivals:
            continue
        contests += 1
        winners = [name for name in rivals if row.best("rudp", name, key=values.get) == name]
        if winners:
            theirs = ", ".join(f"{LIBRARIES[n].title} {row.cell(ran[n])}" for n in winners)
            lines.append(f"- {row.case}, {row.label}: {theirs}, against {row.cell(ran['rudp'])}.")
    return "\n".join(lines) or ("In none of these cases." if contests else "")


def _failures(results: Results) -> str:
    return "\n".join(
        f"- {LIBRARIES[name].title} in {case}: {result['error']}"
        for case in results.cases
        for name, result in results.libraries(case).items()
        if "error" in result
    )


def _conditions(results: Results) -> str:
    sittings: dict[str, list[str]] = {}
    versions: dict[str, dict[str, None]] = {}
    for name, case in results.cases.items():
        quick = ", with `--quick`" if case["quick"] else ""
        sittings.setdefault(f"{case['machine']}, on {case['date']}{quick}", []).append(name)
        for library, result in case["libraries"].items():
            if "version" in result:
                versions.setdefault(library, {})[result["version"]] = None
    lines = [
        f"- {sitting}" + (f": {', '.join(cases)}" if len(sittings) > 1 else "")
        for sitting, cases in sittings.items()
    ]
    lines += [
        f"- {LIBRARIES[n].title}: {', '.join(versions[n])}" for n in LIBRARIES if n in versions
    ]
    return "\n".join(lines)


def markdown(results: Results, images: str = "") -> str:
    sections = {
        "Targets": _targets(results),
        "Where a rival beats tickwire RUDP": _rival_wins(results),
        "Failures": _failures(results),
        "Hardware and versions": _conditions(results),
    }
    parts = [_figures(results), images]
    parts += [f"### {title}\n\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(filter(None, parts))


def replace_block(page: str, block: str, name: str = "results") -> str:
    """`page` with `block` between the markers of that name. Raises ValueError if it lacks them."""
    opening, closing = f"<!-- {name}:start -->", f"<!-- {name}:end -->"
    before, start, rest = page.partition(opening)
    _, end, after = rest.partition(closing)
    if not (start and end):
        raise ValueError(f"it needs {opening} and then {closing}")
    return f"{before}{opening}\n\n{block}\n\n{closing}{after}"
