"""Packet protection: AES-GCM, with key updates.

A packet's number is its nonce, so no nonce repeats under a key. The number also gives its *epoch*,
which chooses the key and changes every 2**22 packets. Only the number's low three bytes are sent.

Numbering starts 256 packets before both a key update and a wrap of those bytes. So every connection
exercises both, and a bug in either shows at once.
"""

from typing import Final, final

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tickwire_transports.keys import derive
from tickwire_transports.wire import BYTE

HEADER_SIZE: Final = 10  # the kind, the connection id and the truncated number
PACKET_OVERHEAD: Final = 26  # the header and the authentication tag
FIRST_NUMBER: Final = (1 << 24) - 256

_EPOCH_BITS: Final = 22
_EPOCH_MASK: Final = (1 << _EPOCH_BITS) - 1
_NUMBER_WINDOW: Final = 1 << 24  # what the three bytes of a truncated number can tell apart
_NUMBER_MASK: Final = _NUMBER_WINDOW - 1


def _expand_number(truncated: int, largest: int) -> int:
    """The packet number with those low bits that is nearest `largest` (RFC 9000 appendix A.3)."""
    lowest = largest - _NUMBER_WINDOW // 2
    return lowest + ((truncated + _NUMBER_WINDOW - (lowest & _NUMBER_MASK)) & _NUMBER_MASK)


def _nonce_prefix(block: int) -> bytes:
    """All but the last byte of the nonce, for the 256 packets whose `number >> 8` is `block`."""
    return block.to_bytes(11, "big")


@final
class Sealer:
    """Numbers and encrypts the packets of one direction."""

    def __init__(self, secret: bytes, remote_id: bytes) -> None:
        self.number = FIRST_NUMBER  # of the next packet
        self._secret = secret
        self._encrypt = AESGCM(derive(secret, b"key")).encrypt
        self._remote_id = remote_id
        self._block = -1
        self._nonce_prefix = self._header_middle = b""

    def seal(self, kind: int, body: bytes) -> bytes:
        number = self.number
        self.number = number + 1
        if number >> 8 != self._block:
            self._begin_block(number)
        last_byte = BYTE[number & 255]
        header = b"%b%b%b" % (BYTE[kind], self._header_middle, last_byte)
        return header + self._encrypt(self._nonce_prefix + last_byte, body, header)

    def _begin_block(self, number: int) -> None:
        self._block = number >> 8
        self._nonce_prefix = _nonce_prefix(self._block)
        self._header_middle = self._remote_id + self._nonce_prefix[-2:]
        if not number & _EPOCH_MASK:
            self._secret = derive(self._secret, b"next")
            self._encrypt = AESGCM(derive(self._secret, b"key")).encrypt


@final
class Opener:
    """Decrypts the packets of one direction, in the current epoch and its two neighbours."""

    def __init__(self, secret: bytes) -> None:
        self.number = 0  # of the packet that was last opened
        self._largest = FIRST_NUMBER
        self._block = -1
        self._nonce_prefix = b""
        self._epoch = FIRST_NUMBER >> _EPOCH_BITS
        self._next_secret = derive(secret, b"next")
        self._current = self._previous = AESGCM(derive(secret, b"key")).decrypt
        self._next = AESGCM(derive(self._next_secret, b"key")).decrypt

    def open(self, packet: bytes) -> bytes | None:
        """The body, or None if the packet is not authentic."""
        if len(packet) < PACKET_OVERHEAD:
            return None
        number = _expand_number(packet[7] << 16 | packet[8] << 8 | packet[9], self._largest)
        epochs_ahead = (number >> _EPOCH_BITS) - self._epoch
        if epochs_ahead > 1 or epochs_ahead < -1:
            return None
        decrypt = (
            self._current
            if not epochs_ahead
            else self._next
            if epochs_ahead > 0
            else self._previous
        )
        if number >> 8 != self._block:
            self._block = number >> 8
            self._nonce_prefix = _nonce_prefix(self._block)
        nonce = self._nonce_prefix + BYTE[number & 255]
        try:
            body = decrypt(nonce, packet[HEADER_SIZE:], packet[:HEADER_SIZE])
        except InvalidTag:
            return None
        if epochs_ahead > 0:
            self._epoch += 1
            self._next_secret = derive(self._next_secret, b"next")
            self._previous, self._current = self._current, self._next
            self._next = AESGCM(derive(self._next_secret, b"key")).decrypt
        self.number = number
        self._largest = max(self._largest, number)
        return body
