"""Measuring a path with pings, on a connection that is secured and never greets.

Until its `connect_timeout`, the other end still acknowledges packets. The acks give the round trip
and the loss on the way there. Gaps in its packet numbers give the loss on the way back.
"""

from tickwire_transports.connection import Connection
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.wire import NEVER


class PathProbe:
    def __init__(self, connection: Connection, now: float) -> None:
        assert isinstance(connection, PacketConnection) and connection.transmitter is not None
        self._connection = connection
        self._transmitter = connection.transmitter
        self._smoothed_rtt = connection.rtt.smoothed
        connection.liveness.received_at = now
        if connection.carrier is not None:
            connection.carrier.share_keys()

    def ping(self) -> None:
        self._transmitter.ping = True
        self._connection.mark_sendable()

    def has_answered(self) -> bool:
        """Whether the other end has shown that it has its keys, and so can answer a ping."""
        return self._connection.keys_confirmed

    def poll_rtt(self) -> float | None:
        """The latest round trip, if one has been measured since the last call."""
        rtt = self._connection.rtt
        if rtt.smoothed == self._smoothed_rtt:
            return None
        self._smoothed_rtt = rtt.smoothed
        return rtt.latest

    def is_settled(self) -> bool:
        """Whether every ping has been acknowledged or declared lost."""
        recovery = self._transmitter.recovery
        return not recovery.sent_packets and recovery.deadline() == NEVER

    def return_path(self) -> tuple[int, int]:
        """How many packets the other end has sent, and how many of those did not arrive."""
        return self._transmitter.ack_tracker.count_span()

    def silence(self, now: float) -> float:
        """For how long an answer has been overdue, allowing for the keep-alive interval."""
        return now - self._connection.last_heard() - self._connection.settings.keep_alive
