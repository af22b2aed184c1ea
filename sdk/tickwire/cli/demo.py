"""`tickwire demo`."""

from typing import Annotated, Any

import typer
from rich.console import Group
from rich.text import Text

import tickwire as tw
from tickwire._api.report import build
from tickwire.cli import exchange, options, terminal, units
from tickwire.cli.exchange import Conversation
from tickwire.cli.figures import Samples
from tickwire.cli.promises import Stream

_TITLES = {"rudp": "RUDP", "quic": "QUIC"}
_PROMISES = {
    tw.Delivery.RELIABLE: "every message, once, in order",
    tw.Delivery.RELIABLE_UNORDERED: "every message, once, without waiting for an earlier one",
    tw.Delivery.RELIABLE_SEQUENCED: "the newest always, and never an older after a newer",
    tw.Delivery.UNRELIABLE: "at most once",
    tw.Delivery.UNRELIABLE_SEQUENCED: "at most once, and never an older after a newer",
}
_FIGURES_WIDTH = 68


def demo(
    loss: Annotated[float, units.share("How many datagrams are lost, each way.")] = units.default(
        "10%"
    ),
    duration: Annotated[float, units.duration("How long to send for.", 0.25, 60)] = units.default(
        "4s"
    ),
    as_json: options.Json = False,
) -> None:
    """Show the five delivery modes at work on a bad link.

    A server and a client on each transport talk over real UDP sockets on this machine, through
    simulated loss, jitter, duplication and reordering. It exits with 1 if a mode broke its
    promise, such as by losing a reliable message.
    """
    link = tw.Link(latency=0.025, jitter=0.01, loss=loss, duplicate=0.05, reorder=0.1)
    screen = terminal.console()
    if not as_json:
        screen.print(_heading(link))
    with terminal.interruption() as interruption, terminal.progress() as redraw:

        def show(conversations: list[Conversation]) -> None:
            interruption.exit_if_came()
            redraw(lambda: _tables(conversations, False))

        conversations = exchange.run(link, duration, show)
    faults = [fault for each in conversations for fault in each.faults()]
    if as_json:
        transports = {each.transport: _summary(each) for each in conversations}
        terminal.print_json({"build": build(), "faults": faults, "transports": transports})
    else:
        screen.print(_tables(conversations, True), _legend())
        for fault in faults:
            terminal.say(f"Broken: {fault}", "bold red")
        if not faults:
            terminal.say("Every promise was kept, both ways, on both transports.", "bold green")
    if faults:
        raise typer.Exit(terminal.FAILED)


def _summary(conversation: Conversation) -> dict[str, Any]:
    simulator = conversation.client.simulator
    assert simulator is not None
    modes = {
        mode.name.lower(): {
            "sent": sum(len(stream.sent) for stream in pair),
            "arrived": sum(len(stream.delays) for stream in pair),
            "in_order": not any(stream.overtaken for stream in pair),
            "delay": Samples(d for stream in pair for d in stream.delays.values()).summary(),
            "kept": not any(stream.faults() for stream in pair),
        }
        for mode, pair in conversation.streams.items()
    }
    return {"datagrams": simulator.packets, "dropped": simulator.dropped, "modes": modes}


def _heading(link: tw.Link) -> Text:
    return Text.assemble(
        (f"tickwire {tw.__version__}", "bold"),
        f", {build()} build, encrypted, over real UDP sockets\n",
        f"Each mode sends {exchange.RATE} messages a second each way, through a bad link:\n",
        (
            f"{link.loss * 100:g}% loss, {link.latency * 1000:g} ms delay, "
            f"{link.jitter * 1000:g} ms jitter, {link.duplicate:.0%} duplicated, "
            f"{link.reorder:.0%} reordered\n",
            "yellow",
        ),
    )


def _tables(conversations: list[Conversation], finished: bool) -> Group:
    width = max(8, min(48, terminal.console().width - _FIGURES_WIDTH))
    marks = _marks()
    parts: list[Any] = []
    for each in conversations:
        figures = _summary(each)
        table = terminal.table("Mode", ">Sent", ">Arrived", "Ordered", ">p50", ">p99", "Latest", "")
        for mode, (upward, _) in each.streams.items():
            row = figures["modes"][mode.name.lower()]
            verdict = Text("kept", "green") if row["kept"] else Text("FAIL", "bold red")
            table.add_row(
                mode.name.lower(),
                str(row["sent"]),
                str(row["arrived"]),
                "-" if not row["arrived"] else "yes" if row["in_order"] else "no",
                terminal.milliseconds(row["delay"]["p50"]),
                terminal.milliseconds(row["delay"]["p99"]),
                _strip(upward, width, marks),
                verdict if finished else "",
            )
        drops = f"  the link dropped {figures['dropped']} of {figures['datagrams']} datagrams"
        parts += [Text.assemble((_TITLES[each.transport], "bold cyan"), (drops, "dim")), table, ""]
    return Group(*parts)


def _marks() -> list[tuple[str, str]]:
    """The symbol and colour for a message that came in order, came late, or never came."""
    shapes = "#o." if terminal.console().options.ascii_only else "■□·"
    return list(zip(shapes, ("green", "yellow", "red"), strict=True))


def _strip(stream: Stream, width: int, marks: list[tuple[str, str]]) -> Text:
    in_order, overtaken, missing = marks
    strip = Text()
    for number in range(len(stream.sent))[-width:]:
        arrived = overtaken if number in stream.overtaken else in_order
        strip.append(*(arrived if number in stream.delays else missing))
    return strip


def _legend() -> Group:
    in_order, overtaken, missing = _marks()
    key = Text.assemble(
        *(in_order, " in order  ", overtaken, " after a newer one  ", missing, " skipped or lost"),
        ("   p50, p99: one-way delay\n", "dim"),
    )
    promises = [Text(f"{mode.name.lower():22}{text}", "dim") for mode, text in _PROMISES.items()]
    return Group(key, *promises, "")
