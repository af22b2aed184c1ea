"""aioquic's own log, for tickwire's connections.

It quotes the other end, and any stranger can cause a line. So those connections log to a child of
aioquic's logger that escapes each line, limits their rate, and by default prints nothing.
"""

import logging

from aioquic.quic.connection import QuicConnection

from tickwire_transports.journal import RateLimit
from tickwire_transports.reasons import printable

_LIMIT = RateLimit(burst=50, interval=1.0)


def _admits(record: logging.LogRecord) -> bool:
    if not _LIMIT.allows(record.created):
        return False
    record.msg, record.args = printable(record.getMessage()), ()
    return True


_LOGGER = logging.getLogger("quic.tickwire")
_LOGGER.addFilter(_admits)
_LOGGER.addHandler(logging.NullHandler())


def with_safe_log(quic: QuicConnection) -> QuicConnection:
    quic._logger.logger = _LOGGER
    return quic
