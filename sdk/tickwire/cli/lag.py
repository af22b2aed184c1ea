"""`tickwire lag`."""

import contextlib
import dataclasses
import enum
import json
import math
import time
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import typer
from rich.table import Table

import tickwire as tw
from tickwire._engine import wiring
from tickwire._identity.invites import (
    Target,
    format_host_port,
    format_invite,
    parse_bind,
)
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.cli import guest, options, terminal, units
from tickwire.cli.code_socket import CodeSocket
from tickwire.cli.guest import Code
from tickwire.cli.relay import Relay, UdpUpstream, Upstream
from tickwire.p2p.rendezvous._ticks import TICK
from tickwire_transports import Address, CloseReason, net

_MBIT = 125_000
_BUCKET = 100_000
_WILDCARDS = ("::", "0.0.0.0")
_IDENTIFY_TIMEOUT = 2.0

_NO_SESSIONS = (
    "This is a session's code, and a member has a connection to every other member, not to one "
    "server. Run `tickwire lag` on the rendezvous's invite instead, and give the invite that it "
    "prints to one member as rendezvous=."
)
_BYPASSES = (
    "This is a rendezvous, and players who connect directly BYPASS the link. A game that reaches "
    "the link on loopback (127.0.0.1) never does. Give relay_only=True to any other game, and to "
    "a game on tickwire 0.1. Test with a single node, as one of several may send a game to another."
)
_SILENT = (
    "Nothing with this invite's identity has answered yet. If it is a rendezvous, games can "
    "BYPASS the link by going direct, unless you give them relay_only=True."
)
_NO_WEB = (
    "The link carries only UDP, so its invite has no ?web: a WebSocket would go round the link. "
    "Browsers cannot use it. To try a WebSocket on a bad link, give the server Config(simulate=)."
)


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
    invite: options.Destination,
    rendezvous: options.Rendezvous = None,
    preset: Annotated[
        Preset | None,
        typer.Option(metavar="NAME", help=f"A link to start from: {', '.join(Preset)}."),
    ] = None,
    latency: Annotated[float | None, units.duration("The delay, such as 50ms.", 0, 10)] = None,
    jitter: Annotated[
        float | None, units.duration("The most by which the delay varies.", 0, 10)
    ] = None,
    loss: Annotated[float | None, units.share("How many datagrams are lost, such as 5%.")] = None,
    burst: Annotated[
        float | None,
        typer.Option(metavar="N", help="Lose datagrams in runs of N in a row, on average."),
    ] = None,
    duplicate: Annotated[float | None, units.share("How many datagrams arrive twice.")] = None,
    reorder: Annotated[float | None, units.share("How many datagrams arrive out of order.")] = None,
    bandwidth: Annotated[
        float | None, units.rate("The link's speed, such as 2mbit. Excess traffic is queued.")
    ] = None,
    police: Annotated[
        float | None, units.rate("Drop the traffic above this rate, instead of queueing it.")
    ] = None,
    bucket: Annotated[
        int | None,
        units.size("The burst that --police lets through; 100kB unless given.", 1500, 10**9),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Make the same random choices on every run.")
    ] = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where clients connect. Port 0 is a free one.")
    ] = "127.0.0.1:0",
    max_clients: Annotated[int, options.count("The most clients at once.", 500)] = 128,
    duration: Annotated[
        float | None, units.duration("Stop after this long, instead of at Ctrl-C.", 0.1, 86_400)
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Put a server behind a bad link.

    TARGET is the invite or HOST:PORT of a server, or the invite of a rendezvous. With
    --rendezvous, it is a server's join code.

    It prints an invite or address for your game to use in place of TARGET. Each client then gets
    a link of its own, whose figures apply in each direction. Other options override the preset's
    figures. With no preset and no figures, the link is wifi.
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
    target = options.read_target(invite, rendezvous)
    options.allow_descriptors(3 * max_clients)

    with contextlib.ExitStack() as cleanup:
        front = wiring.bind(BLOCKING_RUNTIME, *parse_bind(listen), True)
        assert isinstance(front, net.UdpSocket)
        cleanup.callback(front.close)
        reach = _by_code(target) if isinstance(target, Code) else _by_address(target, front.address)
        relay = Relay(front, reach.dial, link, max_clients)
        interruption = cleanup.enter_context(terminal.interruption())
        cleanup.callback(relay.close)
        _announce(reach, front.address, link, as_json)
        end = time.monotonic() + (duration or math.inf)
        with terminal.progress() as redraw:
            while not interruption.came and (left := end - time.monotonic()) > 0:
                redraw(lambda: _table(relay))
                relay.serve(min(left, TICK))

    if as_json:
        there, back = dataclasses.asdict(relay.there), dataclasses.asdict(relay.back)
        print(json.dumps({"there": there, "back": back, "turned_away": relay.turned_away}))
    else:
        terminal.console(stderr=True).print(_table(relay))
    interruption.exit_if_ctrl_c()


class _Reach(NamedTuple):
    """How the target is reached, and what the user must know of that."""

    dial: Callable[[], Upstream]
    fingerprint: str | None
    instruction: str
    warnings: list[str]


def _by_code(code: Code) -> _Reach:
    game = guest.look_up_server(code, _NO_SESSIONS)

    def refused(why: CloseReason) -> None:
        terminal.warn(f"A client could not join. {guest.explain(why.reason, why.detail)}")

    instruction = "Connect to this invite in place of the code"
    return _Reach(lambda: CodeSocket(game, refused), game.record.host_key, instruction, [])


def _by_address(target: Target, front: Address) -> _Reach:
    server = _resolve(target)
    _refuse_a_loop(front, server)
    instruction, warnings = "Connect to this", []
    if target.pins:  # or it may not be tickwire at all
        kind = guest.identify(target, _IDENTIFY_TIMEOUT)
        if kind == "rendezvous":
            instruction = "Give this to the game as rendezvous="
            warnings.append(_BYPASSES)
        elif kind is None:
            warnings.append(_SILENT)
    if target.web is not None:
        warnings.append(_NO_WEB)
    fingerprint = min(target.pins) if target.pins else None
    return _Reach(lambda: UdpUpstream(server), fingerprint, instruction, warnings)


def _announce(reach: _Reach, front: Address, link: tw.Link, as_json: bool) -> None:
    host, port = net.lan_address() if front[0] in _WILDCARDS else front[0], front[1]
    pin = reach.fingerprint
    invite = format_invite(host, port, pin) if pin else format_host_port(host, port)
    for warning in reach.warnings:
        terminal.warn(warning)
    if as_json:
        print(json.dumps({"invite": invite, "link": dataclasses.asdict(link)}), flush=True)
    else:
        terminal.console(stderr=True).print(f"Each way: {_describe(link)}.", style="yellow")
        terminal.say(f"{reach.instruction}, and press Ctrl-C to stop:", stderr=True)
        terminal.say(invite, "bold")


def _resolve(target: Target) -> Address:
    try:
        return net.resolve_one(target.host, target.port)
    except OSError:
        detail = net.name_not_found(target.host).advice
        raise tw.ConnectError(tw.Reason.UNREACHABLE, detail) from None


def _refuse_a_loop(front: Address, server: Address) -> None:
    own = {front[0]}
    if wildcard := front[0] in _WILDCARDS:
        with contextlib.suppress(OSError):
            own |= {interface.ip for interface in net.interfaces()}
    if server[1] == front[1] and (server[0] in own or (wildcard and net.is_loopback(server[0]))):
        raise tw.ConfigError("The link would send to itself. Give --listen another port.")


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
