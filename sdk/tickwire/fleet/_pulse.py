"""Whether a game is alive, as another thread can tell without the endpoint's lock."""

import asyncio

from tickwire._engine.core import Core
from tickwire_transports import NEVER


class Pulse:
    """A game with its own loop is alive while it polls, or waits in a poll.

    The service thread keeps a hung game's connections up, so traffic proves nothing.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        self._attended_at = -NEVER

    def felt(self) -> bool:
        """Whether the game has shown life since the last call."""
        return self._attended() or (self._core.polling and self._core.is_sleeping())

    def _attended(self) -> bool:
        before, self._attended_at = self._attended_at, self._core.attended_at
        return self._attended_at != before


class LoopPulse(Pulse):
    """An asyncio game is alive while its loop turns and it leaves no event lying.

    An idle `async for` never polls, so the loop has to answer for it. A loop that turns is not
    enough, since the task that reads the events may be stuck or dead.
    """

    def __init__(self, core: Core, loop: asyncio.AbstractEventLoop, period: float) -> None:
        super().__init__(core)
        self._loop = loop
        self._period = period
        self._beats = self._beats_felt = 0
        loop.call_soon_threadsafe(self._beat)

    def felt(self) -> bool:
        before, self._beats_felt = self._beats_felt, self._beats
        return self._beats_felt != before

    def _beat(self) -> None:
        if self._attended() or not self._core.has_events():
            self._beats += 1
        if not self._core.released:
            self._loop.call_later(self._period, self._beat)
