"""The sockets of a server or a rendezvous: UDP, and with `Web` the tunnels beside it."""

import errno
from collections.abc import Callable
from contextlib import ExitStack
from typing import TypeVar

from cryptography.exceptions import UnsupportedAlgorithm

from tickwire._engine.core import Core
from tickwire._engine.web import Web
from tickwire._engine.wiring import as_listen_error, bind
from tickwire._errors import ConfigError, ListenError
from tickwire._identity.invites import format_host_port, format_invite, parse_bind
from tickwire._runtime.interfaces import Runtime
from tickwire_transports.net import DatagramSocket, Streams, load_tunnel_server, load_webtransport

Wrapper = TypeVar("Wrapper", bound=DatagramSocket)

_PORT_ATTEMPTS = 16  # to find a number that is free for both UDP and TCP


def add_tunnels(core: Core, wrap: Callable[[DatagramSocket], Wrapper]) -> Wrapper:
    """Wrap the core's socket beneath `Config.simulate`, which thus applies to tunnels too.

    Call it before `core.wrap_socket`, and before `core.start`.
    """
    if core.simulator is None:
        return core.wrap_socket(wrap)
    core.simulator.inner = wrapper = wrap(core.simulator.inner)
    return wrapper


class ServerSockets:
    """Binds at once, or raises `ListenError`. Make a core on `udp`, and then call `attach`."""

    def __init__(self, runtime: Runtime, host: str, port: int, web: Web | None) -> None:
        self.web = web
        self._streams: Streams | None = None
        if web is None:
            self.udp = bind(runtime, host, port, True)
            return
        with as_listen_error():
            load_tunnel_server()  # importing needs a descriptor, and a socket may take the last
            if web.webtransport:
                load_webtransport()
        attempts = _PORT_ATTEMPTS if port == 0 and web.bind is None else 1
        for attempts_left in reversed(range(attempts)):
            try:
                self._bind_both(runtime, host, port, web)
                return
            except ListenError as error:
                if error.errno != errno.EADDRINUSE or not attempts_left:
                    raise

    def _bind_both(self, runtime: Runtime, host: str, port: int, web: Web) -> None:
        with ExitStack() as undo:
            self.udp = bind(runtime, host, port, True)
            undo.callback(self.udp.close)
            host, port = self.udp.address[:2] if web.bind is None else parse_bind(web.bind)
            with as_listen_error(f"Cannot listen on {format_host_port(host, port)} over TCP."):
                self._streams = runtime.open_streams(self.udp)
                undo.callback(self._streams.close)
                self._tcp_port = self._streams.listen(host, port)
            undo.pop_all()

    def attach(self, core: Core, fingerprint: str, with_quic: bool = False) -> None:
        """From here on, the core closes the sockets. `with_quic` if it listens for QUIC too."""
        web, streams = self.web, self._streams
        if web is None or streams is None:
            return
        origins = None if web.origins is None else frozenset(web.origins)
        arguments = (streams, core.endpoint, core.time, tuple(web.proxies), origins)
        add_tunnels(core, lambda inner: load_tunnel_server()(inner, *arguments))
        if web.webtransport:
            options = (core.endpoint, core.time, fingerprint, origins, with_quic)
            try:
                add_tunnels(core, lambda inner: load_webtransport()(inner, *options))
            except UnsupportedAlgorithm:
                raise ConfigError(
                    "WebTransport needs cryptography built on OpenSSL 3.2 or later, as its wheels "
                    "are. Install one, or pass web=Web(webtransport=False)."
                ) from None

    def invite(self, host: str, port: int, fingerprint: str, web: bool) -> str:
        """With `web`, it offers the tunnels, if there are any."""
        if not web or self.web is None:
            return format_invite(host, port, fingerprint)
        # A router that forwards another port is taken to forward it for both UDP and TCP.
        tcp_port = port if self._tcp_port == self.udp.address[1] else self._tcp_port
        return format_invite(host, port, fingerprint, self.web.url or tcp_port)
