"""Simulated TCP, for tunnels: a byte stream that crosses the same links as datagrams do.

It has what shapes a game's traffic: a handshake, delivery in order, selective acks, resends by RACK
and by timeout (RFC 8985), and a congestion window that loss cuts. It has no TLS.
"""

from __future__ import annotations

import errno
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tickwire.testing._scheduler import Scheduler
from tickwire_transports import NEVER, Address
from tickwire_transports.net import READ_SIZE, DialError, Stream, WebUrl, name_not_found

_SEGMENT_SIZE = 1400
_HEADER_SIZE = 24  # what TCP's header has over UDP's
_FIRST_WINDOW, _MIN_WINDOW = 10, 2  # segments
_WINDOW_AFTER_LOSS = 0.7  # as CUBIC has it
_FIRST_TIMEOUT, _MIN_TIMEOUT = 1.0, 0.2
_MAX_TIMEOUTS = 8
_UNSENT_IN_KERNEL = 16 << 10
_RECEIVE_BUFFER = 4 << 20
_FIRST_FREE_PORT = 32768  # below the UDP sockets', since a simulated NAT does not tell them apart


@dataclass(frozen=True, slots=True)
class Segment:
    """Segments are numbered, not bytes. The first is the SYN, and one with no data ends it."""

    number: int = -1
    data: bytes | None = b""
    acked: int = -1  # an ack names the segment that drew it
    acked_below: int = 0
    sent_at: float = 0.0  # an ack echoes it, as with TCP's timestamps
    resets: bool = False

    def __len__(self) -> int:
        return _HEADER_SIZE + len(self.data or b"")


class TcpStack:
    """One host's connections. `send(segment, local port, destination)` routes a segment."""

    def __init__(
        self,
        scheduler: Scheduler,
        send: Callable[[Segment, int, Address], None],
        resolve: Callable[[str], str | None],
    ) -> None:
        self.scheduler = scheduler
        self.send = send
        self.resolve = resolve
        self.listeners: dict[int, VirtualStreams] = {}
        self.connections: dict[tuple[int, Address], VirtualStream] = {}
        self.free_ports = itertools.cycle(range(_FIRST_FREE_PORT, 49152))

    def deliver(self, segment: Segment, source: Address, port: int) -> None:
        """Not at once: on a perfect link, segments and their acks would recurse."""
        self.scheduler.call_at(self.scheduler.now, partial(self._handle, segment, source, port))

    def _handle(self, segment: Segment, source: Address, port: int) -> None:
        stream = self.connections.get((port, source))
        if stream is None and segment.number == 0 and port in self.listeners:
            stream = VirtualStream(self.listeners[port], port, (source[0], source[1]))
            stream.is_established = True
        if stream is not None:
            stream.handle_segment(segment)
        elif not segment.resets:
            self.send(Segment(resets=True), port, source)


class VirtualStream:
    def __init__(self, owner: VirtualStreams, port: int, remote: tuple[str, int]) -> None:
        self.remote = remote
        self.failure = ""
        self.dial_error: DialError | None = None
        self.is_established = False
        self._owner = owner
        self._stack = owner.stack
        self._scheduler = owner.stack.scheduler
        self._port = port
        self._unsent = bytearray()
        self._closed = self._has_sent_end = False
        self._next_number = 1
        self._in_flight: dict[int, tuple[bytes | None, float]] = {}  # and when each was last sent
        self._window = float(_FIRST_WINDOW)
        self._threshold = NEVER
        self._recovered_at = 0  # a loss before this segment has already cut the window
        self._rtt: float | None = None
        self._rttvar = 0.0
        self._timeouts = 0
        self._timeout_at = self._timer_at = NEVER
        self._expected = 1
        self._early: dict[int, bytes | None] = {}
        self._received = bytearray()
        self._stack.connections[port, remote] = self
        owner.streams[self] = None

    def connect(self) -> None:
        self._transmit(0, b"")

    def read(self) -> bytes | None:
        data = bytes(self._received[:READ_SIZE])
        del self._received[:READ_SIZE]
        if self.failure and data:
            self._owner.ready[self] = None
        return None if self.failure and not data else data

    def write(self, data: bytes) -> None:
        if not self.failure:
            self._unsent += data
            self._send_more()

    def backlog(self) -> int:
        return max(0, len(self._unsent) - _UNSENT_IN_KERNEL)

    def close(self) -> None:
        self.failure = self.failure or "it was closed"
        self._closed = True
        self._owner.streams.pop(self, None)
        self._owner.ready.pop(self, None)
        del self._unsent[_UNSENT_IN_KERNEL:]
        self._send_more()
        if not self.is_established:
            self.abort("")

    def abort(self, failure: str) -> None:
        if self._stack.connections.get((self._port, self.remote)) is self:
            del self._stack.connections[self._port, self.remote]
        self.is_established = False
        self._in_flight.clear()
        self._end(failure)

    def _end(self, failure: str) -> None:
        self.failure = self.failure or failure
        self._mark_readable()

    def _mark_readable(self) -> None:
        if not self._closed:
            self._owner.ready[self] = None

    # Receiving.

    def handle_segment(self, segment: Segment) -> None:
        if segment.resets:
            self.abort(f"the connection was {'reset' if self.is_established else 'refused'}")
        elif segment.number < 0:
            self._handle_ack(segment)
        elif len(self._received) < _RECEIVE_BUFFER:
            if segment.number >= self._expected:
                self._early[segment.number] = segment.data
            while self._expected in self._early:
                data = self._early.pop(self._expected)
                self._expected += 1
                if data is None:
                    self._end("the other end closed it")
                elif not self._closed:
                    self._received += data
            self._mark_readable()
            self._send(
                Segment(acked=segment.number, acked_below=self._expected, sent_at=segment.sent_at)
            )

    # Sending.

    def _send(self, segment: Segment) -> None:
        self._stack.send(segment, self._port, self.remote)

    def _send_more(self) -> None:
        while self.is_established and len(self._in_flight) < self._window:
            if self._unsent:
                data: bytes | None = bytes(self._unsent[:_SEGMENT_SIZE])
                del self._unsent[:_SEGMENT_SIZE]
            elif self._closed and not self._has_sent_end:
                data, self._has_sent_end = None, True
            else:
                return
            self._next_number += 1
            self._transmit(self._next_number - 1, data)

    def _transmit(self, number: int, data: bytes | None) -> None:
        was_idle = not self._in_flight
        self._in_flight[number] = data, self._scheduler.now
        if was_idle:
            self._restart_timer()
        self._send(Segment(number, data, sent_at=self._scheduler.now))

    def _handle_ack(self, ack: Segment) -> None:
        in_flight = self._in_flight
        acked = [each for each in in_flight if each == ack.acked or each < ack.acked_below]
        for number in acked:
            if 2 * len(in_flight) >= self._window:  # it grows only while it is in use
                self._window += 1 if self._window < self._threshold else 1 / self._window
            del in_flight[number]
        if acked:
            self.is_established, self._timeouts = True, 0
            self._sample_rtt(self._scheduler.now - ack.sent_at)
            self._restart_timer()
        for number, (_, sent_at) in list(in_flight.items()):
            if (sent_at, number) < (ack.sent_at, ack.acked):  # a later one has overtaken it
                self._resend(number)
        self._send_more()
        if self._has_sent_end and not in_flight:
            self.abort("")

    def _sample_rtt(self, sample: float) -> None:
        """RFC 6298 section 2."""
        if self._rtt is None:
            self._rtt, self._rttvar = sample, sample / 2
        else:
            self._rttvar += (abs(sample - self._rtt) - self._rttvar) / 4
            self._rtt += (sample - self._rtt) / 8

    def _resend(self, number: int) -> None:
        if number >= self._recovered_at:
            self._recovered_at = self._next_number
            self._window = self._threshold = max(_MIN_WINDOW, self._window * _WINDOW_AFTER_LOSS)
        self._transmit(number, self._in_flight[number][0])

    def _restart_timer(self) -> None:
        margin = max(_MIN_TIMEOUT, 4 * self._rttvar)
        timeout = _FIRST_TIMEOUT if self._rtt is None else self._rtt + margin
        self._timeout_at = self._scheduler.now + timeout * 2**self._timeouts
        self._set_timer()

    def _set_timer(self) -> None:
        if self._timeout_at < self._timer_at:
            self._timer_at = self._timeout_at
            self._scheduler.call_at(self._timer_at, partial(self._handle_timer, self._timer_at))

    def _handle_timer(self, when: float) -> None:
        if when != self._timer_at:
            return
        self._timer_at = NEVER
        if not self._in_flight:
            return
        if when < self._timeout_at:
            self._set_timer()
        elif self._timeouts == _MAX_TIMEOUTS:
            self.abort("nothing answered")
        else:
            self._timeouts += 1
            self._resend(min(self._in_flight))
            self._restart_timer()


class VirtualStreams:
    """One endpoint's `Streams`."""

    capacity = 1 << 16

    def __init__(self, stack: TcpStack) -> None:
        self.stack = stack
        self.streams: dict[VirtualStream, None] = {}
        self.ready: dict[VirtualStream, None] = {}
        self._woken = False
        self._port = 0

    def is_readable(self) -> bool:
        return self._woken or bool(self.ready)

    def listen(self, host: str, port: int) -> int:
        """On every address of the host."""
        port = port or next(self.stack.free_ports)
        if port in self.stack.listeners:
            raise OSError(errno.EADDRINUSE, "the port is in use")
        self.stack.listeners[port], self._port = self, port
        return port

    def dial(self, url: WebUrl) -> Stream:
        ip = self.stack.resolve(url.host)
        stream = VirtualStream(self, next(self.stack.free_ports), (ip or url.host, url.port))
        if ip is None:
            stream.dial_error = name_not_found(url.host)
            stream.abort(str(stream.dial_error))
        else:
            stream.connect()
        return stream

    def poll(self) -> list[Stream]:
        self.stack.scheduler.deliver_due()
        ready: list[Stream] = list(self.ready)
        self.ready, self._woken = {}, False
        return ready

    def wake(self) -> None:
        self._woken = True

    def descriptors(self) -> list[int]:
        return []

    def close(self) -> None:
        self.stack.listeners.pop(self._port, None)
        for stream in list(self.streams):
            stream.close()
