"""Where a datagram comes from, or goes to. Every address starts with an IP and a port."""

from typing import NamedTuple, TypeAlias

UdpAddress: TypeAlias = tuple[str, int] | tuple[str, int, str]
"""`(ip, port)`, or `(ip, port, local_ip)` where replies must leave from `local_ip`."""


class RelayAddress(NamedTuple):
    """A peer that is reached through the relay at `ip` and `port`, which knows it as `peer_id`."""

    ip: str
    port: int
    peer_id: bytes


Address: TypeAlias = UdpAddress | RelayAddress
