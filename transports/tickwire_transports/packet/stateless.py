"""Answers to packets for unknown connections, and stateless resets (RFC 9000 section 10.3)."""

import hmac
import os
from collections.abc import Container

from tickwire_transports.address import Address
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.credentials import Credentials
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.packet.protection import PACKET_OVERHEAD
from tickwire_transports.packet_kinds import DATA, LAST_DATA, RESET
from tickwire_transports.reasons import Reason, with_cause
from tickwire_transports.router import RUDP_ID_SIZE, Router
from tickwire_transports.wire import BYTE

_ONLY_SMALL_PACKETS = CloseReason(
    Reason.UNREACHABLE,
    with_cause(
        "The server is running, but the game could not connect to it. Try another network, and "
        "report it if it keeps happening.",
        "It does not answer QUIC: either the network drops large packets, or the server does not "
        'offer QUIC. Connect with transport="rudp".',
    ),
)


class StatelessResponder:
    """Answers a DATA packet that belongs to no connection.

    A recently closed connection's close packet is repeated. For any other id, an endpoint with
    `credentials` sends a stateless reset, unless that id's handshake is still `pending`.
    """

    def __init__(self, router: Router) -> None:
        self.credentials: Credentials | None = None
        self.pending: Container[bytes] = ()  # the ids of handshakes that have not finished
        self._router = router
        for kind in range(DATA, LAST_DATA + 1):
            router.handlers[kind] = self._handle_data

    def _handle_data(self, data: bytes, address: Address, now: float) -> None:
        router = self._router
        router.refused.unknown += 1
        connection_id = data[1 : 1 + RUDP_ID_SIZE]
        if len(data) <= PACKET_OVERHEAD or connection_id in self.pending:
            return
        close_packet = router.close_packet(connection_id)
        if close_packet is not None:
            if close_packet.may_answer(len(data), address):
                router.send(close_packet.packet, address)
        elif self.credentials is not None:
            router.send(BYTE[RESET] + self.credentials.reset_token(connection_id), address)


def solicit_reset(connection: PacketConnection) -> None:
    """Find out whether a server that ignores QUIC's large first packets answers a small one."""
    connection.router.send(BYTE[DATA] + os.urandom(PACKET_OVERHEAD), connection.address)


def accept_stateless_resets(router: Router) -> None:
    """End a client's connection when its reset token arrives: the server has restarted.

    Before a QUIC handshake has ended, a reset can only be an answer to `solicit_reset`.
    """

    def handle(data: bytes, address: Address, now: float) -> None:
        for connection in router.connections:
            if not isinstance(connection, PacketConnection) or not connection.is_initiator:
                continue
            if hmac.compare_digest(connection.reset_token, data[1:]):
                connection.abort(CloseReason(Reason.RESET), now, False)
                return
            if connection.carrier and not connection.secured and connection.address == address:
                connection.refusal_hint = connection.refusal_hint or _ONLY_SMALL_PACKETS
                return
        router.refused.forged += 1

    router.handlers[RESET] = handle
