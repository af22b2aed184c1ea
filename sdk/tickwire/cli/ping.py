"""`tickwire ping`."""

import enum
import itertools
import statistics
from dataclasses import dataclass, field
from typing import Annotated, Any

import typer
from rich.table import Table
from rich.text import Text

import tickwire as tw
from tickwire._identity.invites import Target
from tickwire.cli import guest, options, probe, terminal, units
from tickwire.cli.figures import Samples
from tickwire.cli.guest import Code
from tickwire.cli.probe import Measurement

# A rendezvous drops what a guest sends beyond its quota, and that would look like loss.
_GUEST_BURST = 400  # pings
_GUEST_INTERVAL = 0.02

_ADVICE = {
    tw.Reason.UNREACHABLE: "Check that it is running, and that any firewall or router lets UDP "
    "through to that port.",
    tw.Reason.UNTRUSTED: "Its key does not match the invite's fingerprint. A server has a new key "
    "on each run, unless it listens with identity=PATH. So has a rendezvous without --identity.",
    tw.Reason.VERSION_MISMATCH: "Install the version of tickwire that the server has.",
    tw.Reason.TIMEOUT: "The path may be very lossy, or the server frozen. Try a longer --timeout.",
}
_ONLY_WEBSOCKET = (
    "UDP does not get through, but WebSocket works. A game falls back to WebSocket by itself, so "
    "you can play from this network."
)
_NO_WEBSOCKET = (
    "UDP works, so you can play from this network. But players without UDP need the WebSocket: "
    "check that its TCP port is open, and that any proxy in front of it is running."
)


class Transport(enum.StrEnum):
    RUDP = "rudp"
    WEBSOCKET = "websocket"
    QUIC = "quic"


@dataclass
class _Findings:
    target: Target | Code
    kind: str | None = None  # "server", "session" or "rendezvous", once that is known
    results: list[Measurement] = field(default_factory=list)

    @property
    def by_code(self) -> bool:
        return isinstance(self.target, Code)

    @property
    def dialled(self) -> Target:
        return self.target.rendezvous if isinstance(self.target, Code) else self.target


def ping(
    invite: options.Destination,
    rendezvous: options.Rendezvous = None,
    transport: Annotated[
        Transport | None,
        typer.Option(metavar="NAME", help="Try only rudp, quic or websocket, instead of each."),
    ] = None,
    count: Annotated[
        int, options.count("How many pings to send on each transport.", 10_000, "--count", "-n")
    ] = 100,
    interval: Annotated[
        float, units.duration("The time between pings.", 0.002, 10)
    ] = units.default("20ms"),
    timeout: Annotated[
        float, units.duration("How long to wait for an answer.", 0.1, 60)
    ] = units.default("3s"),
    as_json: options.Json = False,
) -> None:
    """Measure round trip and loss, or say why nothing answers.

    TARGET is the invite or HOST:PORT of a server or a rendezvous. With --rendezvous, it is the
    join code of a server or a session.

    It never logs in, so it needs no schema or login, and the game sees no player. If the invite
    has ?web, it also tries WebSocket. It exits with 1 if no transport works.
    """
    findings = _Findings(options.read_target(invite, rendezvous))
    transports = _transports(findings, transport)
    if findings.by_code and count > _GUEST_BURST and interval < _GUEST_INTERVAL:
        interval = _GUEST_INTERVAL
        terminal.warn("A rendezvous relays only so much before a login, so --interval is 20ms.")
    path = _look_up(findings, transports[0], timeout)
    with terminal.interruption() as interruption, terminal.progress() as redraw:

        def stopped() -> bool:
            redraw(lambda: _table(findings.results))
            return interruption.came

        for each in transports:
            is_in_vain = each is Transport.QUIC and findings.kind == "rendezvous"
            if path is None or is_in_vain or interruption.came:
                break
            result = Measurement(each.value)
            findings.results.append(result)
            probe.measure(path, result, count, interval, timeout, stopped)
            if findings.kind is None and result.failure is None and not interruption.came:
                is_quic = each is Transport.QUIC
                findings.kind = "server" if is_quic else guest.identify(findings.dialled, timeout)
    if as_json:
        terminal.print_json(_json(findings))
    else:
        _report(findings)
    interruption.exit_if_came()
    if all(result.failure for result in findings.results):
        raise typer.Exit(terminal.FAILED)


def _transports(findings: _Findings, only: Transport | None) -> list[Transport]:
    if only is Transport.QUIC and findings.by_code:
        raise tw.ConfigError(options.NO_QUIC_BY_CODE)
    offered = {
        Transport.RUDP: True,
        Transport.WEBSOCKET: findings.dialled.web is not None,
        Transport.QUIC: not findings.by_code,
    }
    return [only] if only else [each for each in Transport if offered[each]]


def _look_up(findings: _Findings, first: Transport, timeout: float) -> Target | guest.Game | None:
    """What to ping. If a code leads nowhere, that is the result of the `first` transport."""
    if not isinstance(findings.target, Code):
        return findings.target
    try:
        game = guest.look_up(findings.target, timeout)
    except tw.ConnectError as error:
        findings.results.append(Measurement(first.value, failure=error))
        return None
    findings.kind = game.kind
    return game


def _json(findings: _Findings) -> dict[str, Any]:
    return {
        "pinned": findings.dialled.pins is not None,
        "kind": findings.kind,
        "route": "relay" if findings.by_code else "direct",
        "transports": {result.transport: _summary(result) for result in findings.results},
    }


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
        "detail": failure and f"{failure.detail} {result.cause}".rstrip(),
    }


def _table(results: list[Measurement]) -> Table:
    table = terminal.table(
        "",
        ">Pings",
        ">Round\ntrip",
        ">min",
        ">p99",
        ">Jitter",
        ">Loss\nthere",
        ">Loss\nback",
        ">Handshake",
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


def _report(findings: _Findings) -> None:
    answered = [result for result in findings.results if result.round_trips]
    if answered:
        terminal.console().print(_table(answered), "", sep="\n")
        for line in _what_answered(findings, answered[0].fingerprint):
            terminal.say(line)
    failed = [result for result in findings.results if result.failure is not None]
    for result in failed:
        terminal.say(f"{result.transport}: {result.failure} {result.cause}".rstrip(), "red")
    working = {result.transport for result in answered}
    for line in dict.fromkeys(_advice(findings, result, working) for result in failed):
        if line:
            terminal.say(line)


def _what_answered(findings: _Findings, fingerprint: str) -> list[str]:
    if findings.by_code:
        host = "The server" if findings.kind == "server" else "The session's host"
        return [
            f"{host} answered. The route was relayed, through the rendezvous.",
            "A player who joins may get a faster, direct route. That needs a login, so ping "
            "cannot measure it.",
        ]
    lines = []
    if findings.kind == "rendezvous":
        lines.append("A rendezvous answered. To ping a game there, give its code and --rendezvous.")
    whose = f"The {findings.kind or 'server'}'s identity"
    if findings.dialled.pins is None:
        return [*lines, f"{whose} was not checked. It is {fingerprint}"]
    return [*lines, f"{whose} is the one in the invite."]


def _advice(findings: _Findings, result: Measurement, working: set[str]) -> str:
    assert result.failure is not None
    reason = result.failure.reason
    if working and not result.fingerprint:
        if result.transport == Transport.WEBSOCKET:
            return _NO_WEBSOCKET
        if working == {Transport.WEBSOCKET}:
            return _ONLY_WEBSOCKET
        return f"The server may not offer {result.transport}: see its transports=."
    if result.transport == Transport.WEBSOCKET and reason is tw.Reason.UNREACHABLE:
        return "For WebSocket, check that its TCP port is open, and that any proxy is running."
    return (findings.by_code and guest.ADVICE.get(reason)) or _ADVICE.get(reason, "")
