"""Liveness checks on a game, which another thread can make without the endpoint's lock."""

import asyncio

from tickwire._engine.core import Core
from tickwire_transports import NEVER


class PollLiveness:
    """A game with its own loop is alive while it polls, or waits in a poll.

    The service thread keeps a hung game's connections up, so traffic proves nothing.
    """

    def __init__(self, core: Core) -> None:
        self._core = core
        self._polled_at = -NEVER

    def check(self) -> bool:
        """Whether the game has been alive since the last call."""
        return self._has_polled() or (self._core.polling and self._core.is_sleeping())

    def _has_polled(self) -> bool:
        before, self._polled_at = self._polled_at, self._core.attended_at
        return self._polled_at != before


class LoopLiveness(PollLiveness):
    """An asyncio game is alive while its event loop runs and its events are being read.

    An idle `async for` never polls, so a timer on the loop gives the heartbeat. A running loop is
    not enough, since the task that reads the events may be stuck or dead.
    """

    def __init__(self, core: Core, loop: asyncio.AbstractEventLoop, period: float) -> None:
        super().__init__(core)
        self._loop = loop
        self._period = period
        self._heartbeats = self._heartbeats_seen = 0
        loop.call_soon_threadsafe(self._heartbeat)

    def check(self) -> bool:
        before, self._heartbeats_seen = self._heartbeats_seen, self._heartbeats
        return self._heartbeats_seen != before

    def _heartbeat(self) -> None:
        if self._has_polled() or not self._core.has_events():
            self._heartbeats += 1
        if not self._core.released:
            self._loop.call_later(self._period, self._heartbeat)
