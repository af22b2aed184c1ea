"""The ways into the modules that only an endpoint with tunnels loads, `websockets` among them."""

from typing import TYPE_CHECKING

from .streams import Streams

if TYPE_CHECKING:
    from .tunnel_client import TunnelClient
    from .tunnel_server import TunnelServer


def open_streams() -> Streams:
    """Real TCP. Raises OSError."""
    from .tcp import TcpStreams

    return TcpStreams()


def load_tunnel_server() -> "type[TunnelServer]":
    from .tunnel_server import TunnelServer

    return TunnelServer


def load_tunnel_client() -> "type[TunnelClient]":
    from .tunnel_client import TunnelClient

    return TunnelClient
