"""`tickwire bots`."""

import contextlib
import inspect
import sys
import time
from typing import Annotated, Any, cast

import typer
from rich.console import Group
from rich.progress_bar import ProgressBar
from rich.text import Text

import tickwire as tw
from tickwire.cli import guest, help, options, terminal, units, usercode
from tickwire.cli.bot_runner import TOTALS, BotError, BotRunner, BotStats, Play
from tickwire.cli.guest import Code
from tickwire.p2p.rendezvous._limits import Limits
from tickwire_transports import preload, printable
from tickwire_transports.net import is_loopback

_MAX_BOTS = 500 if sys.platform == "win32" else 2000  # select() takes 512 sockets there
_PATIENCE = 5  # seconds after SIGTERM, which is enough to close the bots
_TIMES = {"connect": "connecting", "rtt": "round trip", "measured": "your figure"}
_NO_SESSIONS = (
    "This is a session's code. Bots are clients of a server, and cannot be members of a session."
)


def bots(
    invite: options.Destination,
    function: Annotated[str, help.argument("FUNCTION")],
    rendezvous: options.Rendezvous = None,
    count: Annotated[int, options.count("How many bots to run.", _MAX_BOTS, "--count", "-n")] = 10,
    duration: Annotated[
        float, units.duration("How long to play, after the ramp.", 0.1, 3600)
    ] = units.default("10s"),
    ramp: Annotated[
        float, units.duration("Spread the bots' joins over this long.", 0, 600)
    ] = units.default("1s"),
    rate: Annotated[int, units.frequency("A bot's tick rate.", "s", 1, 240)] = units.default("30"),
    schema: Annotated[str | None, typer.Option(metavar="NAME", help="The game's Schema.")] = None,
    login: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="A login, or a function that takes a bot's number and returns one."
        ),
    ] = None,
    transport: Annotated[
        options.Transport, typer.Option(metavar="rudp|quic", help="How the bots connect.")
    ] = options.Transport.RUDP,
    as_json: options.Json = False,
) -> None:
    """Load your own server with bots that a function of yours plays.

    TARGET is the server's invite, or its HOST:PORT on this machine. With --rendezvous, it is the
    server's join code.

    FUNCTION is written as file.py:name or module:name. So are --schema and --login, which may also
    be a bare name in the function's file.

    On each tick of each bot, the function is called with the bot's Client and a list of the
    events since the last call. If it returns a float, such as the seconds that a reply took, the
    report gives percentiles of that too. The command exits with 1 if a bot could not connect, was
    disconnected, or raised.
    """
    target = options.read_target(invite, rendezvous)
    if isinstance(target, Code):
        if transport is options.Transport.QUIC:
            raise tw.ConfigError(options.NO_QUIC_BY_CODE)
    elif target.pins is None and not is_loopback(target.host):
        raise tw.ConfigError("Bots need the server's whole invite, with its #fingerprint.")
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):  # the user's prints
        play = _find_play(function)
        game = None if schema is None else usercode.find(schema, function)
        if schema is not None and not isinstance(game, tw.Schema):
            raise tw.ConfigError(f"{schema} is a {type(game).__name__}, not a tickwire.Schema.")
        logins = None if login is None else usercode.find(login, function)
        # One look-up comes first. A wrong code from every bot would get this address shut out.
        found = guest.look_up_server(target, _NO_SESSIONS) if isinstance(target, Code) else None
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
                rendezvous=rendezvous if found else None,
                wait=False,
                config=config,
            )

        options.allow_descriptors(3 * count)
        preload(transport.value)  # or it would count as part of connecting
        runner = BotRunner(connect, play, count, rate, ramp)
        with terminal.interruption(_PATIENCE) as interruption, contextlib.closing(runner):
            elapsed = _run_with_progress(runner, count, ramp + duration, interruption)

    figures = _summary(runner.stats, count, elapsed)
    if as_json:
        terminal.print_json(figures)
    else:
        terminal.console().print(_view(figures))
    if found is not None and tw.Reason.FULL in runner.stats.failures:
        terminal.warn(
            f"This rendezvous lets {found.record.size} players join a server by its code "
            "(--max-members), and it limits the players from one address (--max-per-address, "
            f"{Limits.max_per_address} unless set). To run more bots, give the server's invite."
        )
    interruption.exit_if_came()
    if runner.stats.failures or runner.stats.connected < count:
        raise typer.Exit(terminal.FAILED)


def _run_with_progress(
    runner: BotRunner, count: int, seconds: float, interruption: terminal.Interruption
) -> float:
    began, elapsed = time.perf_counter(), 0.0

    def view() -> Group:
        figures = _summary(runner.stats, count, elapsed)
        return Group(_view(figures), "", ProgressBar(seconds, elapsed, width=60))

    with terminal.progress() as redraw:
        while elapsed < seconds and not runner.finished and not interruption.came:
            runner.run(min(0.25, seconds - elapsed))
            elapsed = time.perf_counter() - began
            redraw(view)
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
        "relayed": stats.relayed,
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
        if figures["relayed"]:
            headline.append(f", {figures['relayed']} on the relay")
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
