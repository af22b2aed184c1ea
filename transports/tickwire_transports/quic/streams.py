"""Ordered lanes on QUIC streams: one stream for each lane and direction.

A stream starts with its lane's number. Then come the lane's frames, each behind its length. QUIC
does not tell the sender what has arrived, so the receiver confirms a count of frames on the packet
layer, and only that counts as progress.
"""

from collections import deque
from typing import Final, final

from tickwire_transports.base_connection import BaseConnection
from tickwire_transports.channels.message import CONTROL_LANE
from tickwire_transports.channels.scheduler import Scheduler
from tickwire_transports.channels.sent_frames import PacketBuilder, SentFrame
from tickwire_transports.connection import OPEN
from tickwire_transports.frames import CONFIRM, FRAGMENT, MESSAGES
from tickwire_transports.packet.acks import MAX_ACK_DELAY
from tickwire_transports.settings import RELIABLE
from tickwire_transports.wire import BYTE, NEVER, Malformed, Reader, varint

SECRET_SIZE: Final = 32

_MAX_FRAME: Final = 9000
_LEAST_OVERHEAD: Final = 27  # of a packet: first byte, id, number and tag
_USUAL_OVERHEAD: Final = 40  # with the stream frame's header
_MOST_SPARSE: Final = 120
_MOST_UNSENT: Final = 1 << 20
_PROMPT_AFTER: Final = 32 << 10


@final
class _Outflow:
    def __init__(self, stream_id: int) -> None:
        self.stream_id = stream_id
        self.unwritten: list[bytes] = []
        self.unconfirmed: deque[SentFrame] = deque()
        self.confirmed = 0


@final
class Outflows:
    """All the streams to the other end. They are fed only what is about to leave.

    That keeps the scheduler's order, and two limits. aioquic closes a connection whose stream has
    many gaps between small packets. And it would keep without end what the other end confirms to
    us, but does not let it send.
    """

    def __init__(self, connection: BaseConnection) -> None:
        self.secret = b""  # follows the lane's number on the caller's greeting stream
        self.backlog = 0  # about how much aioquic holds unsent
        self.fed = 0  # frames, in all
        self.scheduler = connection.sender.streams = Scheduler()
        self._connection = connection
        self._streams: dict[int, _Outflow] = {}
        self._unsent = 0  # at least how much aioquic holds unsent
        self._sparse: list[
            SentFrame
        ] = []  # unconfirmed, and each the end of a packet that is not full

    def hungry(self) -> bool:
        return (
            len(self.scheduler.lanes) > 0
            and len(self._sparse) < _MOST_SPARSE
            and self._unsent < _MOST_UNSENT
        )

    def feed(self, packets: int, now: float) -> list[tuple[int, bytes]]:
        """What to write to which stream, so that aioquic has enough for `packets`."""
        connection = self._connection
        size = connection.settings.packet_budget
        room = size - _USUAL_OVERHEAD
        written: list[_Outflow] = []
        while self.backlog <= (packets - 1) * size and self.hungry():
            builder = PacketBuilder(room, room, now)
            self.scheduler.fill(builder)
            urgent = (
                builder.urgent or connection.state != OPEN or len(self._sparse) > _MOST_SPARSE // 2
            )
            for frame in builder.frames:
                self._write(frame, urgent, written)
            last = builder.rationed or not self.scheduler.lanes
            if last and builder.frames and builder.room > room // 8:
                self._sparse.append(builder.frames[-1])
            if last:
                break
        writes = [(stream.stream_id, b"".join(stream.unwritten)) for stream in written]
        for stream in written:
            stream.unwritten = []
        return writes

    def _write(self, frame: SentFrame, urgent: bool, written: list[_Outflow]) -> None:
        prefix = varint(len(frame.data) * 2 + (1 if urgent else 0))
        stream = self._streams.get(frame.lane)
        if stream is None:
            is_initiator = self._connection.is_initiator
            # RFC 9000 numbers the one-way streams 2, 6, 10... from a client, 3, 7, 11... to it.
            stream = _Outflow(len(self._streams) * 4 + (2 if is_initiator else 3))
            self._streams[frame.lane] = stream
            secret = self.secret if is_initiator and frame.lane == CONTROL_LANE else b""
            prefix = BYTE[frame.lane] + secret + prefix
        if not stream.unwritten:
            written.append(stream)
        stream.unwritten.append(prefix)
        stream.unwritten.append(frame.data)
        stream.unconfirmed.append(frame)
        self.fed += 1
        self.backlog += len(prefix) + len(frame.data)
        self._unsent += len(prefix) + len(frame.data)

    def handle_sent(self, datagram_size: int) -> None:
        self.backlog = max(0, self.backlog - datagram_size + _LEAST_OVERHEAD)
        self._unsent = max(0, self._unsent - datagram_size + _LEAST_OVERHEAD)

    def pending(self) -> bool:
        return self.backlog > 0 or self._unsent > 0 or len(self.scheduler.lanes) > 0

    def handle_confirm(self, lane: int, count: int, now: float) -> None:
        stream = self._streams.get(lane)
        if stream is None or count - stream.confirmed > len(stream.unconfirmed):
            raise Malformed("a confirmation of more than was sent")
        while stream.confirmed < count:
            stream.confirmed += 1
            self._connection.sender.acknowledged(stream.unconfirmed.popleft(), now)
        self._sparse = [frame for frame in self._sparse if not frame.acknowledged]


@final
class _Inflow:
    def __init__(self, lane: int) -> None:
        self.lane = lane
        self.unread = b""
        self.frames = 0


@final
class Inflows:
    """All the streams from the other end."""

    def __init__(self, connection: BaseConnection) -> None:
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
        if stream.lane == CONTROL_LANE and not self._connection.is_initiator and not self.secret:
            if reader.end < SECRET_SIZE:
                stream.unread = reader.data
                return
            self.secret = reader.take(SECRET_SIZE)
        while reader.more() and self._read_frame(stream, reader, now):
            pass
        stream.unread = reader.rest()

    def _open(self, stream_id: int, lane: int) -> _Inflow:
        channels = self._connection.settings.channels
        ordered = lane == CONTROL_LANE or (
            lane < len(channels) and channels[lane].delivery == RELIABLE
        )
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
        self.confirm_at = min(self.confirm_at, now if prompt else now + MAX_ACK_DELAY)
        return True

    def confirm(self) -> None:
        for lane, frames in self._owed.items():
            self._connection.sender.post(BYTE[CONFIRM] + BYTE[lane] + varint(frames))
        self._owed = {}
        self._owed_bytes = 0
        self.confirm_at = NEVER
