"""Noise_XX_25519_AESGCM_SHA256, from revision 34 of the Noise specification.

    -> e
    <- e, ee, s, es
    -> s, se

A `read_*` that fails raises `Malformed` and leaves the state as it was, so a forged message does
not spoil the handshake for the real one.
"""

import hashlib
import hmac
from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tickwire_transports.wire import Malformed

KEY_SIZE = 32
_SEALED_KEY_SIZE = KEY_SIZE + 16
_NAME = b"Noise_XX_25519_AESGCM_SHA256".ljust(32, b"\0")


def public_bytes(key: X25519PrivateKey) -> bytes:
    return key.public_key().public_bytes_raw()


def _hkdf(chain: bytes, material: bytes) -> tuple[bytes, bytes]:
    secret = hmac.digest(chain, material, "sha256")
    first = hmac.digest(secret, b"\1", "sha256")
    return first, hmac.digest(secret, first + b"\2", "sha256")


class _State(NamedTuple):
    chain: bytes
    hash: bytes
    key: bytes = b""
    nonce: int = 0

    def mix_hash(self, data: bytes) -> "_State":
        return self._replace(hash=hashlib.sha256(self.hash + data).digest())

    def mix_key(self, private: X25519PrivateKey, public: bytes) -> "_State":
        try:
            shared = private.exchange(X25519PublicKey.from_public_bytes(public))
        except ValueError:
            raise Malformed("an unusable public key") from None
        chain, key = _hkdf(self.chain, shared)
        return _State(chain, self.hash, key)

    def encrypt(self, plain: bytes) -> tuple["_State", bytes]:
        sealed = AESGCM(self.key).encrypt(self.nonce.to_bytes(12, "big"), plain, self.hash)
        return self.mix_hash(sealed)._replace(nonce=self.nonce + 1), sealed

    def decrypt(self, sealed: bytes) -> tuple["_State", bytes]:
        try:
            plain = AESGCM(self.key).decrypt(self.nonce.to_bytes(12, "big"), sealed, self.hash)
        except InvalidTag:
            raise Malformed("a handshake message is not authentic") from None
        return self.mix_hash(sealed)._replace(nonce=self.nonce + 1), plain


class Handshake:
    """Either side of one handshake. Each `write_*` is called once."""

    def __init__(self, prologue: bytes, static: X25519PrivateKey) -> None:
        self.remote_static = b""
        self._static = static
        self._ephemeral = X25519PrivateKey.generate()
        self._remote_ephemeral = b""
        self._state = _State(_NAME, _NAME).mix_hash(prologue)

    def write_first(self) -> bytes:
        ephemeral = public_bytes(self._ephemeral)
        self._state = self._state.mix_hash(ephemeral).mix_hash(b"")
        return ephemeral

    def read_first(self, message: bytes) -> None:
        self._remote_ephemeral = message[:KEY_SIZE]
        self._state = self._state.mix_hash(message[:KEY_SIZE]).mix_hash(message[KEY_SIZE:])

    def write_second(self, payload: bytes) -> bytes:
        ephemeral = public_bytes(self._ephemeral)
        self._state = self._state.mix_hash(ephemeral)
        self._state = self._state.mix_key(self._ephemeral, self._remote_ephemeral)
        return ephemeral + self.write_third(payload)

    def read_second(self, message: bytes) -> bytes:
        ephemeral = message[:KEY_SIZE]
        state = self._state.mix_hash(ephemeral).mix_key(self._ephemeral, ephemeral)
        payload = self._read_static(state, message[KEY_SIZE:])
        self._remote_ephemeral = ephemeral
        return payload

    def write_third(self, payload: bytes) -> bytes:
        state, static = self._state.encrypt(public_bytes(self._static))
        self._state, sealed = state.mix_key(self._static, self._remote_ephemeral).encrypt(payload)
        return static + sealed

    def read_third(self, message: bytes) -> bytes:
        return self._read_static(self._state, message)

    def _read_static(self, state: _State, message: bytes) -> bytes:
        state, static = state.decrypt(message[:_SEALED_KEY_SIZE])
        state = state.mix_key(self._ephemeral, static)
        self._state, payload = state.decrypt(message[_SEALED_KEY_SIZE:])
        self.remote_static = static
        return payload

    def handshake_hash(self) -> bytes:
        """After the third message, the channel binding of section 11.2."""
        return self._state.hash

    def split(self) -> tuple[bytes, bytes]:
        """The secret for what the initiator sends, and the one for what the responder sends."""
        return _hkdf(self._state.chain, b"")
