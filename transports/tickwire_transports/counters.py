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
    """Bytes of buffer that all of an endpoint's connections share.

    Three quarters of it go to whoever asks first. Beyond that, a connection may hold only an even
    share of what is free, so a few cannot take it all (a switch's "dynamic threshold").
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.unshared = limit - limit // 4  # up to here, nobody is held to a share
        self.used = 0
        self.sharers = 0  # the open connections, and one more where newcomers may come
        self.ref_counts: dict[int, int] = {}  # of large outgoing payloads, by their `id`

    def admits(self, held: int, cost: int) -> bool:
        """Whether a connection that has `held` bytes may have `cost` more."""
        free = self.limit - self.used
        if cost > free:
            return False
        if self.used + cost <= self.unshared or (held + cost) * self.sharers <= free + held:
            return True
        return self.used <= self.limit // 4  # one message that needs most of the buffer


@final
class PathStats:
    """A snapshot of what a connection has measured. `PeerStats` documents the fields."""

    def __init__(
        self, rtt: float, jitter: float, loss: float, bandwidth: float, packet_size: int
    ) -> None:
        self.rtt = rtt
        self.jitter = jitter
        self.loss = loss
        self.bandwidth = bandwidth
        self.packet_size = packet_size


@final
class Health:
    """A snapshot of a connection's last few seconds, for a report.

    Attributes:
        best_rtt: The least round trip on its present path.
        loss_out: The share of this end's recent packets that was lost.
        loss_in: The same for the other end's.
        silent: Nothing has been heard for `Settings.interrupt_after`.
        troubles: A sentence for each cause of lag that it has now.
    """

    def __init__(
        self,
        best_rtt: float,
        loss_out: float,
        loss_in: float,
        send_rate: float,
        receive_rate: float,
        silent: bool,
        troubles: list[str],
    ) -> None:
        self.best_rtt = best_rtt
        self.loss_out = loss_out
        self.loss_in = loss_in
        self.send_rate = send_rate
        self.receive_rate = receive_rate
        self.silent = silent
        self.troubles = troubles
