"""Giving an endpoint that dials the tunnels that an invite offers."""

from collections.abc import Callable
from typing import Protocol

from tickwire._engine.core import Core
from tickwire._engine.serving import add_tunnels
from tickwire._identity.invites import Target, plain_web_url
from tickwire_transports import TunnelAddress
from tickwire_transports.net import TunnelFailure, WebUrl, load_tunnel_client

TUNNEL_DELAY = 0.5  # UDP's head start


class Tunnels(Protocol):
    def address_of(self, url: WebUrl) -> TunnelAddress: ...


def url_to_dial(target: Target, via: str) -> WebUrl | None:
    """A game that insists on WebSocket need not have an invite that offers it."""
    if via == "websocket":
        return target.web or plain_web_url(target.host, target.port)
    return target.web if via == "auto" else None


def open_tunnels(core: Core, on_failure: Callable[[TunnelFailure], None]) -> Tunnels:
    """Call it before `core.start`. Raises OSError.

    `on_failure` is told why a tunnel did not open.
    """
    assert core.socket is not None
    client = load_tunnel_client()
    streams, seed = core.runtime.open_streams(core.socket), core.runtime.seed()
    arguments = (streams, core.endpoint, core.time, seed, on_failure)
    return add_tunnels(core, lambda inner: client(inner, *arguments))
