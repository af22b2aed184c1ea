"""Keep-alive pings and the idle timeout (RFC 9000 section 10.1)."""

from typing import Final, final

from tickwire_transports.settings import Settings

_PING_AGAIN: Final = 0.25


@final
class Liveness:
    def __init__(self, settings: Settings, now: float) -> None:
        self.received_at = now  # of the latest authentic packet
        self.interrupted = False  # the game has been told of the present silence
        self._settings = settings
        self._pinged_at = -_PING_AGAIN

    def ping_time(self) -> float:
        keep_alive = self._settings.keep_alive
        return max(self.received_at + keep_alive, self._pinged_at + min(_PING_AGAIN, keep_alive))

    def pinged(self, now: float) -> None:
        self._pinged_at = now

    def missed_ping(self, silence: float) -> bool:
        """Whether a silence was long enough for a ping to go unanswered."""
        return silence > self._settings.keep_alive + _PING_AGAIN

    def discount_pause(self, pause: float, now: float) -> None:
        """Do not count as silence the `pause` seconds for which this end was not running."""
        self.received_at = min(now, self.received_at + pause)

    def check_interrupted(self, now: float) -> bool:
        """True once for each silence, when it has lasted long enough to tell the game."""
        if self.interrupted or now < self.received_at + self._settings.interrupt_after:
            return False
        self.interrupted = True
        return True

    def timed_out(self, now: float) -> bool:
        return now >= self.received_at + self._settings.silence_timeout

    def deadline(self) -> float:
        limit = self._settings.silence_timeout
        if not self.interrupted:
            limit = min(limit, self._settings.interrupt_after)
        return min(self.ping_time(), self.received_at + limit)
