"""A connection through memory, for a host who also plays. Its ends share a lock and a clock."""

import os
from typing import Final, final

from tickwire_transports.base_connection import BaseConnection
from tickwire_transports.channels.sent_frames import PacketBuilder
from tickwire_transports.close_reason import read_goodbye, write_goodbye
from tickwire_transports.connection import CLOSING
from tickwire_transports.counters import Health, PathStats
from tickwire_transports.router import Router
from tickwire_transports.settings import Settings
from tickwire_transports.wire import NEVER, Reader

_PACKET_SIZE: Final = 256 << 10


@final
class LocalConnection(BaseConnection):
    def __init__(self, router: Router, settings: Settings, is_initiator: bool) -> None:
        super().__init__(router, settings, "local", ("127.0.0.1", 0), is_initiator)
        self.secured = True
        self.other = self  # left so, it receives what it sends

    def path_stats(self) -> PathStats:
        return PathStats(0.0, 0.0, 0.0, 0.0, 0)

    def health(self) -> Health:
        return Health(0.0, 0.0, 0.0, 0.0, 0.0, False, [])

    def describe_path(self) -> str:
        return "memory"

    def introduce(self, name: str, now: float) -> None:
        if self.other is not self:
            super().introduce(name, now)

    def remote_time(self, now: float) -> float:
        return now

    def handle_timer(self, now: float, late: float) -> None:
        """Nothing is lost and nobody falls silent, so `transmit` does all that there is to do."""

    def transmit(self, now: float) -> float:
        # Serving both ends lets credit come back at once, even if the other is not being polled.
        while self._deliver(now) + self.other._deliver(now):
            pass
        if self.state >= CLOSING:
            return NEVER
        expiry = self.sender.deadline(now, NEVER)
        return min(expiry, self.receiver.deadline(), self.linger_until)

    def _deliver(self, now: float) -> int:
        if self.state < CLOSING:
            self.before_transmit(now)
        if self.state >= CLOSING:
            return 0
        builder = PacketBuilder(_PACKET_SIZE, _PACKET_SIZE, now)
        self.sender.packet_scheduler.fill(builder)
        for frame in builder.frames:
            self.counters.bytes_sent += len(frame.data)
            self.other.counters.bytes_received += len(frame.data)
            self.other.receiver.handle_frame(frame.data[0], Reader(frame.data, 1), now)
            self.sender.handle_acked(frame, now)
        self.other.after_receive(now)
        return len(builder.frames)

    def start_closing(self, now: float, await_reply: bool) -> None:
        assert self.close_reason is not None
        goodbye = Reader(write_goodbye(self.close_reason, _PACKET_SIZE), 1)
        self.other.end(read_goodbye(goodbye), now)
        self.other.finish_closing()
        self.finish_closing()


def connect_in_memory(initiator: Router, responder: Router, settings: Settings) -> BaseConnection:
    """Returns the initiator's end. The responder's becomes readable when it is greeted."""
    near = LocalConnection(initiator, settings, True)
    far = LocalConnection(responder, settings, False)
    near.other, far.other = far, near
    near.binding = far.binding = os.urandom(32)
    return near
