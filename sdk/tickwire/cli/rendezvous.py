"""`tickwire rendezvous`."""

import importlib.util
import sys
from contextlib import ExitStack
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any

import typer

from tickwire._engine.web import Web
from tickwire._errors import ConfigError
from tickwire._identity.identity import resolve_identity
from tickwire._identity.invites import parse_bind
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.cli import terminal, units
from tickwire.p2p.rendezvous._limits import Limits
from tickwire.p2p.rendezvous._node import Rendezvous
from tickwire_transports.net import literal

_DEFAULT = Limits()
_SIGNAL_CHECK_INTERVAL = 0.2
_NOT_PUBLIC = {
    **dict.fromkeys(("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"), "private"),
    "100.64.0.0/10": "private to a carrier's NAT or a VPN",
    **dict.fromkeys(("169.254.0.0/16", "fe80::/10"), "link-local"),
    **dict.fromkeys(("0.0.0.0/32", "::/128"), "a wildcard"),
}


def _limit(help: str) -> Any:
    return typer.Option(metavar="N", help=help)


def rendezvous(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The UDP address to listen on, such as :7700.")
    ],
    identity: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="A key file, made on first use. Without one, a restart changes the invite and "
            "ends all codes.",
        ),
    ] = None,
    public: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="The address to put in the invite, such as play.example.com:7700. It is needed "
            "where this machine's own address is private.",
        ),
    ] = None,
    web: Annotated[
        bool,
        typer.Option(
            "--web",
            help="Also admit browsers and players without UDP, by WebSocket on the same port "
            "number over TCP. Each --web-... option turns this on.",
        ),
    ] = False,
    web_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The wss:// URL of a TLS proxy, to put in the invite."),
    ] = None,
    web_bind: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Listen for WebSocket here, instead of at --listen."
        ),
    ] = None,
    web_proxy: Annotated[
        list[str] | None,
        typer.Option(
            metavar="IP",
            help="Believe this proxy about players' addresses (X-Forwarded-For). May be repeated.",
        ),
    ] = None,
    web_origin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SITE",
            help="Admit only pages from this site, such as https://example.com. May be repeated.",
        ),
    ] = None,
    redis: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="TICKWIRE_REDIS",
            help="Share codes with other nodes through this Redis or Valkey. Every node needs the "
            "same --identity.",
        ),
    ] = None,
    metrics: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics on this TCP address."),
    ] = None,
    max_sessions: Annotated[
        int, _limit("The most games at once, both sessions and servers.")
    ] = _DEFAULT.max_sessions,
    max_members: Annotated[
        int, _limit("The most members of a session, and players who join a server by its code.")
    ] = _DEFAULT.max_members,
    max_connections: Annotated[
        int, _limit("The most players at once, in all games.")
    ] = _DEFAULT.max_connections,
    max_per_address: Annotated[
        int, _limit("The most players at once from one IPv4 address or IPv6 /64.")
    ] = _DEFAULT.max_per_address,
    relay_rate: Annotated[
        float,
        units.rate("The most traffic to relay for one game, such as 4mbit.", is_limit=True),
    ] = units.default(f"{_DEFAULT.relay_rate / 2**20:g}MiB/s"),
    total_relay_rate: Annotated[
        float, units.rate("The most traffic to relay for all games together.", is_limit=True)
    ] = units.default(f"{_DEFAULT.total_relay_rate / 2**20:g}MiB/s"),
    guesses: Annotated[
        int, units.frequency("The most wrong codes that one address may try.", "min")
    ] = units.default(f"{_DEFAULT.guesses}"),
    expiry: Annotated[
        float, units.duration("Forget a player who has been silent for this long.", 0)
    ] = units.default(f"{_DEFAULT.expiry:g}s"),
) -> None:
    """Run the server through which friends join a game by its code.

    It prints its invite on standard output. Build that into your game, as the rendezvous= of
    listen(), connect(), host_session() and join_session(). Ctrl-C or SIGTERM stops it cleanly.
    """
    limits = Limits(
        max_sessions=max_sessions,
        max_members=max_members,
        max_connections=max_connections,
        max_per_address=max_per_address,
        relay_rate=round(relay_rate),
        total_relay_rate=round(total_relay_rate),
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
        _serve(node, has_key_file=identity is not None)


def _require_fleet(flag: str) -> None:
    if not all(map(importlib.util.find_spec, ("jwt", "prometheus_client", "redis"))):
        raise ConfigError(
            f"{flag} needs tickwire's 'fleet' extra. "
            'In tickwire\'s source folder, run: pip install ".[fleet]"'
        )


def _serve(node: Rendezvous, has_key_file: bool) -> None:
    with terminal.interruption() as interruption:
        _warn_if_private(*node.node)
        print(node.invite, flush=True)
        advice = "" if has_key_file else " It changes at each start, unless --identity is given."
        terminal.say(f"Listening. Pass the invite as rendezvous=.{advice}", stderr=True)
        if node.old_invite != node.invite:
            terminal.say("Games on tickwire 0.1 need this form of it:", stderr=True)
            print(node.old_invite, file=sys.stderr, flush=True)
        while not interruption.came:
            node.core.poll(_SIGNAL_CHECK_INTERVAL)
        node.close()
    stats = node.stats
    done = f"Sessions: {stats.sessions_created:,}. Bytes relayed: {stats.relayed_bytes:,}."
    terminal.say(f"Stopped. {done}", stderr=True)
    interruption.exit_if_ctrl_c()


def _warn_if_private(host: str, port: int) -> None:
    """Loopback gets no warning, as only somebody who is testing asks for it."""
    ip = literal(host)
    for network, kind in _NOT_PUBLIC.items():
        if ip is not None and ip_address(ip) in ip_network(network):
            terminal.warn(
                f"The invite's address, {host}, is {kind}, so players on the internet cannot reach "
                "it. If they should, give this machine's public name or IP address, as in "
                f"--public play.example.com:{port}."
            )
