"""One end of a WebSocket (RFC 6455) in which each binary message is one datagram. It does no I/O.

The `websockets` library does the parsing. This adds the limits that keep an outsider's cost small.
"""

import logging
from collections.abc import Callable
from http import HTTPStatus

from websockets.client import ClientProtocol
from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import Protocol, State
from websockets.server import ServerProtocol
from websockets.uri import parse_uri

MAX_DATAGRAM = 9000

_MAX_HANDSHAKE = 32 << 10  # a browser sends the site's cookies
_END_OF_HEADERS = b"\r\n\r\n"
# A cookie may hold other bytes. websockets 15 raises if it quotes one of them in a refusal.
_TO_ASCII = bytes(range(128)) + b"?" * 128
_SPARE_FRAMES = 64  # pings, pongs and fragments. Each datagram earns two back.
_BINARY, _OPEN = Opcode.BINARY, State.OPEN

# The library would log every stranger, and at DEBUG every packet.
_SILENT = logging.Logger("tickwire.websocket", logging.CRITICAL + 1)


class WebSocket:
    """Give it what arrives with `receive`, and write what `take_output` returns."""

    def __init__(self, protocol: Protocol) -> None:
        self.is_open = False
        self.failure = ""  # once set, write the remaining output and close the stream
        self._protocol = protocol
        self._handshake: bytearray | None = bytearray()  # until its headers are whole
        self._fragments: list[bytes] = []
        self._spare_frames = _SPARE_FRAMES

    def send(self, datagram: bytes) -> None:
        """Only while it `is_open`."""
        self._protocol.send_binary(datagram)

    def take_output(self) -> bytes:
        return b"".join(self._protocol.data_to_send())

    def close(self) -> None:
        self._fail(CloseCode.GOING_AWAY, "it was closed")

    def receive(self, data: bytes) -> list[bytes]:
        """Returns the datagrams that `data` completes."""
        if self._handshake is not None:
            data = self._receive_handshake(self._handshake, data)
        if not data or not self.is_open:
            return []
        protocol = self._protocol
        protocol.receive_data(data)
        datagrams: list[bytes] = []
        for frame in protocol.events_received():
            assert isinstance(frame, Frame)
            if frame.opcode is _BINARY and frame.fin:
                datagrams.append(bytes(frame.data))
            elif self.is_open:
                self._handle_other_frame(frame, datagrams)
        self._spare_frames = min(_SPARE_FRAMES, self._spare_frames + 2 * len(datagrams))
        if protocol.state is not _OPEN:
            self._fail(CloseCode.NORMAL_CLOSURE, "the other end closed it")
        return datagrams

    def _handle_other_frame(self, frame: Frame, datagrams: list[bytes]) -> None:
        self._spare_frames -= 1
        if frame.opcode is Opcode.TEXT:
            self._fail(CloseCode.UNSUPPORTED_DATA, "only binary messages are taken")
        elif self._spare_frames + 2 * len(datagrams) < 0:
            self._fail(CloseCode.POLICY_VIOLATION, "too many frames carried no packet")
        elif frame.opcode in (_BINARY, Opcode.CONT):
            self._fragments.append(bytes(frame.data))
            if frame.fin:
                datagrams.append(b"".join(self._fragments))
                self._fragments = []

    def _receive_handshake(self, received: bytearray, data: bytes) -> bytes:
        """Returns what follows the headers. The library is shown nothing until they are whole."""
        searched = max(0, len(received) - len(_END_OF_HEADERS))
        received += data
        end = received.find(_END_OF_HEADERS, searched)
        if not self._starts_well(bytes(received[:5])):
            self.failure = "the other end does not speak WebSocket"
        elif end >= 0:
            end += len(_END_OF_HEADERS)
            self._handshake = None
            self._handle_headers(bytes(received[:end]).translate(_TO_ASCII))
            return bytes(received[end:])
        elif len(received) > _MAX_HANDSHAKE:
            self.failure = "the handshake is too long"
        return b""

    def _starts_well(self, start: bytes) -> bool:
        raise NotImplementedError

    def _handle_headers(self, headers: bytes) -> None:
        raise NotImplementedError

    def _fail(self, code: CloseCode, why: str) -> None:
        if self._protocol.state is _OPEN:
            self._protocol.fail(code, why)
        self.is_open = False
        self.failure = self.failure or why


class ServerWebSocket(WebSocket):
    """It takes any path, and agrees to no extension or subprotocol.

    `refusal` decides on a well-formed request, by its `Origin` and `X-Forwarded-For` headers.
    """

    _protocol: ServerProtocol

    def __init__(self, refusal: Callable[[str | None, list[str]], HTTPStatus | None]) -> None:
        super().__init__(ServerProtocol(max_size=MAX_DATAGRAM, logger=_SILENT))
        self._refusal = refusal

    def _starts_well(self, start: bytes) -> bool:
        return b"GET /".startswith(start)

    def _handle_headers(self, headers: bytes) -> None:
        protocol = self._protocol
        protocol.receive_data(headers)
        events = protocol.events_received()
        if len(events) != 1 or not isinstance(request := events[0], Request) or protocol.eof_sent:
            self.failure = "the request is not valid HTTP"
            return
        response = protocol.accept(request)
        status: HTTPStatus | None = HTTPStatus(response.status_code)
        if status is HTTPStatus.SWITCHING_PROTOCOLS:
            forwarded_for = request.headers.get_all("X-Forwarded-For")
            status = self._refusal(protocol.origin, forwarded_for)
        if status is None:
            self.is_open = True
        else:  # in words of our own, as the library's quote the request
            response = protocol.reject(status, f"A tickwire server's WebSocket: {status.phrase}.\n")
            self.failure = status.phrase
        protocol.send_response(response)


class ClientWebSocket(WebSocket):
    """Its request is the first output. `status` is that of the answer, once one has come."""

    _protocol: ClientProtocol

    def __init__(self, url: str) -> None:
        super().__init__(ClientProtocol(parse_uri(url), max_size=MAX_DATAGRAM, logger=_SILENT))
        self.status = 0
        self._protocol.send_request(self._protocol.connect())

    def _starts_well(self, start: bytes) -> bool:
        return b"HTTP/".startswith(start)

    def _handle_headers(self, headers: bytes) -> None:
        self.status = status_of(headers)
        if self.status != HTTPStatus.SWITCHING_PROTOCOLS:  # its body is not waited for
            self.failure = f"the answer was HTTP {self.status}"
            return
        protocol = self._protocol
        protocol.receive_data(headers)
        events = protocol.events_received()
        self.is_open = protocol.state is _OPEN and [type(each) for each in events] == [Response]
        if not self.is_open:
            self.failure = "the answer was not a valid WebSocket handshake"


def status_of(response: bytes) -> int:
    """The status code that an HTTP response starts with, or 0."""
    code = response[len("HTTP/1.1 ") :][:3]
    return int(code) if response.startswith(b"HTTP/") and code.isdigit() else 0
