"""What every command prints with. Markup is off, so no text can restyle the screen."""

import contextlib
import json
import signal
import threading
from collections.abc import Callable, Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

import tickwire as tw
from tickwire_transports import printable

FAILED = 1
MISUSED = 2
INTERRUPTED = 130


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


def watched() -> bool:
    """Whether standard error is a terminal that can show live progress."""
    screen = console(stderr=True)
    return screen.is_terminal and not screen.is_dumb_terminal


@contextlib.contextmanager
def progress() -> Iterator[Callable[[RenderableType], None]]:
    """Yields a function that redraws a temporary view, if standard error is a terminal."""
    if not watched():
        yield lambda view: None
        return
    screen = console(stderr=True)
    shared = console().is_terminal  # then what a bot prints must go above the view
    with Live(console=screen, auto_refresh=False, transient=True, redirect_stdout=shared) as live:
        yield lambda view: live.update(view, refresh=True)


@contextlib.contextmanager
def interruption() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that a loop can end tidily. The second raises."""
    pressed = threading.Event()

    def handle(number: int, frame: object) -> None:
        if pressed.is_set():
            raise KeyboardInterrupt
        pressed.set()

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, previous)
