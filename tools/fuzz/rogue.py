"""A client that says whatever it is told to, made from the transports' own parts.

It lives on a `testing.Network` only. It holds real keys, so its bytes reach the code behind the
encryption, and it keeps no rule of the protocol unless asked to.
"""

import os
import ssl
from collections.abc import Callable, Iterable
from typing import cast

from aioquic.quic import events
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

import tickwire as tw
from tickwire._api.setup import runtime_of
from tickwire._engine import greetings
from tickwire._runtime.interfaces import Runtime
from tickwire._schema.schema import layout
from tickwire.testing import Host
from tickwire_transports import derive, frames, packet_kinds
from tickwire_transports.address import Address
from tickwire_transports.channels.message import CONTROL_LANE
from tickwire_transports.close_reason import CloseReason, read_goodbye, write_goodbye
from tickwire_transports.packet import protection
from tickwire_transports.packet.acks import AckTracker, read_ranges
from tickwire_transports.packet_kinds import QUIC
from tickwire_transports.quic.streams import SECRET_SIZE, nth_stream_id
from tickwire_transports.quic.tls import ALPN
from tickwire_transports.router import RUDP_ID_SIZE
from tickwire_transports.rudp.init_packet import COOKIE_SIZE, VERSION, prologue, write_init
from tickwire_transports.rudp.noise import Handshake
from tickwire_transports.wire import BYTE, Reader, varint

_CONTROL_STREAM = nth_stream_id(0, is_initiator=True)


def frame(kind: int, lane: int, *numbers: int) -> bytes:
    return BYTE[kind] + BYTE[lane] + b"".join(map(varint, numbers))


def messages(
    lane: int, first: int, bodies: Iterable[bytes], tag: int = 0, receipt: int = 0
) -> bytes:
    """A run of whole messages. With a `receipt`, they count up from it."""
    parts: list[bytes] = []
    count = 0
    for count, body in enumerate(bodies, 1):
        parts += varint(len(body)), varint(tag << 2 | (2 if receipt else 0))
        parts += varint(receipt + count - 1) if receipt else b"", body
    return frame(frames.MESSAGES, lane, first, count) + b"".join(parts)


def fragment(lane: int, number: int, size: int, index: int, chunk: bytes, step: int = 0) -> bytes:
    return frame(frames.FRAGMENT, lane, number, size, 0, step or len(chunk), index) + chunk


def piece(number: int, index: int, count: int, data: bytes) -> bytes:
    return BYTE[frames.PIECE] + varint(number) + BYTE[index] + BYTE[count] + data


def goodbye() -> bytes:
    return write_goodbye(CloseReason(tw.Reason.CLOSED), 100)


def streamed(one_frame: bytes) -> bytes:
    """A frame as a QUIC stream carries it."""
    return varint(len(one_frame) * 2) + one_frame


def hello(schema: tw.Schema | None = None, login: object = None) -> bytes:
    return greetings.write(greetings.hello(layout(schema).fingerprint, login))


def greeting(payload: bytes, max_message_size: int = 32 << 20, window: int = 256 << 10) -> bytes:
    """The transport parameters, and then the SDK's `payload`."""
    return b"".join(map(varint, (max_message_size, window, 4 << 20, 1, 0))) + payload


class Stranger:
    """A bare socket on a simulated host."""

    def __init__(self, host: Host, server: Address, port: int = 0) -> None:
        runtime = runtime_of(host, cast(Runtime, None))
        self.clock = runtime.clock
        self.port = runtime.bind("", port, False)
        self.server = server
        self.sent: list[bytes] = []  # the first few
        self.bytes_sent = 0
        self.bytes_received = 0

    def send(self, datagram: bytes) -> None:
        if len(self.sent) < 16:
            self.sent.append(datagram)
        self.bytes_sent += len(datagram)
        self.port.send([datagram], [self.server])

    def receive(self) -> list[bytes]:
        datagrams = [data for data, _, _ in self.port.receive(1 << 16)]
        self.bytes_received += sum(map(len, datagrams))
        return datagrams


class Rogue(Stranger):
    """It begins a handshake when made. Each `pump` takes that further, and acknowledges."""

    def __init__(
        self, host: Host, server: Address, transport: str, stream_window: int = 1 << 20
    ) -> None:
        super().__init__(host, server)
        self.secured = False
        self.close_reason: CloseReason | None = None  # the server's goodbye
        self.acknowledges: Callable[[bytes], bool] = lambda body: True
        self.sealer: protection.Sealer | None = None
        self.quic: QuicConnection | None = None
        self.hears_quic = True
        self._opener: protection.Opener | None = None
        self._ack_tracker = AckTracker()
        self._id = os.urandom(RUDP_ID_SIZE)
        self._secret = os.urandom(SECRET_SIZE)
        if transport == "quic":
            self.quic = QuicConnection(
                configuration=QuicConfiguration(
                    alpn_protocols=[ALPN],
                    verify_mode=ssl.CERT_NONE,
                    idle_timeout=1e6,
                    max_stream_data=stream_window,
                )
            )
            self.quic.connect(server, self.clock())
            self.flush()
        else:
            static = X25519PrivateKey.generate()
            self._noise = Handshake(prologue(BYTE[VERSION], self._id), static)
            self._first = self._noise.write_first()
            self.send(write_init(self._id, b"", self._first))

    def say(self, body: bytes, kind: int = packet_kinds.DATA) -> None:
        """Send `body` as the frames of one packet."""
        assert self.sealer is not None
        self.send(self.sealer.seal(kind, body))

    def greet(self, data: bytes) -> None:
        if self.quic is None:
            self.say(messages(CONTROL_LANE, 0, [data]))
        else:
            self.write(_CONTROL_STREAM, streamed(messages(CONTROL_LANE, 0, [data])))

    def confirm_welcome(self) -> None:
        if self.quic is not None:
            self.say(frame(frames.CONFIRM, CONTROL_LANE, 1))

    def write(self, stream_id: int, data: bytes, end: bool = False) -> None:
        assert self.quic is not None
        self.quic.send_stream_data(stream_id, data, end)
        self.flush()

    def flush(self) -> None:
        if self.quic is not None:
            timer = self.quic.get_timer()
            if timer is not None and timer <= self.clock():
                self.quic.handle_timer(self.clock())
            for datagram, _ in self.quic.datagrams_to_send(self.clock()):
                self.send(datagram)

    def pump(self) -> None:
        owed = False
        for datagram in self.receive():
            if datagram[0] >= QUIC:
                self._handle_quic(datagram)
            elif datagram[0] >= packet_kinds.FINAL:
                owed |= self._handle_protected(datagram)
            elif not self.secured:
                self._handle_handshake(datagram)
        self.flush()
        if owed and self.close_reason is None:
            self.say(
                self._ack_tracker.write_block(self.clock(), 1000),
                packet_kinds.DATA | packet_kinds.HAS_ACKS,
            )
            self._ack_tracker.on_block_sent(self.clock())

    def _handle_handshake(self, datagram: bytes) -> None:
        reader = Reader(datagram, 1 + RUDP_ID_SIZE)
        if datagram[0] == packet_kinds.COOKIE:
            self.send(write_init(self._id, reader.take(COOKIE_SIZE), self._first))
        elif datagram[0] == packet_kinds.RESPONSE and reader.byte() == VERSION:
            remote_id = self._noise.read_second(reader.rest())[:RUDP_ID_SIZE]
            self.send(BYTE[packet_kinds.FINISH] + remote_id + self.finish(self._noise))
            self._install(remote_id, *self._noise.split())

    def finish(self, noise: Handshake) -> bytes:
        """The handshake's last message."""
        return noise.write_third(BYTE[0])

    def _handle_quic(self, datagram: bytes) -> None:
        if self.quic is None or not self.hears_quic:
            return
        self.quic.receive_datagram(datagram, self.server, self.clock())
        while (event := self.quic.next_event()) is not None:
            if isinstance(event, events.HandshakeCompleted):
                secret = self._secret
                self.quic.send_stream_data(_CONTROL_STREAM, BYTE[CONTROL_LANE] + secret)
                self._install(
                    derive(secret, b"answerer id")[:RUDP_ID_SIZE],
                    derive(secret, b"caller"),
                    derive(secret, b"answerer"),
                )

    def _install(self, remote_id: bytes, sending: bytes, receiving: bytes) -> None:
        self.sealer = protection.Sealer(sending, remote_id)
        self._opener = protection.Opener(receiving)
        self.secured = True

    def _handle_protected(self, datagram: bytes) -> bool:
        """Returns whether an ack is owed."""
        body = None if self._opener is None else self._opener.open(datagram)
        if body is None or self._opener is None:
            return False
        reader = Reader(body)
        if datagram[0] & packet_kinds.HAS_ACKS and (count := reader.byte()):
            reader.varint()
            read_ranges(reader, count)
        body = reader.rest()
        if body[:1] == BYTE[frames.GOODBYE]:
            self.close_reason = self.close_reason or read_goodbye(Reader(body, 1))
            return False
        if not self.acknowledges(body) or not self._ack_tracker.add(self._opener.number):
            return False
        self._ack_tracker.on_ack_eliciting(self._opener.number, self.clock(), 0, True, True)
        return bool(body)
