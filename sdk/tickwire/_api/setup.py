"""Checks the arguments of `listen` and `connect`, and puts a core together for each."""

from __future__ import annotations

import errno
import inspect
import logging
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

from tickwire import _checks as checks
from tickwire._config import Config, RetryPolicy
from tickwire._engine import greetings
from tickwire._engine.client import ClientRole
from tickwire._engine.core import Core
from tickwire._engine.server import Authenticate, Logins, ServerRole
from tickwire._errors import ConfigError, ListenError
from tickwire._identity.identity import Identity, Trust, resolve_identity, signing_key
from tickwire._identity.invites import parse_bind, parse_target
from tickwire._runtime.interfaces import Runtime
from tickwire._schema.codec import Codec
from tickwire._schema.schema import Channel, Layout, Schema, layout
from tickwire_transports import backends
from tickwire_transports.credentials import Credentials
from tickwire_transports.local import connect_in_memory
from tickwire_transports.net import addresses
from tickwire_transports.net.datagram_socket import DatagramSocket
from tickwire_transports.settings import UNLIMITED, Backoff, ChannelSpec, Settings
from tickwire_transports.wire import NEVER

if TYPE_CHECKING:
    from tickwire.testing import Host, Network

HostPort: TypeAlias = str | tuple[str, int]
IdentitySource: TypeAlias = Identity | str | os.PathLike[str] | None
Trusted: TypeAlias = str | Iterable[str] | Trust | None
Simulated: TypeAlias = "Network | Host | None"

BOTH = ("rudp", "quic")

_log = logging.getLogger("tickwire")

_ADVICE = {
    errno.EADDRINUSE: "The port is in use. Stop the program that has it, or choose another.",
    errno.EADDRNOTAVAIL: "This machine does not have that address.",
    errno.EACCES: "This program may not use that port. Choose one above 1023.",
}


def settings_for(config: Config, schema: Layout, max_peers: int, retry: RetryPolicy) -> Settings:
    return Settings(
        channels=[_spec(channel) for channel in schema.channels],
        backoff=Backoff(
            float(retry.min_interval or 0),
            float(retry.max_interval),
            UNLIMITED if retry.max_count is None else min(retry.max_count, UNLIMITED),
            retry.backoff == "linear",
        ),
        silence_timeout=float(config.silence_timeout or NEVER),
        interrupt_after=float(config.interrupt_after or NEVER),
        connect_timeout=float(config.connect_timeout),
        redundancy=config.redundancy,
        packet_budget=config.packet_budget,
        burst=config.max_packets_per_flush,
        max_message_size=config.max_message_size,
        send_buffer=config.send_buffer,
        receive_buffer=config.receive_buffer,
        total_buffer=config.total_buffer,
        max_peers=max_peers,
    )


def _spec(channel: Channel) -> ChannelSpec:
    assert channel.overflow is not None
    return ChannelSpec(
        channel.delivery.value,
        channel.capacity,
        channel.overflow.value,
        float(channel.resend_interval or 0),
        channel.packet_budget or UNLIMITED,
        channel.max_messages_per_packet or UNLIMITED,
        channel.priority,
    )


def checked_config(config: Config | None) -> Config:
    return Config() if config is None else checks.instance("config", config, Config)


def runtime_of(network: Simulated, otherwise: Runtime) -> Runtime:
    if network is None:
        return otherwise
    runtime: Runtime | None = getattr(network, "_runtime", None)
    if runtime is None:
        raise checks.refusal("network", "a tickwire.testing.Network, or one of its hosts", network)
    return runtime


def _transport(what: str, name: object, config: Config) -> str:
    transport = checks.choice(what, name, *backends.SMALLEST_PACKET_BUDGET)
    least = backends.SMALLEST_PACKET_BUDGET[transport]
    if config.packet_budget < least:
        raise ConfigError(
            f"The {transport} transport needs a packet_budget of {least} or more. Raise it, or "
            "use only rudp."
        )
    return transport


def check_authenticate(authenticate: object, may_be_async: bool) -> None:
    if authenticate is not None and not callable(authenticate):
        raise checks.refusal("authenticate", "a function", authenticate)
    if inspect.iscoroutinefunction(authenticate) and not may_be_async:
        raise ConfigError("An async authenticate needs tickwire.aio. Use that, or a plain def.")


def bind(runtime: Runtime, host: str, port: int, serving: bool) -> DatagramSocket:
    try:
        return runtime.bind(host, port, serving)
    except OSError as error:
        advice = _ADVICE.get(error.errno or 0, f"{error.strerror or error}.")
        raise ListenError(error.errno, f"Cannot listen on {host}:{port}. {advice}") from None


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
        if listed == BOTH and config.packet_budget < backends.SMALLEST_PACKET_BUDGET["quic"]:
            _log.warning("packet_budget is too small for QUIC, so this server offers only RUDP.")
            listed = ["rudp"]
        names = {_transport("Each of transports", name, config) for name in listed}
        if not names:
            raise ConfigError('transports is empty. Name "rudp", "quic" or both.')
        max_peers = checks.integer("max_peers", max_peers, 1)
        check_authenticate(authenticate, logins is not Logins)
        key = signing_key(resolve_identity(identity))

        socket = bind(runtime, host, port, True)
        credentials = Credentials(key, f"{runtime.name()} {socket.address}".encode())
        self.fingerprint = credentials.fingerprint
        self.max_peers = max_peers
        self.address: tuple[str, int] = (socket.address[0], socket.address[1])
        self.settings = settings_for(config, codec.layout, max_peers, config.retry)
        self.core = Core(runtime, socket, codec, config)
        self.role = ServerRole(self.core, authenticate, max_peers, logins)
        self.role.responders = backends.answer(names, self.core.router, self.settings, credentials)
        self.core.start(self.role)

    def advertise(self, name: object, info: object) -> None:
        from tickwire.p2p._lan import Beacon, Game  # most games never load it

        def describe() -> Game:
            return Game(self.fingerprint, len(self.core.members), self.max_peers)

        with self.core.lock:
            self.role.beacon = self.role.beacon or Beacon(self.core, describe)
            self.role.beacon.advertise(name, info)

    def connect_local(self, login: object) -> tuple[Core, ClientRole]:
        host = self.core
        hello = greetings.hello(host.codec.layout.fingerprint, login)
        codec = Codec(host.codec.layout, "client", host.config.max_message_size)
        with host.lock:
            core = Core(host.runtime, None, codec, host.config, host)
            role = ClientRole(core, hello)
            core.start(role)
            role.use(connect_in_memory(core.router, host.router, self.settings))
            for end in (core, host, core):  # the login, the answer, and the reading of it
                end.flush()
            if core.upstream is not None:
                core.upstream.announce(core.events)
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
    # A client of this machine's own server opens nothing to the network, and wakes no firewall.
    literal = addresses.literal(server.host)
    local = "127.0.0.1" if literal is not None and literal.startswith("127.") else ""
    core = Core(runtime, bind(runtime, local, 0, False), codec, config)
    with core.lock:
        role = ClientRole(core, hello)
        core.start(role)
        role.dial(server, transport, settings_for(config, codec.layout, 1, config.retry))
        core.flush()
    return core, role
