"""Limits on the memory and CPU that unauthenticated peers can make a listening endpoint spend.

Pending handshakes are capped, and new ones draw on a token bucket. Both limits apply to the whole
endpoint and to each source.
"""

from typing import Final

from tickwire_transports.address import Address, TunnelAddress

MAX_PENDING: Final = 2048
MAX_PENDING_PER_ADDRESS: Final = 64

_LOAD_THRESHOLD: Final = 32  # from this many pending, a newcomer must first prove its address
_TOKENS_PER_SECOND: Final = 1000.0  # an RUDP handshake costs one
_MAX_TOKENS: Final = 100.0
_SOURCE_TOKENS_PER_SECOND: Final = 100.0  # for each source
_SOURCE_BURST_TIME: Final = 2.0  # a source may spend this many seconds' tokens at once
_MAX_SOURCES: Final = 4096  # tracked; more than the overall rate lets be in debt at one time


def source_of(ip: str) -> str:
    """An IPv4 address, or an IPv6 address's /64, since one subscriber has all of that."""
    if ":" not in ip:
        return ip
    head, _, tail = ip.partition("%")[0].partition("::")
    front, back = head.split(":") if head else [], tail.split(":") if tail else []
    return ":".join([*front, *["0"] * (8 - len(front) - len(back)), *back][:4])


class HandshakeLimiter:
    """Counts handshakes and logins that have not finished."""

    def __init__(self) -> None:
        self._sources: dict[object, str] = {}
        self._counts: dict[str, int] = {}
        self._paid_until: dict[str, float] = {}
        self._tokens = _MAX_TOKENS
        self._refilled_at = 0.0

    def under_load(self, now: float) -> bool:
        """Whether a newcomer must prove its address before any work is done for it."""
        self._refill(now)
        return len(self._sources) >= _LOAD_THRESHOLD or self._tokens < _MAX_TOKENS / 2

    def admits(
        self, address: Address, cost: float, now: float, max_pending: int = MAX_PENDING
    ) -> bool:
        """Whether a handshake may begin. If so, its `cost` is spent; call `enter` next."""
        self._refill(now)
        if len(self._sources) >= max_pending or self._tokens < cost:
            return False
        # A load test brings many players from loopback. But a web proxy would bring everybody.
        ip = address[0]
        exempt = (ip.startswith("127.") or ip == "::1") and not isinstance(address, TunnelAddress)
        if not exempt and not self._within_source_limit(ip, cost, now):
            return False
        self._tokens -= cost
        return True

    def _within_source_limit(self, ip: str, cost: float, now: float) -> bool:
        source = source_of(ip)
        paid_until = max(now, self._paid_until.get(source, now)) + cost / _SOURCE_TOKENS_PER_SECOND
        if (
            self._counts.get(source, 0) >= MAX_PENDING_PER_ADDRESS
            or paid_until > now + _SOURCE_BURST_TIME
        ):
            return False
        if len(self._paid_until) >= _MAX_SOURCES:
            self._paid_until = {each: at for each, at in self._paid_until.items() if at > now}
        self._paid_until[source] = paid_until
        return True

    def enter(self, pending: object, ip: str) -> None:
        source = self._sources[pending] = source_of(ip)
        self._counts[source] = self._counts.get(source, 0) + 1

    def leave(self, pending: object) -> None:
        source = self._sources.pop(pending, None)
        if source is not None:
            self._counts[source] -= 1
            if not self._counts[source]:
                del self._counts[source]

    def _refill(self, now: float) -> None:
        earned = (now - self._refilled_at) * _TOKENS_PER_SECOND
        self._tokens = min(_MAX_TOKENS, self._tokens + earned)
        self._refilled_at = now
