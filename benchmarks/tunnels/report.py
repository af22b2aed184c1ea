"""The results and their targets as Markdown."""

from typing import NamedTuple

from ..report import number, table

MARKER = "tunnels"


class Row(NamedTuple):
    figure: str
    client: str
    value: float
    most: float | None = None  # the target
    shortfall: str = ""  # why it misses the target, whatever its value


def _verdict(row: Row) -> str:
    if row.most is None:
        return "-"
    if row.shortfall:
        return f"missed: {row.shortfall}"
    return "met" if row.value <= row.most else "missed"


def markdown(rows: list[Row], conditions: list[str]) -> str:
    cells = [
        [
            row.figure,
            row.client,
            "-" if row.most is None else number(row.most),
            number(row.value),
            _verdict(row),
        ]
        for row in rows
    ]
    results = table(["Figure", "Client", "At most", "Measured", "Verdict"], cells, 2)
    return results + "\n\n" + "\n".join(f"- {line}" for line in conditions)
