"""`tickwire keygen`."""

import os
from pathlib import Path
from typing import Annotated

import typer

import tickwire as tw
from tickwire.cli import help, terminal


def keygen(
    path: Annotated[Path, help.argument("PATH")],
    show: Annotated[
        bool, typer.Option("--show", help="Make no key, and print an existing one's fingerprint.")
    ] = False,
) -> None:
    """Make a server's key, so that its invite survives a restart.

    PATH is the file to write, such as server.key. Keep it secret, and pass it to listen() as
    identity=. An existing file is never overwritten.

    It prints the key's fingerprint, which is public.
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
