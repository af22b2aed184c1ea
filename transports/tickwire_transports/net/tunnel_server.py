"""A server's WebSocket tunnels, and the limits on those who open them.

A tunnel is *claimed* while a connection sends to it, which takes a finished Noise handshake or a
validated path. The limits on connections bound those. Any other tunnel is a stranger: strangers are
few, and are closed after a few seconds.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Collection
from http import HTTPStatus
from ipaddress import ip_address, ip_network

from tickwire_transports.address import TunnelAddress
from tickwire_transports.endpoint import TransportEndpoint
from tickwire_transports.handshake_limiter import MAX_PENDING_PER_ADDRESS, source_of
from tickwire_transports.web.websocket import Doorkeeper, ServerWebSocket

from .addresses import literal
from .datagram_socket import DatagramSocket
from .streams import Stream, Streams
from .tunnel_socket import VIA, Tunnel, TunnelSocket

MAX_STRANGERS = 512
STRANGER_TIMEOUT = 5.0

_SWEEP_EVERY = 1.0
_MIN_SWEEP_INTERVAL = 0.02  # when a limit has been reached


class _Accepted(Tunnel, Doorkeeper):
    def __init__(self, server: "TunnelServer", stream: Stream, serial: int) -> None:
        super().__init__(stream, ServerWebSocket(self), TunnelAddress(*stream.remote, VIA, serial))
        self.expires_at = 0.0  # while it is a stranger
        self.source = ""  # that it counts against while it is a stranger, if any
        self._server = server

    def refusal(self, origin: str | None, forwarded_for: list[str]) -> HTTPStatus | None:
        return self._server.refusal(self, origin, forwarded_for)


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
        self._origins = origins
        self._serials = itertools.count(1)
        self._open: dict[TunnelAddress, _Accepted] = {}
        self._strangers: dict[_Accepted, None] = {}  # oldest first
        self._strangers_from: Counter[str] = Counter()
        self._swept_at = 0.0
        self._sweeping = False

    def _send_to(self, address: TunnelAddress, datagrams: list[bytes]) -> None:
        tunnel = self._open.get(address)
        if tunnel is not None:
            tunnel.send(datagrams)

    def _handle_accepted(self, stream: Stream) -> Tunnel | None:
        if stream.failure:
            return None
        ip = stream.remote[0]
        source = "" if self._is_proxy(ip) else source_of(ip)
        if not self._has_room_from(source) or not self._make_room():
            self._endpoint.refused.busy += 1
            stream.close()
            return None
        tunnel = self._tunnels[stream] = _Accepted(self, stream, next(self._serials))
        self._add_stranger(tunnel, source)
        if not self._sweeping:
            self._sweep_regularly(self._clock())
        return tunnel

    def refusal(
        self, tunnel: _Accepted, origin: str | None, forwarded_for: list[str]
    ) -> HTTPStatus | None:
        """Only browsers send an origin. If it is admitted, the tunnel gets its final address."""
        if self._origins is not None and origin is not None and origin.lower() not in self._origins:
            return HTTPStatus.FORBIDDEN
        ip = self._client_ip(tunnel.address.ip, forwarded_for)
        self._remove_stranger(tunnel)
        if not self._has_room_from(source_of(ip)):
            return HTTPStatus.TOO_MANY_REQUESTS
        tunnel.address = tunnel.address._replace(ip=ip)
        self._add_stranger(tunnel, source_of(ip))
        return None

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
        assert isinstance(tunnel, _Accepted)
        self._open[tunnel.address] = tunnel

    def _handle_ended(self, tunnel: Tunnel) -> None:
        assert isinstance(tunnel, _Accepted)
        if self._open.pop(tunnel.address, None) is None:
            self._endpoint.refused.malformed += 1
        self._remove_stranger(tunnel)

    # Strangers.

    def _add_stranger(self, tunnel: _Accepted, source: str) -> None:
        tunnel.expires_at, tunnel.source = self._clock() + STRANGER_TIMEOUT, source
        self._strangers[tunnel] = None
        self._strangers_from[source] += 1

    def _remove_stranger(self, tunnel: _Accepted) -> None:
        if tunnel in self._strangers:
            del self._strangers[tunnel]
            self._strangers_from[tunnel.source] -= 1
            if not self._strangers_from[tunnel.source]:
                del self._strangers_from[tunnel.source]

    def _has_room_from(self, source: str) -> bool:
        if source and self._strangers_from[source] >= MAX_PENDING_PER_ADDRESS:
            self._find_claimed()
            return self._strangers_from[source] < MAX_PENDING_PER_ADDRESS
        return True

    def _make_room(self) -> bool:
        """The oldest stranger goes, so that slow callers cannot keep a quick one out."""
        if self._is_full():
            self._find_claimed()
        if self._is_full() and self._strangers:
            self._end(next(iter(self._strangers)))
        return not self._is_full()

    def _is_full(self) -> bool:
        return len(self._strangers) >= MAX_STRANGERS or len(self._tunnels) >= self._streams.capacity

    def _find_claimed(self) -> None:
        """Tunnels are sorted now and then, so that a packet costs no bookkeeping."""
        now = self._clock()
        if now < self._swept_at + _MIN_SWEEP_INTERVAL:
            return
        self._swept_at = now
        claimed = {connection.address for connection in self._endpoint.connections()}
        for address, tunnel in self._open.items():
            if address in claimed:
                self._remove_stranger(tunnel)
            elif tunnel not in self._strangers:
                self._add_stranger(tunnel, "")  # it has left, or moved: no reason to bar others

    def _sweep_regularly(self, now: float) -> None:
        self._find_claimed()
        for tunnel in [each for each in self._strangers if each.expires_at <= now]:
            self._end(tunnel)
        self._sweeping = bool(self._tunnels)
        if self._sweeping:
            self._endpoint.call_at(now + _SWEEP_EVERY, self._sweep_regularly)


def _ip_in(hop: str) -> str | None:
    """The IP of one entry in X-Forwarded-For. Some proxies add the port."""
    hop = hop.strip()
    if hop.startswith("["):
        hop = hop[1:].partition("]")[0]
    elif hop.count(":") == 1:
        hop = hop.partition(":")[0]
    return None if "%" in hop else literal(hop)
