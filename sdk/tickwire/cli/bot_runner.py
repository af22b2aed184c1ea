"""Many clients on one thread.

A bot is polled when its socket is readable, so that round trips do not include the wait for its
next tick. Ticks are spread evenly over the period, as real players' are. A missed tick is skipped
and counted, so the report shows the real load.
"""

import heapq
import selectors
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import tickwire as tw
from tickwire.cli import usercode
from tickwire.cli.figures import Samples
from tickwire_transports.net import select_precisely

Play = Callable[[tw.Client, list[tw.Event]], object]

TOTALS = ("messages_sent", "messages_received", "bytes_sent", "bytes_received")

_SAMPLE_INTERVAL = 0.25
_LINGER = 2.0
_MAX_EVENTS = 4096  # for one tick; the rest wait in the bot's own bounded buffers


class BotError(tw.Error):
    """The user's code raised."""


@dataclass
class BotStats:
    """The totals of all bots so far."""

    connected: int = 0
    playing: int = 0
    relayed: int = 0  # those whose latest route is the rendezvous's relay
    ticks: int = 0
    ticks_missed: int = 0
    queue_full: int = 0
    totals: Counter[str] = field(default_factory=Counter)
    failures: Counter[tw.Reason] = field(default_factory=Counter)
    details: dict[tw.Reason, str] = field(
        default_factory=dict
    )  # the first detail seen for each reason
    connect: Samples = field(default_factory=Samples)
    rtt: Samples = field(default_factory=Samples)
    measured: Samples = field(default_factory=Samples)


@dataclass
class _Bot:
    client: tw.Client
    descriptors: list[int]
    events: list[tw.Event] = field(default_factory=list)
    counted: dict[str, int] = field(default_factory=dict)
    peer: tw.Peer | None = None
    sample_at: float = 0.0
    watched: bool = False
    finished: bool = False


class BotRunner:
    def __init__(
        self, connect: Callable[[int], tw.Client], play: Play, count: int, rate: float, ramp: float
    ) -> None:
        """`connect(number)` begins to connect a client. The `count` of them start within `ramp`."""
        self.stats = BotStats()
        self._connect = connect
        self._play = play
        self._period = 1 / rate
        self._bots: dict[int, _Bot] = {}
        self._selector = selectors.DefaultSelector()
        now = time.perf_counter()
        self._due = [
            (now + (ramp * n / count // self._period + n / count) * self._period, n)
            for n in range(count)
        ]

    @property
    def finished(self) -> bool:
        return not self._due

    def run(self, seconds: float) -> None:
        """Play for about that long. Raises `BotError`."""
        end = time.perf_counter() + seconds
        while self._due and (now := time.perf_counter()) < end:
            due, number = self._due[0]
            self._read(min(due, end) - now)
            if due > now:
                continue
            heapq.heappop(self._due)
            bot = self._bots.get(number) or self._start(number)
            self._tick(bot, now)
            if not bot.finished:
                missed = int((now - due) / self._period)
                self.stats.ticks_missed += missed if bot.peer else 0
                heapq.heappush(self._due, (due + (missed + 1) * self._period, number))

    def close(self) -> None:
        """Close all the bots concurrently. Blocks for about 2 s at most."""
        bots = list(self._bots.values())
        for bot in bots:
            self._count(bot)
            bot.client.close(linger=_LINGER, wait=False)
        end = time.perf_counter() + _LINGER
        while bots and time.perf_counter() < end:
            for bot in bots:
                bot.client.poll()
            bots = [bot for bot in bots if not bot.client._core.released]
            time.sleep(0.005)
        for bot in bots:
            bot.client.close(linger=0)
        self._selector.close()

    def _start(self, number: int) -> _Bot:
        client = self._connect(number)
        bot = self._bots[number] = _Bot(client, client._core.descriptors())
        return bot

    def _read(self, timeout: float) -> None:
        if not self._selector.get_map():  # Windows cannot select on nothing
            time.sleep(max(0.0, timeout))
            return
        for key, _ in select_precisely(self._selector.select, timeout):
            self._poll(key.data)

    def _poll(self, bot: _Bot) -> None:
        stats = self.stats
        for event in bot.client.poll():
            bot.events.append(event)
            match event:
                case tw.Connected(peer):
                    bot.peer = peer
                    stats.connected += 1
                    stats.playing += 1
                    stats.relayed += peer.route == "relay"
                    stats.connect.add(bot.client.time())
                    bot.sample_at = time.perf_counter() + _SAMPLE_INTERVAL
                case tw.RouteChanged(_, route):
                    stats.relayed += 1 if route == "relay" else -1
                case tw.ConnectFailed(reason, detail) | tw.Disconnected(_, reason, detail):
                    bot.finished = True
                    stats.playing -= bot.peer is not None
                    if reason is not tw.Reason.CLOSED:
                        stats.failures[reason] += 1
                        stats.details.setdefault(reason, detail)
        watch = not bot.finished and not bot.client._core.released and len(bot.events) < _MAX_EVENTS
        for descriptor in bot.descriptors:
            if watch and not bot.watched:
                self._selector.register(descriptor, selectors.EVENT_READ, bot)
            elif bot.watched and not watch:
                self._selector.unregister(descriptor)
        bot.watched = watch

    def _tick(self, bot: _Bot, now: float) -> None:
        if bot.client.connected:
            events, bot.events = bot.events, []
            self.stats.ticks += 1
            try:
                result = self._play(bot.client, events)
            except tw.QueueFull:
                self.stats.queue_full += 1
            except Exception as error:
                raise BotError(f"A bot raised {usercode.describe(error)}") from None
            else:
                if isinstance(result, float) and 0 <= result < 1e9:
                    self.stats.measured.add(result)
        self._poll(bot)
        if bot.peer is not None and bot.client.connected and now >= bot.sample_at:
            bot.sample_at = now + _SAMPLE_INTERVAL
            self.stats.rtt.add(bot.peer.stats.rtt)
            self._count(bot)

    def _count(self, bot: _Bot) -> None:
        if bot.peer is not None:
            peer_stats = bot.peer.stats
            for name in (*TOTALS, "packets_sent", "packets_lost"):
                total = getattr(peer_stats, name)
                self.stats.totals[name] += total - bot.counted.get(name, 0)
                bot.counted[name] = total
