"""Sending the probes that `PathMtu` asks for, and telling it of packets that are long overdue."""

from typing import Final

from tickwire_transports.base_connection import BaseConnection
from tickwire_transports.frames import PING
from tickwire_transports.packet.congestion import CongestionController
from tickwire_transports.packet.protection import PACKET_OVERHEAD
from tickwire_transports.packet.timing import RttEstimator
from tickwire_transports.packet.transmitter import Transmitter
from tickwire_transports.packet_kinds import DATA, URGENT
from tickwire_transports.wire import BYTE

_STREAM_STALL: Final = 2.0  # seconds without an ack, after which QUIC's packet size is in doubt


def probe_path(
    connection: BaseConnection,
    transmitter: Transmitter,
    rtt: RttEstimator,
    congestion: CongestionController,
    now: float,
) -> float:
    """Check the packet size if it is in doubt. Returns when to be called again."""
    mtu = transmitter.mtu
    # If every packet vanishes, no ack comes to show that any is missing.
    in_flight = transmitter.recovery.sent_packets
    if in_flight and now > in_flight[0].sent_at + 2 * rtt.pto(False):
        mtu.suspect(max(sent_packet.size for sent_packet in in_flight))
    if connection.sender.stream_scheduler is not None and not mtu.narrow:
        stall = connection.sender.stall
        if stall.outstanding and now > stall.since + _STREAM_STALL:
            mtu.suspect(mtu.size)
    if not mtu.needs_poll(now):
        return mtu.deadline
    size_before = mtu.size
    for size in mtu.poll_probes(now, rtt.pto(True)):
        mtu.handle_probe_sent(transmitter.sealer.number, size)
        padding = BYTE[PING] * max(1, size - PACKET_OVERHEAD)
        transmitter.send(DATA | URGENT, padding, connection.address, whole=True)
    if mtu.size < size_before:
        congestion.handle_black_hole(now)
        transmitter.ping = True  # its ack shows which packets must be sent again
    return mtu.deadline
