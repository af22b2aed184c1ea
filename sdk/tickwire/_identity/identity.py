"""A server's identity key, and the trust setting of a client."""

import enum
import os
from dataclasses import dataclass, field
from typing import final

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tickwire._checks import refusal
from tickwire._errors import ConfigError
from tickwire._identity.keyfile import KEY_SIZE, read_key, read_or_create_key, write_key
from tickwire_transports import fingerprint_of

_KIND = "identity"


class Trust(enum.Enum):
    """Pass `Trust.ANY` as `connect`'s `trust=`, in place of a fingerprint."""

    ANY = "any"
    """Encrypt, but do not check who the server is. Someone on the path could pose as it."""


@final
@dataclass(frozen=True, init=False)
class Identity:
    """A server's secret Ed25519 key. Make one with `generate` or `load`.

    Clients pin its fingerprint, so a server that keeps its identity keeps its invites valid.

    Attributes:
        fingerprint: The hash of its public key, which is no secret and ends every invite: 52
            characters of base32.
    """

    fingerprint: str
    _secret: bytes = field(repr=False, compare=False)

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ConfigError("Make an Identity with Identity.generate() or Identity.load(path).")

    @classmethod
    def generate(cls) -> "Identity":
        """Return a new, random identity."""
        return _from_secret(os.urandom(KEY_SIZE))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Identity":
        """Read the identity that `save`, or `listen(identity=path)`, wrote. Blocks on the disk.

        Raises:
            ConfigError: The file is missing, unreadable or damaged, or is from a newer tickwire.
        """
        return _from_secret(read_key(path, _KIND))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the identity to a text file, atomically, making its folder. Blocks on the disk.

        Only its owner can read the file; on Windows it takes its folder's permissions.

        Raises:
            ConfigError: The file cannot be written, or it already holds anything but this
                identity. A key is never overwritten: delete the file to replace it.
        """
        write_key(path, _KIND, self._secret)


def _from_secret(secret: bytes) -> Identity:
    public_key = Ed25519PrivateKey.from_private_bytes(secret).public_key().public_bytes_raw()
    identity = object.__new__(Identity)
    object.__setattr__(identity, "fingerprint", fingerprint_of(public_key))
    object.__setattr__(identity, "_secret", secret)
    return identity


def resolve_identity(identity: Identity | str | os.PathLike[str] | None) -> Identity:
    """Load `listen`'s identity. A missing key file is created, and None gives a new key."""
    if identity is None:
        return Identity.generate()
    if isinstance(identity, Identity):
        return identity
    if not isinstance(identity, str | os.PathLike):
        # Only the type is shown, because the value may well be a raw key.
        raise refusal("identity", "a path, a tickwire.Identity or None", type(identity))
    return _from_secret(read_or_create_key(identity, _KIND))


def signing_key(identity: Identity) -> Ed25519PrivateKey:
    """The key that signs the identity's handshakes."""
    return Ed25519PrivateKey.from_private_bytes(identity._secret)
