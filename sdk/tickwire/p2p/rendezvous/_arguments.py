"""Checking `rendezvous=` and `relay_only=`, for every kind of endpoint that takes them."""

from tickwire import _checks as checks
from tickwire._config import Config
from tickwire._engine import wiring
from tickwire._errors import ConfigError
from tickwire._identity.invites import Target, parse_target
from tickwire._runtime.interfaces import Runtime
from tickwire.p2p.wire._datagrams import RELAY_HEADER
from tickwire_transports import SMALLEST_PACKET_BUDGET
from tickwire_transports.net import DatagramSocket, is_loopback

_MIN_PACKET_BUDGET = SMALLEST_PACKET_BUDGET["rudp"] + RELAY_HEADER


def read_rendezvous(invite: object, relay_only: object, config: Config) -> Target | None:
    if checks.flag("relay_only", relay_only) and invite is None:
        raise ConfigError("relay_only needs a relay. Pass rendezvous=, or leave it out.")
    if invite is None:
        return None
    if config.packet_budget < _MIN_PACKET_BUDGET:
        raise ConfigError(f"A relayed game needs a packet_budget of {_MIN_PACKET_BUDGET} or more.")
    try:
        return parse_target(invite, None, pin_advice="")
    except ConfigError as error:
        raise ConfigError(
            f"rendezvous must be the whole invite that `tickwire rendezvous` printed. {error}"
        ) from None


def bind_to_reach(runtime: Runtime, rendezvous: Target) -> DatagramSocket:
    """For a rendezvous on loopback, nothing is opened to the network, and no firewall is woken."""
    if not is_loopback(rendezvous.host):
        return wiring.bind(runtime, "", 0, False)
    return wiring.bind(runtime, "::1" if ":" in rendezvous.host else "127.0.0.1", 0, False)
