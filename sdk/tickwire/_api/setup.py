"""Checks the arguments of `listen` and `connect`, and puts a core together for each."""

import logging
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

from tickwire import _checks as checks
from tickwire._api.event_factory import PUBLIC_EVENTS
from tickwire._config import Config
from tickwire._engine import greetings
from tickwire._engine.client import ClientRole
from tickwire._engine.core import Core
from tickwire._engine.logins import Authenticate, Logins, check_authenticate
from tickwire._engine.server import ServerRole
from tickwire._engine.serving import ServerSockets
from tickwire._engine.ticket_holder import TicketHolder
from tickwire._engine.web import Web, checked_web
from tickwire._engine.wiring import (
    HostPort,
    IdentitySource,
    as_listen_error,
    bind_for_dialling,
    checked_config,
    load_transports,
    settings_for,
    starting,
)
from tickwire._errors import ConfigError
from tickwire._identity.identity import Trust, resolve_identity, signing_key
from tickwire._identity.invites import Target, parse_bind, parse_target, read_trust
from tickwire._runtime.interfaces import Runtime, SimulatedHost
from tickwire._schema.codec import Codec
from tickwire._schema.schema import Schema, layout
from tickwire_transports import SMALLEST_PACKET_BUDGET, Credentials

if TYPE_CHECKING:
    from tickwire.p2p.by_code._server import CodeServerRole
    from tickwire.p2p.rendezvous._advertiser import Advertiser

Trusted: TypeAlias = str | Iterable[str] | Trust | None
Simulated: TypeAlias = SimulatedHost | None

BOTH = ("rudp", "quic")
_LIKE_A_CODE = re.compile(r"\s*[0-9A-Za-z]{4}-[0-9A-Za-z]{4}\s*")

_log = logging.getLogger("tickwire")


def runtime_of(network: Simulated, otherwise: Runtime) -> Runtime:
    if network is None:
        return otherwise
    runtime: Runtime | None = getattr(network, "_runtime", None)
    if runtime is None:
        raise checks.refusal("network", "a tickwire.testing.Network, or one of its hosts", network)
    return runtime


def _transport(what: str, name: object, config: Config) -> str:
    transport = checks.choice(what, name, *SMALLEST_PACKET_BUDGET)
    least = SMALLEST_PACKET_BUDGET[transport]
    if config.packet_budget < least:
        raise ConfigError(
            f"The {transport} transport needs a packet_budget of {least} or more. Raise it, or "
            "use only rudp."
        )
    return transport


def rendezvous_of(invite: str | None, relay_only: bool, config: Config) -> Target | None:
    """Checks `rendezvous=` and `relay_only=`. Without a rendezvous, it loads nothing."""
    if invite is None and relay_only is False:
        return None
    with as_listen_error():
        from tickwire.p2p.rendezvous._arguments import read_rendezvous
    return read_rendezvous(invite, relay_only, config)


class Listening:
    """A server's parts."""

    def __init__(
        self,
        runtime: Runtime,
        address: HostPort,
        schema: Schema | None,
        transports: Iterable[str],
        identity: IdentitySource,
        authenticate: Authenticate | None,
        max_peers: int,
        config: Config | None,
        logins: type[Logins] = Logins,
        *,
        rendezvous: str | None,
        relay_only: bool,
        hold_seats: float,
        web: bool | Web | None,
    ) -> None:
        config = checked_config(config)
        target = rendezvous_of(rendezvous, relay_only, config)
        host, port = parse_bind(address)
        codec = Codec(
            layout(schema), "server", config.max_message_size, config.check_sends is not False
        )
        listed = (
            [transports] if isinstance(transports, str) else checks.items("transports", transports)
        )
        if listed == BOTH and config.packet_budget < SMALLEST_PACKET_BUDGET["quic"]:
            _log.warning("packet_budget is too small for QUIC, so this server offers only RUDP.")
            listed = ["rudp"]
        names = {_transport("Each of transports", name, config) for name in listed}
        if not names:
            raise ConfigError('transports is empty. Name "rudp", "quic" or both.')
        if target is not None and "rudp" not in names:
            raise ConfigError('Joins by code use RUDP. Add "rudp" to transports.')
        web = checked_web(web)
        if web is not None and "rudp" not in names:
            raise ConfigError('Tunnels carry RUDP. Add "rudp" to transports, or leave web out.')
        max_peers = checks.integer("max_peers", max_peers, 1)
        hold_seats = checks.at_least("hold_seats", hold_seats, 0)
        check_authenticate(authenticate, logins is not Logins)
        key = signing_key(resolve_identity(identity))

        load_transports(names)
        self.sockets = ServerSockets(runtime, host, port, web)
        socket = self.sockets.udp
        self._advertiser: Advertiser | None = None
        self.code_role: CodeServerRole | None = None  # `role`, if it has a rendezvous
        self.address: tuple[str, int] = (socket.address[0], socket.address[1])
        self.settings = settings_for(config, codec.layout, max_peers, config.retry)
        self.core = Core(runtime, socket, codec, config, PUBLIC_EVENTS)
        with starting(self.core):
            credentials = Credentials(key, f"{runtime.name()} {socket.address}".encode())
            self.fingerprint = credentials.fingerprint
            self.sockets.attach(self.core, self.fingerprint, "quic" in names)
            arguments = (self.core, authenticate, max_peers, hold_seats, logins)
            if target is None:
                self.role = ServerRole(*arguments)
            else:
                from tickwire.p2p.by_code import _routes, _server

                self.role = self.code_role = _server.CodeServerRole(
                    *arguments, credentials, target, relay_only
                )
                self.settings.relayed = _routes.relayed_settings(self.core, max_peers)
            self.core.endpoint.listen(names, self.settings, credentials)
            self.core.start(self.role)

    def advertise(self, name: object, info: object, public: object) -> None:
        with as_listen_error():  # most games never load these
            from tickwire.p2p.lan._beacon import Game
            from tickwire.p2p.rendezvous._advertiser import Advertiser

        def describe() -> Game:
            return Game(
                self.fingerprint,
                len(self.core.connected) + self.role.seats.absent_count(),
                self.role.max_peers,
            )

        with self.core.lock:
            if self._advertiser is None:
                rendezvous = None if self.code_role is None else self.code_role.rendezvous
                self._advertiser = Advertiser(self.core, describe, rendezvous)
                self.role.on_close.append(self._advertiser.close)
            self._advertiser.advertise(name, info, public)

    def connect_local(self, login: object) -> tuple[Core, ClientRole]:
        host = self.core
        hello = greetings.hello(host.codec.layout.fingerprint, login)
        codec = Codec(
            host.codec.layout, "client", host.config.max_message_size, bool(host.config.check_sends)
        )
        core = Core(host.runtime, None, codec, host.config, PUBLIC_EVENTS, host)
        with starting(core):  # its lock is the host's
            role = ClientRole(core, hello, TicketHolder())
            core.start(role)
            role.use(core.endpoint.dial_in_memory(host.endpoint, self.settings))
            for end in (core, host, core):  # the login, the answer, and the reading of it
                end.flush()
            if core.server is not None:
                core.server.announce(core.events)
        return core, role


def _code_in(target: object, has_rendezvous: bool, relay_only: bool) -> str | None:
    """The code that `connect` was given, or None if it was given an invite or an address."""
    if not has_rendezvous:
        if isinstance(target, str) and _LIKE_A_CODE.fullmatch(target):
            raise ConfigError(
                f"{checks.shown(target)} looks like a code. Pass rendezvous= with a server's, or "
                "give a session's to join_session()."
            )
        return None
    from tickwire.p2p.wire._codes import is_address, read_code

    if not is_address(target):
        return read_code(target)
    if relay_only:
        raise ConfigError("relay_only needs a code: an invite or an address is dialled directly.")
    return None


def dial(
    runtime: Runtime,
    target: HostPort,
    schema: Schema | None,
    transport: str,
    login: object,
    trust: Trusted,
    config: Config | None,
    *,
    rendezvous: str | None,
    relay_only: bool,
    ticket: str | None,
    via: str,
) -> tuple[Core, ClientRole]:
    config = checked_config(config)
    node = rendezvous_of(rendezvous, relay_only, config)
    code = _code_in(target, node is not None, relay_only)
    codec = Codec(layout(schema), "client", config.max_message_size, bool(config.check_sends))
    transport = _transport("transport", transport, config)
    via = checks.choice("via", via, "auto", "udp", "websocket")
    hello = greetings.hello(codec.layout.fingerprint, login)
    holder = TicketHolder(ticket)
    if node is not None and code is not None:
        with as_listen_error():
            from tickwire.p2p.by_code._client import CodeClientRole
            from tickwire.p2p.rendezvous._arguments import bind_to_reach
        pins = read_trust(trust)
        core = Core(runtime, bind_to_reach(runtime, node), codec, config, PUBLIC_EVENTS)
        with starting(core):
            by_code = CodeClientRole(core, hello, holder, code, pins, node, relay_only, via)
            core.start(by_code)
            core.step()
        return core, by_code
    server = parse_target(target, trust)
    if transport != "rudp" and via == "websocket":
        raise ConfigError("A WebSocket carries only RUDP. Leave out transport= or via=.")
    load_transports([transport])
    core = Core(runtime, bind_for_dialling(runtime, server.host), codec, config, PUBLIC_EVENTS)
    with starting(core):
        role = ClientRole(core, hello, holder)
        if transport == "rudp":
            role.allow_tunnel(server, via)
        core.start(role)
        role.dial(server, transport, settings_for(config, codec.layout, 1, config.retry))
        core.flush()
    return core, role
