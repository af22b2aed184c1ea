"""The `tickwire` command. Its options and exit codes are supported; these modules are not."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import tickwire as tw
from tickwire.cli import bots, demo, doctor, help, keygen, lag, ping, rendezvous, schema, terminal

__all__ = ["main"]

app = typer.Typer(
    help="Try, measure and troubleshoot tickwire games.",
    epilog="`tickwire COMMAND --help` lists a command's options. The exit code is 0 for success, "
    "1 if a check or a connection failed, 2 for bad usage, and 130 after Ctrl-C.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # see `help`
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (
    *(demo.demo, doctor.doctor, ping.ping, lag.lag, bots.bots),
    *(keygen.keygen, schema.schema, rendezvous.rendezvous),
):
    app.command(cls=help.Command)(_command)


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
