"""Making QUIC connections, as initiator and as responder."""

import os

from aioquic.buffer import Buffer  # type: ignore[attr-defined]
from aioquic.quic.configuration import SMALLEST_MAX_DATAGRAM_SIZE
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet import QuicHeader, QuicPacketType, encode_quic_retry, pull_quic_header
from aioquic.quic.retry import QuicRetryTokenHandler

from tickwire_transports.address import Address
from tickwire_transports.credentials import Credentials
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.packet_kinds import QUIC
from tickwire_transports.quic import tls
from tickwire_transports.quic.carrier import PLACEHOLDER_ADDRESS, QuicCarrier
from tickwire_transports.quic.version_negotiation import version_negotiation
from tickwire_transports.router import QUIC_ID_SIZE, Router
from tickwire_transports.settings import Settings

_HANDSHAKE_COST = 6.0  # a handshake, in RUDP handshakes
_MAX_PENDING = 256  # anyone can make aioquic hold nearly 2 MiB for each


def dial(
    router: Router, settings: Settings, address: Address, pins: frozenset[str] | None, now: float
) -> PacketConnection:
    """Begin to connect. The connection becomes readable once it is `secured`, or has ended."""
    connection = PacketConnection(router, settings, "quic", address, True, now)
    configuration = tls.configuration(settings.packet_budget)
    carrier = QuicCarrier(connection, lambda: QuicConnection(configuration=configuration), pins)
    carrier.quic.connect(PLACEHOLDER_ADDRESS, now)
    return connection


class Responder:
    """Accepts Initial packets. Under load it first validates the address with a Retry.

    Nothing is computed or kept for an initiator until it returns the token (RFC 9000 section
    8.1.2).
    """

    def __init__(self, router: Router, settings: Settings, credentials: Credentials) -> None:
        self._router = router
        self._settings = settings
        self._credentials = credentials
        self._configuration = tls.server_configuration(settings.packet_budget, credentials.identity)
        self._tokens = QuicRetryTokenHandler()
        router.handlers[QUIC] = self._handle_datagram

    def stop(self) -> None:
        del self._router.handlers[QUIC]

    def _handle_datagram(self, data: bytes, address: Address, now: float) -> None:
        router = self._router
        if answer := version_negotiation(data, self._configuration.supported_versions):
            router.refused.unknown += 1
            router.send(answer, address)
            return
        try:
            header = pull_quic_header(Buffer(data=data), host_cid_length=QUIC_ID_SIZE)
        except ValueError:
            router.refused.malformed += 1
            return
        if (
            header.packet_type != QuicPacketType.INITIAL
            or header.version not in self._configuration.supported_versions
            or len(header.destination_cid) < QUIC_ID_SIZE
            or len(data) < SMALLEST_MAX_DATAGRAM_SIZE
        ):
            router.refused.unknown += 1
            return
        original_id = header.destination_cid
        if header.token:
            try:
                original_id = self._tokens.validate_token(
                    address=address, destination_cid=original_id, token=header.token, now=now
                )
            except ValueError:
                router.refused.forged += 1
                return
        elif router.handshake_limiter.under_load(now):
            self._send_retry(header, address, now)
            return
        if router.handshake_limiter.admits(address[0], _HANDSHAKE_COST, now, _MAX_PENDING):
            self._accept(header, original_id, address, now).handle_datagram(data, address, now)
        else:
            router.refused.busy += 1

    def _send_retry(self, header: QuicHeader, address: Address, now: float) -> None:
        assert header.version is not None
        source_id = os.urandom(QUIC_ID_SIZE)
        token = self._tokens.create_token(
            address=address,
            original_destination_connection_id=header.destination_cid,
            retry_source_connection_id=source_id,
            now=now,
        )
        retry = encode_quic_retry(
            version=header.version,
            source_cid=source_id,
            destination_cid=header.source_cid,
            original_destination_cid=header.destination_cid,
            retry_token=token,
        )
        self._router.send(retry, address)

    def _accept(
        self, header: QuicHeader, original_id: bytes, address: Address, now: float
    ) -> QuicCarrier:
        connection = PacketConnection(self._router, self._settings, "quic", address, False, now)
        self._router.handshake_limiter.enter(connection, address[0])
        self._router.route(header.destination_cid, connection)
        return QuicCarrier(
            connection,
            lambda: QuicConnection(
                configuration=self._configuration,
                original_destination_connection_id=original_id,
                retry_source_connection_id=header.destination_cid if header.token else None,
            ),
            credentials=self._credentials,
        )
