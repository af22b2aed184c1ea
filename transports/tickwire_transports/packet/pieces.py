"""Sending a packet in pieces, when its frame was made before the path's packet size fell.

A resent frame must keep its bytes, and a message's fragments their size. So the packet that holds
such a frame is sealed as usual, and then cut up. Each piece travels in a packet of its own, which
asks for no ack. Only the whole is acknowledged, so a receiver may drop an incomplete one.
"""

from typing import Final, final

from tickwire_transports.frames import PIECE
from tickwire_transports.packet_kinds import is_protected
from tickwire_transports.wire import BYTE, Malformed, Reader, varint

_MAX_PIECES: Final = 32
_MAX_PACKET: Final = 9000
_MAX_INCOMPLETE: Final = 16


def cut(packet: bytes, number: int, capacity: int) -> list[bytes]:
    """PIECE frames of at most `capacity` bytes, for the sealed packet with that number."""
    prefix = BYTE[PIECE] + varint(number)
    step = capacity - len(prefix) - 2
    count = (len(packet) + step - 1) // step
    return [
        prefix + BYTE[index] + BYTE[count] + packet[index * step : (index + 1) * step]
        for index in range(count)
    ]


@final
class Joiner:
    def __init__(self) -> None:
        self._incomplete: dict[int, list[bytes]] = {}  # by packet number, oldest first

    def add(self, reader: Reader) -> bytes:
        """Read a PIECE frame, after its kind. Returns the whole packet, or else nothing yet."""
        number, index, count = reader.varint(), reader.byte(), reader.byte()
        data = reader.rest()
        if not data or not index < count <= _MAX_PIECES or count < 2:
            raise Malformed("a piece lies outside its packet")
        pieces = self._incomplete.get(number)
        if pieces is None:
            if len(self._incomplete) >= _MAX_INCOMPLETE:
                del self._incomplete[next(iter(self._incomplete))]
            pieces = self._incomplete[number] = [b""] * count
        if len(pieces) != count:
            raise Malformed("the pieces of a packet disagree")
        pieces[index] = data
        if sum(len(piece) for piece in pieces) > _MAX_PACKET:
            raise Malformed("the pieces of a packet are too long")
        if not all(pieces):
            return b""
        del self._incomplete[number]
        if not is_protected(pieces[0][0]):
            raise Malformed("pieces that make no protected packet")
        return b"".join(pieces)
