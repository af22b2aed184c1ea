"""The first packet of the RUDP handshake. Its start is the same in every version."""

from tickwire_transports.packet_kinds import INIT
from tickwire_transports.wire import BYTE

VERSION = 1
INIT_SIZE = 256  # padded to more than any answer, so that a forged source gains nothing
COOKIE_SIZE = 16


def prologue(versions: bytes, initiator_id: bytes) -> bytes:
    """Binds the offered versions into the handshake, so that nobody can remove one."""
    return b"tickwire" + initiator_id + versions


def write_init(initiator_id: bytes, cookie: bytes, noise: bytes) -> bytes:
    parts = [BYTE[INIT], initiator_id, BYTE[1], BYTE[VERSION], BYTE[len(cookie)], cookie, noise]
    return b"".join(parts).ljust(INIT_SIZE, b"\0")
