"""Tickets: the text that a player saves, and the proofs that are sent in its place.

A ticket is `twticket1.` and then, in unpadded URL-safe base64, 8 bytes that name the game and an
Ed25519 private key. Games store them, so every later release must read this version.
"""

import base64
import hashlib
import re
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

PUBLIC_KEY_SIZE = 32

_PREFIX = "twticket1."
_FORMAT = re.compile(re.escape(_PREFIX) + "([A-Za-z0-9_-]{54})")
_TAG_SIZE = 8

# These go into a hash and a signature, so they keep their spelling.
_GAME_CONTEXT = b"tickwire ticket game\0"
_PROOF_CONTEXT = b"tickwire seat\0"


class Ticket(NamedTuple):
    game_tag: bytes
    key: Ed25519PrivateKey

    @property
    def text(self) -> str:
        body = base64.urlsafe_b64encode(self.game_tag + self.key.private_bytes_raw())
        return _PREFIX + body.decode().rstrip("=")


def game_tag(game: str) -> bytes:
    """`game` is a server's fingerprint, or a session's code."""
    return hashlib.sha256(_GAME_CONTEXT + game.encode()).digest()[:_TAG_SIZE]


def read_ticket(text: str) -> Ticket | None:
    found = _FORMAT.fullmatch(text.strip())
    if found is None:
        return None
    body = base64.urlsafe_b64decode(found[1] + "==")
    return Ticket(body[:_TAG_SIZE], Ed25519PrivateKey.from_private_bytes(body[_TAG_SIZE:]))


def public_key(key: Ed25519PrivateKey) -> bytes:
    return key.public_key().public_bytes_raw()


def prove(key: Ed25519PrivateKey, binding: bytes) -> bytes:
    """A proof of holding `key` that is good only on the connection that has this `binding`."""
    return public_key(key) + key.sign(_PROOF_CONTEXT + binding)


def proven_key(proof: bytes, binding: bytes) -> bytes:
    """The public key that made `proof` for this connection, or nothing if none did."""
    public, signature = proof[:PUBLIC_KEY_SIZE], proof[PUBLIC_KEY_SIZE:]
    try:
        Ed25519PublicKey.from_public_bytes(public).verify(signature, _PROOF_CONTEXT + binding)
    except (InvalidSignature, ValueError):
        return b""
    return public
