"""The fingerprint that pins a server's identity, on every transport."""

import base64
import hashlib

FINGERPRINT_LENGTH = 52

# An Ed25519 SubjectPublicKeyInfo is this fixed DER header and then the key (RFC 8410).
_SPKI_HEADER = bytes.fromhex("302a300506032b6570032100")


def fingerprint_of(raw_public_key: bytes) -> str:
    """The SHA-256 of an Ed25519 key's SubjectPublicKeyInfo, in lower-case unpadded base32."""
    digest = hashlib.sha256(_SPKI_HEADER + raw_public_key).digest()
    return base64.b32encode(digest).decode("ascii").rstrip("=").lower()


def is_trusted(fingerprint: str, pins: frozenset[str] | None) -> bool:
    """Whether the other end proved an identity, and it is pinned. With no `pins`, any will do."""
    return bool(fingerprint) and (pins is None or fingerprint in pins)
