"""Ordered lanes on QUIC streams: one unidirectional stream for each lane and direction.

A stream starts with its lane's number, and then has *records*: a length prefix and one frame.
aioquic does not tell the sender what has arrived. So the receiver reports how many frames it has
read in a CONFIRM frame, on the packet layer, and only that counts as their ack.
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
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.settings import RELIABLE
from tickwire_transports.wire import BYTE, NEVER, Malformed, Reader, varint, varint_size

SECRET_SIZE: Final = 32

_MAX_FRAME: Final = 9000
_MIN_OVERHEAD: Final = 27  # of a QUIC packet: first byte, id, number and tag
_USUAL_OVERHEAD: Final = 40  # with the stream frame's header
_MAX_SHORT_PACKETS: Final = 120
_MAX_UNSENT: Final = 1 << 20
_CONFIRM_THRESHOLD: Final = 32 << 10  # this many unconfirmed bytes force a CONFIRM

# A record's prefix is its frame's length, shifted left by one, with this bit.
_URGENT: Final = 1

# A stream id's two low bits; the rest count the streams of that type (RFC 9000 section 2.1).
_SERVER_INITIATED: Final = 1
_UNIDIRECTIONAL: Final = 2


def nth_stream_id(index: int, is_initiator: bool) -> int:
    return index << 2 | _UNIDIRECTIONAL | (0 if is_initiator else _SERVER_INITIATED)


@final
class _SendStream:
    def __init__(self, stream_id: int) -> None:
        self.stream_id = stream_id
        self.unwritten: list[bytes] = []
        self.unconfirmed: deque[SentFrame] = deque()
        self.confirmed = 0


@final
class SendStreams:
    """The streams to the other end. aioquic is fed only what is about to leave.

    That keeps the scheduler's order. Feeding also pauses at two limits:

    - `_MAX_SHORT_PACKETS` unconfirmed packets that are not full. Each could leave a gap in a
      stream, and the receiving aioquic closes a connection that has too many.
    - `_MAX_UNSENT` bytes waiting in aioquic. A hostile peer could otherwise confirm frames while it
      withholds QUIC's flow control credit, and they would pile up there.
    """

    def __init__(self, connection: PacketConnection) -> None:
        self.secret = b""  # the initiator's, to send at the start of its control stream
        self.backlog = 0  # an estimate of the bytes that aioquic has to send or resend
        self.scheduler = connection.sender.stream_scheduler = Scheduler()
        self._connection = connection
        self._streams: dict[int, _SendStream] = {}
        self._unsent = 0  # a lower bound on the bytes that aioquic has never sent
        self._short_packets: list[SentFrame] = []  # the last frame of each, until it is confirmed

    def can_feed(self) -> bool:
        return (
            len(self.scheduler.lanes) > 0
            and len(self._short_packets) < _MAX_SHORT_PACKETS
            and self._unsent < _MAX_UNSENT
        )

    def feed(self, packets: int, with_bulk: bool, now: float) -> list[tuple[int, bytes]]:
        """(stream id, data) to write, so that aioquic has enough to fill `packets` packets."""
        connection = self._connection
        size = connection.settings.packet_budget
        room = size - _USUAL_OVERHEAD
        written: list[_SendStream] = []
        while self.backlog <= (packets - 1) * size and self.can_feed():
            builder = PacketBuilder(room, room, now)
            builder.with_bulk = with_bulk
            self.scheduler.fill(builder)
            if not builder.frames and not with_bulk:
                break
            urgent = (
                builder.urgent
                or connection.state != OPEN
                or len(self._short_packets) > _MAX_SHORT_PACKETS // 2
            )
            for frame in builder.frames:
                self._write(frame, urgent, written)
            if connection.transmitter is not None:
                connection.transmitter.handle_streamed(builder.frames, now)
            last = builder.capped or not self.scheduler.lanes
            if last and builder.frames and builder.room > room // 8:
                self._short_packets.append(builder.frames[-1])
            if last:
                break
        writes = [(stream.stream_id, b"".join(stream.unwritten)) for stream in written]
        for stream in written:
            stream.unwritten = []
        return writes

    def _write(self, frame: SentFrame, urgent: bool, written: list[_SendStream]) -> None:
        prefix = varint(len(frame.data) << 1 | (_URGENT if urgent else 0))
        stream = self._streams.get(frame.lane)
        if stream is None:
            is_initiator = self._connection.is_initiator
            stream = _SendStream(nth_stream_id(len(self._streams), is_initiator))
            self._streams[frame.lane] = stream
            secret = self.secret if is_initiator and frame.lane == CONTROL_LANE else b""
            prefix = BYTE[frame.lane] + secret + prefix
        if not stream.unwritten:
            written.append(stream)
        stream.unwritten.append(prefix)
        stream.unwritten.append(frame.data)
        stream.unconfirmed.append(frame)
        self.backlog += len(prefix) + len(frame.data)
        self._unsent += len(prefix) + len(frame.data)

    def handle_sent(self, datagram_size: int) -> None:
        self.backlog = max(0, self.backlog - datagram_size + _MIN_OVERHEAD)
        self._unsent = max(0, self._unsent - datagram_size + _MIN_OVERHEAD)

    def pending(self) -> bool:
        return self.backlog > 0 or self._unsent > 0 or len(self.scheduler.lanes) > 0

    def handle_confirm(self, lane: int, count: int, now: float) -> None:
        stream = self._streams.get(lane)
        if stream is None or count - stream.confirmed > len(stream.unconfirmed):
            raise Malformed("a confirmation of more than was sent")
        while stream.confirmed < count:
            stream.confirmed += 1
            self._connection.sender.handle_acked(stream.unconfirmed.popleft(), now)
        self._short_packets = [frame for frame in self._short_packets if not frame.acknowledged]


@final
class _RecvStream:
    def __init__(self, lane: int) -> None:
        self.lane = lane
        self.unread = b""
        self.frames = 0


@final
class RecvStreams:
    """The streams from the other end."""

    def __init__(self, connection: BaseConnection) -> None:
        self.secret = b""  # on the responder, the initiator's, once it has arrived
        self.confirm_at = NEVER
        self._connection = connection
        self._streams: dict[int, _RecvStream] = {}
        self._to_confirm: dict[int, int] = {}  # by lane, the count for its next CONFIRM
        self._unconfirmed_bytes = 0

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

    def _open(self, stream_id: int, lane: int) -> _RecvStream:
        channels = self._connection.sender.channels
        ordered = lane == CONTROL_LANE or (
            lane < len(channels) and channels[lane].delivery == RELIABLE
        )
        if (
            not ordered
            or not stream_id & _UNIDIRECTIONAL
            or any(s.lane == lane for s in self._streams.values())
        ):
            raise Malformed("a stream that no channel needs")
        return _RecvStream(lane)

    def _read_frame(self, stream: _RecvStream, reader: Reader, now: float) -> bool:
        """Pass one record to the receiver. Returns False if it has not all arrived."""
        start = reader.at
        if reader.end - start < varint_size(reader.data[start]):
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
        self._to_confirm[stream.lane] = stream.frames
        self._unconfirmed_bytes += size
        immediate = prefix & _URGENT or self._unconfirmed_bytes >= _CONFIRM_THRESHOLD
        self.confirm_at = min(self.confirm_at, now if immediate else now + MAX_ACK_DELAY)
        return True

    def confirm(self) -> None:
        for lane, frames in self._to_confirm.items():
            self._connection.sender.send_feedback(BYTE[CONFIRM] + BYTE[lane] + varint(frames))
        self._to_confirm = {}
        self._unconfirmed_bytes = 0
        self.confirm_at = NEVER
