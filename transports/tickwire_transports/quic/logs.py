"""aioquic logs what the other end says, and with no handler that would reach the terminal."""

import logging

from tickwire_transports.reasons import printable

_SILENCE = logging.NullHandler()


def _escape(record: logging.LogRecord) -> bool:
    record.msg, record.args = printable(record.getMessage()), ()
    return True


def silence_aioquic() -> None:
    logging.getLogger("quic").addFilter(_escape)
    logging.getLogger("quic").addHandler(_SILENCE)
