"""`tickwire keygen`."""

import os
from pathlib import Path
from typing import Annotated

import typer

import tickwire as tw
from tickwire.cli import terminal


def keygen(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="The key file, such as server.key.")],
    show: Annotated[
        bool, typer.Option("--show", help="Print the fingerprint of a file that exists.")
    ] = False,
) -> None:
    """Make a server identity, so that invites outlive a restart.

    It prints the fingerprint, which is public. The file is secret, and is never overwritten.
    """
    if show:
        identity = tw.Identity.load(path)
    elif os.path.isfile(path):
        raise tw.ConfigError(f"{path} exists already. Use --show to see its fingerprint.")
    else:
        identity = tw.Identity.generate()
        identity.save(path)
        advice = f"Keep it secret, and pass identity={str(path)!r} to listen."
        terminal.say(f"Wrote {path}. {advice} Its fingerprint:", stderr=True)
    terminal.say(identity.fingerprint)
