"""A loss-based flow, such as somebody's upload: Reno's window over a bare simulated socket."""

from tools.sweep.scenario import PACKET

from tickwire.testing import Host, Network

_PORT = 9
_TICK = 0.002
_TIMEOUT = 1.0


class RenoFlow:
    """`delays` has the time and the round trip of each packet that got through."""

    def __init__(self, network: Network, sender: Host, receiver: Host) -> None:
        self.delays: list[tuple[float, float]] = []
        self._scheduler = network._runtime.topology.scheduler
        self._sender = sender._runtime.bind("", _PORT, True)
        self._receiver = receiver._runtime.bind("", _PORT, True)
        self._destination = (receiver.ip, _PORT)
        self._window = 10.0
        self._threshold = float("inf")
        self._in_flight: dict[int, float] = {}  # when each number was sent, oldest first
        self._next = 0
        self._recovered_at = 0  # losses below this number belong to the last halving
        self._acked_at = self._scheduler.now
        self._tick()

    def _tick(self) -> None:
        now = self._scheduler.now
        while self._receiver.inbox:
            data, source, _ = self._receiver.inbox.popleft()
            self._receiver.send([data[:8]], [source])
        while self._sender.inbox:
            self._handle_ack(int.from_bytes(self._sender.inbox.popleft()[0], "big"), now)
        if now - self._acked_at > _TIMEOUT + 2 * (self.delays[-1][1] if self.delays else 0):
            self._in_flight.clear()
            self._window, self._acked_at = 2.0, now
        while len(self._in_flight) < self._window:
            self._in_flight[self._next] = now
            self._sender.send([self._next.to_bytes(8, "big").ljust(PACKET)], [self._destination])
            self._next += 1
        self._scheduler.call_at(now + _TICK, self._tick)

    def _handle_ack(self, number: int, now: float) -> None:
        if number not in self._in_flight:
            return
        self._acked_at = now
        self.delays.append((now, now - self._in_flight.pop(number)))
        self._window += 1 if self._window < self._threshold else 1 / self._window
        while self._in_flight and (oldest := next(iter(self._in_flight))) < number - 2:
            del self._in_flight[oldest]
            if oldest >= self._recovered_at:
                self._recovered_at = self._next
                self._window = self._threshold = max(2.0, self._window / 2)
