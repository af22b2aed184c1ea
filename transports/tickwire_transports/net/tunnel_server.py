"""A server's WebSocket tunnels: who may open one, and which address it then has."""

import itertools
from collections.abc import Callable, Collection
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address, ip_network

from tickwire_transports.address import TunnelAddress
from tickwire_transports.endpoint import TransportEndpoint
from tickwire_transports.web.origins import Origins
from tickwire_transports.web.strangers import Strangers
from tickwire_transports.web.websocket import ServerWebSocket

from .addresses import literal
from .datagram_socket import DatagramSocket
from .streams import Stream, Streams
from .tunnel_socket import VIA, Tunnel, TunnelSocket


class TunnelServer(TunnelSocket):
    """Takes the callers of `streams`, which is listening.

    Args:
        proxies: The networks whose `X-Forwarded-For` is believed.
        origins: The pages that may connect, in lower case, or None for any.
    """

    def __init__(
        self,
        inner: DatagramSocket,
        streams: Streams,
        endpoint: TransportEndpoint,
        clock: Callable[[], float],
        proxies: Collection[str],
        origins: Collection[str] | None,
    ) -> None:
        super().__init__(inner, streams, endpoint, clock)
        self._proxies = [ip_network(each) for each in proxies]
        self._origins = Origins(origins, endpoint.journal, clock)
        self._serials = itertools.count(1)
        self._open: dict[TunnelAddress, Tunnel] = {}
        self._strangers: Strangers[Tunnel] = Strangers(endpoint, self._end, streams.capacity)

    def _owns(self, address: TunnelAddress) -> bool:
        return address.via == VIA

    def _send_to(self, address: TunnelAddress, datagrams: list[bytes]) -> None:
        tunnel = self._open.get(address)
        if tunnel is not None:
            tunnel.send(datagrams)

    def _handle_accepted(self, stream: Stream) -> Tunnel | None:
        if stream.failure:
            stream.close()
            return None
        ip, port = stream.remote
        websocket = ServerWebSocket(partial(self._refusal, stream))
        tunnel = Tunnel(stream, websocket, TunnelAddress(ip, port, VIA, next(self._serials)))
        if not self._strangers.admit(tunnel, None if self._is_proxy(ip) else ip, self._clock()):
            self._endpoint.refused.busy += 1
            stream.close()
            return None
        self._tunnels[stream] = tunnel
        return tunnel

    def _refusal(
        self, stream: Stream, origin: str | None, forwarded_for: list[str]
    ) -> HTTPStatus | None:
        """If it is admitted, the tunnel gets its final address."""
        if not self._origins.admits(origin):
            return HTTPStatus.FORBIDDEN
        tunnel, ip = self._tunnels[stream], self._client_ip(stream.remote[0], forwarded_for)
        tunnel.address = tunnel.address._replace(ip=ip)
        admitted = self._strangers.admit(tunnel, ip, self._clock())
        return None if admitted else HTTPStatus.TOO_MANY_REQUESTS

    def _client_ip(self, ip: str, forwarded_for: list[str]) -> str:
        """Each proxy appends its own caller, so only the entries at the end can be believed."""
        hops = ",".join(forwarded_for).split(",")
        while hops and self._is_proxy(ip):
            caller = _ip_in(hops.pop())
            if caller is None:
                break
            ip = caller
        return ip

    def _is_proxy(self, ip: str) -> bool:
        return any(ip_address(ip.partition("%")[0]) in network for network in self._proxies)

    def _handle_opened(self, tunnel: Tunnel) -> None:
        self._open[tunnel.address] = tunnel

    def _handle_ended(self, tunnel: Tunnel) -> None:
        if self._open.pop(tunnel.address, None) is None:
            self._endpoint.refused.malformed += 1
        self._strangers.forget(tunnel)


def _ip_in(hop: str) -> str | None:
    """The IP of one entry in X-Forwarded-For. Some proxies add the port."""
    hop = hop.strip()
    if hop.startswith("["):
        hop = hop[1:].partition("]")[0]
    elif hop.count(":") == 1:
        hop = hop.partition(":")[0]
    return None if "%" in hop else literal(hop)
