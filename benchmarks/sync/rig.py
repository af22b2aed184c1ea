"""What the contestants written in Python have in common: a server, and its clients beside it."""

import gc
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from .trace import Tick


def cpu_time(work: Callable[..., object], *arguments: object) -> float:
    """The collector is held off, since nearly all that it would walk belongs to the clients."""
    gc.disable()
    try:
        start = time.thread_time()
        work(*arguments)
        return time.thread_time() - start
    finally:
        gc.enable()


class Rig(ABC):
    """Its constructor starts the handshakes, and does not wait for them."""

    payload = 0  # the bytes of state that all its clients have received

    @abstractmethod
    def ready(self) -> bool:
        """Whether every client has joined."""

    @abstractmethod
    def encode(self, tick: Tick) -> None:
        """Make the tick's changes, and each client's bytes."""

    @abstractmethod
    def serve(self) -> None:
        """Have the server send and receive."""

    @abstractmethod
    def poll_clients(self) -> None: ...

    @abstractmethod
    def behind(self) -> int:
        """How many clients lack the last tick."""

    @abstractmethod
    def verify(self) -> None:
        """Raises `Mismatch`."""

    @abstractmethod
    def close(self) -> None: ...
