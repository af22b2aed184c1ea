"""How long a connection's reliable data has gone without any acknowledgement."""

from typing import final


@final
class StallTimer:
    """Runs while a watched frame is unacknowledged, and restarts at each one's ack.

    Messages and WANT frames are watched. When the timer passes the retry policy's total wait, the
    connection ends with `MAX_RETRIES`.
    """

    def __init__(self) -> None:
        self.outstanding = 0  # watched frames that are unacknowledged
        self.since = 0.0

    def handle_sent(self, now: float) -> None:
        if not self.outstanding:
            self.since = now
        self.outstanding += 1

    def handle_acked(self, now: float) -> None:
        self.outstanding -= 1
        self.since = now

    def discount_pause(self, pause: float, now: float) -> None:
        """Do not count the `pause` seconds for which this end was not running."""
        self.since = min(now, self.since + pause)
