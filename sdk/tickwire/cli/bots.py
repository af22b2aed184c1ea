"""`tickwire bots`."""

import contextlib
import inspect
import sys
import threading
import time
from typing import Annotated, Any, cast

import typer
from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.text import Text

import tickwire as tw
from tickwire._identity.invites import parse_target
from tickwire.cli import options, terminal, usercode
from tickwire.cli.bot_runner import TOTALS, BotError, BotRunner, BotStats, Play
from tickwire_transports import printable
from tickwire_transports.net import is_loopback

_MAX_BOTS = 500 if sys.platform == "win32" else 2000  # select() takes 512 sockets there
_TIMES = {"connect": "connecting", "rtt": "round trip", "measured": "your figure"}
_NAMED = "NAME in the function's file, or file.py:NAME, or module:NAME."


def bots(
    invite: options.Invite,
    function: Annotated[
        str, typer.Argument(metavar="FUNCTION", help="file.py:function or module:function.")
    ],
    count: Annotated[
        int, typer.Option("--count", "-n", min=1, max=_MAX_BOTS, help="How many bots.")
    ] = 10,
    duration: Annotated[
        float, options.duration("How long to play, after the ramp.", 0.1, 3600)
    ] = 10,
    ramp: Annotated[float, options.duration("Bots join over this long.", 0, 600)] = 1,
    rate: Annotated[int, typer.Option(min=1, max=240, help="Ticks a second, for each bot.")] = 30,
    schema: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"The game's Schema: {_NAMED}")
    ] = None,
    login: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help=f"A login, or a function from a bot's number to one: {_NAMED}"
        ),
    ] = None,
    transport: Annotated[
        options.Transport, typer.Option(help="What the bots connect with.")
    ] = options.Transport.RUDP,
    as_json: options.Json = False,
) -> None:
    """Load your own server with bots that a function of yours plays.

    `function(client, events)` is called on each tick of each connected bot, with its
    `tickwire.Client` and the events since the last call. If it returns a float, such as the
    seconds that a reply took, that gets percentiles too. It exits with 1 if a bot could not
    connect, was disconnected, or raised.
    """
    target = parse_target(invite, tw.Trust.ANY)
    if target.pins is None and not is_loopback(target.host):
        raise tw.ConfigError("Bots need the server's whole invite, with its #fingerprint.")
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):  # the user's prints
        play = _find_play(function)
        game = None if schema is None else usercode.find(schema, function)
        if schema is not None and not isinstance(game, tw.Schema):
            raise tw.ConfigError(f"{schema} is a {type(game).__name__}, not a tickwire.Schema.")
        logins = None if login is None else usercode.find(login, function)
        config = tw.Config(background=False, connect_timeout=min(10.0, duration))

        def connect(number: int) -> tw.Client:
            try:
                credentials = logins(number) if callable(logins) else logins
            except Exception as error:
                raise BotError(f"{login} raised {usercode.describe(error)}") from None
            return tw.connect(
                invite,
                cast("tw.Schema | None", game),
                transport=transport.value,
                login=credentials,
                wait=False,
                config=config,
            )

        options.allow_descriptors(3 * count)
        options.preload(transport)
        runner = BotRunner(connect, play, count, rate, ramp)
        with terminal.interruption() as pressed, contextlib.closing(runner):
            elapsed = _run_with_progress(runner, count, ramp + duration, pressed)

    figures = _summary(runner.stats, count, elapsed)
    if as_json:
        terminal.print_json(figures)
    else:
        terminal.console().print(_view(figures))
    if pressed.is_set():
        raise typer.Exit(terminal.INTERRUPTED)
    if runner.stats.failures or runner.stats.connected < count:
        raise typer.Exit(terminal.FAILED)


def _run_with_progress(
    runner: BotRunner, count: int, seconds: float, pressed: threading.Event
) -> float:
    began, elapsed = time.perf_counter(), 0.0
    with terminal.progress() as redraw:
        while elapsed < seconds and not runner.finished and not pressed.is_set():
            runner.run(min(0.25, seconds - elapsed))
            elapsed = time.perf_counter() - began
            if terminal.watched():
                view = _view(_summary(runner.stats, count, elapsed))
                redraw(Group(view, "", ProgressBar(seconds, elapsed, width=60)))
    return elapsed


def _find_play(reference: str) -> Play:
    play = usercode.find(reference)
    wanted = f"{reference} must be a plain function of (client, events)"
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if not callable(play) or any(test(play) for test in lazy):
        raise tw.ConfigError(f"{wanted}, which plays one tick and returns.")
    try:
        inspect.signature(play).bind(None, None)
    except (TypeError, ValueError) as error:
        raise tw.ConfigError(f"{wanted}: {error}.") from None
    return cast(Play, play)


def _summary(stats: BotStats, count: int, elapsed: float) -> dict[str, Any]:
    totals = stats.totals
    return {
        "bots": count,
        "connected": stats.connected,
        "playing": stats.playing,
        "seconds": elapsed,
        "failures": {
            reason.name: {"count": failed, "detail": stats.details[reason]}
            for reason, failed in stats.failures.items()
        },
        **{name: totals[name] for name in TOTALS},
        "loss": totals["packets_lost"] / max(1, totals["packets_sent"]),
        "ticks": stats.ticks,
        "ticks_missed": stats.ticks_missed,
        "queue_full": stats.queue_full,
        **{name: getattr(stats, name).summary() for name in _TIMES},
    }


def _view(figures: dict[str, Any]) -> Group:
    seconds = max(figures["seconds"], 1e-3)
    headline = Text.assemble(
        (f"{figures['connected']} of {figures['bots']} bots connected", "bold"),
        f", {figures['playing']} playing after {seconds:.1f} s",
    )
    parts: list[Any] = [headline]
    if figures["connected"]:
        headline.append(f", {figures['loss']:.1%} of their packets lost")
        times = terminal.table("", ">min", ">p50", ">p95", ">p99", ">max")
        for name, label in _TIMES.items():
            if figures[name]["max"] is not None:
                times.add_row(label, *map(terminal.milliseconds, figures[name].values()))
        traffic = terminal.table("", ">Messages", ">a second", ">kB a second")
        for way in ("sent", "received"):
            messages, size = figures[f"messages_{way}"], figures[f"bytes_{way}"]
            rates = f"{messages / seconds:,.0f}", f"{size / seconds / 1000:,.1f}"
            traffic.add_row(way, f"{messages:,}", *rates)
        parts += ["", times, "", traffic]
    return Group(*parts, *_warnings(figures))


def _warnings(figures: dict[str, Any]) -> list[Text]:
    lines = [
        Text(f"{failure['count']} x {name}: {printable(failure['detail'])}", "red")
        for name, failure in figures["failures"].items()
    ]
    if "SCHEMA_MISMATCH" in figures["failures"]:
        lines.append(Text("Name the server's schema with --schema."))
    if figures["queue_full"]:
        text = f"{figures['queue_full']:,} ticks ended in QueueFull: the server is not keeping up."
        lines.append(Text(text, "yellow"))
    missed = figures["ticks_missed"] / max(1, figures["ticks"] + figures["ticks_missed"])
    if missed > 0.05:
        text = f"The bots missed {missed:.0%} of their ticks, so the load was lighter than asked."
        lines.append(Text(f"{text} Run fewer in each process.", "yellow"))
    return lines
