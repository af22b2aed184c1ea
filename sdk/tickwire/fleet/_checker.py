"""The game server's side of connect tokens.

Invariants:
- No claim is read before the signature has passed, so only a key's holder can fill the cache.
- A used token is remembered until it has expired. A full cache rejects; it never evicts.
- A token that expires no later than one already dropped from the cache counts as expired, so
  setting the clock back cannot allow a replay.
"""

import contextlib
import enum
import hashlib
import heapq
import math
import threading
import time
from collections.abc import Iterable
from typing import Annotated, Any, final

import jwt
import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from tickwire import _checks as checks
from tickwire._engine.logins import Attempt
from tickwire._errors import ConfigError, Reject
from tickwire.fleet._key_formats import ALGORITHM, KeyData, read_keys
from tickwire.fleet._token_key import MICROSECONDS, checked_fingerprint
from tickwire_transports import with_cause

_EXPIRED_PER_LOGIN = 16  # more than each login adds, and too few to hold up a tick
_ROUNDING = 0.001  # `exp - iat` is not exactly the lifetime that was added


class TokenRefusal(enum.IntEnum):
    """The `code` with which a `TokenChecker` rejects. The numbers are fixed."""

    INVALID = 4001
    """Not a token, not signed by a trusted key, or against the rules for its claims."""
    EXPIRED = 4002
    """Past its time, or issued before the server started."""
    REUSED = 4003
    """It has been used before."""
    FOREIGN = 4004
    """It is for another server."""
    BUSY = 4005
    """The checker's `capacity` is used up for now. The token is not spent, and may be retried."""


class _Claims(msgspec.Struct):
    aud: str | list[str]
    sub: Annotated[str, msgspec.Meta(min_length=1)]
    jti: Annotated[str, msgspec.Meta(min_length=1)]
    iat: float
    exp: float
    nbf: float = 0.0


def _invalid(cause: str) -> Reject:
    sentence = "Your permission to join was not accepted. Try joining again."
    detail = with_cause(sentence, f"The connect token is not valid: {cause}.")
    return Reject(detail, TokenRefusal.INVALID)


def _expired() -> Reject:
    return Reject("Your permission to join has expired. Try joining again.", TokenRefusal.EXPIRED)


@final
class TokenChecker:
    """Pass it as `authenticate=` to admit players by a matchmaker's tokens, each only once.

    `Peer.user` becomes the token's claims, as a dict. It never blocks, and any thread may use it.

    Args:
        fingerprint: The fingerprint of this server's `Identity`.
        keys: The matchmaker's public keys: PEM, a JWK or a JWK Set, or a list of those.
        max_lifetime: A token that was made to last longer than this is invalid.
        leeway: How many seconds the matchmaker's clock may be ahead or behind.
        capacity: How many used, unexpired tokens to remember, at about 200 bytes each.
        issued_after: A Unix time. A token that was issued before it counts as expired. None means
            now, so that a restarted server does not accept tokens that were used before the
            restart.

    Raises:
        ConfigError: An argument is invalid, or a key is private.
    """

    def __init__(
        self,
        fingerprint: str,
        keys: KeyData | Iterable[KeyData],
        *,
        max_lifetime: float = 300.0,
        leeway: float = 5.0,
        capacity: int = 100_000,
        issued_after: float | None = None,
    ) -> None:
        self._fingerprint = checked_fingerprint(fingerprint)
        self._max_lifetime = checks.positive("max_lifetime", max_lifetime)
        self._leeway = checks.at_least("leeway", leeway, 0)
        self._used = _ReplayCache(checks.integer("capacity", capacity, 1))
        self._issued_after = checks.at_least(
            "issued_after", time.time() if issued_after is None else issued_after, 0
        )
        self._jws = jwt.PyJWS(algorithms=[ALGORITHM])
        self.set_keys(keys)

    def set_keys(self, keys: KeyData | Iterable[KeyData]) -> None:
        """Trust these public keys from now on, and no others. Used tokens stay used.

        Raises:
            ConfigError: There is no key, or one is damaged or private. The old keys then stay.
        """
        public = []
        for name, key in read_keys(keys):
            if not isinstance(key, Ed25519PublicKey):
                raise ConfigError(
                    "A key is private, and whoever reads it can issue tokens. Give a game server "
                    "only the public key."
                )
            public.append((name, key))
        if not public:
            raise ConfigError("keys holds no Ed25519 public key, so nobody could join.")
        self._keys = public

    def __call__(self, attempt: Attempt) -> dict[str, Any]:
        """Use up the token in `attempt.login`, and return its claims.

        Raises:
            Reject: With a `TokenRefusal` as its code.
        """
        header, payload = self._verify(attempt.login)
        try:
            all_claims = msgspec.json.decode(payload, type=dict[str, Any])
            claims = msgspec.convert(all_claims, _Claims)
        except (msgspec.DecodeError, ValueError, RecursionError) as error:
            raise _invalid(str(error)) from None
        microseconds = header.get(MICROSECONDS)
        if isinstance(microseconds, int) and 0 <= microseconds <= 1e6:
            claims.iat += microseconds / 1e6
            claims.exp += microseconds / 1e6
        audience = [claims.aud] if isinstance(claims.aud, str) else claims.aud
        if self._fingerprint not in map(str.lower, audience):
            raise Reject(
                "Your permission to join is for another server. Try joining again.",
                TokenRefusal.FOREIGN,
            )
        now = time.time()
        self._check_times(claims, now)
        self._used.add(claims.jti, claims.exp, now - self._leeway)
        return all_claims

    def _verify(self, login: object) -> tuple[dict[str, Any], bytes]:
        """The header and the payload, if a trusted key has signed them."""
        if not isinstance(login, str | bytes) or not login.isascii():
            raise _invalid("the login is not a JWT")
        token = login.strip()
        try:
            header = self._jws.get_unverified_header(token)
            kid = header.get("kid")
            keys = self._keys
            # A PEM key carries no `kid`, so if none matches, try them all.
            for key in [key for name, key in keys if name == kid] or [key for _, key in keys]:
                with contextlib.suppress(jwt.InvalidSignatureError):
                    return header, self._jws.decode(token, key, [ALGORITHM])
        except jwt.InvalidAlgorithmError:
            raise _invalid(f"its alg is not {ALGORITHM}") from None
        except (jwt.PyJWTError, ValueError, TypeError, RecursionError):
            raise _invalid("the login is not a JWT") from None
        raise _invalid("it is not signed by a key that this server trusts")

    def _check_times(self, claims: _Claims, now: float) -> None:
        if claims.exp - claims.iat > self._max_lifetime + _ROUNDING:
            raise _invalid(f"it was made to last more than {self._max_lifetime:g} seconds")
        if max(claims.iat, claims.nbf) > now + self._leeway:
            raise _invalid("its time has not come yet, by this server's clock")
        if claims.exp <= now - self._leeway:
            raise _expired()
        # Most libraries round `iat` down to a whole second.
        start = math.floor(self._issued_after) if claims.iat.is_integer() else self._issued_after
        if claims.iat < start:
            raise Reject(
                "Your permission to join was given before this server started. Try joining again.",
                TokenRefusal.EXPIRED,
            )


class _ReplayCache:
    """The ids of the tokens that have been used and have not expired."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._ids: set[bytes] = set()
        self._by_expiry: list[tuple[float, bytes]] = []
        self._forgotten_until = -math.inf

    def add(self, jti: str, expiry: float, cutoff: float) -> None:
        """Raises `Reject`. Tokens whose expiry is at or before `cutoff` may be forgotten."""
        digest = hashlib.blake2b(jti.encode(), digest_size=16).digest()
        with self._lock:
            for _ in range(_EXPIRED_PER_LOGIN):
                if not self._by_expiry or self._by_expiry[0][0] > cutoff:
                    break
                self._forgotten_until, oldest = heapq.heappop(self._by_expiry)
                self._ids.remove(oldest)
            if expiry <= self._forgotten_until:
                raise _expired()
            if digest in self._ids:
                raise Reject(
                    "Your permission to join has been used already. Try joining again.",
                    TokenRefusal.REUSED,
                )
            if len(self._ids) >= self._capacity:
                raise Reject("The server is too busy just now. Try again.", TokenRefusal.BUSY)
            self._ids.add(digest)
            heapq.heappush(self._by_expiry, (expiry, digest))
