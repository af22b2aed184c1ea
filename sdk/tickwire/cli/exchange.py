"""What the demo runs: a server and a client on each transport, using only the public API."""

import contextlib
import time
from collections.abc import Callable

import tickwire as tw
from tickwire.cli.promises import Stream

RATE = 60
DIRECTIONS = ("client to server", "server to client")

_CONNECT_TIMEOUT = 7.0
_SPARE_TIME = 8.0  # for connecting and the last resends together
_GRACE_PERIOD = 0.3  # keep listening this long, to catch late duplicates
_REDRAW_INTERVAL = 0.1


class Conversation:
    """One client and the server, sending to each other in every mode."""

    def __init__(self, transport: str, client: tw.Client, count: int) -> None:
        self.transport = transport
        self.client = client
        self.streams = {mode: (Stream(mode, count), Stream(mode, count)) for mode in tw.Delivery}
        self.failure = ""
        self.peer: tw.Peer | None = None  # the client, as the server sees it
        self._count = count
        self._ticks = 0
        self._next_tick = 0.0
        self._finish_at: float | None = None

    def handle(self, event: tw.Event, direction: int, now: float) -> None:
        match event:
            case tw.Connected(peer) if direction == 0:
                self.peer = peer
            case tw.Received(_, message, channel):
                self.streams[tw.Delivery[channel.upper()]][direction].receive(message, now)
            case tw.ConnectFailed(reason, detail) | tw.Disconnected(_, reason, detail):
                self.failure = self.failure or f"{detail} ({reason.name})"

    def advance(self, now: float) -> None:
        if self.failure or self.peer is None or not self.client.connected:
            return
        if not self._ticks:
            self._next_tick = now
        while self._ticks < self._count and now >= self._next_tick:
            self._ticks += 1
            self._next_tick += 1 / RATE
            for mode, streams in self.streams.items():
                for sender, stream in zip((self.client, self.peer), streams, strict=True):
                    getattr(sender, f"send_{mode.name.lower()}")(stream.next_message(now))
        outstanding = any(stream.outstanding() for pair in self.streams.values() for stream in pair)
        if self._finish_at is None and not outstanding:
            self._finish_at = now + _GRACE_PERIOD

    def finished(self, now: float) -> bool:
        return bool(self.failure) or (self._finish_at is not None and now >= self._finish_at)

    def faults(self) -> list[str]:
        if self.failure:
            return [f"{self.transport}: {self.failure}"]
        return [
            f"{self.transport}, {mode.name.lower()}, {direction}: {fault}"
            for mode, pair in self.streams.items()
            for direction, stream in zip(DIRECTIONS, pair, strict=True)
            for fault in stream.faults()
        ]


def run(
    link: tw.Link, seconds: float, show: Callable[[list[Conversation]], None]
) -> list[Conversation]:
    """Send for `seconds` over `link`. Blocks for up to 8 s more, calling `show` as it goes."""
    config = tw.Config(simulate=link, connect_timeout=_CONNECT_TIMEOUT)
    with contextlib.ExitStack() as cleanup:
        server = tw.listen("127.0.0.1:0")
        cleanup.callback(server.close, linger=0.1)
        conversations = {}
        for transport in ("rudp", "quic"):
            client = tw.connect(server.invite(), transport=transport, config=config, wait=False)
            cleanup.callback(client.close, linger=0.1)
            conversations[transport] = Conversation(transport, client, round(seconds * RATE))
        everyone = list(conversations.values())

        now = redraw_at = time.perf_counter()
        deadline = now + seconds + _SPARE_TIME
        while now < deadline and not all(each.finished(now) for each in everyone):
            for event in server.poll(timeout=0.002):
                if isinstance(event, tw.Connected | tw.Received | tw.Disconnected):
                    conversations[event.peer.transport].handle(event, 0, time.perf_counter())
            for each in everyone:
                each.advance(time.perf_counter())
                for event in each.client.poll():
                    each.handle(event, 1, time.perf_counter())
            now = time.perf_counter()
            if now >= redraw_at:
                server.flush()
                show(everyone)
                redraw_at = time.perf_counter() + _REDRAW_INTERVAL
    return everyone
