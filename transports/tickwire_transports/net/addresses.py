"""Parsing, resolving and listing IP addresses, always in one canonical form.

An address is `(ip, port)`, or `(ip, port, local_ip)` where replies must leave from `local_ip`.
Addresses are dictionary keys, so an IP is always written as `literal` writes it: compressed, never
IPv4-mapped, and with a numeric `%scope` only where it is link-local.
"""

import ipaddress
import socket
from itertools import zip_longest
from typing import Any, NamedTuple

from tickwire_transports.address import Address

SockAddr = tuple[Any, ...]
"""An address as the socket module writes it."""

_IPV4_MAPPED_PREFIX = bytes(10) + b"\xff\xff"
_PRIVATE_NETWORKS = [
    ipaddress.ip_network(network)
    for network in ("192.168.0.0/16", "10.0.0.0/8", "172.16.0.0/12", "fc00::/7")
]
# Containers, virtual machines and tunnels: device names on Linux and macOS, then words from the
# adapter descriptions on Windows.
_VIRTUAL_PREFIXES = (
    *("awdl", "br-", "bridge", "cali", "cni", "docker", "feth", "flannel", "ham", "ipsec", "llw"),
    *("lxc", "lxd", "nordlynx", "podman", "ppp", "tap", "tun", "utun", "vbox", "veth", "virbr"),
    *("vmnet", "wg", "zt"),
)
_VIRTUAL_WORDS = ("hamachi", "tailscale", "tunnel", "virtual", "vpn", "wireguard", "zerotier")


class Interface(NamedTuple):
    """One address of this machine, with its prefix length and its adapter's name."""

    ip: str
    prefix: int
    name: str


def unpack_ip(packed: bytes, scope: int = 0) -> str:
    """The canonical text of a 4-byte or 16-byte IP."""
    if len(packed) == 4 or packed.startswith(_IPV4_MAPPED_PREFIX):
        return socket.inet_ntop(socket.AF_INET, packed[-4:])
    text = socket.inet_ntop(socket.AF_INET6, packed)
    link_local = packed[0] == 0xFE and packed[1] & 0xC0 == 0x80  # fe80::/10
    link_multicast = packed[0] == 0xFF and packed[1] & 0x0F <= 2  # ff00::/8, scope up to link
    return f"{text}%{scope}" if scope and (link_local or link_multicast) else text


def literal(host: str) -> str | None:
    """The canonical form of a literal IP, or None for anything else. Never looks a name up."""
    text, percent, zone = host.partition("%")
    try:
        ip = ipaddress.ip_address(text)
        if not percent:
            return unpack_ip(ip.packed)
        scope = int(zone) if zone.isascii() and zone.isdigit() else socket.if_nametoindex(zone)
    except (OSError, ValueError):
        return None
    return unpack_ip(ip.packed, scope) if ip.version == 6 and scope < 2**32 else None


def to_sockaddr(ip: str, port: int, family: int) -> SockAddr:
    """The address as a socket of `family` takes it. Raises ValueError for IPv6 on IPv4."""
    if ":" not in ip:
        return (ip, port) if family == socket.AF_INET else (f"::ffff:{ip}", port, 0, 0)
    if family == socket.AF_INET:
        raise ValueError(f"an IPv4 socket cannot reach {ip}")
    text, _, scope = ip.partition("%")
    return (text, port, 0, int(scope or 0))


def from_sockaddr(sockaddr: SockAddr) -> Address:
    """The `(ip, port)` of an address that came from the socket module."""
    if len(sockaddr) == 2:
        return sockaddr[0], sockaddr[1]
    packed = socket.inet_pton(socket.AF_INET6, sockaddr[0].partition("%")[0])
    return (unpack_ip(packed, sockaddr[3]), sockaddr[1])


def is_loopback(host: str) -> bool:
    """Whether `host` is a loopback literal or "localhost". Never looks a name up."""
    ip = literal(host)
    if ip is None:
        return host.lower() in ("localhost", "localhost.")
    return ip == "::1" or ip.startswith("127.")


def resolve(host: str, port: int) -> list[Address]:
    """The addresses to try, in order: the system's first, then alternating families (RFC 8305).

    Blocks for as long as the system's resolver does. Raises OSError if there is none.
    """
    if not 0 <= port <= 65535:
        raise OSError(f"port {port} is not between 0 and 65535")
    if (ip := literal(host)) is not None:
        return [(each, port) for each in _with_zones(ip)]
    if not host or "\0" in host:  # The resolver would answer for a different name.
        raise socket.gaierror(socket.EAI_NONAME, f"{host!r} is not a valid host name")
    try:
        answers = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    except UnicodeError as error:
        raise socket.gaierror(socket.EAI_NONAME, f"{host!r} is not a valid host name") from error
    families: dict[bool, dict[Address, None]] = {}
    for family, _, _, _, sockaddr in answers:
        if family in (socket.AF_INET, socket.AF_INET6):
            address = from_sockaddr(sockaddr)
            families.setdefault(":" in address[0], {})[address] = None
    if not families:
        raise socket.gaierror(socket.EAI_NONAME, f"{host!r} has no IP address")
    return [address for turn in zip_longest(*families.values()) for address in turn if address]


def _with_zones(ip: str) -> list[str]:
    """A link-local IP with no zone may be on any of this machine's links, so each is tried."""
    if "%" in ip or ":" not in ip or not ipaddress.ip_address(ip).is_link_local:
        return [ip]
    try:
        own = sorted((each for each in interfaces() if "%" in each.ip), key=_lan_rank)
    except OSError:
        own = []
    return list(dict.fromkeys(f"{ip}%{each.ip.partition('%')[2]}" for each in own)) or [ip]


def resolve_one(host: str, port: int) -> Address:
    """`resolve` for a caller that cannot try several addresses. It prefers IPv4."""
    return min(resolve(host, port), key=lambda address: ":" in address[0])


def interfaces() -> list[Interface]:
    """The addresses of the adapters that are up, loopback included. Raises OSError if hidden."""
    import ifaddr

    from .adapters import is_up

    found = []
    for adapter in ifaddr.get_adapters():
        if not is_up(adapter.name, adapter.index):
            continue
        for entry in adapter.ips:
            ip = literal(entry.ip if isinstance(entry.ip, str) else f"{entry.ip[0]}%{entry.ip[2]}")
            if ip is not None:
                found.append(Interface(ip, entry.network_prefix, adapter.nice_name))
    return found


def lan_address(ipv6: bool = False) -> str:
    """This machine's most likely LAN address, or loopback if it has none. Sends nothing."""
    try:
        found = interfaces()
    except OSError:
        found = []
    usable = [each for each in found if (":" in each.ip) == ipv6 and not is_loopback(each.ip)]
    if not usable:
        return "::1" if ipv6 else "127.0.0.1"
    return min(usable, key=_lan_rank).ip


def _lan_rank(interface: Interface) -> tuple[bool, bool, bool, int]:
    """A sort key: the lowest is the most likely to be the LAN's interface."""
    ip = ipaddress.ip_address(interface.ip)
    name = interface.name.lower()
    virtual = name.startswith(_VIRTUAL_PREFIXES) or any(word in name for word in _VIRTUAL_WORDS)
    point_to_point = interface.prefix == ip.max_prefixlen
    ranks = (rank for rank, network in enumerate(_PRIVATE_NETWORKS) if ip in network)
    # An unplugged adapter gives itself a link-local address, so those come last of all.
    return ip.is_link_local, virtual, point_to_point, next(ranks, len(_PRIVATE_NETWORKS))
