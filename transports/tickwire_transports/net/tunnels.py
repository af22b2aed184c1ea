"""The ways into the modules that only an endpoint with tunnels loads, and their libraries."""

from typing import TYPE_CHECKING

from .streams import Streams

if TYPE_CHECKING:
    from .tunnel_client import TunnelClient
    from .tunnel_server import TunnelServer
    from .webtransport_socket import WebTransportSocket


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


def load_webtransport() -> "type[WebTransportSocket]":
    from .webtransport_socket import WebTransportSocket

    return WebTransportSocket
