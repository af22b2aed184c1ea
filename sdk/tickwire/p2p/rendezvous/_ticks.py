"""The timer that drives a player's end: its period, and what a late tick shows."""

TICK = 0.1

_OWN_PAUSE = 1.0  # a longer gap between ticks shows that this process was not running


class Uptime:
    """Since when this process has run without a pause. Silence before that is nobody's fault."""

    def __init__(self, now: float) -> None:
        self.since = self._ticked_at = now

    def tick(self, now: float) -> None:
        if now - self._ticked_at > _OWN_PAUSE:
            self.since = now
        self._ticked_at = now
