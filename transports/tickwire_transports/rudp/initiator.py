"""The initiator's side of the RUDP handshake."""

import os

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from tickwire_transports.address import Address
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.credentials import PROOF_SIZE, Credentials, check_proof
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.packet_kinds import COOKIE, FINISH, REFUSE, RESPONSE
from tickwire_transports.pins import is_trusted
from tickwire_transports.reasons import Reason
from tickwire_transports.router import RUDP_ID_SIZE, Router
from tickwire_transports.rudp.init_packet import COOKIE_SIZE, VERSION, prologue, write_init
from tickwire_transports.rudp.noise import Handshake
from tickwire_transports.settings import Settings
from tickwire_transports.wire import BYTE, NEVER, Malformed, Reader

FIRST_RESEND_WAIT = 0.2
_MAX_RESEND_WAIT = 0.5
_MAX_IMMEDIATE_COOKIES = 3  # a COOKIE can be forged, so only this many cause an immediate resend


def dial(
    router: Router,
    settings: Settings,
    address: Address,
    pins: frozenset[str] | None,
    now: float,
    credentials: Credentials | None = None,
) -> PacketConnection:
    """Begin to connect. The connection becomes readable once it is `secured`, or has ended.

    `pins` are the fingerprints to accept, or None for any. Without `credentials`, this end is
    anonymous.
    """
    connection = PacketConnection(router, settings, "rudp", address, True, now)
    connection.handshaker = _Initiator(connection, pins, credentials)
    connection.mark_sendable()
    return connection


class _Initiator:
    """Repeats INIT until RESPONSE comes, and then FINISH until a protected packet does."""

    def __init__(
        self,
        connection: PacketConnection,
        pins: frozenset[str] | None,
        credentials: Credentials | None,
    ) -> None:
        self._connection = connection
        self._pins = pins
        self._proof = credentials.proof if credentials else b""
        self._id = os.urandom(RUDP_ID_SIZE)
        while not connection.router.route(self._id, connection):
            self._id = os.urandom(RUDP_ID_SIZE)
        static = credentials.static if credentials else X25519PrivateKey.generate()
        self._noise = Handshake(prologue(BYTE[VERSION], self._id), static)
        self._first = self._noise.write_first()
        self._cookies = 0
        self._start_sending(write_init(self._id, b"", self._first))

    def _start_sending(self, packet: bytes) -> None:
        self._packet = packet
        self._sends = 0
        self._sent_at = self._send_at = 0.0
        self._connection.mark_sendable()

    def transmit(self, now: float) -> float:
        connection = self._connection
        if connection.keys_confirmed:
            connection.handshaker = None
            return NEVER
        if now >= self._send_at:
            connection.router.send(self._packet, connection.address)
            self._sent_at = now
            wait = min(FIRST_RESEND_WAIT * 1.25**self._sends, _MAX_RESEND_WAIT)
            # Only INIT is rationed, and a first resend that came early would spoil the RTT sample.
            if not connection.secured and (self._sends or self._cookies):
                wait = connection.router.jitter(wait)
            self._send_at = now + wait
            self._sends = min(self._sends + 1, 16)
        return self._send_at

    def handle_datagram(self, data: bytes, address: Address, arrived: float, now: float) -> None:
        connection = self._connection
        reader = Reader(data, 1 + RUDP_ID_SIZE)
        try:
            if connection.secured:
                connection.router.refused.replayed += 1
            elif data[0] == RESPONSE and reader.byte() == VERSION:
                self._handle_response(reader.rest(), now)
            elif data[0] == COOKIE:
                self._packet = write_init(self._id, reader.take(COOKIE_SIZE), self._first)
                self._cookies += 1
                if self._cookies <= _MAX_IMMEDIATE_COOKIES:
                    self._start_sending(self._packet)
            elif data[0] == REFUSE:
                connection.refusal_hint = CloseReason(Reason.VERSION_MISMATCH)
            else:
                connection.router.refused.malformed += 1
        except Malformed:
            connection.router.refused.forged += 1

    def _handle_response(self, message: bytes, now: float) -> None:
        connection = self._connection
        payload = Reader(self._noise.read_second(message))
        try:
            remote_id = payload.take(RUDP_ID_SIZE)
            fingerprint = check_proof(payload.take(PROOF_SIZE), self._noise.remote_static)
        except Malformed:
            fingerprint = ""
        if not is_trusted(fingerprint, self._pins):
            connection.abort(CloseReason(Reason.UNTRUSTED), now)
            return
        if self._sends == 1 and not self._cookies:
            connection.rtt.sample(now - self._sent_at, 0.0)
        third = self._noise.write_third(BYTE[len(self._proof)] + self._proof)
        self._start_sending(BYTE[FINISH] + remote_id + third)
        connection.install_keys(self._id, remote_id, *self._noise.split())
        connection.fingerprint = fingerprint
        connection.binding = self._noise.handshake_hash()
        connection.secured = True
        connection.mark_readable()
