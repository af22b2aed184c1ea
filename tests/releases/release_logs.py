"""What tickwire logs in a `Worker`."""

import logging
import logging.handlers

_records = logging.handlers.BufferingHandler(10_000)


def start():
    _records.buffer.clear()
    logging.getLogger("tickwire").addHandler(_records)


def text():
    return "\n".join(record.getMessage() for record in _records.buffer)
