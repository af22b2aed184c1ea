"""A server's UDP socket, on which a WebTransport session's address works like any other."""

import time
from collections.abc import Callable, Collection

from tickwire_transports.address import Address
from tickwire_transports.endpoint import TransportEndpoint
from tickwire_transports.packet_kinds import QUIC
from tickwire_transports.web.webtransport.server import WebTransportServer

from .datagram_socket import Arrival, DatagramSocket, SocketWrapper

_MAX_READS = 8


class WebTransportSocket(SocketWrapper):
    """`WebTransportServer` documents the last three arguments."""

    def __init__(
        self,
        inner: DatagramSocket,
        endpoint: TransportEndpoint,
        clock: Callable[[], float],
        fingerprint: str,
        origins: Collection[str] | None,
        shares_quic: bool,
    ) -> None:
        super().__init__(inner)
        self._clock = clock
        self._server = WebTransportServer(
            endpoint, inner.send, clock, fingerprint, origins, shares_quic, lambda: time.time()
        )

    def receive(self, limit: int) -> list[Arrival]:
        """To the caller, fewer than `limit` means that no more wait. So acks are read past."""
        arrivals: list[Arrival] = []
        for _ in range(_MAX_READS):
            batch = self.inner.receive(limit)
            now = self._clock()
            for arrival in batch:
                data, source, age = arrival
                if data and data[0] >= QUIC:
                    arrivals += [(*each, age) for each in self._server.unwrap(data, source, now)]
                else:
                    arrivals.append(arrival)
            if len(batch) < limit or len(arrivals) >= limit:
                break
        return arrivals

    def send(self, datagrams: list[bytes], addresses: list[Address]) -> None:
        self._server.send(datagrams, addresses)

    def close(self) -> None:
        self._server.close()
        self.inner.close()
