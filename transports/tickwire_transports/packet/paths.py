"""Path validation: the other end proves that it receives at a new address (RFC 9000 8.2)."""

import os
from typing import Final

from tickwire_transports.address import Address

TOKEN_SIZE: Final = 8

_REPEAT_AFTER: Final = 0.1
_MAX_CANDIDATES: Final = 4


class PathValidator:
    def __init__(self) -> None:
        self._candidates: dict[Address, tuple[bytes, float]] = {}  # the token, and when it was sent

    def challenge(self, address: Address, now: float) -> bytes | None:
        """The token to send to `address`, or None if it was sent a moment ago."""
        known = self._candidates.get(address)
        if known is not None and now - known[1] < _REPEAT_AFTER:
            return None
        if known is None and len(self._candidates) >= _MAX_CANDIDATES:
            del self._candidates[next(iter(self._candidates))]
        token = os.urandom(TOKEN_SIZE) if known is None else known[0]
        self._candidates[address] = (token, now)
        return token

    def handle_response(self, token: bytes) -> Address | None:
        """The address that `token` validates, if any."""
        for address, (expected, _) in self._candidates.items():
            if token == expected:
                self._candidates = {}
                return address
        return None
