"""What a replica sends its host: acks, and inputs until they are confirmed. It needs the lock."""

import math
from collections import deque
from typing import Any

from tickwire._engine.core import Core
from tickwire._schema.codec import BYTES_TAG
from tickwire._schema.dialect import inbound_codec
from tickwire._schema.entities import INPUTS
from tickwire.sync._frames import ACK_DELAY
from tickwire.sync._inputs import MAX_REPEATED, Input, write_inputs
from tickwire.sync._mirror import Mirror
from tickwire.sync._numbers import varint
from tickwire_transports import NEVER, NO_KEY, OPEN, Connection, Message, Timer

_MAX_UNCONFIRMED = 2.0  # seconds of inputs
_CATCH_UP = 0.25  # seconds of missed ticks that may still take an input
_MAX_MESSAGE = 4096
_SLOWEST_REPEAT = 0.5
_EARLY = 1e-6  # so that rounding never costs a tick


class Uplink:
    def __init__(self, core: Core, connection: Connection, mirror: Mirror) -> None:
        self.pending: deque[Input] = deque()
        names = inbound_codec(core.codec, connection).names
        self._channel = names.index(INPUTS) if INPUTS in names else -1
        self._core = core
        self._connection = connection
        self._mirror = mirror
        self._period = 1 / core.codec.layout.tick_rate
        self._most_pending = min(MAX_REPEATED, math.ceil(_MAX_UNCONFIRMED / self._period) + 1)
        self._number = 0
        self._next_tick = -NEVER
        self._input_at = -NEVER
        self._due = NEVER  # when to send, if no input comes first
        self._timer: Timer | None = None
        self._timer_at = NEVER

    def fraction(self, now: float) -> float:
        """How much of the last input's tick has passed."""
        return max(0.0, min(1.0, 1 - (self._next_tick - now) / self._period))

    def offer(self, data: bytes, command: Any, drawn: int, now: float, catch_up: bool) -> bool:
        """Send the input if a tick is due."""
        if now + _EARLY < self._next_tick or len(self.pending) >= self._most_pending:
            return False
        if now - self._next_tick < max(self._period, _CATCH_UP if catch_up else 0.0):
            self._next_tick += self._period
        else:  # half a tick out of step, so that a caller at the tick rate may be early or late
            self._next_tick = now + self._period / 2
        self._number += 1
        self.pending.append(Input(self._number, drawn, data, command))
        self._input_at = now
        self._send(now)
        return True

    def acknowledge(self, at_once: bool, now: float) -> None:
        """A frame or a probe has been read."""
        while self.pending and self.pending[0].number <= self._mirror.newest.last_input:
            self.pending.popleft()
        next_input = self._input_at + 1.5 * self._period  # which will carry the ack
        if not at_once:
            self._send_by(now + ACK_DELAY)
        elif now < next_input < now + ACK_DELAY / 2:
            self._send_by(next_input)
        elif self._channel >= 0 and self._connection.queued(self._channel):
            self._send_by(now)  # once for a whole backlog of frames
        else:
            self._send(now)

    def stop(self) -> None:
        self._channel = -1

    def _send(self, now: float) -> None:
        self._due = NEVER
        connection = self._connection
        if connection.state != OPEN or self._channel < 0 or not self._mirror.history:
            return
        applied = self._mirror.newest.tick
        ack = varint(applied) + varint(self._mirror.seen - applied)
        inputs = list(self.pending)
        data = ack + write_inputs(inputs)
        while len(data) > min(_MAX_MESSAGE, connection.max_message_size) and inputs:
            inputs = inputs[(len(inputs) + 1) // 2 :]
            data = ack + write_inputs(inputs)
        connection.try_send(Message(self._channel, data, BYTES_TAG, NO_KEY, 0), False)
        if self.pending:
            waited = min((now - self._input_at) / 2, _SLOWEST_REPEAT)
            self._send_by(now + max(2 * self._period, waited))

    def _send_by(self, when: float) -> None:
        self._due = min(self._due, when)
        if self._due < self._timer_at:
            if self._timer is not None:
                self._timer.cancel()
            self._timer_at = self._due
            self._timer = self._core.endpoint.call_at(self._due, self._handle_timer)

    def _handle_timer(self, now: float) -> None:
        self._timer, self._timer_at = None, NEVER
        if now + _EARLY >= self._due:
            self._send(now)
        else:
            self._send_by(self._due)
