"""Which pages may open a tunnel."""

from collections.abc import Callable, Collection

from tickwire_transports.journal import STRANGERS, Journal


class Origins:
    """`allowed` is in lower case, or None for any."""

    def __init__(
        self, allowed: Collection[str] | None, journal: Journal, clock: Callable[[], float]
    ) -> None:
        self._allowed = allowed
        self._journal = journal
        self._clock = clock

    def admits(self, origin: str | None) -> bool:
        """Only browsers send an origin."""
        if self._allowed is None or origin is None or origin.lower() in self._allowed:
            return True
        text = "A page was refused, as its origin is not in Web.origins."
        self._journal.note(STRANGERS, self._clock(), text, f"It is {origin}")
        return False
