"""The kinds of packet, by first byte. docs/protocol.md gives the layout of each."""

from typing import Final

# The RUDP handshake.
INIT: Final = 4
RESPONSE: Final = 5
FINISH: Final = 6
COOKIE: Final = 7
REFUSE: Final = 8

RESET: Final = 9  # a stateless reset, as in RFC 9000 section 10.3
RESET_TOKEN_SIZE: Final = 16

# Protected packets. Kind 10 belongs to the P2P protocol.
FINAL: Final = 11  # ends a connection; always starts with acks, and is never answered
DATA: Final = 12  # combined with these two flags:
HAS_ACKS: Final = 1  # the body starts with an ack block
URGENT: Final = 2  # asks for an immediate ack
LAST_DATA: Final = 15  # DATA with both

# QUIC always sets its fixed bit, so its first byte is at least this (RFC 9000 section 17).
QUIC: Final = 0x40
QUIC_LONG_HEADER: Final = 0x80


def is_protected(kind: int) -> bool:
    return FINAL <= kind <= LAST_DATA


def is_known(kind: int) -> bool:
    """Whether a packet of this protocol, or of QUIC, can start with that byte."""
    return INIT <= kind <= LAST_DATA or kind >= QUIC
