"""What every command prints with. Markup is off, so no text can restyle the screen."""

import contextlib
import json
import signal
import sys
import time
from collections.abc import Callable, Iterator

import typer
from rich import box
from rich.console import Console, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

import tickwire as tw
from tickwire_transports import printable

FAILED = 1
MISUSED = 2

_REDRAW_INTERVAL = 0.1


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def say(text: str = "", style: str = "", *, stderr: bool = False) -> None:
    """Print one line, escaped and unbroken, so that an invite in it can be copied."""
    console(stderr).print(Text(printable(text), style), soft_wrap=True)


def explain(error: Exception) -> str:
    """Its text, without the "[Errno 98]" that Python puts before a `ListenError`'s."""
    return (isinstance(error, tw.ListenError) and error.strerror) or str(error)


def complain(error: Exception) -> None:
    line = Text.assemble(("Error: ", "bold red"), printable(explain(error)))
    console(stderr=True).print(line, soft_wrap=True)


def warn(text: str) -> None:
    say(f"Warning: {text}", "bold yellow", stderr=True)


def print_json(figures: object) -> None:
    print(json.dumps(figures, indent=2), flush=True)


def table(*headings: str) -> Table:
    """A heading that starts with ">" is for a column of figures."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        made.add_column(heading.lstrip(">"), justify="right" if heading[:1] == ">" else "left")
    return made


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1000:.{2 if seconds < 0.001 else 1 if seconds < 0.01 else 0}f} ms"


@contextlib.contextmanager
def progress() -> Iterator[Callable[[Callable[[], RenderableType]], None]]:
    """Yields a function to call often, with one that makes a temporary view of the progress.

    The view is drawn ten times a second at most, and only if standard error is a terminal.
    """
    screen = console(stderr=True)
    if not screen.is_terminal or screen.is_dumb_terminal:
        yield lambda view: None
        return
    due = 0.0

    def redraw(view: Callable[[], RenderableType]) -> None:
        nonlocal due
        if time.monotonic() >= due:
            live.update(view(), refresh=True)
            due = time.monotonic() + _REDRAW_INTERVAL

    shared = console().is_terminal  # then what a bot prints must go above the view
    with Live(console=screen, auto_refresh=False, transient=True, redirect_stdout=shared) as live:
        yield redraw


class Interruption:
    """The Ctrl-C or SIGTERM that has asked a command to end, if one has."""

    def __init__(self) -> None:
        self.signal = 0

    @property
    def came(self) -> bool:
        return self.signal != 0

    def exit_if_came(self) -> None:
        """For a command that has been cut short. The exit code is the one that a shell gives."""
        if self.came:
            raise typer.Exit(128 + self.signal)

    def exit_if_ctrl_c(self) -> None:
        """For a command that runs until it is stopped, and so has succeeded at SIGTERM."""
        if self.signal == signal.SIGINT:
            self.exit_if_came()


@contextlib.contextmanager
def interruption(patience: int = 0) -> Iterator[Interruption]:
    """Only notes Ctrl-C and SIGTERM, so that a loop can end tidily. A second Ctrl-C raises.

    SIGTERM is often sent only once. So a loop that runs the user's code, and may be stuck in it,
    gives a `patience`: the command exits that many seconds after SIGTERM.
    """
    noted = Interruption()

    def handle(number: int, frame: object) -> None:
        if noted.came and number == signal.SIGINT:
            raise KeyboardInterrupt
        if sys.platform != "win32" and patience and not noted.came and number == signal.SIGTERM:
            previous = signal.signal(signal.SIGALRM, lambda *_: sys.exit(128 + number))
            restore.callback(signal.signal, signal.SIGALRM, previous)
            restore.callback(signal.alarm, 0)
            signal.alarm(patience)
        noted.signal = noted.signal or number

    with contextlib.ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM):
            restore.callback(signal.signal, number, signal.signal(number, handle))
        yield noted
