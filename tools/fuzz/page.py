"""A stand-in for a browser's WebTransport, made of aioquic, on a `testing.Network`."""

import ssl
from typing import Any

from aioquic.h3 import events as h3_events
from aioquic.h3.connection import H3_ALPN, H3Connection
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from cryptography import x509
from tools.fuzz.rogue import Stranger

from tickwire.testing import Host
from tickwire_transports.address import Address
from tickwire_transports.web.webtransport.internals import pass_through

CONNECT = {
    b":method": b"CONNECT",
    b":scheme": b"https",
    b":authority": b"server",
    b":path": b"/",
    b":protocol": b"webtransport",
    b"origin": b"https://game.test",
}


class Page(Stranger):
    """It begins a handshake when made, and sends `request` after it. Keep calling `pump`."""

    def __init__(
        self,
        host: Host,
        server: Address,
        request: dict[bytes, bytes] | None = CONNECT,
        **configuration: Any,
    ) -> None:
        super().__init__(host, server)
        self.quic = QuicConnection(
            configuration=QuicConfiguration(
                alpn_protocols=H3_ALPN,
                verify_mode=ssl.CERT_NONE,
                max_datagram_frame_size=65535,
                **configuration,
            )
        )
        self.quic.connect(server, self.clock())
        self.h3 = H3Connection(self.quic, enable_webtransport=True)
        self.certificate: x509.Certificate | None = None
        self.status = 0
        self.packets: list[bytes] = []  # that came in datagrams
        self._request = request
        self.flush()

    def pump(self) -> None:
        quic, now = self.quic, self.clock()
        for datagram in self.receive():
            quic.receive_datagram(datagram, self.server, now)
        if (quic.get_timer() or now + 1) <= now:
            quic.handle_timer(now)
        while (event := quic.next_event()) is not None:
            if isinstance(event, events.HandshakeCompleted) and not quic.is_closing():
                self.certificate = event.peer_certificates[0]
                pass_through(quic)
                if self._request is not None:
                    self.h3.send_headers(0, list(self._request.items()))
            for each in self.h3.handle_event(event):
                if isinstance(each, h3_events.HeadersReceived):
                    self.status = int(dict(each.headers)[b":status"])
                elif isinstance(each, h3_events.DatagramReceived):
                    self.packets.append(each.data)
        self.flush()

    def send_packet(self, packet: bytes) -> None:
        if self.status == 200 and not self.quic.is_closing():
            self.h3.send_datagram(0, packet)

    def flush(self) -> None:
        for datagram, _ in self.quic.datagrams_to_send(self.clock()):
            self.send(datagram)
