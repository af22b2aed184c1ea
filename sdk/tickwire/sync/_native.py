"""The functions of `_speedups.c`. Each is None if that is not built for this Python."""

from typing import Any, Final

_module: Any = None
try:
    from tickwire.sync import _speedups
except ImportError:
    pass
else:
    _module = _speedups

FIND_CHANGES: Final[Any] = getattr(_module, "find_changes", None)
UPDATE_ROW: Final[Any] = getattr(_module, "update_row", None)
WRITE_RECORDS: Final[Any] = getattr(_module, "write_records", None)
