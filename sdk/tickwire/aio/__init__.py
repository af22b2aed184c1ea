"""tickwire under asyncio: the same endpoints, run by the event loop instead of a thread."""

from tickwire.aio._client_server import Client, Server, connect, listen
from tickwire.aio._endpoint import Tick
from tickwire.aio._p2p import Discovery, Session, discover, host_session, join_session

__all__ = [
    "Client",
    "Discovery",
    "Server",
    "Session",
    "Tick",
    "connect",
    "discover",
    "host_session",
    "join_session",
    "listen",
]
