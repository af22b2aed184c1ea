"""One browser's QUIC connection, which may open one WebTransport session and send datagrams on it.

Everything that the other end can make aioquic hold is bounded here, and an exception from aioquic
ends only this session.
"""

from aioquic.h3 import events as h3_events
from aioquic.h3.connection import ErrorCode
from aioquic.quic import events
from aioquic.quic.connection import QuicConnection

from tickwire_transports.address import Address
from tickwire_transports.journal import QUIC_ERRORS, Journal
from tickwire_transports.packet_kinds import DATA, LAST_DATA, QUIC
from tickwire_transports.web.origins import Origins
from tickwire_transports.web.webtransport import internals
from tickwire_transports.wire import NEVER, Malformed

MAX_STREAM_BYTES = 16 << 10  # in its whole life: a browser needs a few hundred
MAX_QUEUED = 64  # datagrams that wait for congestion control, or for a path to be validated
MAX_UNACKNOWLEDGED = 2048  # packets. Datagrams are then dropped, and at twice this it is closed.

_MAX_STREAMS = 4, 8  # bidirectional and unidirectional. HTTP/3 needs one and three.
_MAX_STREAM_ID = 64  # aioquic allows a new stream for each that ends
_ACK_DELAY = 0.02  # within the 25 ms that aioquic announces
_PROTOCOLS = b"webtransport", b"webtransport-h3"


class Session:
    def __init__(self, quic: QuicConnection, origins: Origins, journal: Journal) -> None:
        internals.limit_streams(quic, *_MAX_STREAMS)
        self.ids = {quic.host_cid}  # the connection ids that lead to it
        self.secured = False  # QUIC's own handshake is done
        self.ended = False  # once true, `poll_datagrams` gives its last
        self.passing_through = False
        self._quic = quic
        self._origins = origins
        self._journal = journal
        self._h3: internals.WebTransportH3 | None = None
        self._answered = False
        self._stream_id: int | None = None  # of the request, if it was accepted
        self._stream_bytes = 0

    def handle_datagram(self, data: bytes, address: Address, now: float) -> list[bytes]:
        """Returns the packets that were in it. Any that is QUIC's is dropped."""
        packets: list[bytes] = []
        try:
            self._quic.receive_datagram(data, address, now)
            while (event := self._quic.next_event()) is not None:
                self._handle_event(event, packets)
        except Exception as error:  # hostile bytes may raise anything in aioquic
            self._fail(error, now)
        self.ended |= self._quic.is_closing()
        return packets

    def _handle_event(self, event: events.QuicEvent, packets: list[bytes]) -> None:
        if isinstance(event, events.ProtocolNegotiated):
            self._h3 = internals.WebTransportH3(self._quic)
        elif isinstance(event, events.HandshakeCompleted):
            self.secured = True
        elif isinstance(event, events.ConnectionIdIssued):
            self.ids = self.ids | {event.connection_id}
        elif isinstance(event, events.ConnectionIdRetired):
            self.ids = self.ids - {event.connection_id}
        elif isinstance(event, events.StreamDataReceived):
            self._stream_bytes += len(event.data)
            if self._stream_bytes > MAX_STREAM_BYTES or event.stream_id > _MAX_STREAM_ID:
                raise Malformed("more on its streams than a tunnel needs")
        for each in self._h3.handle_event(event) if self._h3 is not None else ():
            if isinstance(each, h3_events.DatagramReceived):
                if each.stream_id == self._stream_id and each.data and each.data[0] < QUIC:
                    packets.append(each.data)
            elif isinstance(each, h3_events.HeadersReceived) and not self._answered:
                self._answer(each)
            elif not isinstance(each, h3_events.DataReceived) or each.stream_ended:
                self.close()  # the page has closed it, or uses it for something else

    def _answer(self, request: h3_events.HeadersReceived) -> None:
        assert self._h3 is not None
        self._answered = True
        headers = dict(request.headers)
        origin = headers.get(b"origin")
        if headers[b":method"] != b"CONNECT" or headers.get(b":protocol") not in _PROTOCOLS:
            response = [(b":status", b"404")]
        elif not self._origins.admits(None if origin is None else origin.decode("latin-1")):
            response = [(b":status", b"403")]
        else:
            response = [(b":status", b"200"), (b"sec-webtransport-http3-draft", b"draft02")]
            self._stream_id = request.stream_id
        self._h3.send_headers(request.stream_id, response, end_stream=self._stream_id is None)

    def send(self, packet: bytes) -> None:
        """As UDP does, it drops what cannot go soon."""
        if self._h3 is None or self._stream_id is None:
            return
        # Only a connection whose handshake is done sends DATA, and it controls its own congestion.
        if not self.passing_through and DATA <= packet[0] <= LAST_DATA:
            self.passing_through = True
            internals.pass_through(self._quic)
            internals.acknowledge_in_any_packet(self._quic)
        if (
            len(packet) <= (self._h3.get_datagram_capacity(self._stream_id) or 0)
            and internals.queued_datagrams(self._quic) < MAX_QUEUED
            and internals.unacknowledged_packets(self._quic) < MAX_UNACKNOWLEDGED
        ):
            self._h3.send_datagram(self._stream_id, packet)

    def poll_datagrams(self, now: float) -> list[tuple[bytes, Address]]:
        """Fire the timers that are due, and return what may be sent."""
        quic = self._quic
        if internals.unacknowledged_packets(quic) >= 2 * MAX_UNACKNOWLEDGED:
            self._fail("it acknowledges nothing", now)
        try:
            if (quic.get_timer() or NEVER) <= now:
                quic.handle_timer(now)
            datagrams = quic.datagrams_to_send(now)
        except Exception as error:
            self._fail(error, now)
            return []
        self.ended |= quic.is_closing()
        return datagrams

    def deadline(self) -> float:
        """When `poll_datagrams` is next needed. An ack waits a little, to ride with a packet."""
        return (self._quic.get_timer() or NEVER) + (_ACK_DELAY if self.passing_through else 0.0)

    def close(self, code: int = ErrorCode.H3_NO_ERROR) -> None:
        self.ended = True
        self._quic.close(code)

    def _fail(self, cause: object, now: float) -> None:
        self._journal.note(QUIC_ERRORS, now, "WebTransport failed.", repr(cause))
        self.close(ErrorCode.H3_GENERAL_PROTOCOL_ERROR)
