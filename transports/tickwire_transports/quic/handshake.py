"""What follows QUIC's TLS handshake: checking the pin, and keying the packet layer.

The initiator makes a random secret and sends it at the start of its control stream. Both ends
derive the packet layer's connection ids and keys from it.
"""

import os
from typing import Final, final

from aioquic.buffer import Buffer  # type: ignore[attr-defined]
from aioquic.quic.events import HandshakeCompleted
from aioquic.quic.packet import pull_quic_header

from tickwire_transports.close_reason import CloseReason
from tickwire_transports.credentials import Credentials
from tickwire_transports.keys import derive
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.packet.stateless import solicit_reset
from tickwire_transports.pins import is_trusted
from tickwire_transports.quic import tls
from tickwire_transports.quic.streams import SECRET_SIZE, SendStreams
from tickwire_transports.reasons import Reason
from tickwire_transports.router import QUIC_ID_SIZE, RUDP_ID_SIZE
from tickwire_transports.wire import Malformed

# These go into key derivations, so their spelling is part of the protocol.
_INITIATOR_LABEL: Final = b"caller"
_RESPONDER_LABEL: Final = b"answerer"

_RESENDS_BEFORE_DOUBT: Final = 3


def _has_token(datagram: bytes) -> bool:
    """Whether it is an Initial that answers a Retry, which only a busy QUIC server sends."""
    return len(pull_quic_header(Buffer(data=datagram), host_cid_length=QUIC_ID_SIZE).token) > 0


@final
class QuicHandshake:
    """An initiator has `pins`, or None to accept any server. A responder has `credentials`."""

    def __init__(
        self,
        connection: PacketConnection,
        send_streams: SendStreams,
        pins: frozenset[str] | None,
        credentials: Credentials | None,
    ) -> None:
        self.has_secret = False
        self.flight: list[bytes] = []  # the initiator's latest datagrams, until it is secured
        self._resends = 0
        self._connection = connection
        self._send_streams = send_streams
        self._pins = pins
        self._credentials = credentials

    def resend(self) -> None:
        connection = self._connection
        for data in self.flight:
            connection.router.send(data, connection.address)
        self._resends += 1
        if (
            self._resends >= _RESENDS_BEFORE_DOUBT
            and self.flight
            and not _has_token(self.flight[0])
        ):
            solicit_reset(connection)

    def handle_completed(self, event: HandshakeCompleted, now: float) -> None:
        connection = self._connection
        if connection.is_initiator:
            fingerprint = tls.fingerprint(event.peer_certificates)
            if not is_trusted(fingerprint, self._pins):
                connection.abort(CloseReason(Reason.UNTRUSTED), now)
                return
            connection.fingerprint = fingerprint
            connection.awaits_first_packet = True  # the responder does not have the secret yet
            self._send_streams.secret = os.urandom(SECRET_SIZE)
            self.install_keys(self._send_streams.secret)
            connection.mark_readable()
        connection.secured = True
        self.flight = []

    def install_keys(self, secret: bytes) -> None:
        self.has_secret = True
        connection = self._connection
        local, remote = _INITIATOR_LABEL, _RESPONDER_LABEL
        if not connection.is_initiator:
            local, remote = remote, local
        local_id = derive(secret, local + b" id")[:RUDP_ID_SIZE]
        if not connection.router.route(local_id, connection):
            raise Malformed("a connection id that is in use")
        remote_id = derive(secret, remote + b" id")[:RUDP_ID_SIZE]
        connection.install_keys(local_id, remote_id, derive(secret, local), derive(secret, remote))
        server = connection.fingerprint
        if self._credentials is not None:
            connection.reset_token = self._credentials.reset_token(local_id)
            server = self._credentials.fingerprint
        # A false server could pass the secret on to the real one, so the binding names the server.
        connection.binding = derive(secret, b"binding " + server.encode())
