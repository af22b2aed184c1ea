"""`tickwire rendezvous`."""

import importlib.util
import signal
import sys
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from tickwire._engine.web import Web
from tickwire._errors import ConfigError
from tickwire._identity.identity import resolve_identity
from tickwire._identity.invites import parse_bind
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.cli import terminal
from tickwire.p2p.rendezvous._limits import Limits
from tickwire.p2p.rendezvous._node import Rendezvous

_DEFAULT = Limits()
_SIGNAL_CHECK_INTERVAL = 0.2


def rendezvous(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The UDP address to bind, such as :7700.")
    ],
    identity: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A key file, made on first use. With it, the invite and codes outlive a restart.",
        ),
    ] = None,
    public: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where players reach it, if not at --listen."),
    ] = None,
    web: Annotated[
        bool,
        typer.Option(
            "--web", help="Also admit browsers, and players without UDP, on the same port over TCP."
        ),
    ] = False,
    web_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The wss:// URL of a proxy in front of --web."),
    ] = None,
    web_bind: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="The TCP address for --web, if not --listen."),
    ] = None,
    web_proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="IP", help="A proxy whose X-Forwarded-For is believed. Repeatable."),
    ] = None,
    web_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="SITE", help="Admit only this site's pages. Repeatable."),
    ] = None,
    redis: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="TICKWIRE_REDIS",
            help="A Redis or Valkey through which nodes with the same --identity share codes.",
        ),
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics on this TCP address."),
    ] = None,
    max_sessions: Annotated[int, typer.Option(help="Games at once.")] = _DEFAULT.max_sessions,
    max_members: Annotated[
        int,
        typer.Option(
            help="The largest max_members that a host may ask for, and a server's joins by code."
        ),
    ] = _DEFAULT.max_members,
    max_connections: Annotated[
        int, typer.Option(help="Players at once, in all games.")
    ] = _DEFAULT.max_connections,
    max_per_address: Annotated[
        int, typer.Option(help="Players at once from one IPv4 address or IPv6 /64.")
    ] = _DEFAULT.max_per_address,
    relay_rate: Annotated[
        int, typer.Option(help="Bytes a second that are relayed for one game.")
    ] = _DEFAULT.relay_rate,
    total_relay_rate: Annotated[
        int, typer.Option(help="Bytes a second that are relayed for all games.")
    ] = _DEFAULT.total_relay_rate,
    guesses: Annotated[
        int, typer.Option(help="Wrong codes a minute from one address.")
    ] = _DEFAULT.guesses,
    expiry: Annotated[
        float, typer.Option(help="Seconds that a game is kept once all its players are silent.")
    ] = _DEFAULT.expiry,
) -> None:
    """Run the server through which friends join a game by its code.

    It prints its invite on standard output: pass that as `rendezvous=`. SIGTERM stops it cleanly.
    """
    limits = Limits(
        max_sessions=max_sessions,
        max_members=max_members,
        max_connections=max_connections,
        max_per_address=max_per_address,
        relay_rate=relay_rate,
        total_relay_rate=total_relay_rate,
        guesses=guesses,
        expiry=expiry,
    )
    tunnels = None
    if web or web_url or web_bind or web_proxy or web_origin:
        tunnels = Web(web_url, web_bind, web_proxy or (), web_origin or None)
    if redis is not None and identity is None:
        raise ConfigError("--redis needs --identity. Give every node a copy of the same key file.")
    if redis is not None or metrics is not None:
        _require_fleet("--metrics" if redis is None else "--redis")
    metrics_at = None if metrics is None else parse_bind(metrics)
    key = resolve_identity(identity)
    with ExitStack() as cleanup:
        registry = None
        if redis is not None:
            from tickwire.fleet._redis_registry import RedisRegistry

            registry = RedisRegistry(redis, key.fingerprint)
            cleanup.callback(registry.close)
        node = Rendezvous(
            BLOCKING_RUNTIME,
            listen,
            key,
            public=public,
            limits=limits,
            registry=registry,
            web=tunnels,
            background=False,
        )
        cleanup.callback(node.close)
        if registry is not None:
            registry.lock = node.core.lock
        if metrics_at is not None:
            from tickwire.fleet._rendezvous_metrics import serve_metrics

            url = cleanup.enter_context(serve_metrics(node, *metrics_at))
            terminal.say(f"Metrics are at {url}", stderr=True)
        if _serve(node, has_key_file=identity is not None):
            raise typer.Exit(terminal.INTERRUPTED)


def _require_fleet(flag: str) -> None:
    if not all(map(importlib.util.find_spec, ("jwt", "prometheus_client", "redis"))):
        raise ConfigError(
            f"{flag} needs tickwire's 'fleet' extra. "
            'In tickwire\'s source folder, run: pip install ".[fleet]"'
        )


def _serve(node: Rendezvous, has_key_file: bool) -> bool:
    """Returns whether it was Ctrl-C that stopped it."""
    terminated = threading.Event()
    previous = signal.signal(signal.SIGTERM, lambda *_: terminated.set())
    try:
        with terminal.interruption() as interrupted:
            print(node.invite, flush=True)
            advice = (
                "" if has_key_file else " It changes at each start, unless --identity is given."
            )
            terminal.say(f"Listening. Pass the invite as rendezvous=.{advice}", stderr=True)
            if node.old_invite != node.invite:
                terminal.say("Games on tickwire 0.1 need this form of it:", stderr=True)
                print(node.old_invite, file=sys.stderr, flush=True)
            while not terminated.is_set() and not interrupted.is_set():
                node.core.poll(_SIGNAL_CHECK_INTERVAL)
    finally:
        node.close()
        signal.signal(signal.SIGTERM, previous)
    stats = node.stats
    done = f"Sessions: {stats.sessions_created:,}. Bytes relayed: {stats.relayed_bytes:,}."
    terminal.say(f"Stopped. {done}", stderr=True)
    return interrupted.is_set()
