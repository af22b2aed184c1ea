"""Random messages of every delivery and size."""

import random
from collections.abc import Sequence

from tools.soak.promises import LANES, SCHEMA, Flow

import tickwire as tw

_NOISE = random.Random(0).randbytes(1 << 18) + bytes(1 << 16)  # the end of it compresses
_SMALL_CHANNELS = [channel.name for channel in SCHEMA.channels]
_KEYS = (None, 0, 1, 2, 3, 4, 5, 1 << 40, -7)

Sender = tw.Peer | tw.Server | tw.Session | tw.Group


class Traffic:
    def __init__(self, rng: random.Random, cramped: bool) -> None:
        self.sent = 0
        self._cramped = cramped  # the buffers are small, so any channel may be full
        self._rng = rng

    def send(self, sender: Sender, flows: Sequence[Flow], count: int) -> None:
        """Send up to `count` messages, in a few runs, and enter each in all of `flows`."""
        rng = self._rng
        while count > 0:
            run = rng.randint(1, count)
            count -= run
            try:
                self._send_run(sender, flows, run)
            except tw.QueueFull as full:
                if not self._cramped and full.channel not in _SMALL_CHANNELS:
                    raise

    def send_farewell(self, sender: Sender, flows: Sequence[Flow]) -> None:
        """One reliable message that needs several round trips."""
        self.sent += 1
        message = self.sent.to_bytes(4, "big") + _NOISE[:200_000]
        sender.send(message, channel=LANES[0].name)
        for flow in flows:
            flow.sent(self.sent, message, LANES[0], None, False)

    def _send_run(self, sender: Sender, flows: Sequence[Flow], count: int) -> None:
        roll = self._rng.random
        lane = self._rng.choice(LANES)
        channel = lane.name
        keyed = (
            sender.send_reliable_sequenced if lane.reliable else sender.send_unreliable_sequenced
        )
        for _ in range(count):
            number = self.sent = self.sent + 1
            draw = roll()
            size = int(draw * 24)
            if draw < 0.004:
                size = int((150_000 if lane.reliable else 20_000) ** roll())
            start = int(roll() * (len(_NOISE) - size))
            message = number.to_bytes(4, "big") + _NOISE[start : start + size]
            receipt = None if start % 16 else number
            key = None
            if lane.sequenced:
                key = _KEYS[start % len(_KEYS)] if start & 64 else start % 500
                keyed(message, key, receipt=receipt)
            else:
                sender.send(message, channel=channel, receipt=receipt)
            for flow in flows:
                flow.sent(number, message, lane, key, receipt is not None)
