"""The matchmaker's side of connect tokens."""

import json
import math
import os
import secrets
import time
from collections.abc import Mapping
from typing import Any, Literal, final

import jwt
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tickwire import _checks as checks
from tickwire._engine.greetings import MAX_LOGIN_SIZE
from tickwire._errors import ConfigError
from tickwire._identity.invites import parse_fingerprint
from tickwire._identity.keyfile import read_key, write_key
from tickwire.fleet import _key_formats as formats

# Some libraries take a fractional `iat` for a time in the future. So it is rounded down, and this
# header parameter holds the microseconds to add to it and to `exp`.
MICROSECONDS = "us"

_KIND = "token key"
_OWN_CLAIMS = frozenset({"aud", "exp", "iat", "jti", "sub"})
_MAX_TOKEN_SIZE = MAX_LOGIN_SIZE - 3  # MessagePack puts 3 bytes before a str this long


def checked_fingerprint(fingerprint: object) -> str:
    if not isinstance(fingerprint, str):
        raise checks.refusal("fingerprint", "a server's fingerprint, as a str", fingerprint)
    if "#" in fingerprint:
        raise ConfigError("fingerprint is a whole invite. Give only what follows its '#'.")
    return parse_fingerprint("The fingerprint", fingerprint)


@final
class TokenKey:
    """The secret Ed25519 key that signs connect tokens. Game servers get only its public half.

    Make one with `generate`, `load` or `parse`.
    """

    __slots__ = ("_id", "_key")
    _id: str
    _key: Ed25519PrivateKey

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ConfigError("Make a TokenKey with TokenKey.generate(), .load(path) or .parse(key).")

    def __repr__(self) -> str:
        return f"<TokenKey {self._id}>"

    @classmethod
    def _of(cls, key: Ed25519PrivateKey) -> "TokenKey":
        self = object.__new__(cls)
        self._key = key
        self._id = formats.thumbprint(key.public_key())
        return self

    @classmethod
    def generate(cls) -> "TokenKey":
        """Return a new, random key."""
        return cls._of(Ed25519PrivateKey.generate())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "TokenKey":
        """Read the key that `save` wrote. Blocks on the disk.

        Raises:
            ConfigError: The file is missing, unreadable or damaged, or is from a newer tickwire.
        """
        return cls._of(Ed25519PrivateKey.from_private_bytes(read_key(path, _KIND)))

    @classmethod
    def parse(cls, key: formats.KeyData) -> "TokenKey":
        """Take a private key that was made elsewhere: a JWK, or unencrypted PKCS #8 PEM.

        Raises:
            ConfigError: It is anything but one Ed25519 private key.
        """
        found = [named.key for named in formats.read_keys(key)]
        private = [each for each in found if isinstance(each, Ed25519PrivateKey)]
        if len(private) != 1:
            raise ConfigError(
                f"A TokenKey is made from one Ed25519 private key, but this holds {len(private)} "
                f"private and {len(found) - len(private)} public."
            )
        return cls._of(private[0])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the key to a text file that only its owner can read. Blocks on the disk.

        Raises:
            ConfigError: The file cannot be written, or it already holds anything but this key.
        """
        write_key(path, _KIND, self._key.private_bytes_raw())

    @property
    def id(self) -> str:
        """The `kid` of its tokens: the public key's RFC 7638 thumbprint."""
        return self._id

    def export_public(self, format: Literal["jwk", "pem"] = "jwk") -> str:
        """The public key, for a `TokenChecker`. It is no secret."""
        return _export(self._key.public_key(), format)

    def export_private(self, format: Literal["jwk", "pem"] = "jwk") -> str:
        """The secret key, unencrypted, for a matchmaker in another language."""
        return _export(self._key, format)

    def issue(
        self,
        fingerprint: str,
        subject: str,
        *,
        lifetime: float = 30.0,
        claims: Mapping[str, Any] | None = None,
    ) -> str:
        """A token that lets one player into one server, once. The player passes it as `login`.

        Args:
            fingerprint: The server's fingerprint.
            subject: Who the player is, such as an account id.
            lifetime: Seconds in which to use it. The connection may last any time.
            claims: More JSON values for the server. The player can read them, but not alter them.

        Raises:
            ConfigError: An argument is invalid, or the token would not fit in a login.
        """
        if claims is None:
            claims = {}
        if not isinstance(claims, Mapping) or not all(isinstance(name, str) for name in claims):
            raise checks.refusal("claims", "a dict with str keys", claims)
        if taken := sorted(_OWN_CLAIMS.intersection(claims)):
            raise ConfigError(f"claims may not hold {taken[0]!r}, which issue() sets itself.")
        second, fraction = divmod(time.time(), 1)
        expiry = second + checks.positive("lifetime", lifetime)
        header = {"kid": self.id, MICROSECONDS: math.ceil(fraction * 1e6)}
        payload = {
            "aud": checked_fingerprint(fingerprint),
            "sub": checks.name("subject", subject),
            "jti": secrets.token_urlsafe(16),
            "iat": int(second),
            "exp": int(expiry) if expiry.is_integer() else expiry,
            **claims,
        }
        try:
            body = json.dumps(payload, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
            token = jwt.PyJWS().encode(body.encode(), self._key, formats.ALGORITHM, header)
        except (TypeError, ValueError, RecursionError) as error:
            raise ConfigError(f"claims must hold only JSON values: {error}.") from None
        if len(token) > _MAX_TOKEN_SIZE:
            raise ConfigError(
                f"The token would be {len(token):,} bytes, and a login holds {_MAX_TOKEN_SIZE:,}. "
                "Put less in claims."
            )
        return token


def _export(key: Ed25519PrivateKey | Ed25519PublicKey, format: str) -> str:
    as_jwk = checks.choice("format", format, "jwk", "pem") == "jwk"
    return formats.write_jwk(key) if as_jwk else formats.write_pem(key)
