"""The first packet of the RUDP handshake. Its start is the same in every version."""

from tickwire_transports.packet.protection import INIT
from tickwire_transports.wire import BYTE

VERSION = 1
INIT_SIZE = 256  # padded to more than any answer, so that a forged source gains nothing
COOKIE_SIZE = 16


def prologue(versions: bytes, caller_id: bytes) -> bytes:
    """Binds the offered versions into the handshake, so that nobody can remove one."""
    return b"tickwire" + caller_id + versions


def write_init(caller_id: bytes, cookie: bytes, noise: bytes) -> bytes:
    parts = [BYTE[INIT], caller_id, BYTE[1], BYTE[VERSION], BYTE[len(cookie)], cookie, noise]
    return b"".join(parts).ljust(INIT_SIZE, b"\0")
