"""The limits on a server's tunnels that no connection uses. It does no I/O.

A tunnel is *claimed* while a connection sends to it, which takes a finished Noise handshake or a
validated path, so the limits on connections bound those. Any other tunnel is a *stranger*.
Strangers are few, and are closed after a few seconds. The two are told apart by a sweep now and
then, so that a packet costs no bookkeeping.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Generic, NamedTuple, Protocol, TypeVar

from tickwire_transports.address import Address
from tickwire_transports.connection import Connection
from tickwire_transports.handshake_limiter import MAX_PENDING_PER_ADDRESS, source_of

MAX_STRANGERS = 512
STRANGER_TIMEOUT = 5.0

_SWEEP_EVERY = 1.0
_MIN_SWEEP_INTERVAL = 0.02  # when a limit has been reached


class Endpoint(Protocol):
    def connections(self) -> list[Connection]: ...
    def call_at(self, when: float, action: Callable[[float], None]) -> object: ...


class Addressed(Hashable, Protocol):
    @property
    def address(self) -> Address: ...


T = TypeVar("T", bound=Addressed)


class _Stranger(NamedTuple):
    source: str  # that it counts against, if any
    expires_at: float


class Strangers(Generic[T]):
    """Keeps at most `capacity` tunnels. It ends one with `close`, which must call `forget`."""

    def __init__(self, endpoint: Endpoint, close: Callable[[T], None], capacity: int) -> None:
        self._endpoint = endpoint
        self._close = close
        self._capacity = capacity
        self._all: dict[T, None] = {}
        self._strangers: dict[T, _Stranger] = {}  # oldest first
        self._count_from: Counter[str] = Counter()
        self._sorted_at = 0.0
        self._sweeping = False

    def admit(self, tunnel: T, ip: str | None, now: float) -> bool:
        """Whether there is room for it. `ip` is None if it is a proxy's; admit it again later."""
        self.forget(tunnel)
        source = "" if ip is None else source_of(ip)
        if self._is_full() or self._has_too_many(source):
            self._sort(now)
        if self._has_too_many(source):
            return False
        if self._is_full() and self._strangers:  # so that slow callers cannot keep a quick one out
            self._close(next(iter(self._strangers)))
        if self._is_full():
            return False
        self._all[tunnel] = None
        self._add_stranger(tunnel, source, now)
        if not self._sweeping:
            self._sweeping = True
            self._endpoint.call_at(now + _SWEEP_EVERY, self._sweep)
        return True

    def forget(self, tunnel: T) -> None:
        self._all.pop(tunnel, None)
        self._remove_stranger(tunnel)

    def _is_full(self) -> bool:
        return len(self._strangers) >= MAX_STRANGERS or len(self._all) >= self._capacity

    def _has_too_many(self, source: str) -> bool:
        return source != "" and self._count_from[source] >= MAX_PENDING_PER_ADDRESS

    def _add_stranger(self, tunnel: T, source: str, now: float) -> None:
        self._strangers[tunnel] = _Stranger(source, now + STRANGER_TIMEOUT)
        self._count_from[source] += 1

    def _remove_stranger(self, tunnel: T) -> None:
        stranger = self._strangers.pop(tunnel, None)
        if stranger is not None:
            self._count_from[stranger.source] -= 1
            if not self._count_from[stranger.source]:
                del self._count_from[stranger.source]

    def _sort(self, now: float) -> None:
        if now < self._sorted_at + _MIN_SWEEP_INTERVAL:
            return
        self._sorted_at = now
        claimed = {connection.address for connection in self._endpoint.connections()}
        for tunnel in self._all:
            if tunnel.address in claimed:
                self._remove_stranger(tunnel)
            elif tunnel not in self._strangers:  # its player has left or moved, and bars no other
                self._add_stranger(tunnel, "", now)

    def _sweep(self, now: float) -> None:
        self._sorted_at = -_MIN_SWEEP_INTERVAL  # one that was claimed a moment ago must not go
        self._sort(now)
        for tunnel, stranger in list(self._strangers.items()):
            if stranger.expires_at <= now:
                self._close(tunnel)
        self._sweeping = bool(self._all)
        if self._sweeping:
            self._endpoint.call_at(now + _SWEEP_EVERY, self._sweep)
