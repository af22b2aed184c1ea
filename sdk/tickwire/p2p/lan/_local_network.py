"""This machine's own addresses and subnets, learnt from its interfaces and never from outside."""

import logging
from ipaddress import IPv4Network, ip_address

from tickwire._engine.core import Core
from tickwire.p2p.wire._messages import WireAddress
from tickwire_transports import NEVER
from tickwire_transports.net import Interface, is_loopback, why_sends_fail

_CACHE_FOR = 0.5  # asking the system is slow on Windows
_FAILING_FOR = 1.0  # how long a send error counts as an outage

_log = logging.getLogger("tickwire")


class LocalNetwork:
    def __init__(self, core: Core) -> None:
        assert core.socket is not None
        self._core = core
        self._socket = core.socket
        self._interfaces: list[Interface] = []
        self._listed_at = -NEVER
        self._send_errors = 0
        self._failed_at = -NEVER
        self._warned = False

    def _external(self) -> list[Interface]:
        now = self._core.time()
        if now - self._listed_at >= _CACHE_FOR:
            found = self._core.runtime.interfaces()
            self._interfaces = [each for each in found if not is_loopback(each.ip)]
            self._listed_at = now
        return self._interfaces

    def _subnets(self) -> list[IPv4Network]:
        ipv4 = [each for each in self._external() if ":" not in each.ip]
        return list(dict.fromkeys(IPv4Network(each[:2], strict=False) for each in ipv4))

    def addresses(self) -> list[WireAddress]:
        """Where a machine on the same network might reach this endpoint, IPv4 first."""
        bound, port = self._socket.address[:2]
        if is_loopback(bound):
            return []
        ips = [each.ip for each in self._external() if bound == "::" or ":" not in each.ip]
        usable = [ip for ip in ips if "%" not in ip and not ip_address(ip).is_link_local]
        return [(ip, port) for ip in sorted(usable, key=lambda ip: ":" in ip)]

    def is_local(self, ip: str) -> bool:
        """Whether `ip` is on a local subnet; for an endpoint on loopback, on this machine."""
        if is_loopback(ip) or is_loopback(self._socket.address[0]):
            return is_loopback(ip) or any(each.ip == ip for each in self._external())
        return any(ip_address(ip) in subnet for subnet in self._subnets())

    def can_reach(self, ips: list[str]) -> bool:
        """False if this machine has lost its network: it has no address, or its sends fail."""
        now = self._core.time()
        if self._socket.send_errors != self._send_errors:
            self._send_errors, self._failed_at = self._socket.send_errors, now
        if all(map(is_loopback, ips)):
            return True
        return bool(self._subnets()) and now - self._failed_at >= _FAILING_FOR

    def broadcast(self, data: bytes, port: int) -> None:
        """Send on every subnet, this machine included; with no subnet, on loopback."""
        if not self._warned and (advice := why_sends_fail(self._socket)):
            self._warned = True
            _log.warning("No game can be found on the LAN. %s", advice)
        ips = [str(each.broadcast_address) for each in self._subnets() if each.prefixlen < 31]
        for ip in ips or ["127.255.255.255"]:
            self._core.endpoint.send_datagram(data, (ip, port))
