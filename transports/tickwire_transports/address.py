"""Where a datagram comes from, or goes to. Every address starts with an IP and a port."""

from typing import NamedTuple, TypeAlias

UdpAddress: TypeAlias = tuple[str, int] | tuple[str, int, str]
"""`(ip, port)`, or `(ip, port, local_ip)` where replies must leave from `local_ip`."""


class RelayAddress(NamedTuple):
    """A peer that is reached through the relay at `ip` and `port`, which knows it as `peer_id`."""

    ip: str
    port: int
    peer_id: bytes


class TunnelAddress(NamedTuple):
    """The far end of a tunnel. `via` is "websocket" or "webtransport".

    On a server, `ip` is the player's, as far as that is known, and `serial` is new for each tunnel.
    On a client, `ip` is the host of the tunnel's URL, and so may be a name.
    """

    ip: str
    port: int
    via: str
    serial: int


Address: TypeAlias = UdpAddress | RelayAddress | TunnelAddress
