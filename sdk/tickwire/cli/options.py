"""Options that several commands share."""

import contextlib
import enum
import re
import sys
from typing import Annotated, Any

import typer

import tickwire as tw
from tickwire._identity.invites import Target, parse_target
from tickwire.cli import help
from tickwire.cli.guest import Code
from tickwire.p2p.wire._codes import is_address, read_code

NO_QUIC_BY_CODE = "Joins by code use rudp. For quic, give the server's invite instead of its code."

_LIKE_A_CODE = re.compile(r"\s*[0-9A-Za-z]{4}[- ]?[0-9A-Za-z]{4}\s*")

Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Destination = Annotated[str, help.argument("TARGET")]
Rendezvous = Annotated[
    str | None,
    typer.Option(metavar="INVITE", help="The invite of the rendezvous that gave the join code."),
]


class Transport(enum.StrEnum):
    RUDP = "rudp"
    QUIC = "quic"


def count(help: str, maximum: int, *names: str) -> Any:
    """An option that takes a whole number from 1 to `maximum`."""

    def check(value: int) -> int:
        if not 1 <= value <= maximum:
            raise typer.BadParameter(f"{value:,} is not between 1 and {maximum:,}.")
        return value

    return typer.Option(*names, metavar="N", help=help, callback=check)


def read_target(target: str, rendezvous: str | None) -> Target | Code:
    """As for `connect`, an invite or an address is dialled directly, even with a rendezvous."""
    if rendezvous is None and _LIKE_A_CODE.fullmatch(target):
        raise tw.ConfigError(
            f"{target!r} looks like a join code. Add --rendezvous INVITE, with the invite of the "
            "rendezvous that the game uses. If it is a host's name, write it as HOST:PORT."
        )
    if rendezvous is None or is_address(target):
        return parse_target(target, tw.Trust.ANY)
    try:
        node = parse_target(rendezvous, None, pin_advice="")
    except tw.ConfigError as error:
        raise tw.ConfigError(
            f"--rendezvous needs the whole invite that `tickwire rendezvous` printed. {error}"
        ) from None
    return Code(read_code(target), node)


def allow_descriptors(count: int) -> None:
    """Raise the limit on open files by as much as the system lets; macOS starts at 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = count + 64 if hard == resource.RLIM_INFINITY else min(count + 64, hard)
        if soft != resource.RLIM_INFINITY and soft < wanted:
            with contextlib.suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
