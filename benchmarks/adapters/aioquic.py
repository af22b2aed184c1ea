"""aioquic's sans-IO connection on a plain socket, with Cubic.

Reliable messages are length-prefixed on one stream, and unreliable ones are DATAGRAM frames.
"""

import datetime
import ssl
import struct
import time
from collections.abc import Iterable

import aioquic
from aioquic.buffer import Buffer
from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet import pull_quic_header
from aioquic.tls import CipherSuite
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from . import HOST, MTU, SOCKET_BUFFER, Endpoint, Options, Send, udp_socket, wait_readable

Address = tuple[str, int]

LENGTH = struct.Struct("<I")


def version() -> str:
    return f"aioquic {aioquic.__version__}"


class _Peer:
    def __init__(self, quic: QuicConnection) -> None:
        self.quic = quic
        self.stream = quic.get_next_available_stream_id(is_unidirectional=True)
        self._partial = bytearray()

    def split(self, data: bytes, messages: list[bytes]) -> None:
        """Append the messages that `data` completes."""
        buffer, unpack = self._partial, LENGTH.unpack_from
        buffer += data
        start, size = 0, len(buffer)
        while start + 4 <= size and (end := start + 4 + unpack(buffer, start)[0]) <= size:
            messages.append(buffer[start + 4 : end])
            start = end
        del buffer[:start]


class _Aioquic(Endpoint):
    def __init__(self, is_client: bool) -> None:
        self._configuration = QuicConfiguration(
            is_client=is_client,
            alpn_protocols=["benchmark"],
            cipher_suites=[CipherSuite.AES_128_GCM_SHA256],
            congestion_control_algorithm="cubic",
            idle_timeout=600,  # it sends no keep-alives while other trials get ready
            max_data=SOCKET_BUFFER,
            max_stream_data=SOCKET_BUFFER,
            max_datagram_frame_size=65535,
            max_datagram_size=MTU,
            verify_mode=ssl.CERT_NONE,
        )
        self._socket = udp_socket()
        self._connections: dict[Address, _Peer] = {}
        self._touched: set[_Peer] = set()
        self._timers: dict[_Peer, float] = {}
        self.port = self._socket.getsockname()[1]
        self.peers = []

    def sender(self, peer: _Peer, reliable: bool) -> Send:
        write, stream, pack = peer.quic.send_stream_data, peer.stream, LENGTH.pack
        send_datagram = peer.quic.send_datagram_frame

        def send_reliably(messages: Iterable[bytes]) -> None:
            self._touched.add(peer)
            for message in messages:
                write(stream, pack(len(message)) + message)

        def send_unreliably(messages: Iterable[bytes]) -> None:
            self._touched.add(peer)
            for message in messages:
                send_datagram(message)

        return send_reliably if reliable else send_unreliably

    def flush(self) -> None:
        now = time.monotonic()
        for peer, due in self._timers.items():
            if due <= now:
                peer.quic.handle_timer(now)
                self._touched.add(peer)
        for peer in self._touched:
            for datagram, address in peer.quic.datagrams_to_send(time.monotonic()):
                self._socket.sendto(datagram, address)
            timer = peer.quic.get_timer()
            if timer is None:
                raise ConnectionError("aioquic closed the connection")
            self._timers[peer] = timer
        self._touched.clear()

    def poll(self, timeout: float) -> list[bytes]:
        if timeout:
            self.flush()
            due = min(self._timers.values(), default=float("inf"))
            wait_readable(self._socket, min(timeout, due - time.monotonic()))
        messages: list[bytes] = []
        # Bounded, because a sender can outrun this loop and then would never get an ack.
        for _ in range(32 + 4 * len(self._connections)):
            try:
                datagram, address = self._socket.recvfrom(2048)
            except BlockingIOError:
                break
            peer = self._connections.get(address) or self._accept(datagram, address)
            peer.quic.receive_datagram(datagram, address, time.monotonic())
            self._touched.add(peer)
            while (event := peer.quic.next_event()) is not None:
                if type(event) is events.StreamDataReceived:
                    peer.split(event.data, messages)
                elif type(event) is events.DatagramFrameReceived:
                    messages.append(event.data)
                elif type(event) is events.HandshakeCompleted:
                    self.peers.append(peer)
        return messages

    def _accept(self, datagram: bytes, address: Address) -> _Peer:
        header = pull_quic_header(Buffer(data=datagram), self._configuration.connection_id_length)
        quic = QuicConnection(
            configuration=self._configuration,
            original_destination_connection_id=header.destination_cid,
        )
        peer = self._connections[address] = _Peer(quic)
        return peer


class Server(_Aioquic):
    def __init__(self, options: Options) -> None:
        super().__init__(is_client=False)
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "localhost")])
        now = datetime.datetime.now(datetime.UTC)
        self._configuration.private_key = key
        self._configuration.certificate = (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(name)
            .public_key(key.public_key())
            .serial_number(1)
            .not_valid_before(now)
            .not_valid_after(now + datetime.timedelta(days=1))
            .sign(key, hashes.SHA256())
        )


class Client(_Aioquic):
    def __init__(self, options: Options, port: int, pin: str) -> None:
        super().__init__(is_client=True)
        peer = _Peer(QuicConnection(configuration=self._configuration))
        peer.quic.connect((HOST, port), time.monotonic())
        self._connections[HOST, port] = peer
        self._touched.add(peer)
