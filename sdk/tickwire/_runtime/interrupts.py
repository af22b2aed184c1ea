"""Holds Ctrl-C back while the main thread is in the middle of an endpoint's work.

Python raises `KeyboardInterrupt` between any two lines, which neither our protocol code nor aioquic
can survive. So while an endpoint is open, `_handle` stands in for the default handler of SIGINT. It
never replaces any other.

All such work is done with an endpoint's lock held, so the work itself need keep no record. An
interrupt that finds a lock held becomes `pending`, and is raised by whichever comes first:

- `raise_pending`, which a poll calls before it waits or returns;
- a reminder, the same signal from a short-lived thread, that finds no lock held;
- a reminder that finds a stage or a decoder still running after `_STUCK_AFTER`;
- any reminder after `_LONGEST_DELAY`.
"""

import _thread
import contextlib
import signal
import sys
import threading
import time
from types import FrameType
from typing import Any
from weakref import WeakValueDictionary

_REMINDER_INTERVAL = 0.002
_STUCK_AFTER = 0.1
_LONGEST_DELAY = 2.0
_OURS = ("tickwire", "tickwire_transports")
_LIBRARIES = {"aioquic", "cryptography", "msgspec", *sys.stdlib_module_names}

pending: list[float] = []  # empty, or when the interrupt came
_reminders: list[None] = []  # not empty while one is on its way
_locks: WeakValueDictionary[int, Any] = WeakValueDictionary()  # by the id of each open endpoint


def guard(endpoint: object, lock: Any) -> None:
    _locks[id(endpoint)] = lock
    _replace_handler(signal.default_int_handler, _handle)


def unguard(endpoint: object) -> None:
    _locks.pop(id(endpoint), None)
    if not (_locks or pending or _reminders):
        _replace_handler(_handle, signal.default_int_handler)


def raise_pending() -> None:
    """Call it where an interrupt does no harm.

    Compiled code notices no signal, but a call to this uncompiled function does.
    """
    if pending and threading.current_thread() is threading.main_thread():
        pending.clear()
        raise KeyboardInterrupt


def _replace_handler(old: Any, new: Any) -> None:
    if signal.getsignal(signal.SIGINT) is old:
        with contextlib.suppress(ValueError):  # only the main thread may
            signal.signal(signal.SIGINT, new)


def _handle(number: int, frame: FrameType | None) -> None:
    is_reminder = bool(_reminders)
    _reminders.clear()
    if is_reminder and not pending:
        return
    now = time.monotonic()
    waited = now - pending[0] if pending else 0.0
    stuck = waited > _LONGEST_DELAY or (waited > _STUCK_AFTER and _runs_games_code(frame))
    if stuck or not _holds_a_lock() or not (pending or _hold_back(now)):
        pending.clear()
        raise KeyboardInterrupt


def _holds_a_lock() -> bool:
    locks = [reference() for reference in _locks.valuerefs()]
    return any(lock is not None and lock._is_owned() for lock in locks)


def _runs_games_code(frame: FrameType | None) -> bool:
    """Whether the innermost caller, leaving out the libraries that we use, is not ours."""
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in _LIBRARIES:
            return package not in _OURS
        frame = frame.f_back
    return False


def _hold_back(now: float) -> bool:
    """Returns False if that cannot be done."""
    pending.append(now)
    try:  # `threading` takes locks that the interrupted code may hold
        _thread.start_new_thread(_remind, (now, threading.get_ident()))
    except RuntimeError:
        return False
    return True


def _remind(since: float, main_thread: int) -> None:
    """Only a real signal ends a sleep that a stage is stuck in."""
    sent_at = since
    while True:
        time.sleep(_REMINDER_INTERVAL)
        if pending != [since] or signal.getsignal(signal.SIGINT) is not _handle:
            return
        # A signal that comes just as a sleep begins does not end it, so one may need repeating.
        if not _reminders or time.monotonic() > sent_at + _STUCK_AFTER:
            sent_at = time.monotonic()
            _reminders.append(None)
            if sys.platform == "win32":
                signal.raise_signal(signal.SIGINT)
            else:
                signal.pthread_kill(main_thread, signal.SIGINT)
