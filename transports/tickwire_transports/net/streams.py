"""What a tunnel needs of TCP, real or simulated. No call blocks, and only `listen` raises."""

from typing import NamedTuple, Protocol

READ_SIZE = 16 << 10  # a whole TLS record


class WebUrl(NamedTuple):
    """A `ws://` or `wss://` URL that has been checked, and where it leads."""

    text: str
    host: str
    port: int
    tls: bool


class Stream(Protocol):
    """One connection. It is of no further use once `read` has returned None."""

    remote: tuple[str, int]
    failure: str
    """Why it ended, as a clause for a player to read."""
    is_refused: bool
    """Whether dialling again would fail in the same way, as with a bad certificate."""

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
