"""tickwire under asyncio: the same endpoints, run by the event loop instead of a thread."""

from tickwire.aio._client_server import Client, Server, connect, listen
from tickwire.aio._endpoint import Tick

__all__ = ["Client", "Server", "Tick", "connect", "listen"]
