"""What a server's and a client's WebSocket tunnels share: moving datagrams through the streams."""

from collections import deque
from collections.abc import Callable

from tickwire_transports.address import Address, TunnelAddress
from tickwire_transports.endpoint import TransportEndpoint
from tickwire_transports.packet_kinds import QUIC
from tickwire_transports.web.websocket import WebSocket

from .datagram_socket import Arrival, DatagramSocket, SocketWrapper
from .streams import READ_SIZE, Stream, Streams

VIA = "websocket"

# Past this, datagrams are dropped, as by a router. It has room for the largest unreliable message.
_MAX_BACKLOG = 128 << 10
_MAX_BACKLOG_WITH_PONGS = _MAX_BACKLOG + (32 << 10)
_DATAGRAMS_PER_WRITE = 32


class Tunnel:
    def __init__(self, stream: Stream, websocket: WebSocket, address: TunnelAddress) -> None:
        self.stream = stream
        self.websocket = websocket
        self.address = address
        self.datagrams_received = 0

    def send(self, datagrams: list[bytes]) -> None:
        websocket = self.websocket
        for start in range(0, len(datagrams) if websocket.is_open else 0, _DATAGRAMS_PER_WRITE):
            room = _MAX_BACKLOG - self.stream.backlog()
            for datagram in datagrams[start : start + _DATAGRAMS_PER_WRITE]:
                if room > 0:
                    websocket.send(datagram)
                    room -= len(datagram)
            self.stream.write(websocket.take_output())


class TunnelSocket(SocketWrapper):
    """A socket on which a WebSocket's `TunnelAddress` works like any other address.

    Datagrams for every other address, other kinds of tunnel included, go to `inner`.
    """

    def __init__(
        self,
        inner: DatagramSocket,
        streams: Streams,
        endpoint: TransportEndpoint,
        clock: Callable[[], float],
    ) -> None:
        super().__init__(inner)
        self._streams = streams
        self._endpoint = endpoint
        self._clock = clock
        self._tunnels: dict[Stream, Tunnel] = {}
        self._readable: deque[Stream] = deque()  # each is read once, before any is read again
        self._arrivals: list[Arrival] = []  # those that were over the last `limit`
        self._closed = False

    def _owns(self, address: TunnelAddress) -> bool:
        raise NotImplementedError

    def _send_to(self, address: TunnelAddress, datagrams: list[bytes]) -> None:
        raise NotImplementedError

    def _handle_accepted(self, stream: Stream) -> Tunnel | None:
        """A stream that has no tunnel is readable. It may be one that has just been closed."""
        return None

    def _handle_opened(self, tunnel: Tunnel) -> None:
        raise NotImplementedError

    def _handle_ended(self, tunnel: Tunnel) -> None:
        raise NotImplementedError

    def descriptors(self) -> list[int]:
        return self.inner.descriptors() + self._streams.descriptors()

    def send(self, datagrams: list[bytes], addresses: list[Address]) -> None:
        if self._closed:
            return
        if TunnelAddress not in map(type, addresses):
            self.inner.send(datagrams, addresses)
            return
        tunnelled: dict[TunnelAddress, list[bytes]] = {}
        others: list[bytes] = []
        other_addresses: list[Address] = []
        for data, address in zip(datagrams, addresses, strict=True):
            if type(address) is TunnelAddress and self._owns(address):
                tunnelled.setdefault(address, []).append(data)
            else:
                others.append(data)
                other_addresses.append(address)
        if others:
            self.inner.send(others, other_addresses)
        for address, batch in tunnelled.items():
            self._send_to(address, batch)

    def receive(self, limit: int) -> list[Arrival]:
        """Up to `limit` from the tunnels besides those from `inner`, so that neither starves."""
        if self._closed:
            return []
        arrivals, readable = self._arrivals, self._readable
        if not readable and len(arrivals) < limit:
            readable += self._streams.poll()
        for _ in range(limit):  # streams that give nothing must not hold up a step either
            if not readable or len(arrivals) >= limit:
                break
            self._read(readable.popleft())
        self._arrivals = arrivals[limit:]
        if readable or self._arrivals:
            self._streams.wake()
        return self.inner.receive(limit) + arrivals[:limit]

    def _read(self, stream: Stream) -> None:
        tunnel = self._tunnels.get(stream) or self._handle_accepted(stream)
        if tunnel is None:
            return
        data = stream.read()
        if data is None:
            self._end(tunnel)
            return
        websocket = tunnel.websocket
        was_open = websocket.is_open
        datagrams = websocket.receive(data)
        if output := websocket.take_output():
            stream.write(output)
        for datagram in datagrams:
            if datagram and datagram[0] < QUIC:
                self._arrivals.append((datagram, tunnel.address, 0.0))
            else:
                self._endpoint.refused.malformed += 1
        tunnel.datagrams_received += len(datagrams)
        if websocket.failure or stream.backlog() > _MAX_BACKLOG_WITH_PONGS:
            self._end(tunnel)
            return
        if websocket.is_open and not was_open:
            self._handle_opened(tunnel)
        if len(data) >= READ_SIZE:
            self._readable.append(stream)

    def _end(self, tunnel: Tunnel) -> None:
        if self._tunnels.pop(tunnel.stream, None) is not None:
            self._handle_ended(tunnel)
            self._hang_up(tunnel)

    def _hang_up(self, tunnel: Tunnel) -> None:
        tunnel.websocket.close()
        tunnel.stream.write(tunnel.websocket.take_output())
        tunnel.stream.read()  # closing with unread data would reset it, and lose what was written
        tunnel.stream.close()

    def close(self) -> None:
        """From then on `receive` and `send` do nothing."""
        self._closed = True
        while self._tunnels:
            self._hang_up(self._tunnels.popitem()[1])
        self._streams.close()
        self.inner.close()
