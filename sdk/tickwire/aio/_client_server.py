"""Servers and clients under asyncio."""

from collections.abc import Callable, Iterable
from typing import final

from tickwire._api import setup
from tickwire._api.endpoint import ClientBase, ServerBase
from tickwire._config import Config
from tickwire._engine import wiring
from tickwire._engine.logins import Authenticate
from tickwire._engine.web import Web
from tickwire._schema.schema import Schema
from tickwire.aio._endpoint import Asynchronous, Opening
from tickwire.aio._logins import ConcurrentLogins
from tickwire.aio._loop import LoopRuntime


@final
class Client(ClientBase, Asynchronous):
    """A `tickwire.Client` that belongs to an event loop. Read it with `async for`, or `ticks`."""

    __slots__ = ()


@final
class Server(ServerBase, Asynchronous):
    """A `tickwire.Server` that belongs to an event loop. Read it with `async for`, or `ticks`."""

    __slots__ = ()

    def connect_local(self, login: object = None) -> Client:
        """An in-memory client, for a host who also plays. It is not awaited, and never blocks."""
        return Client(*self._connect_local(login))


async def _settled(endpoint: Asynchronous, done: Callable[[], bool]) -> None:
    try:
        await endpoint._core.driver.until(done)
    except BaseException:
        endpoint._abandon()
        raise


def listen(
    address: wiring.HostPort,
    schema: Schema | None = None,
    *,
    transports: Iterable[str] = ("rudp", "quic"),
    identity: wiring.IdentitySource = None,
    authenticate: Authenticate | None = None,
    max_peers: int = 1024,
    hold_seats: float = 0.0,
    web: bool | Web | None = False,
    rendezvous: str | None = None,
    relay_only: bool = False,
    wait: bool = True,
    config: Config | None = None,
    network: None = None,
) -> Opening[Server]:
    """`tickwire.listen`, for `await` or `async with`.

    `authenticate` may be async. Its calls run concurrently, and are cancelled at
    `Config.connect_timeout`.
    """

    async def make() -> Server:
        arguments = (address, schema, transports, identity, authenticate, max_peers, config)
        parts = setup.Listening(
            LoopRuntime(),
            *arguments,
            ConcurrentLogins,
            rendezvous=rendezvous,
            relay_only=relay_only,
            hold_seats=hold_seats,
            web=web,
        )
        server = Server(parts)
        if wait and parts.code_role is not None:
            await _settled(server, parts.code_role.settled)
            server._conclude_listen()
        return server

    return Opening(make, network)


def connect(
    target: wiring.HostPort,
    schema: Schema | None = None,
    *,
    transport: str = "rudp",
    via: str = "auto",
    login: object = None,
    ticket: str | None = None,
    trust: setup.Trusted = None,
    rendezvous: str | None = None,
    relay_only: bool = False,
    wait: bool = True,
    config: Config | None = None,
    network: None = None,
) -> Opening[Client]:
    """`tickwire.connect`, for `await` or `async with`. Cancelling it abandons the attempt."""

    async def make() -> Client:
        arguments = (LoopRuntime(), target, schema, transport, login, trust, config)
        core, role = setup.dial(
            *arguments, rendezvous=rendezvous, relay_only=relay_only, ticket=ticket, via=via
        )
        client = Client(core, role)
        if wait:
            await _settled(client, role.settled)
            client._conclude_connect()
        return client

    return Opening(make, network)
