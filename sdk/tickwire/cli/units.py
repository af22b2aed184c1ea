"""Options that take a quantity as people write it. Each parser gives the library's own unit."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import typer

_NUMBER = r"(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_SECONDS = {"": 1, "ms": 1e-3, "s": 1, "min": 60, "h": 3600}
_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_BYTES = {f"{prefix}b": scale for prefix, scale in _PREFIXES.items()}
_BYTES_A_SECOND = {
    f"{prefix}{unit}": scale * size
    for prefix, scale in _PREFIXES.items()
    for unit, size in {"b": 1, "b/s": 1, "bit": 1 / 8, "bit/s": 1 / 8, "bps": 1 / 8}.items()
}


def default(text: str) -> Any:
    """An option's default. It is parsed as if it had been typed, so `--help` shows its unit."""
    return text


def _quantity(text: str, units: Mapping[str, float], examples: str) -> float:
    found = re.fullmatch(rf"\+?({_NUMBER}) *(.*)", text.strip())
    unit = None if found is None else units.get(found[2].lower())
    if found is None or unit is None or not math.isfinite(value := float(found[1]) * unit):
        raise typer.BadParameter(f"{text!r} is not written like {examples}.")
    return value


def _option(parser: Callable[[str], float], metavar: str, help: str) -> Any:
    return typer.Option(parser=parser, metavar=metavar, help=help)


def duration(help: str, minimum: float, maximum: float = math.inf) -> Any:
    """An option such as `50ms` or `2s`. A bare number is seconds, as it is in the library."""

    def parse(text: str) -> float:
        seconds = _quantity(text, _SECONDS, "50ms, 2s or 5min")
        if not minimum <= seconds <= maximum:
            limit = f"least is {minimum:g}" if seconds < minimum else f"most is {maximum:g}"
            advice = "" if text[-1].isalpha() else " Give a unit, as in 50ms, 2s or 5min."
            raise typer.BadParameter(f"That is {seconds:g} s, and the {limit} s.{advice}")
        return seconds

    return _option(parse, "TIME", help)


def share(help: str) -> Any:
    """An option such as `10%` or `0.1`. A bare 1 could mean either, so it is refused."""

    def parse(text: str) -> float:
        value = _quantity(text, {"": 1, "%": 0.01}, "10% or 0.1")
        if value > 1 or (value == 1 and "%" not in text):
            raise typer.BadParameter("Give a percentage up to 100%, or a fraction such as 0.1.")
        return value

    return _option(parse, "PERCENT", help)


def size(help: str, minimum: int, maximum: int) -> Any:
    """An option such as `100kB` or `1MiB`. A bare number is bytes."""

    def parse(text: str) -> int:
        count = round(_quantity(text, {"": 1, **_BYTES}, "100kB, 1MiB or 1500"))
        if not minimum <= count <= maximum:
            raise typer.BadParameter(f"{count:,} bytes is not between {minimum:,} and {maximum:,}.")
        return count

    return _option(parse, "SIZE", help)


def rate(help: str, *, is_limit: bool = False) -> Any:
    """An option such as `2mbit` or `250kB/s`, in bytes a second.

    A rendezvous's limit may also be a bare number of bytes, and `Limits` checks its minimum.
    """
    units = {**_BYTES_A_SECOND, "": 1} if is_limit else _BYTES_A_SECOND

    def parse(text: str) -> float:
        if re.search(r"[^iI]b(/s)?\s*$", text):
            raise typer.BadParameter(
                f"{text!r} could mean bits or bytes. Write bits as in 2mbit, and bytes as in 2MB/s."
            )
        value = _quantity(text.replace("Bps", "B/s"), units, "500kbit or 2mbit, or like 250kB/s")
        if not value and not is_limit:
            raise typer.BadParameter("It must be above zero.")
        return value

    return _option(parse, "RATE", help)


def frequency(help: str, per: str, minimum: int = 0, maximum: float = math.inf) -> Any:
    """An option such as `30/s`, `30Hz` or `10/min`. A bare number is a count for each `per`."""
    period = _SECONDS[per]
    units = {"": 1, "hz": period, **{f"/{n}": period / _SECONDS[n] for n in ("s", "min", "h")}}

    def parse(text: str) -> int:
        count = round(_quantity(text, units, f"10 or 10/{per}"), 9)
        if not count.is_integer():
            raise typer.BadParameter(f"{count:g}/{per} is not a whole number.")
        if not minimum <= count <= maximum:
            raise typer.BadParameter(f"{count:g}/{per} is not from {minimum} to {maximum:g}.")
        return int(count)

    return _option(parse, f"N/{per}", help)
