"""The `tickwire` command. Its options and exit codes are supported; these modules are not."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import tickwire as tw
from tickwire.cli import bots, demo, doctor, keygen, lag, ping, rendezvous, schema, terminal

__all__ = ["main"]

app = typer.Typer(
    help="Try, measure and troubleshoot tickwire games.",
    epilog="Exit codes: 0 success, 1 a check or a connection failed, 2 bad usage, 130 Ctrl-C.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(demo.demo)
app.command()(doctor.doctor)
app.command()(ping.ping)
app.command()(lag.lag)
app.command()(bots.bots)
app.command()(keygen.keygen)
app.command()(schema.schema)
app.command()(rendezvous.rendezvous)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tickwire {tw.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command with `arguments`, or the process's own. It ends by raising `SystemExit`."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a pipe on Windows has a narrow encoding
            stream.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="tickwire")
    except (tw.Error, OSError) as error:
        terminal.complain(error)
        sys.exit(terminal.MISUSED if isinstance(error, tw.ConfigError) else terminal.FAILED)
