"""Figures about a peer, an endpoint and its simulated link."""

from dataclasses import dataclass
from typing import final

from tickwire import _checks as checks
from tickwire._engine.core import Core
from tickwire._link import Link
from tickwire_transports import NEVER, Connection
from tickwire_transports.net import SimulatedSocket


@final
@dataclass(frozen=True, slots=True, kw_only=True)
class PeerStats:
    """A snapshot of one connection. Counts run from its start.

    Attributes:
        rtt: The smoothed round trip, without the time that the other end held the ack.
        jitter: How far round trips stray from `rtt`, on average.
        loss: The share of about the last 1,000 packets sent that was lost.
        bandwidth: The best recent delivery rate, in bytes a second. It shows the path's limit
            only while the game sends enough to reach it.
        packets_sent: Datagrams, acks and keep-alives included.
        packets_received: Authentic datagrams.
        packets_lost: Those sent that needed an ack and never got one. A bare ack needs none,
            so use `loss` for the share.
        bytes_sent: UDP payload.
        bytes_received: UDP payload.
        bytes_resent: Sent again after a loss or a timeout.
        bytes_redundant: Sent again ahead of any loss; see `Config.redundancy`.
        duplicates: Packets that came more than once.
        messages_sent: Accepted by a send.
        messages_received: Returned by `poll`.
        dropped_on_send: Overflowed, expired, replaced, dropped by a stage, or sent too late.
        dropped_on_receive: Superseded, over a rate, dropped by a stage, or short of buffer.
        queued_bytes: Of messages that are unsent, or reliable and unacknowledged.
        packet_size: The largest UDP payload that it sends: `Config.packet_budget`, or less on an
            RUDP path that loses larger ones. It is 0 for a local player.
    """

    rtt: float
    jitter: float
    loss: float
    bandwidth: float
    packets_sent: int
    packets_received: int
    packets_lost: int
    bytes_sent: int
    bytes_received: int
    bytes_resent: int
    bytes_redundant: int
    duplicates: int
    messages_sent: int
    messages_received: int
    dropped_on_send: int
    dropped_on_receive: int
    queued_bytes: int
    packet_size: int = 0


@final
@dataclass(frozen=True, slots=True, kw_only=True)
class EndpointStats:
    """A snapshot of an endpoint's totals, handshakes and strangers included.

    Attributes:
        packets_sent: Datagrams.
        packets_received: Datagrams, refused ones too.
        bytes_sent: UDP payload.
        bytes_received: UDP payload.
        send_errors: Datagrams that the system would not send.
        peers: How many are connected.
        refused: Dropped datagrams by cause: "malformed", "unknown" (for no connection, or dropped
            by aioquic, which gives no cause), "forged", "replayed" and "busy" (too many logins).
    """

    packets_sent: int
    packets_received: int
    bytes_sent: int
    bytes_received: int
    send_errors: int
    peers: int
    refused: dict[str, int]


def peer_stats(connection: Connection) -> PeerStats:
    path = connection.path_stats()
    counters = connection.counters
    return PeerStats(
        rtt=path.rtt,
        jitter=path.jitter,
        loss=path.loss,
        bandwidth=path.bandwidth,
        packets_sent=counters.packets_sent,
        packets_received=counters.packets_received,
        packets_lost=counters.packets_lost,
        bytes_sent=counters.bytes_sent,
        bytes_received=counters.bytes_received,
        bytes_resent=counters.bytes_resent,
        bytes_redundant=counters.bytes_redundant,
        duplicates=counters.duplicates,
        messages_sent=counters.messages_sent,
        messages_received=counters.messages_received,
        dropped_on_send=counters.dropped_on_send,
        dropped_on_receive=counters.dropped_on_receive,
        queued_bytes=connection.queued_bytes(),
        packet_size=path.packet_size,
    )


def endpoint_stats(core: Core) -> EndpointStats:
    totals, refused = core.endpoint.totals, core.endpoint.refused
    return EndpointStats(
        packets_sent=totals.packets_sent,
        packets_received=totals.packets_received,
        bytes_sent=totals.bytes_sent,
        bytes_received=totals.bytes_received,
        send_errors=0 if core.socket is None else core.socket.send_errors,
        peers=len(core.connected),
        refused={
            "malformed": refused.malformed,
            "unknown": refused.unknown,
            "forged": refused.forged,
            "replayed": refused.replayed,
            "busy": refused.busy,
        },
    )


@final
class Simulator:
    """A live view of the bad link that `Config(simulate=...)` put around an endpoint."""

    __slots__ = ("_socket",)

    def __init__(self, socket: SimulatedSocket) -> None:
        self._socket = socket

    @property
    def link(self) -> Link:
        """The conditions. Setting them affects the datagrams that come afterwards."""
        assert isinstance(self._socket.link, Link)
        return self._socket.link

    @link.setter
    def link(self, link: Link) -> None:
        self._socket.link = checks.instance("simulator.link", link, Link)

    @property
    def packets(self) -> int:
        """How many datagrams have entered the link, in both directions."""
        return self._socket.packets

    @property
    def dropped(self) -> int:
        """How many of them it has lost."""
        return self._socket.dropped

    @property
    def waiting(self) -> int:
        """How many it is delaying now."""
        return len(self._socket.outgoing) + len(self._socket.incoming)

    @property
    def next_release(self) -> float | None:
        """When the first of those is due, on the endpoint's clock."""
        release = self._socket.next_release()
        return None if release == NEVER else release
