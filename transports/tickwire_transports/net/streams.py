"""What a tunnel needs of TCP, real or simulated. No call blocks, and only `listen` raises."""

from typing import NamedTuple, Protocol

from tickwire_transports.reasons import printable

READ_SIZE = 16 << 10  # a whole TLS record


class WebUrl(NamedTuple):
    """A `ws://` or `wss://` URL that has been checked, and where it leads."""

    text: str
    host: str
    port: int
    tls: bool


class DialError(OSError):
    """A failed dial of which more is known than that nothing answered.

    Args:
        cause: A clause for the log.
        advice: Sentences for the player, to follow "The server could not be reached."
        is_final: Whether dialling again would fail in the same way, as with a bad certificate.
    """

    def __init__(self, cause: str, advice: str = "", *, is_final: bool = True) -> None:
        super().__init__(cause)
        self.advice = advice
        self.is_final = is_final


def name_not_found(host: str) -> DialError:
    return DialError(
        "its name was not found",
        f"The name {printable(host)} was not found. Check your connection, and the address if you "
        "typed one.",
    )


class TunnelFailure(NamedTuple):
    """Why a tunnel carried nothing. `advice` is as in `DialError`, and may be empty."""

    advice: str
    is_final: bool
    was_answered: bool  # in HTTP, by the server or by what stands in front of it
    cause: str  # for the developer

    def ends_attempt(self, name_is_missing: bool) -> bool:
        """Whether a client that has no UDP path should give up.

        A name that was not found is reported at once, unless the tunnel shows that a server exists.
        """
        return self.is_final or (name_is_missing and not self.was_answered)


class Stream(Protocol):
    """One connection. It is of no further use once `read` has returned None."""

    remote: tuple[str, int]
    failure: str
    """Why it ended, as a clause for the log."""
    dial_error: DialError | None

    def read(self) -> bytes | None:
        """What has arrived, or None at the end. There may be more if it is `READ_SIZE` or over."""

    def write(self, data: bytes) -> None:
        """Keeps whatever cannot go at once."""

    def backlog(self) -> int:
        """How many bytes it is keeping."""

    def close(self) -> None:
        """The backlog is lost."""


class Streams(Protocol):
    """All the connections of one endpoint, behind descriptors that never change."""

    capacity: int
    """How many streams the system leaves room for."""

    def listen(self, host: str, port: int) -> int:
        """Returns the port. Raises OSError."""

    def dial(self, url: WebUrl) -> Stream:
        """The stream takes writes at once. If the dial fails, it ends."""

    def poll(self) -> list[Stream]:
        """The streams that have been accepted, or have something to `read`."""

    def wake(self) -> None:
        """Look readable to the driver until the next `poll`."""

    def descriptors(self) -> list[int]: ...

    def close(self) -> None:
        """Closes every stream too."""
