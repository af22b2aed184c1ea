"""Making QUIC connections, as initiator and as responder."""

from aioquic.quic.connection import QuicConnection

from tickwire_transports.address import Address
from tickwire_transports.credentials import Credentials
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.packet_kinds import QUIC
from tickwire_transports.quic import tls
from tickwire_transports.quic.carrier import PLACEHOLDER_ADDRESS, QuicCarrier
from tickwire_transports.quic.initials import InitialGate
from tickwire_transports.quic.logs import with_safe_log
from tickwire_transports.router import Router
from tickwire_transports.settings import Settings


def dial(
    router: Router, settings: Settings, address: Address, pins: frozenset[str] | None, now: float
) -> PacketConnection:
    """Begin to connect. The connection becomes readable once it is `secured`, or has ended."""
    connection = PacketConnection(router, settings, "quic", address, True, now)
    configuration = tls.configuration(settings.packet_budget)
    carrier = QuicCarrier(
        connection, lambda: with_safe_log(QuicConnection(configuration=configuration)), pins
    )
    carrier.quic.connect(PLACEHOLDER_ADDRESS, now)
    return connection


class Responder:
    """Makes a connection of each Initial packet that the gate admits."""

    def __init__(self, router: Router, settings: Settings, credentials: Credentials) -> None:
        self._router = router
        self._settings = settings
        self._credentials = credentials
        self._configuration = tls.server_configuration(settings.packet_budget, credentials.identity)
        self._gate = InitialGate(
            self._configuration.supported_versions,
            router.handshake_limiter,
            router.refused,
            router.send,
        )
        router.handlers[QUIC] = self._handle_datagram

    def stop(self) -> None:
        del self._router.handlers[QUIC]

    def _handle_datagram(self, data: bytes, address: Address, now: float) -> None:
        initial = self._gate.admit(data, address, now, address)
        if initial is None:
            return
        connection = PacketConnection(self._router, self._settings, "quic", address, False, now)
        self._router.handshake_limiter.enter(connection, address[0])
        self._router.route(initial.destination_id, connection)
        carrier = QuicCarrier(
            connection, lambda: initial.accept(self._configuration), credentials=self._credentials
        )
        carrier.handle_datagram(data, address, now, now)
