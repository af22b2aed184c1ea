"""`tickwire ping`."""

import itertools
import statistics
import time
from collections.abc import Callable
from typing import Annotated, Any

import typer
from rich.table import Table
from rich.text import Text

import tickwire as tw
from tickwire._identity.invites import parse_target
from tickwire.cli import options, probe, terminal
from tickwire.cli.figures import Samples
from tickwire.cli.probe import Measurement

_ADVICE = {
    tw.Reason.UNREACHABLE: "Check that a firewall or router lets UDP through to that port.",
    tw.Reason.UNTRUSTED: "A server has a new identity on each run, unless it listens with "
    "identity=PATH.",
    tw.Reason.VERSION_MISMATCH: "Install the version of tickwire that the server has.",
    tw.Reason.TIMEOUT: "The path may be very lossy, or the server frozen. Try a longer --timeout.",
}


def ping(
    invite: options.Invite,
    transport: Annotated[
        options.Transport | None, typer.Option(help="Try only this one.", show_default="both")
    ] = None,
    count: Annotated[
        int, typer.Option("--count", "-n", min=1, max=10_000, help="Pings on each transport.")
    ] = 100,
    interval: Annotated[float, options.duration("Between pings.", 0.002, 10)] = 0.02,
    timeout: Annotated[float, options.duration("How long to wait for an answer.", 0.1, 60)] = 3.0,
    as_json: options.Json = False,
) -> None:
    """Measure round trip, jitter and loss to a server, or say why it cannot be reached.

    It works whatever the server's schema and login, and the game sees no player. It exits with 1
    if no transport answered to the end.
    """
    target = parse_target(invite, tw.Trust.ANY)
    results: list[Measurement] = []
    with terminal.interruption() as pressed, terminal.progress() as redraw:
        show = _at_most_every(0.2, lambda: redraw(_table(results)))

        def stopped() -> bool:
            show()
            return pressed.is_set()

        for each in options.Transport if transport is None else [transport]:
            if not pressed.is_set():
                options.preload(each)
                results.append(Measurement(each.value))
                probe.measure(target, results[-1], count, interval, timeout, stopped)
    if as_json:
        transports = {result.transport: _summary(result) for result in results}
        terminal.print_json({"pinned": target.pins is not None, "transports": transports})
    else:
        _report(results, target.pins is not None)
    if pressed.is_set():
        raise typer.Exit(terminal.INTERRUPTED)
    if all(result.failure for result in results):
        raise typer.Exit(terminal.FAILED)


def _at_most_every(seconds: float, action: Callable[[], None]) -> Callable[[], None]:
    due = 0.0

    def sometimes() -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + seconds
            action()

    return sometimes


def _summary(result: Measurement) -> dict[str, Any]:
    steps = [abs(later - earlier) for earlier, later in itertools.pairwise(result.round_trips)]
    failure = result.failure
    return {
        "fingerprint": result.fingerprint or None,
        "handshake": result.handshake,
        "pings": result.pings,
        "rtt": Samples(result.round_trips).summary(),
        "jitter": statistics.fmean(steps) if steps else None,
        "loss_there": result.lost_outbound / result.sent if result.sent else None,
        "loss_back": result.lost_inbound / result.answers if result.answers else None,
        "reason": failure and failure.reason.name,
        "detail": failure and failure.detail,
    }


def _table(results: list[Measurement]) -> Table:
    table = terminal.table(
        "", ">Pings", ">Round trip", ">min", ">p99", ">Jitter", ">Loss there", ">back", ">Handshake"
    )
    for result in results:
        row = _summary(result)
        times = [row["rtt"]["p50"], row["rtt"]["min"], row["rtt"]["p99"], row["jitter"]]
        losses = [row["loss_there"], row["loss_back"]]
        table.add_row(
            Text(result.transport, "bold cyan"),
            str(result.pings),
            *map(terminal.milliseconds, times),
            *("-" if loss is None else Text(f"{loss:.1%}", "red" * (loss > 0)) for loss in losses),
            terminal.milliseconds(result.handshake),
        )
    return table


def _report(results: list[Measurement], pinned: bool) -> None:
    answered = [result for result in results if result.round_trips]
    if answered:
        terminal.console().print(_table(answered), "", sep="\n")
        if pinned:
            terminal.say("The server's identity is the one in the invite.")
        else:
            terminal.say(f"The server's identity was not checked. It is {answered[0].fingerprint}")
    advice: dict[str, None] = {}
    for result in results:
        if result.failure is not None:
            terminal.say(f"{result.transport}: {result.failure}", "red")
            if answered and not result.fingerprint:
                advice[f"The server may not offer {result.transport}: see its transports=."] = None
            elif result.failure.reason in _ADVICE:
                advice[_ADVICE[result.failure.reason]] = None
    for line in advice:
        terminal.say(line)
