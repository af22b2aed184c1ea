"""What all the peers of one endpoint share. `Core` adds the running of the endpoint to it."""

from collections.abc import Callable, Iterable
from typing import Any, Final

from tickwire._config import Config
from tickwire._engine.event_factory import EventFactory, Handle
from tickwire._runtime.interfaces import Driver, Runtime
from tickwire._runtime.lock import new_lock
from tickwire._schema.codec import Codec
from tickwire_transports import (
    CONNECTIONS,
    MISTAKES,
    NEVER,
    CloseReason,
    Connection,
    Message,
    TransportEndpoint,
)

Reader = Callable[[Connection, Message, list[Handle]], None]
"""Takes a private channel's message inside a poll, and may add events or raise `Invalid`.

It must pass the message to `Connection.consumed`, then or later.
"""


class Context:
    """With `beside`, it lives in memory next to that endpoint, and shares its lock and clock."""

    def __init__(
        self,
        runtime: Runtime,
        codec: Codec,
        config: Config,
        factory: EventFactory,
        beside: "Context | None",
    ) -> None:
        self.runtime = runtime
        self.codec = codec
        self.config = config
        self.factory: Final = factory
        self.lock: Any = new_lock() if beside is None else beside.lock
        self.acquire = self.lock.__enter__  # bound once, as every send calls both
        self.release = self.lock.release
        self._clock: Callable[[], float] = runtime.clock
        self.origin: float = runtime.clock() if beside is None else beside.origin
        self.driver = Driver()
        self.events: list[Handle] = []  # for the next poll to return
        self.readers: dict[str, Reader] = {}  # by their private channel's name
        self.inspectors: list[Callable[[], Iterable[str]]] = []  # each adds findings to a report
        self.closing = False
        self.released = False  # it has closed, and has let go of its socket
        upload_limit = config.upload_limit or NEVER
        self.endpoint: Final = TransportEndpoint(
            config.total_buffer, self._wake_driver, runtime.seed(), upload_limit
        )

    def time(self) -> float:
        return self._clock() - self.origin

    def emit(self, event: Handle) -> None:
        self.events.append(event)
        self.endpoint.wake()

    def note(self, text: str) -> None:
        """Log `text` at INFO, and keep it for the report. `Journal` says what it may hold."""
        self.endpoint.journal.note(CONNECTIONS, self.time(), text)

    def note_ending(self, text: str, why: CloseReason) -> None:
        """`note` it with the reason. Only the log gets the detail, which may be a game's text."""
        text = f"{text}, with {why.reason.name}."
        self.endpoint.journal.note(CONNECTIONS, self.time(), text, why.detail)

    def warn(self, text: str) -> None:
        self.endpoint.journal.note(MISTAKES, self.time(), text)

    def _wake_driver(self) -> None:
        self.driver.wake()

    # What a `Remote` reports about itself.

    def handle_connected(self, peer_id: int) -> None:
        """The game now sees the peer as connected."""
        raise NotImplementedError

    def handle_departed(self, peer_id: int) -> None:
        """The game no longer sees the peer as connected."""
        raise NotImplementedError

    def handle_finished(self, peer_id: int) -> None:
        """The peer's last event is about to be returned."""
        raise NotImplementedError
