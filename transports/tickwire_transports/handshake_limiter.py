"""Limits on what strangers can make a listening endpoint hold and compute."""

from typing import Final

MAX_PENDING: Final = 2048
MAX_PENDING_PER_ADDRESS: Final = 64

_CROWD: Final = 32  # from this many pending, a newcomer must first prove its address
_EFFORT_PER_SECOND: Final = 1000.0  # one unit is an RUDP handshake
_EFFORT_BURST: Final = 100.0
_EFFORT_PER_OWNER: Final = 100.0  # a second
_OWNER_CREDIT: Final = 2.0  # seconds of that, at once
_MOST_OWNERS: Final = 4096  # more than can be in debt at one time


def _owner(ip: str) -> str:
    """One subscriber has a whole IPv6 /64."""
    if ":" not in ip:
        return ip
    head, _, tail = ip.partition("%")[0].partition("::")
    front, back = head.split(":") if head else [], tail.split(":") if tail else []
    return ":".join([*front, *["0"] * (8 - len(front) - len(back)), *back][:4])


class HandshakeLimiter:
    """Counts handshakes and logins that have not finished."""

    def __init__(self) -> None:
        self._owners: dict[object, str] = {}
        self._counts: dict[str, int] = {}
        self._paid_until: dict[str, float] = {}
        self._effort = _EFFORT_BURST
        self._refilled = 0.0

    def crowded(self, now: float) -> bool:
        self._refill(now)
        return len(self._owners) >= _CROWD or self._effort < _EFFORT_BURST / 2

    def admits(self, ip: str, effort: float, now: float, most: int = MAX_PENDING) -> bool:
        """Whether one more may begin. If so its `effort` is spent, and it should `enter`."""
        self._refill(now)
        if len(self._owners) >= most or self._effort < effort:
            return False
        # A load test, or a proxy on this machine, brings many players from loopback.
        if not ip.startswith("127.") and ip != "::1" and not self._within_share(ip, effort, now):
            return False
        self._effort -= effort
        return True

    def _within_share(self, ip: str, effort: float, now: float) -> bool:
        owner = _owner(ip)
        paid_until = max(now, self._paid_until.get(owner, now)) + effort / _EFFORT_PER_OWNER
        if (
            self._counts.get(owner, 0) >= MAX_PENDING_PER_ADDRESS
            or paid_until > now + _OWNER_CREDIT
        ):
            return False
        if len(self._paid_until) >= _MOST_OWNERS:
            self._paid_until = {each: at for each, at in self._paid_until.items() if at > now}
        self._paid_until[owner] = paid_until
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
