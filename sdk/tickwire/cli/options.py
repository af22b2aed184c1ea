"""Options that several commands share, and quantities as people write them."""

import contextlib
import enum
import re
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

import tickwire_transports

Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Invite = Annotated[str, typer.Argument(metavar="INVITE", help="The server's invite, or HOST:PORT.")]


class Transport(enum.StrEnum):
    RUDP = "rudp"
    QUIC = "quic"


def preload(transport: Transport) -> None:
    """Importing aioquic is slow, and must not count as part of a handshake."""
    tickwire_transports.preload(transport.value)


def _quantity(text: object, units: dict[str, float], examples: str) -> float:
    found = re.fullmatch(r"([0-9]{1,12}\.?[0-9]*|\.[0-9]+) *(.*)", str(text).strip().lower())
    if found is None or found[2] not in units:
        raise typer.BadParameter(f"{text!r} is not written like {examples}.")
    return float(found[1]) * units[found[2]]


def _option(parser: Callable[[str], float], metavar: str, help: str) -> Any:
    return typer.Option(parser=parser, metavar=metavar, help=help)


def duration(help: str, minimum: float, maximum: float) -> Any:
    """An option such as `50ms` or `2s`. A bare number is seconds, as it is in the library."""

    def parse(text: str) -> float:
        seconds = _quantity(text, {"": 1, "s": 1, "ms": 1e-3, "min": 60}, "50ms, 2s or 5min")
        if not minimum <= seconds <= maximum:
            raise typer.BadParameter(
                f"{seconds:g} s is not between {minimum:g} s and {maximum:g} s. "
                "Give a unit, as in 50ms, 2s or 5min."
            )
        return seconds

    return _option(parse, "TIME", help)


def share(help: str) -> Any:
    """An option such as `10%` or `0.1`. A bare 1 could mean either, so it is refused."""

    def parse(text: str) -> float:
        value = _quantity(text, {"": 1, "%": 0.01}, "10% or 0.1")
        if value > 1 or (value == 1 and "%" not in text):
            raise typer.BadParameter("Give a percentage up to 100%, or a fraction such as 0.1.")
        return value

    return _option(parse, "SHARE", help)


def bandwidth(help: str) -> Any:
    """An option such as `500kbit` or `2mbit`, in bytes a second."""

    def parse(text: str) -> float:
        rate = _quantity(text.removesuffix("/s"), {"kbit": 125, "mbit": 125e3}, "500kbit or 2mbit")
        if not rate:
            raise typer.BadParameter("It must be above zero. To cut the link, use --loss 100%.")
        return rate

    return _option(parse, "RATE", help)


def allow_descriptors(count: int) -> None:
    """Raise the limit on open files by as much as the system lets; macOS starts at 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = count + 64 if hard == resource.RLIM_INFINITY else min(count + 64, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
