"""Telling a browser's QUIC from tickwire's own on one port, by the ALPN in its ClientHello.

The two need different certificates and transport parameters, so the choice is made before aioquic
sees a packet. A ClientHello with a post-quantum key takes two datagrams, and browsers shuffle its
pieces, so a client's first datagrams are held until all of it has come.
"""

from typing import NamedTuple

from aioquic.buffer import Buffer  # type: ignore[attr-defined]
from aioquic.h3.connection import H3_ALPN
from aioquic.quic.configuration import SMALLEST_MAX_DATAGRAM_SIZE
from aioquic.quic.packet import QuicFrameType, QuicPacketType, pull_quic_header

from tickwire_transports.address import Address
from tickwire_transports.router import QUIC_ID_SIZE
from tickwire_transports.web.webtransport import internals

MAX_CLIENTS = 256  # remembered; the oldest gives way

_MAX_DATAGRAMS = 8  # held for one client
_MAX_DATAGRAM_SIZE = 9000
_HANDSHAKE_HEADER = 4  # a type, and a length of three bytes


class Sorted(NamedTuple):
    """The datagrams that may now go on, and whether they are WebTransport's."""

    is_h3: bool
    datagrams: list[bytes]


class _FirstFlight:
    def __init__(self) -> None:
        self.is_h3: bool | None = None
        self.datagrams: list[bytes] = []
        self.frames: list[bytes] = []  # of each datagram


class AlpnSorter:
    def __init__(self) -> None:
        self._flights: dict[tuple[bytes, Address], _FirstFlight] = {}

    def sort(self, datagram: bytes, address: Address) -> Sorted:
        """Takes a datagram with a long header. Whatever it cannot read is not WebTransport's."""
        try:
            return self._sort(datagram, address)
        except ValueError:
            return Sorted(False, [datagram])

    def _sort(self, datagram: bytes, address: Address) -> Sorted:
        buffer = Buffer(data=datagram)
        header = pull_quic_header(buffer, host_cid_length=QUIC_ID_SIZE)
        is_initial = header.packet_type == QuicPacketType.INITIAL
        if not is_initial or not SMALLEST_MAX_DATAGRAM_SIZE <= len(datagram) <= _MAX_DATAGRAM_SIZE:
            return Sorted(False, [datagram])
        key = header.destination_cid, address
        flight = self._flights.get(key) or _FirstFlight()
        if flight.is_h3 is not None:
            return Sorted(flight.is_h3, [datagram])
        flight.frames.append(internals.open_initial(datagram, header, buffer.tell()))
        flight.datagrams.append(datagram)
        self._flights[key] = flight
        if len(self._flights) > MAX_CLIENTS:
            del self._flights[next(iter(self._flights))]
        try:
            hello = _client_hello(flight.frames)
            if hello is None and len(flight.datagrams) < _MAX_DATAGRAMS:
                return Sorted(False, [])
            flight.is_h3 = hello is not None and H3_ALPN[0] in internals.offered_protocols(hello)
        except ValueError:
            flight.is_h3 = False
        held, flight.datagrams, flight.frames = flight.datagrams, [], []
        return Sorted(flight.is_h3, held)


def _client_hello(packets: list[bytes]) -> bytes | None:
    """It is None until every piece has come."""
    stream = bytearray()
    for offset, piece in sorted(each for frames in packets for each in _crypto_frames(frames)):
        if offset > len(stream):
            break
        stream += piece[len(stream) - offset :]
    size = _HANDSHAKE_HEADER + int.from_bytes(stream[1:_HANDSHAKE_HEADER])
    return bytes(stream[:size]) if len(stream) >= size else None


def _crypto_frames(frames: bytes) -> list[tuple[int, bytes]]:
    """Each one's offset and data. A client that has had no answer has nothing to acknowledge."""
    found = []
    filler = bytes([QuicFrameType.PADDING, QuicFrameType.PING])
    while frames := frames.lstrip(filler):
        buffer = Buffer(data=frames)
        if buffer.pull_uint_var() != QuicFrameType.CRYPTO:
            raise ValueError("a frame that has no place in a first flight")
        offset = buffer.pull_uint_var()
        found.append((offset, buffer.pull_bytes(buffer.pull_uint_var())))
        frames = frames[buffer.tell() :]
    return found
