"""What one host sends a replica: frames, their parts, and messages that wait for their commit."""

from collections import deque

from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.remote import Remote
from tickwire._schema.codec import ORDINARY, Invalid, purpose_of
from tickwire._schema.dialect import inbound_codec
from tickwire.sync._deltas import too_large
from tickwire.sync._frames import ACK_NOW, LAST_PART, MORE_PARTS
from tickwire.sync._mirror import Mirror
from tickwire.sync._parity import SHARD, Restorer
from tickwire.sync._timeline import Clock
from tickwire.sync._uplink import Uplink
from tickwire_transports import RELIABLE, Message


class Downlink:
    """Only a poll calls its methods. Each raises `Invalid`."""

    def __init__(self, core: Core, host: Remote, mirror: Mirror, delay: float | None) -> None:
        mirror.forget_host()
        self.host = host
        self.clock = Clock(delay, 1 / core.codec.layout.tick_rate)
        self.uplink = Uplink(core, host.connection, mirror)
        self._core = core
        self._mirror = mirror
        self._codec = inbound_codec(core.codec, host.connection)
        self._restorer = Restorer()
        self._parts = bytearray()
        self._waiting: deque[Message] = deque()  # they still count against the receive buffer

    def handle_frame(self, message: Message, events: list[Handle]) -> None:
        self.host.connection.consumed(message, True)
        if not message.data:  # a probe
            self.uplink.acknowledge(True, self._core.time())
        elif message.data[0] < SHARD:
            self._apply([message.data], events)
        elif self._restorer.handle_message(message.data):
            frames = self._restorer.frames
            numbers = sorted(frames)
            for index in self._apply([frames[number] for number in numbers], events):
                del frames[numbers[index]]

    def handle_part(self, message: Message, events: list[Handle]) -> None:
        self.host.connection.consumed(message, True)
        self._parts += message.data[1:]
        if len(self._parts) > self._core.config.total_buffer:
            raise too_large(self._core.config.total_buffer)
        if message.data.startswith(LAST_PART):
            frame, self._parts = bytes(self._parts), bytearray()
            self._apply([frame], events)
        elif not message.data.startswith(MORE_PARTS):
            raise Invalid("A part of a frame is of an unknown kind.")

    def handle_message(self, message: Message, events: list[Handle]) -> None:
        """Its key is the tick that it waits for."""
        if purpose_of(message.tag) != ORDINARY:
            raise Invalid("A world's message is a request or an answer.")
        self._waiting.append(message)
        self._release(events)

    def _apply(self, frames: list[bytes], events: list[Handle]) -> list[int]:
        """Returns the indexes of all but those that are new and lack their base."""
        mirror, now = self._mirror, self._core.time()
        done, at_once = [], False
        for index, frame in enumerate(frames):
            before = mirror.newest if mirror.history else None
            if mirror.handle_frame(frame, events):
                done.append(index)
            applied = bool(mirror.history) and mirror.newest is not before
            if applied:
                self.clock.handle_snapshot(mirror.newest, before, now)
                self._release(events)
            at_once = at_once or not applied or bool(frame[0] & ACK_NOW)
        self.uplink.acknowledge(at_once, now)
        return done

    def _release(self, events: list[Handle]) -> None:
        waiting, host, codec = self._waiting, self.host, self._codec
        while waiting and self._mirror.history and waiting[0].key <= self._mirror.newest.tick:
            message = waiting.popleft()
            value = codec.decode(message.tag, message.channel, message.data, host.side)
            events.append(self._core.factory.received(host.peer, value, codec.names[RELIABLE]))
            host.connection.consumed(message, True)
