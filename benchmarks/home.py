"""The home workload: a host whose players all share its slow line.

A rival may end with minutes of backlog, so these roles stop by the clock and send no end marker.
"""

import copy
import math
import struct
import time
from dataclasses import dataclass

from .adapters import Endpoint
from .control import Failure, Report
from .workloads import COUNT, WAIT, Script, Side, clock

STAMP = struct.Struct("<Qd")  # a tick's number and the time of sending
BLOCK = 20_000
MAP = 50  # blocks in a map of 1 MB, and the most that a download leaves undelivered
CREDIT = 10  # blocks that each reply confirms
FRAME = 0.005  # between the polls of several clients in one process
# Made on import, because making it at the start would delay the first state.
_DOWNLOAD = Script(BLOCK, MAP)


@dataclass(frozen=True)
class Game:
    """The first `players` clients get state, and the last `downloaders` get a download."""

    players: int = 1
    size: int = 64  # of a state message
    hz: float = 30
    reliable: bool = False
    downloaders: int = 0
    endless: bool = False  # one download that lasts the whole run, and not a map each

    def __post_init__(self) -> None:
        if self.endless and self.downloaders != 1:
            raise ValueError("replies do not say whom they are from, so only one can be endless")

    @property
    def state_bits_per_second(self) -> float:
        return self.players * self.size * 8 * self.hz

    def finished(self, blocks: int) -> bool:
        """Whether `blocks` delivered blocks end the run early."""
        return not self.endless and 0 < self.downloaders * MAP <= blocks

    def server(self, side: Side) -> Report:
        (endpoint,), timing = side.endpoints, side.timing
        players = [
            endpoint.sender(peer, reliable=True) if self.reliable else endpoint.state_sender(peer)
            for peer in endpoint.peers[: self.players]
        ]
        downloaders = endpoint.peers[len(endpoint.peers) - self.downloaders :]
        downloads = [endpoint.sender(peer, reliable=True) for peer in downloaders]
        script, delivered, ticks = copy.copy(_DOWNLOAD), 0, 0
        while (now := clock()) < timing.end and not self.finished(delivered):
            if now >= timing.start + ticks / self.hz:
                for send in players:
                    send([STAMP.pack(ticks, now).ljust(self.size)])
                ticks += 1
            room = MAP + (delivered if self.endless else 0) - script.position
            if room and now >= timing.warm:
                blocks = script.take(room)
                for send in downloads:
                    send(blocks)
            endpoint.flush()
            wait = max(timing.start + ticks / self.hz - clock(), 1e-3)
            delivered += CREDIT * len(endpoint.poll(wait))
        return {}

    def clients(self, side: Side) -> Report:
        """Reports each state message as its time of arrival, from the start, and its age."""
        timing, alone = side.timing, len(side.endpoints) == 1
        clients = [_Client(endpoint, self.reliable) for endpoint in side.endpoints]
        blocks = 0
        while clock() < timing.end and not self.finished(blocks):
            for client in clients:
                client.receive(WAIT if alone else 0)
            blocks = sum(client.script.position for client in clients)
            if not alone:
                time.sleep(FRAME)
        ended = clock()
        states = [(at - timing.start, age) for client in clients for at, age in client.states]
        overdue = []
        if self.reliable:  # what has not arrived is at least this old
            sent = math.ceil((timing.end - timing.start) * self.hz)
            overdue = [
                ended - timing.start - tick / self.hz
                for client in clients
                for tick in range(len(client.states), sent)
            ]
        return {
            "states": states,
            "overdue": overdue,
            "bytes": blocks * BLOCK,
            "seconds": ended - timing.warm,
        }


class _Client:
    def __init__(self, endpoint: Endpoint, reliable: bool) -> None:
        self._endpoint = endpoint
        self._reliable = reliable
        self._reply = endpoint.sender(endpoint.peers[0], reliable=True)
        self.script = copy.copy(_DOWNLOAD)
        self.states: list[tuple[float, float]] = []

    def receive(self, timeout: float) -> None:
        messages = self._endpoint.poll(timeout)
        now = clock()
        for message in messages:
            if len(message) == BLOCK:
                self.script.check([message])
                if self.script.position % CREDIT == 0:
                    self._reply([COUNT.pack(self.script.position)])
                continue
            tick, sent_at = STAMP.unpack_from(message)
            if self._reliable and tick != len(self.states):
                raise Failure(f"message {tick} arrived in place of {len(self.states)}")
            self.states.append((now, now - sent_at))
        self._endpoint.flush()
