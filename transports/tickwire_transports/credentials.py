"""What an endpoint derives from its identity: its Noise key, the proof of it, its reset tokens."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from tickwire_transports.keys import derive
from tickwire_transports.packet_kinds import RESET_TOKEN_SIZE
from tickwire_transports.pins import fingerprint_of
from tickwire_transports.wire import Malformed

PROOF_SIZE = 96

_CONTEXT = b"tickwire noise static key\0"


class Credentials:
    """An identity, and the keys derived from it.

    `scope` goes into the reset tokens, so that servers which share an identity cannot reset each
    other's connections.
    """

    def __init__(self, identity: Ed25519PrivateKey, scope: bytes = b"") -> None:
        self.identity = identity
        self.static = X25519PrivateKey.generate()
        public = identity.public_key().public_bytes_raw()
        self.fingerprint = fingerprint_of(public)
        self.proof = public + identity.sign(_CONTEXT + self.static.public_key().public_bytes_raw())
        self._reset_key = derive(identity.private_bytes_raw(), b"reset " + scope)

    def reset_token(self, connection_id: bytes) -> bytes:
        return derive(self._reset_key, connection_id)[:RESET_TOKEN_SIZE]


def check_proof(proof: bytes, static: bytes) -> str:
    """The fingerprint of the identity that vouches for the Noise key `static`."""
    public, signature = proof[:32], proof[32:]
    try:
        Ed25519PublicKey.from_public_bytes(public).verify(signature, _CONTEXT + static)
    except (InvalidSignature, ValueError):
        raise Malformed("an identity did not sign its key") from None
    return fingerprint_of(public)
