"""Answering a QUIC version that this end does not speak (RFC 9000 sections 5.2.2 and 17.2.1)."""

from aioquic.quic.configuration import SMALLEST_MAX_DATAGRAM_SIZE
from aioquic.quic.packet import QuicProtocolVersion, encode_quic_version_negotiation

from tickwire_transports.packet_kinds import QUIC, QUIC_LONG_HEADER

_IDS_AT = 5  # behind the first byte and the version


def version_negotiation(datagram: bytes, supported: list[int]) -> bytes | None:
    """The answer, if `datagram` calls for one. It is less than half the size of `datagram`.

    Only what every version shares is read (RFC 8999), so an id may be up to 255 bytes.
    """
    if len(datagram) < SMALLEST_MAX_DATAGRAM_SIZE or not datagram[0] & QUIC_LONG_HEADER:
        return None
    version = int.from_bytes(datagram[1:_IDS_AT])
    if version == QuicProtocolVersion.NEGOTIATION or version in supported:
        return None
    destination_id = _id_at(datagram, _IDS_AT)
    source_id = _id_at(datagram, _IDS_AT + 1 + len(destination_id))
    answer = encode_quic_version_negotiation(
        source_cid=destination_id, destination_cid=source_id, supported_versions=supported
    )
    return bytes([answer[0] | QUIC]) + answer[1:]  # the fixed bit, as the port is shared


def _id_at(datagram: bytes, start: int) -> bytes:
    return datagram[start + 1 : start + 1 + datagram[start]]
