"""Every use that WebTransport makes of aioquic's private or undocumented names.

pyproject.toml takes only patches of aioquic for this reason.
tests/tunnels/test_webtransport.py shows that each still has its effect.
"""

from collections.abc import Iterable

from aioquic import tls
from aioquic.buffer import Buffer  # type: ignore[attr-defined]
from aioquic.h3.connection import H3Connection
from aioquic.quic.congestion.base import QuicCongestionControl
from aioquic.quic.connection import QuicConnection
from aioquic.quic.crypto import CryptoPair
from aioquic.quic.packet import QuicHeader
from aioquic.quic.packet_builder import QuicSentPacket
from aioquic.quic.recovery import QuicPacketPacer

# The number of sessions, as two later drafts of WebTransport spell it. Safari needs them.
_MAX_SESSIONS_SETTINGS = {0x14E9CD29: 1, 0xC671706A: 1}


class WebTransportH3(H3Connection):
    def __init__(self, quic: QuicConnection) -> None:
        super().__init__(quic, enable_webtransport=True)

    def _get_local_settings(self) -> dict[int, int]:
        return super()._get_local_settings() | _MAX_SESSIONS_SETTINGS


def open_initial(datagram: bytes, header: QuicHeader, header_size: int) -> bytes:
    """The frames of a client's first Initial packets (RFC 9001 section 5.2). Raises ValueError."""
    assert header.version is not None
    keys = CryptoPair()
    keys.setup_initial(header.destination_cid, is_client=False, version=header.version)
    return keys.decrypt_packet(datagram[: header.packet_length], header_size, 0)[1]


def offered_protocols(client_hello: bytes) -> list[str]:
    """Its ALPN list. Raises ValueError."""
    try:
        return tls.pull_client_hello(Buffer(data=client_hello)).alpn_protocols or []
    except Exception as error:  # hostile bytes may raise anything in aioquic
        raise ValueError("not a ClientHello") from error


def limit_streams(quic: QuicConnection, bidirectional: int, unidirectional: int) -> None:
    """How many the other end may have open at a time. Call it before the handshake."""
    quic._local_max_streams_bidi.value = quic._local_max_streams_bidi.sent = bidirectional
    quic._local_max_streams_uni.value = quic._local_max_streams_uni.sent = unidirectional


def acknowledge_in_any_packet(quic: QuicConnection) -> None:
    """aioquic otherwise leaves an ack out of the packets that it sends in the next millisecond."""
    quic._ack_delay = 0.0


def queued_datagrams(quic: QuicConnection) -> int:
    return len(quic._datagrams_pending)


def unacknowledged_packets(quic: QuicConnection) -> int:
    """aioquic remembers each, even one that holds only an ack, until it is acknowledged or lost."""
    return sum(len(space.sent_packets) for space in quic._loss.spaces)


def pass_through(quic: QuicConnection) -> None:
    """Turn off congestion control and pacing, as the payload has its own (RFC 9298 section 6)."""
    quic._loss._cc = _NoCongestionControl(max_datagram_size=0)
    quic._loss._pacer = _NoPacer(max_datagram_size=0)


class _NoPacer(QuicPacketPacer):
    def update_rate(self, congestion_window: int, smoothed_rtt: float) -> None:
        """With no rate, it holds nothing back."""


class _NoCongestionControl(QuicCongestionControl):
    """Counts nothing as in flight, so the window is always open."""

    def __init__(self, *, max_datagram_size: int) -> None:
        self.congestion_window = 1 << 30

    def on_packet_sent(self, *, packet: QuicSentPacket) -> None: ...
    def on_packet_acked(self, *, now: float, packet: QuicSentPacket) -> None: ...
    def on_packets_expired(self, *, packets: Iterable[QuicSentPacket]) -> None: ...
    def on_packets_lost(self, *, now: float, packets: Iterable[QuicSentPacket]) -> None: ...
    def on_persistent_congestion(self) -> None: ...
    def on_rtt_measurement(self, *, now: float, rtt: float) -> None: ...
