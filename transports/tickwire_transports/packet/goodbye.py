"""Telling the other end why a connection has ended."""

from typing import Final, final

from tickwire_transports.address import Address
from tickwire_transports.close_reason import ClosePacket, CloseReason, write_goodbye
from tickwire_transports.packet.protection import PACKET_OVERHEAD
from tickwire_transports.packet.transmitter import Transmitter
from tickwire_transports.packet_kinds import DATA, FINAL, HAS_ACKS
from tickwire_transports.wire import NEVER

_MIN_SENDS: Final = 8
_MAX_WAIT: Final = 0.15
_FINAL_ACK_ROOM: Final = 40


@final
class Goodbye:
    """Repeats GOODBYE `_MIN_SENDS` times, and after that until the time `until`."""

    def __init__(self, transmitter: Transmitter, close_reason: CloseReason, until: float) -> None:
        self._transmitter = transmitter
        self._close_reason = close_reason
        self._until = until
        self._sends = 0
        self._send_at = 0.0

    def transmit(self, address: Address, now: float, pto: float) -> float:
        """Send it if it is due. Returns the next time, or `NEVER` once it has given up."""
        if now >= self._send_at:
            if self._sends >= _MIN_SENDS and now >= self._until:
                return NEVER
            self._sends += 1
            self._send_at = now + min(pto * (1 + self._sends / 4), _MAX_WAIT)
            transmitter = self._transmitter
            body = _body(transmitter, self._close_reason, transmitter.capacity // 4, now)
            transmitter.send(DATA | HAS_ACKS, body, address)
        return self._send_at


def send_final(
    transmitter: Transmitter, close_reason: CloseReason, address: Address, now: float
) -> None:
    transmitter.send(FINAL, _body(transmitter, close_reason, _FINAL_ACK_ROOM, now), address)


def seal_close_packet(
    transmitter: Transmitter, close_reason: CloseReason, address: Address, now: float
) -> ClosePacket:
    body = _body(transmitter, close_reason, _FINAL_ACK_ROOM, now)
    return ClosePacket(transmitter.sealer.seal(FINAL, body), address)


def _body(transmitter: Transmitter, close_reason: CloseReason, ack_room: int, now: float) -> bytes:
    """The text is cut short only for a path that is known to be narrow, not one yet unprobed."""
    mtu = transmitter.mtu
    capacity = (mtu.size if mtu.narrow else mtu.ceiling) - PACKET_OVERHEAD
    acks = transmitter.ack_tracker.write_block(now, ack_room)
    return acks + write_goodbye(close_reason, capacity - len(acks))
