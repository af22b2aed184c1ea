"""Key derivation."""

import hmac


def derive(secret: bytes, label: bytes) -> bytes:
    """32 bytes that depend on both. A label is part of the protocol, and keeps its spelling."""
    return hmac.digest(secret, b"tickwire " + label, "sha256")
