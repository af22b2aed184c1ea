"""An endpoint's lock. Every send takes it, and `threading.RLock` would be a third of that cost."""

import threading
from typing import Any

try:
    from tickwire._runtime import _lock
except ImportError:
    _BUILT = False
else:
    _BUILT = True


def new_lock() -> Any:
    """A reentrant lock with the methods of `threading.RLock`.

    Where gevent has replaced that with one that tells greenlets apart, it must be gevent's.
    """
    standard = threading.RLock()
    return _lock.Lock() if _BUILT and type(standard).__module__ == "_thread" else standard
