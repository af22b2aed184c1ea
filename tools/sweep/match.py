"""Plays a scenario on a simulated network, through the public API, and measures it."""

import struct
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field

from tools.sweep.rival import RenoFlow
from tools.sweep.scenario import PACKET, WIRE_OVERHEAD, Scenario

import tickwire as tw
from tickwire.testing import Host, Network

SCHEMA = tw.Schema("sweep", channels=[tw.Channel("bulk", tw.Delivery.RELIABLE)])

_STAMP = struct.Struct("d")
_TICK_RATE = 30
_BLOCK = 8 << 10
_BULK_AHEAD = 1.5  # seconds of the line that are kept queued for the downloads


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(share * len(values)))] if values else 0.0


@dataclass
class Outcome:
    """Of the measured time. Ages are above what an empty line would give."""

    seconds: float = 0.0
    state_ages: list[float] = field(default_factory=list)
    reliable_ages: list[float] = field(default_factory=list)
    state_sent: int = 0
    state_bytes: Counter[int] = field(default_factory=Counter)  # that arrived, by player
    reliable_bytes: int = 0
    bulk_bytes: Counter[int] = field(default_factory=Counter)
    wire_bytes: int = 0
    dropped: int = 0  # by the host, unsent
    rival_bytes: int = 0
    rival_queue: list[float] = field(default_factory=list)
    incidents: list[tw.Event] = field(default_factory=list)  # outages and disconnections

    @property
    def goodput(self) -> float:
        useful = self.state_bytes.total() + self.reliable_bytes + self.bulk_bytes.total()
        return useful / self.seconds


def play(scenario: Scenario) -> Outcome:
    with ExitStack() as cleanup:
        return _Match(scenario, cleanup).play()


class _Match:
    def __init__(self, scenario: Scenario, cleanup: ExitStack) -> None:
        self._scenario = scenario
        self._cleanup = cleanup
        self._outcome = Outcome()
        self._network = Network(seed=scenario.seed)
        line = scenario.line
        self._host = self._network.host(uplink=line.uplink(), downlink=line.downlink())
        self._server = tw.listen(":7777", SCHEMA, config=scenario.config, network=self._host)
        cleanup.callback(self._server.close, linger=0)
        self._clients = [self._join() for _ in range(scenario.players + scenario.downloaders)]
        self._network.run_until(
            lambda: len(self._server.peers) == len(self._clients), step=self._server.poll
        )
        peers = self._server.peers
        self._players = peers[: scenario.players]
        self._downloads = peers[0 if scenario.shared_download else scenario.players :]
        self._queued: Counter[int] = Counter()
        self._downloaded = 0
        self._state_owed = 0.0
        self._states = 0
        self._start = self._network.time()

    def _join(self) -> tw.Client:
        scenario = self._scenario
        client = tw.connect(
            self._server.invite(),
            SCHEMA,
            transport=scenario.transport,
            config=scenario.config and tw.Config(redundancy=scenario.config.redundancy),
            network=self._network.host(),
        )
        self._cleanup.callback(client.close, linger=0)
        return client

    def play(self) -> Outcome:
        scenario, outcome = self._scenario, self._outcome
        rival = self._start_rival(self._host) if scenario.rival else None
        ticks = 0
        before: tuple[int, int] | None = None
        changed = scenario.later is None
        while (now := self._elapsed()) < scenario.seconds and not self._downloads_done():
            if not changed and scenario.later is not None and now >= scenario.seconds / 3:
                changed = True
                self._host.uplink = scenario.later.uplink()
                self._host.downlink = scenario.later.downlink()
            if before is None and now >= scenario.measured_from:
                before = self._sent_and_dropped()
            if ticks <= now * _TICK_RATE + 1e-6:
                ticks += 1
                self._send_tick(now)
            self._feed_downloads(now)
            for event in self._server.poll():
                self._note_incident(event)
            self._network.advance(scenario.frame)
            self._receive(self._elapsed())
        assert before is not None, "the scenario ended before its measured time"
        sent, dropped = self._sent_and_dropped()
        outcome.seconds = self._elapsed() - scenario.measured_from
        outcome.wire_bytes, outcome.dropped = sent - before[0], dropped - before[1]
        if rival is not None:
            since = self._start + scenario.measured_from
            trips = [trip for when, trip in rival.delays if when >= since]
            outcome.rival_bytes = len(trips) * PACKET
            outcome.rival_queue = [trip - scenario.measured_line.rtt for trip in trips]
        return outcome

    def _start_rival(self, host: Host) -> RenoFlow:
        return RenoFlow(self._network, host, self._network.host())

    def _elapsed(self) -> float:
        return self._network.time() - self._start

    def _sent_and_dropped(self) -> tuple[int, int]:
        dropped = sum(peer.stats.dropped_on_send for peer in self._players)
        return self._server.stats.bytes_sent, dropped

    def _downloads_done(self) -> bool:
        size = self._scenario.download_size
        return size is not None and self._downloaded >= size * len(self._downloads)

    def _send_tick(self, now: float) -> None:
        scenario = self._scenario
        stamp = _STAMP.pack(now)
        per_tick = _TICK_RATE * max(1, scenario.players)
        self._state_owed += scenario.state / per_tick / scenario.state_size
        while self._state_owed >= 1:
            self._state_owed -= 1
            self._states += 1
            key = self._states % scenario.keys if scenario.keys else None
            for peer in self._players:
                peer.send_unreliable_sequenced(stamp.ljust(scenario.state_size), key)
                self._outcome.state_sent += now >= scenario.measured_from
        if scenario.reliable:
            size = int(scenario.reliable / per_tick) - WIRE_OVERHEAD
            for peer in self._players:
                peer.send_reliable(stamp.ljust(size))

    def _feed_downloads(self, now: float) -> None:
        scenario = self._scenario
        fastest = max(scenario.line.rate, scenario.measured_line.rate)
        ahead = min(1000, 3 + int(_BULK_AHEAD * fastest / _BLOCK))
        for place, peer in enumerate(self._downloads):
            if now < place * scenario.stagger or not peer.connected:
                continue
            if scenario.download_size is None:
                for _ in range(ahead - peer.queued("bulk")):
                    peer.send(bytes(_BLOCK), channel="bulk")
            elif not self._queued[peer.id]:
                self._queued[peer.id] = peer.send(bytes(scenario.download_size), channel="bulk")

    def _receive(self, now: float) -> None:
        scenario, outcome = self._scenario, self._outcome
        line = scenario.measured_line
        for client in self._clients:
            for event in client.poll():
                if not isinstance(event, tw.Received):
                    self._note_incident(event)
                    continue
                size = len(event.message)
                if event.channel == "bulk":
                    self._downloaded += size
                    outcome.bulk_bytes[client.id] += size * (now >= scenario.measured_from)
                    continue
                (sent_at,) = _STAMP.unpack_from(event.message)
                idle = line.rtt / 2 + (0 if line.bucket else size / line.rate) + scenario.frame / 2
                if sent_at < scenario.measured_from:
                    continue
                if event.channel == "reliable":
                    outcome.reliable_ages.append(now - sent_at - idle)
                    outcome.reliable_bytes += size
                else:
                    outcome.state_ages.append(now - sent_at - idle)
                    outcome.state_bytes[client.id] += size

    def _note_incident(self, event: tw.Event) -> None:
        if isinstance(event, tw.Interrupted | tw.Disconnected):
            self._outcome.incidents.append(event)
