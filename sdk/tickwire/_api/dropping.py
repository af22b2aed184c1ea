"""The warning for an endpoint that a game has dropped without closing it."""

import sys
import warnings

from tickwire._engine.core import Core


class WarnsIfDropped:
    """The endpoint stays open all the same: the game may still be using its peers."""

    __slots__ = ()
    _core: Core

    def __del__(self) -> None:
        if sys is None or sys.is_finalizing():  # every endpoint is closed at exit
            return
        core: Core | None = getattr(self, "_core", None)  # None if it could not be made
        if core is None or core.closing or (core.socket is None and not core.has_connections()):
            return
        warnings.warn(
            f"A tickwire {type(self).__name__} was dropped while open, and stays open. "
            "Close it with close(), or use it in a `with`.",
            ResourceWarning,
            stacklevel=2,
            source=self,
        )
