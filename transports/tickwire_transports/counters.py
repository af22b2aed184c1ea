"""What is counted, for one connection and for a whole endpoint."""

from typing import final


@final
class Counters:
    def __init__(self) -> None:
        self.packets_sent = 0
        self.packets_received = 0
        self.packets_lost = 0
        self.bytes_sent = 0
        self.bytes_received = 0
        self.bytes_resent = 0
        self.bytes_redundant = 0
        self.duplicates = 0
        self.messages_sent = 0
        self.messages_received = 0
        self.dropped_on_send = 0
        self.dropped_on_receive = 0


@final
class Refusals:
    """Datagrams that an endpoint dropped, by cause."""

    def __init__(self) -> None:
        self.malformed = 0
        self.unknown = 0
        self.forged = 0
        self.replayed = 0
        self.busy = 0


@final
class Budget:
    """Bytes of buffer that all of an endpoint's connections share."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0


@final
class PathStats:
    """A snapshot of what a connection has measured. `PeerStats` documents the fields."""

    def __init__(self, rtt: float, jitter: float, loss: float, bandwidth: float) -> None:
        self.rtt = rtt
        self.jitter = jitter
        self.loss = loss
        self.bandwidth = bandwidth
