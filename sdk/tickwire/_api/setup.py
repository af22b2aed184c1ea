"""Checks the arguments of `listen` and `connect`, and puts a core together for each."""

import logging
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
from tickwire._engine.wiring import (
    HostPort,
    IdentitySource,
    as_listen_error,
    bind,
    bind_for_dialling,
    checked_config,
    load_transports,
    settings_for,
    starting,
)
from tickwire._errors import ConfigError
from tickwire._identity.identity import Trust, resolve_identity, signing_key
from tickwire._identity.invites import parse_bind, parse_target
from tickwire._runtime.interfaces import Runtime, SimulatedHost
from tickwire._schema.codec import Codec
from tickwire._schema.schema import Schema, layout
from tickwire_transports import SMALLEST_PACKET_BUDGET, Credentials

if TYPE_CHECKING:
    from tickwire.p2p.lan._beacon import Beacon

Trusted: TypeAlias = str | Iterable[str] | Trust | None
Simulated: TypeAlias = SimulatedHost | None

BOTH = ("rudp", "quic")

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
    ) -> None:
        config = checked_config(config)
        host, port = parse_bind(address)
        codec = Codec(layout(schema), "server", config.max_message_size)
        listed = (
            [transports] if isinstance(transports, str) else checks.items("transports", transports)
        )
        if listed == BOTH and config.packet_budget < SMALLEST_PACKET_BUDGET["quic"]:
            _log.warning("packet_budget is too small for QUIC, so this server offers only RUDP.")
            listed = ["rudp"]
        names = {_transport("Each of transports", name, config) for name in listed}
        if not names:
            raise ConfigError('transports is empty. Name "rudp", "quic" or both.')
        max_peers = checks.integer("max_peers", max_peers, 1)
        check_authenticate(authenticate, logins is not Logins)
        key = signing_key(resolve_identity(identity))

        load_transports(names)
        socket = bind(runtime, host, port, True)
        self._beacon: Beacon | None = None
        self.address: tuple[str, int] = (socket.address[0], socket.address[1])
        self.settings = settings_for(config, codec.layout, max_peers, config.retry)
        self.core = Core(runtime, socket, codec, config, PUBLIC_EVENTS)
        with starting(self.core):
            credentials = Credentials(key, f"{runtime.name()} {socket.address}".encode())
            self.fingerprint = credentials.fingerprint
            self.role = ServerRole(self.core, authenticate, max_peers, logins)
            self.core.endpoint.listen(names, self.settings, credentials)
            self.core.start(self.role)

    def advertise(self, name: object, info: object) -> None:
        with as_listen_error():
            from tickwire.p2p.lan._beacon import Beacon, Game  # most games never load it

        def describe() -> Game:
            return Game(self.fingerprint, len(self.core.connected), self.role.max_peers)

        with self.core.lock:
            if self._beacon is None:
                self._beacon = Beacon(self.core, describe)
                self.role.on_close.append(self._beacon.close)
            self._beacon.advertise(name, info)

    def connect_local(self, login: object) -> tuple[Core, ClientRole]:
        host = self.core
        hello = greetings.hello(host.codec.layout.fingerprint, login)
        codec = Codec(host.codec.layout, "client", host.config.max_message_size)
        core = Core(host.runtime, None, codec, host.config, PUBLIC_EVENTS, host)
        with starting(core):  # its lock is the host's
            role = ClientRole(core, hello)
            core.start(role)
            role.use(core.endpoint.dial_in_memory(host.endpoint, self.settings))
            for end in (core, host, core):  # the login, the answer, and the reading of it
                end.flush()
            if core.server is not None:
                core.server.announce(core.events)
        return core, role


def dial(
    runtime: Runtime,
    target: HostPort,
    schema: Schema | None,
    transport: str,
    login: object,
    trust: Trusted,
    config: Config | None,
) -> tuple[Core, ClientRole]:
    config = checked_config(config)
    server = parse_target(target, trust)
    codec = Codec(layout(schema), "client", config.max_message_size)
    transport = _transport("transport", transport, config)
    hello = greetings.hello(codec.layout.fingerprint, login)
    load_transports([transport])
    core = Core(runtime, bind_for_dialling(runtime, server.host), codec, config, PUBLIC_EVENTS)
    with starting(core):
        role = ClientRole(core, hello)
        core.start(role)
        role.dial(server, transport, settings_for(config, codec.layout, 1, config.retry))
        core.flush()
    return core, role
