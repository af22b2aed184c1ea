"""The page that `Endpoint.report` returns. Players paste it in public, so it gives nothing away."""

import dataclasses
import importlib.machinery
import platform
import sys

from tickwire._config import Config
from tickwire._engine.core import Core
from tickwire._engine.remote import Remote
from tickwire._version import VERSION
from tickwire_transports import (
    Connection,
    RelayAddress,
    TunnelAddress,
    format_duration,
    format_rate,
    format_size,
    printable,
)

_HISTORY = 600.0  # seconds
_FAR = 0.15  # a best round trip that players notice
_MOST_FINDINGS = 20
_LIBRARIES = ("aioquic", "cryptography", "msgspec")
_COLUMNS = (
    *("Who", "Route", "Round trip", "Best", "Jitter", "Loss out", "Loss in"),
    *("Sending", "Receiving", "Queued", "Dropped"),
)


def build() -> str:
    origin = sys.modules[Core.__module__].__file__ or ""
    compiled = origin.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES))
    return "compiled" if compiled else "interpreted"


def report(core: Core) -> str:
    software = _software()  # it may read files, so not under the lock
    with core.lock:
        now = core.time()
        everyone = core.endpoint.connections()
        connections = [each for each in everyone if each.name and each.close_reason is None]
        sections = [
            software + _endpoint(core, now),
            _table([_row(core, each) for each in connections]),
            _findings(core, connections, now),
            _history(core, now),
        ]
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def _software() -> list[str]:
    python = f"{platform.python_implementation()} {platform.python_version()}"
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    loaded = [sys.modules[name] for name in _LIBRARIES if name in sys.modules]
    libraries = [f"{each.__name__} {getattr(each, '__version__', 'unknown')}" for each in loaded]
    return [f"tickwire {VERSION}, {build()} build, {python} on {system}", ", ".join(libraries)]


def _endpoint(core: Core, now: float) -> list[str]:
    layout, totals, refused = core.codec.layout, core.endpoint.totals, core.endpoint.refused
    game = f"{printable(layout.name)}, version {layout.version}" if layout.name else "no schema"
    state = "closed" if core.closing else f"open for {format_duration(now)}"
    lines = [
        f"Game: {game}",
        f"This end: {core.role.kind}, {state}, peers: {len(core.connected)}",
        f"Traffic: {format_size(totals.bytes_sent)} sent in {totals.packets_sent:,} packets, "
        f"{format_size(totals.bytes_received)} received in {totals.packets_received:,}",
    ]
    causes = ("malformed", "unknown", "forged", "replayed", "busy")
    if counts := [f"{n:,} {cause}" for cause in causes if (n := getattr(refused, cause))]:
        lines.append(f"Packets ignored: {', '.join(counts)}")
    if changed := _changed_settings(core.config):
        lines.append(f"Settings: {', '.join(changed)}")
    return lines


def _changed_settings(config: Config) -> list[str]:
    default = Config()
    names = [field.name for field in dataclasses.fields(Config)]
    changed = [name for name in names if getattr(config, name) != getattr(default, name)]
    return [f"{name}={getattr(config, name)!r}" for name in changed]


def _row(core: Core, connection: Connection) -> tuple[str, ...]:
    path, health, counters = connection.path_stats(), connection.health(), connection.counters
    route = "relay" if isinstance(connection.address, RelayAddress) else "direct"
    is_local = connection.transport == "local"
    return (
        connection.name,
        "local" if is_local else f"{route} {connection.transport}/{core.via(connection)}",
        *map(format_duration, (path.rtt, health.best_rtt, path.jitter)),
        *(f"{share:.1%}" for share in (health.loss_out, health.loss_in)),
        *map(format_rate, (health.send_rate, health.receive_rate)),
        format_size(connection.queued_bytes()),
        f"{counters.dropped_on_send:,} out, {counters.dropped_on_receive:,} in",
    )


def _table(rows: list[tuple[str, ...]]) -> list[str]:
    if not rows:
        return []
    rows = [_COLUMNS, *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _findings(core: Core, connections: list[Connection], now: float) -> list[str]:
    found = []
    if core.simulator is not None:
        found.append("Config.simulate is on, so this end adds delay or loss of its own.")
    if core.socket is not None and core.socket.send_errors:
        found.append(f"The system has refused to send {core.socket.send_errors:,} packets.")
    found += [f"{each.name}: {text}" for each in connections for text in _troubles(each, now)]
    if not core.closing:
        found += [text for inspect in core.inspectors for text in inspect()]
    if len(found) > _MOST_FINDINGS:
        found[_MOST_FINDINGS:] = [f"And {len(found) - _MOST_FINDINGS:,} more."]
    if found:
        return ["What looks wrong now:", *(f"  {text}" for text in found)]
    return ["Nothing looks wrong with the network now."] if connections else []


def _troubles(connection: Connection, now: float) -> list[str]:
    health = connection.health()
    if health.silent:  # the other figures are as old as the silence
        return [f"Nothing has been heard for {format_duration(now - connection.last_heard())}."]
    found = list(health.troubles)
    if isinstance(connection.owner, Remote) and health.best_rtt > _FAR:
        relayed = isinstance(connection.address, RelayAddress)
        cause = "the way through the relay is long" if relayed else "the other end is far away"
        found.append(f"The round trip is never under {format_duration(health.best_rtt)}: {cause}.")
    if isinstance(connection.address, TunnelAddress) and connection.address.via == "websocket":
        found.append("It uses WebSocket, where one lost packet holds up all that follow.")
    return found


def _history(core: Core, now: float) -> list[str]:
    journal = core.endpoint.journal
    since = min(now, core.released_at) - _HISTORY
    notes = [note for note in journal.history() if note.time >= since]
    lines = [f"  {_ago(now - note.time):>9}  {note.text}" for note in notes]
    lines += [f"  {text}" for text in journal.left_out()]
    return ["Recent events, with how long ago:", *lines] if lines else ["No recent events."]


def _ago(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"
