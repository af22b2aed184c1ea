"""How figures and addresses are written in the log and in a report."""

from tickwire_transports.address import Address, RelayAddress, TunnelAddress

_VIA = {"websocket": "WebSocket", "webtransport": "WebTransport"}


def format_duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def format_size(count: float) -> str:
    if count < 999.5:
        return f"{count:.0f} B"
    return f"{count / 1000:.1f} kB" if count < 999_950 else f"{count / 1e6:,.1f} MB"


def format_rate(bytes_a_second: float) -> str:
    return f"{format_size(bytes_a_second)}/s"


def format_path(address: Address) -> str:
    """What carries the packets, and enough of the address to tell one network from another."""
    if isinstance(address, RelayAddress):
        return "the relay"
    via = _VIA[address.via] if isinstance(address, TunnelAddress) else "UDP"
    network = _network(address[0])
    return f"{via} ({network})" if network else via


def _network(ip: str) -> str:
    """Empty for a host name."""
    parts = ip.split(".")
    if ip == "::1" or (len(parts) == 4 and parts[0] == "127"):
        return "loopback"
    if ":" in ip:
        return ":".join(ip.partition("::")[0].split(":")[:2]) + ":x:x"
    return f"{parts[0]}.{parts[1]}.x.x" if len(parts) == 4 and parts[3].isdigit() else ""
