"""The transports by name. A new one is added here, and the SDK does not change.

aioquic is slow to import, so the QUIC transport is loaded only when it is used.
"""

from collections.abc import Callable, Collection
from typing import Protocol

from tickwire_transports.address import Address
from tickwire_transports.connection import Connection
from tickwire_transports.credentials import Credentials
from tickwire_transports.packet.stateless import StatelessResponder
from tickwire_transports.router import Router
from tickwire_transports.rudp import initiator, responder
from tickwire_transports.settings import Settings

SMALLEST_PACKET_BUDGET = {"rudp": 256, "quic": 1200}


class Responder(Protocol):
    def stop(self) -> None:
        """Answer no more handshakes."""


def preload(transport: str) -> None:
    """Import the transport now, so that doing so does not delay a handshake."""
    if transport == "quic":
        import tickwire_transports.quic.endpoints  # noqa: F401


def dial(
    transport: str,
    router: Router,
    settings: Settings,
    address: Address,
    pins: frozenset[str] | None,
    now: float,
    credentials: Credentials | None,
) -> Connection:
    if transport == "rudp":
        return initiator.dial(router, settings, address, pins, now, credentials)
    from tickwire_transports.quic import endpoints

    return endpoints.dial(router, settings, address, pins, now)


def listen(
    transports: Collection[str],
    router: Router,
    settings: Settings,
    credentials: Credentials,
    stateless: StatelessResponder,
    admits: Callable[[Address], bool] | None,
) -> list[Responder]:
    responders: list[Responder] = []
    if "rudp" in transports:
        stateless.pending = rudp = responder.Responder(router, settings, credentials, admits)
        responders.append(rudp)
    if "quic" in transports:
        from tickwire_transports.quic import endpoints

        responders.append(endpoints.Responder(router, settings, credentials))
    return responders
