"""A simulated home router, in the four classic models of RFC 3489."""

import random
from typing import Generic, TypeVar

from tickwire._errors import ConfigError
from tickwire_transports import NEVER, Address

H = TypeVar("H")

MODELS = ("full-cone", "restricted", "port-restricted", "symmetric")

_MAPPING_TIMEOUT = 30.0
_LAN = "192.168.77."  # the same behind every router, as home networks often are


class _Mapping:
    def __init__(self, inside: Address, port: int) -> None:
        self.inside = inside
        self.port = port
        self.sent_at: dict[object, float] = {}  # by `_filter` of the destination


class Nat(Generic[H]):
    def __init__(self, model: str, ip: str, rng: random.Random) -> None:
        self.ip = ip
        self.hosts: dict[str, H] = {}  # by their private address
        self._model = model
        self._rng = rng
        self._outbound: dict[object, _Mapping] = {}
        self._inbound: dict[int, _Mapping] = {}

    def free_ip(self) -> str:
        if len(self.hosts) >= 250:
            raise ConfigError("A router has room for 250 hosts. Give this one another.")
        return f"{_LAN}{len(self.hosts) + 2}"

    def move(self, ip: str) -> None:
        self.ip = ip
        self._outbound, self._inbound = {}, {}

    def translate(self, source: Address, destination: Address, now: float) -> Address:
        """The public source address of an outgoing datagram. Creates or refreshes its mapping."""
        key = (source, destination) if self._model == "symmetric" else source
        mapping = self._outbound.get(key)
        if mapping is not None and now - max(mapping.sent_at.values()) > _MAPPING_TIMEOUT:
            del self._inbound[mapping.port]
            mapping = None
        if mapping is None:
            while (port := self._rng.randrange(1024, 65536)) in self._inbound:
                pass
            mapping = self._outbound[key] = self._inbound[port] = _Mapping(source, port)
        mapping.sent_at[self._filter(destination)] = now
        return self.ip, mapping.port

    def owner(self, port: int) -> H | None:
        mapping = self._inbound.get(port)
        return None if mapping is None else self.hosts[mapping.inside[0]]

    def admit(self, source: Address, destination: Address, now: float) -> Address | None:
        """The private destination of an incoming datagram, or None if the NAT drops it."""
        mapping = self._inbound.get(destination[1]) if destination[0] == self.ip else None
        if (
            mapping is None
            or now - mapping.sent_at.get(self._filter(source), -NEVER) > _MAPPING_TIMEOUT
        ):
            return None
        return mapping.inside

    def _filter(self, remote: Address) -> object:
        """The part of a remote address that an incoming datagram must match."""
        if self._model == "full-cone":
            return None
        return remote[0] if self._model == "restricted" else remote
