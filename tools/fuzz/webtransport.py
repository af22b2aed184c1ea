"""Targets for WebTransport: the first flight on a shared port, and a session's streams."""

from contextlib import suppress

from aioquic.buffer import Buffer  # type: ignore[attr-defined]
from aioquic.h3.connection import FrameType, encode_frame
from aioquic.quic.crypto import CryptoPair
from aioquic.quic.exceptions import QuicError
from aioquic.quic.packet import QuicProtocolVersion, pull_quic_header
from tools.fuzz.page import CONNECT, Page
from tools.fuzz.rogue import Stranger
from tools.fuzz.stage import CONFIG, IDENTITY, SCHEMA, SERVER, Stage
from tools.fuzz.target import Target, script, steps_of

import tickwire as tw
from tickwire.testing import Network
from tickwire_transports.rudp.init_packet import write_init
from tickwire_transports.web.webtransport.internals import open_initial
from tickwire_transports.wire import BYTE

_ID = b"client-1"
_FRAMES_SIZE = 1200
_STREAMS = (0, 2, 4, 6, 10, 14, 18)  # the request, HTTP/3's three, and some more of each kind
_END = 0x80  # of a step's first byte, which is otherwise an index into `_STREAMS`, or:
_DATAGRAM, _RESET, _STOP = 0x10, 0x20, 0x40


def _listen(stage: Stage) -> None:
    web = tw.Web(origins=[CONNECT[b"origin"].decode()])
    stage.endpoints.append(
        tw.listen(":7777", SCHEMA, identity=IDENTITY, web=web, config=CONFIG, network=stage.network)
    )


def initial(frames: bytes, number: int, connection_id: bytes = _ID) -> bytes:
    """A client's Initial packet. Anyone can make one, as its keys come from its connection id."""
    version = QuicProtocolVersion.VERSION_1
    keys = CryptoPair()
    keys.setup_initial(connection_id, is_client=True, version=version)
    frames = frames.ljust(_FRAMES_SIZE, b"\0")
    length = 0x4000 | 1 + len(frames) + keys.aead_tag_size  # a varint of two bytes
    ids = BYTE[len(connection_id)] + connection_id + BYTE[0]
    header = b"\xc0" + version.to_bytes(4) + ids + BYTE[0] + length.to_bytes(2) + BYTE[number]
    return keys.encrypt_packet(header, frames, number)


def first_flight(data: bytes) -> None:
    """Each step is the frames of an Initial packet."""
    with Stage() as stage:
        _listen(stage)
        stranger = Stranger(stage.network.host(), SERVER)
        for number, frames in enumerate(steps_of(data)):
            stranger.send(initial(frames, number))
            stage.turn()
        stage.turn(15.0)
        stranger.receive()
        assert stranger.bytes_received <= 3 * stranger.bytes_sent, "it amplifies"
        assert not stage.events


def first_frames(page: Page) -> list[bytes]:
    """The frames of each Initial packet that a new page has sent."""
    flight = []
    for datagram in page.sent:
        buffer = Buffer(data=datagram)
        flight.append(open_initial(datagram, pull_quic_header(buffer, 8), buffer.tell()))
    return flight


def _first_flight_seeds() -> list[bytes]:
    flight = first_frames(Page(Network().host(), SERVER))
    own = [frames.replace(b"\x02h3", b"\x02t1") for frames in flight]
    return [script(*flight), script(*reversed(flight)), script(*own)]


def session(data: bytes) -> None:
    """The first byte says whether to open a session first. Each step then uses a stream, or not."""
    with Stage() as stage:
        _listen(stage)
        page = Page(stage.network.host(), SERVER, None if data[:1] == b"\0" else CONNECT)
        for _ in range(3):
            stage.turn()
            page.pump()
        assert page.certificate is not None
        for step in steps_of(data[1:]):
            with suppress(QuicError):  # this end's own aioquic refuses it
                _act(page, step[0], step[1:])
            page.flush()
            stage.turn()
            page.receive()  # unread, as this end's HTTP/3 does not know what has been sent
        assert not stage.events


def _act(page: Page, kind: int, body: bytes) -> None:
    stream_id = _STREAMS[(kind & 0x0F) % len(_STREAMS)]
    if kind & _DATAGRAM:
        page.quic.send_datagram_frame(body)
    elif kind & _RESET:
        page.quic.reset_stream(stream_id, len(body))
    elif kind & _STOP:
        page.quic.stop_stream(stream_id, len(body))
    else:
        page.quic.send_stream_data(stream_id, body, bool(kind & _END))


def _session_seeds() -> list[bytes]:
    # QPACK with no table: each field is a literal name and a literal value (RFC 9204 4.5.6).
    fields = b"".join(
        (BYTE[0x20 | len(name)] if len(name) < 7 else b"\x27" + BYTE[len(name) - 7])
        + name
        + BYTE[len(value)]
        + value
        for name, value in CONNECT.items()
    )
    request = b"\0" + encode_frame(FrameType.HEADERS, b"\0\0" + fields)
    init = BYTE[_DATAGRAM] + b"\0" + write_init(b"abcdef", b"", bytes(range(32)))
    close = BYTE[_END] + encode_frame(FrameType.DATA, b"\x68\x43\x04\0\0\0\0")
    return [
        b"\0" + script(request, init, close),
        b"\1" + script(init, b"\x02\x40\x41\0data", b"\x05\x40\x54\0data", BYTE[_RESET]),
        b"\1" + script(b"\x01" + encode_frame(FrameType.GOAWAY, b"\0"), BYTE[_STOP]),
    ]


TARGETS = {
    "webtransport-first-flight": Target(first_flight, _first_flight_seeds),
    "webtransport-session": Target(session, _session_seeds),
}
