"""Limits on what strangers can make a listening endpoint hold and compute."""

from typing import Final

MAX_PENDING: Final = 2048
MAX_PENDING_PER_ADDRESS: Final = 64

_CROWD: Final = 32  # from this many pending, a newcomer must first prove its address
_EFFORT_PER_SECOND: Final = 1000.0  # one unit is an RUDP handshake
_EFFORT_BURST: Final = 100.0


def _owner(ip: str) -> str:
    """One subscriber has a whole IPv6 /64."""
    if ":" not in ip:
        return ip
    head, _, tail = ip.partition("%")[0].partition("::")
    front, back = head.split(":") if head else [], tail.split(":") if tail else []
    return ":".join([*front, *["0"] * (8 - len(front) - len(back)), *back][:4])


class Gate:
    """Counts handshakes and logins that have not finished."""

    def __init__(self) -> None:
        self._owners: dict[object, str] = {}
        self._counts: dict[str, int] = {}
        self._effort = _EFFORT_BURST
        self._refilled = 0.0

    def crowded(self, now: float) -> bool:
        self._refill(now)
        return len(self._owners) >= _CROWD or self._effort < _EFFORT_BURST / 2

    def admits(self, ip: str, effort: float, now: float) -> bool:
        """Whether one more may begin. If so its `effort` is spent, and it should `enter`."""
        self._refill(now)
        if len(self._owners) >= MAX_PENDING or self._effort < effort:
            return False
        # A load test, or a proxy on this machine, brings many players from loopback.
        loopback = ip.startswith("127.") or ip == "::1"
        if not loopback and self._counts.get(_owner(ip), 0) >= MAX_PENDING_PER_ADDRESS:
            return False
        self._effort -= effort
        return True

    def enter(self, pending: object, ip: str) -> None:
        owner = self._owners[pending] = _owner(ip)
        self._counts[owner] = self._counts.get(owner, 0) + 1

    def leave(self, pending: object) -> None:
        owner = self._owners.pop(pending, None)
        if owner is not None:
            self._counts[owner] -= 1
            if not self._counts[owner]:
                del self._counts[owner]

    def _refill(self, now: float) -> None:
        earned = (now - self._refilled) * _EFFORT_PER_SECOND
        self._effort = min(_EFFORT_BURST, self._effort + earned)
        self._refilled = now
