"""The transports by name. A new one is added here, and the SDK does not change."""

from collections.abc import Callable, Collection, Container
from typing import Protocol

from tickwire_transports.connection import Connection
from tickwire_transports.credentials import Credentials
from tickwire_transports.packet.stateless import StatelessResponder, accept_stateless_resets
from tickwire_transports.router import Router
from tickwire_transports.rudp import initiator, responder
from tickwire_transports.settings import Settings
from tickwire_transports.wire import Address

SMALLEST_PACKET_BUDGET = {"rudp": 256, "quic": 1200}

Dial = Callable[[Router, Settings, Address, frozenset[str] | None, float], Connection]


class Responder(Protocol):
    def stop(self) -> None:
        """Take no more callers."""


def dialler(transport: str, router: Router) -> Dial:
    StatelessResponder(router, None)
    accept_stateless_resets(router)
    if transport == "rudp":
        return initiator.dial
    from tickwire_transports.quic import endpoints  # aioquic is slow to import

    return endpoints.dial


def answer(
    transports: Collection[str], router: Router, settings: Settings, credentials: Credentials
) -> list[Responder]:
    responders: list[Responder] = []
    pending: Container[bytes] = ()
    if "rudp" in transports:
        pending = rudp = responder.Responder(router, settings, credentials)
        responders.append(rudp)
    if "quic" in transports:
        from tickwire_transports.quic import endpoints

        responders.append(endpoints.Responder(router, settings, credentials))
    StatelessResponder(router, credentials, pending)
    return responders
