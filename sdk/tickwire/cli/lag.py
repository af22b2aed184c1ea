"""`tickwire lag`."""

import contextlib
import dataclasses
import enum
import json
import math
import time
from typing import Annotated, Any

import typer
from rich.table import Table

import tickwire as tw
from tickwire._engine import wiring
from tickwire._identity.invites import (
    Target,
    format_host_port,
    format_invite,
    parse_bind,
    parse_target,
)
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.cli import options, terminal
from tickwire.cli.relay import Relay
from tickwire_transports import Address, net

_MBIT = 125_000
_BUCKET = 100_000


class Preset(enum.StrEnum):
    WIFI = "wifi"
    MOBILE = "mobile"
    OVERSEAS = "overseas"
    SATELLITE = "satellite"
    AWFUL = "awful"


PRESETS = {
    Preset.WIFI: tw.Link(latency=0.015, jitter=0.01, loss=0.01, burst=2),
    Preset.MOBILE: tw.Link(latency=0.05, jitter=0.025, loss=0.03, burst=3, bandwidth=5 * _MBIT),
    Preset.OVERSEAS: tw.Link(latency=0.09, jitter=0.005, loss=0.005),
    Preset.SATELLITE: tw.Link(latency=0.3, jitter=0.02, loss=0.01, bandwidth=10 * _MBIT),
    Preset.AWFUL: tw.Link(
        latency=0.12, jitter=0.06, loss=0.15, burst=3, duplicate=0.03, reorder=0.05, bandwidth=_MBIT
    ),
}


def lag(
    invite: options.Invite,
    preset: Annotated[
        Preset | None,
        typer.Option(metavar="NAME", help=f"A link to start from: {', '.join(Preset)}."),
    ] = None,
    latency: Annotated[float | None, options.duration("Delay, each way: 50ms.", 0, 10)] = None,
    jitter: Annotated[float | None, options.duration("The most that it varies.", 0, 10)] = None,
    loss: Annotated[float | None, options.share("Datagrams lost, each way: 5%.")] = None,
    burst: Annotated[
        float | None, typer.Option(min=1, metavar="N", help="The mean run of losses.")
    ] = None,
    duplicate: Annotated[float | None, options.share("Datagrams that arrive twice.")] = None,
    reorder: Annotated[float | None, options.share("Datagrams that are overtaken.")] = None,
    bandwidth: Annotated[float | None, options.bandwidth("For each client: 2mbit.")] = None,
    police: Annotated[
        float | None, options.bandwidth("Drop what is over this rate, with no queue: 2mbit.")
    ] = None,
    bucket: Annotated[
        int | None,
        typer.Option(min=1500, max=10**9, metavar="BYTES", help="The burst that --police allows."),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Makes the random choices repeatable.")
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where clients connect. Port 0 is any.")
    ] = "127.0.0.1:0",
    max_clients: Annotated[
        int, typer.Option(min=1, max=500, metavar="N", help="More are turned away.")
    ] = 128,
    duration: Annotated[
        float | None, options.duration("Stop after this, not only at Ctrl-C.", 0.1, 86_400)
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Put a server behind a bad link.

    It relays UDP, so it works for any game, and prints the invite or address that clients should
    use in place of the server's. Other options override the preset's figures. With no preset and
    no figures, the link is `wifi`.
    """
    if bucket is not None and police is None:
        raise typer.BadParameter("It needs --police.", param_hint="--bucket")
    changes: dict[str, Any] = {
        "latency": latency,
        "jitter": jitter,
        "loss": loss,
        "burst": burst,
        "duplicate": duplicate,
        "reorder": reorder,
        "bandwidth": bandwidth,
        "police": police and (police, bucket or _BUCKET),
    }
    changes = {name: value for name, value in changes.items() if value is not None}
    base = tw.Link() if changes and preset is None else PRESETS[preset or Preset.WIFI]
    link = dataclasses.replace(base, seed=seed, **changes)
    target = parse_target(invite, tw.Trust.ANY)
    server = _resolve(target)
    options.allow_descriptors(max_clients)
    front = wiring.bind(BLOCKING_RUNTIME, *parse_bind(listen), True)
    assert isinstance(front, net.UdpSocket)

    with (
        contextlib.closing(Relay(front, server, link, max_clients)) as relay,
        terminal.interruption() as pressed,
    ):
        relay_invite = _relay_invite(front.address, server, target)
        if as_json:
            print(
                json.dumps({"invite": relay_invite, "link": dataclasses.asdict(link)}), flush=True
            )
        else:
            terminal.console(stderr=True).print(f"Each way: {_describe(link)}.", style="yellow")
            terminal.say("Connect to this, and press Ctrl-C to stop:", stderr=True)
            terminal.say(relay_invite, "bold")
        end = time.monotonic() + (duration or math.inf)
        with terminal.progress() as redraw:
            while not pressed.is_set() and (left := end - time.monotonic()) > 0:
                redraw(_table(relay))
                relay.serve(min(left, 0.25))

    if as_json:
        there, back = dataclasses.asdict(relay.there), dataclasses.asdict(relay.back)
        print(json.dumps({"there": there, "back": back, "turned_away": relay.turned_away}))
    else:
        terminal.console(stderr=True).print(_table(relay))
    if pressed.is_set():
        raise typer.Exit(terminal.INTERRUPTED)


def _resolve(target: Target) -> Address:
    try:
        return net.resolve_one(target.host, target.port)
    except OSError:
        detail = f"The name {target.host} was not found. Check the address."
        raise tw.ConnectError(tw.Reason.UNREACHABLE, detail) from None


def _relay_invite(front: Address, server: Address, target: Target) -> str:
    host, port = front[0], front[1]
    own = {host}
    if wildcard := host in ("::", "0.0.0.0"):
        host = net.lan_address()
        with contextlib.suppress(OSError):
            own |= {interface.ip for interface in net.interfaces()}
    if server[1] == port and (server[0] in own or (wildcard and net.is_loopback(server[0]))):
        raise tw.ConfigError("The relay would send to itself. Give --listen another port.")
    if target.pins:
        return format_invite(host, port, next(iter(target.pins)))
    return format_host_port(host, port)


def _describe(link: tw.Link) -> str:
    runs = f" in runs of about {link.burst:g}" if link.burst > 1 else ""
    rate, bucket = link.police or (0, 0)
    parts = [
        (link.latency, f"{link.latency * 1000:g} ms delay"),
        (link.jitter, f"{link.jitter * 1000:g} ms jitter"),
        (link.loss, f"{link.loss * 100:g}% loss{runs}"),
        (link.duplicate, f"{link.duplicate * 100:g}% duplicated"),
        (link.reorder, f"{link.reorder * 100:g}% reordered"),
        (link.bandwidth, f"{(link.bandwidth or 0) / _MBIT:g} Mbit/s"),
        (rate, f"policed to {rate / _MBIT:g} Mbit/s after {bucket:,.0f} bytes"),
    ]
    return ", ".join(text for value, text in parts if value) or "a perfect link"


def _table(relay: Relay) -> Table:
    table = terminal.table(
        f"Clients: {len(relay.clients)}", ">Datagrams", ">Bytes", ">Dropped", ">Duplicated"
    )
    for name, traffic in (("to the server", relay.there), ("to the clients", relay.back)):
        table.add_row(name, *(f"{figure:,}" for figure in dataclasses.astuple(traffic)))
    if relay.turned_away:
        table.add_row("past --max-clients", f"{relay.turned_away:,}", style="red")
    return table
