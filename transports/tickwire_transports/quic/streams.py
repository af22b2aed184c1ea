"""Ordered lanes on QUIC streams: one stream for each lane and direction.

A stream starts with its lane's number. Then come the lane's frames, each behind its length. QUIC
does not tell the sender what has arrived, so the receiver confirms a count of frames on the packet
layer, and only that counts as progress.
"""

from collections import deque
from typing import Final, final

from tickwire_transports.channels.message import GREETING
from tickwire_transports.channels.pieces import Piece
from tickwire_transports.connection import Connection
from tickwire_transports.frames import CONFIRM, FRAGMENT, MESSAGES
from tickwire_transports.rudp.acks import MAX_HOLD
from tickwire_transports.settings import RELIABLE
from tickwire_transports.wire import BYTE, NEVER, Malformed, Reader, varint

SECRET_SIZE: Final = 32

_MAX_FRAME: Final = 9000
_PROMPT_AFTER: Final = 32 << 10


@final
class Outflow:
    def __init__(self, stream_id: int) -> None:
        self.stream_id = stream_id
        self._unconfirmed: deque[Piece] = deque()
        self._confirmed = 0

    def encode(self, piece: Piece, urgent: bool) -> bytes:
        self._unconfirmed.append(piece)
        return varint(len(piece.frame) * 2 + (1 if urgent else 0)) + piece.frame

    def confirm(self, count: int, connection: Connection, now: float) -> None:
        if count - self._confirmed > len(self._unconfirmed):
            raise Malformed("a confirmation of more than was sent")
        while self._confirmed < count:
            self._confirmed += 1
            connection.sender.acknowledged(self._unconfirmed.popleft(), now)


@final
class _Inflow:
    def __init__(self, lane: int) -> None:
        self.lane = lane
        self.unread = b""
        self.frames = 0


@final
class Inflows:
    """All the streams from the other end."""

    def __init__(self, connection: Connection) -> None:
        self.secret = b""  # follows the lane's number on the caller's greeting stream
        self.confirm_at = NEVER
        self._connection = connection
        self._streams: dict[int, _Inflow] = {}
        self._owed: dict[int, int] = {}
        self._owed_bytes = 0

    def handle_data(self, stream_id: int, data: bytes, now: float) -> None:
        stream = self._streams.get(stream_id)
        if stream is None:
            stream = self._streams[stream_id] = self._open(stream_id, data[0])
            data = data[1:]
        reader = Reader(stream.unread + data)
        if stream.lane == GREETING and not self._connection.dialled and not self.secret:
            if reader.end < SECRET_SIZE:
                stream.unread = reader.data
                return
            self.secret = reader.take(SECRET_SIZE)
        while reader.more() and self._read_frame(stream, reader, now):
            pass
        stream.unread = reader.rest()

    def _open(self, stream_id: int, lane: int) -> _Inflow:
        channels = self._connection.settings.channels
        ordered = lane == GREETING or (lane < len(channels) and channels[lane].delivery == RELIABLE)
        if not ordered or not stream_id & 2 or any(s.lane == lane for s in self._streams.values()):
            raise Malformed("a stream that no channel needs")
        return _Inflow(lane)

    def _read_frame(self, stream: _Inflow, reader: Reader, now: float) -> bool:
        start = reader.at
        if reader.end - start < 1 << (reader.data[start] >> 6):
            return False
        prefix = reader.varint()
        size = prefix >> 1
        if size > _MAX_FRAME:
            raise Malformed("a frame on a stream is too long")
        if reader.end - reader.at < size:
            reader.at = start
            return False
        frame = Reader(reader.take(size))
        kind = frame.byte()
        if kind not in (MESSAGES, FRAGMENT) or frame.data[1:2] != BYTE[stream.lane]:
            raise Malformed("a frame on the wrong stream")
        self._connection.receiver.handle_frame(kind, frame, now)
        stream.frames += 1
        self._owed[stream.lane] = stream.frames
        self._owed_bytes += size
        prompt = prefix & 1 or self._owed_bytes >= _PROMPT_AFTER
        self.confirm_at = min(self.confirm_at, now if prompt else now + MAX_HOLD)
        return True

    def confirm(self) -> None:
        for lane, frames in self._owed.items():
            self._connection.sender.post(BYTE[CONFIRM] + BYTE[lane] + varint(frames))
        self._owed = {}
        self._owed_bytes = 0
        self.confirm_at = NEVER
