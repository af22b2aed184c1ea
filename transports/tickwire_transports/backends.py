"""The transports by name. A new one is added here, and the SDK does not change."""

from collections.abc import Callable, Collection, Container
from typing import Protocol

from tickwire_transports.connection import Connection
from tickwire_transports.credentials import Credentials
from tickwire_transports.packet.stateless import Strays, heed_resets
from tickwire_transports.router import Router
from tickwire_transports.rudp import initiator, responder
from tickwire_transports.settings import Settings
from tickwire_transports.wire import Address

SMALLEST_PACKET_BUDGET = {"rudp": 256, "quic": 1200}

Dial = Callable[[Router, Settings, Address, frozenset[str] | None, float], Connection]


class Answerer(Protocol):
    def stop(self) -> None:
        """Take no more callers."""


def dialler(transport: str, router: Router) -> Dial:
    Strays(router, None)
    heed_resets(router)
    if transport == "rudp":
        return initiator.dial
    from tickwire_transports.quic import endpoints  # aioquic is slow to import

    return endpoints.dial


def answer(
    transports: Collection[str], router: Router, settings: Settings, credentials: Credentials
) -> list[Answerer]:
    answerers: list[Answerer] = []
    pending: Container[bytes] = ()
    if "rudp" in transports:
        pending = rudp = responder.Answerer(router, settings, credentials)
        answerers.append(rudp)
    if "quic" in transports:
        from tickwire_transports.quic import endpoints

        answerers.append(endpoints.Answerer(router, settings, credentials))
    Strays(router, credentials, pending)
    return answerers
