"""Checks what one endpoint says of the seats that it holds."""

from tools.soak.player import SILENCE
from tools.soak.promises import Broken

import tickwire as tw

HOLD_SEATS = 120.0  # longer than any player takes to come back


class HeldSeats:
    """A lost player's seat is held, and then is either taken back or freed, once."""

    def __init__(self) -> None:
        self._held: set[int] = set()

    def handle(self, event: tw.Event) -> None:
        if isinstance(event, tw.Disconnected):
            if event.seat_held != (event.reason in {*SILENCE, tw.Reason.REPLACED}):
                raise Broken(f"the wrong seat_held in {event!r}")
            if event.seat_held:
                self._held.add(event.peer.id)
        elif isinstance(event, tw.SeatFreed | tw.Connected):
            settles = isinstance(event, tw.SeatFreed) or event.peer.rejoined
            if settles != (event.peer.id in self._held):
                raise Broken(f"{event!r} came while the held seats were {self._held}")
            self._held.discard(event.peer.id)

    def check_none_held(self) -> None:
        if self._held:
            raise Broken(f"seats {self._held} were neither taken back nor freed")
