"""Sessions and discovery under asyncio."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self, final

from tickwire._api.discovery import DiscoveryBase
from tickwire._api.event_factory import PUBLIC_EVENTS
from tickwire._api.session import SessionBase
from tickwire._config import Config
from tickwire._engine.logins import Authenticate
from tickwire._engine.wiring import HostPort, as_listen_error
from tickwire._errors import UsageError
from tickwire._schema.schema import Schema
from tickwire.aio._endpoint import Asynchronous, Opening
from tickwire.aio._logins import ConcurrentLogins
from tickwire.aio._loop import LoopRuntime
from tickwire.p2p.lan._listing import Listing

if TYPE_CHECKING:
    from tickwire.p2p.member._member import Member


@final
class Session(SessionBase, Asynchronous):
    """A `tickwire.Session` that belongs to an event loop. Read it with `async for`, or `ticks`."""

    __slots__ = ()


@final
class Discovery(DiscoveryBase):
    """A `tickwire.Discovery` that its event loop keeps up to date."""

    __slots__ = ()

    def poll(self, timeout: float = 0.0) -> list[Listing]:
        """Return the games that are listed now. Never blocks: a `timeout` raises `UsageError`."""
        if timeout:
            raise UsageError("A poll that waits would block the event loop. Sleep between polls.")
        return self._listings()

    async def close(self) -> None:
        """Stop searching, and release the port. It may be called again."""
        self._close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._close()


async def _opened(member: Member, wait: bool) -> Session:
    session = Session(member)
    if wait:
        try:
            await member.core.driver.until(member.settled)
        except BaseException:
            session._abandon()
            raise
        session._conclude_start()
    return session


def host_session(
    schema: Schema | None = None,
    *,
    rendezvous: str | None = None,
    max_members: int = 16,
    authenticate: Authenticate | None = None,
    relay_only: bool = False,
    wait: bool = True,
    config: Config | None = None,
    network: None = None,
    address: HostPort | None = None,
    user: object = None,
    host_timeout: float | None = 10.0,
    hold_seats: float = 0.0,
) -> Opening[Session]:
    """`tickwire.host_session`, for `await` or `async with`. `authenticate` may be async."""
    with as_listen_error():
        from tickwire.p2p import _starting as starting  # most games never load it

    async def make() -> Session:
        arguments = (schema, rendezvous, authenticate, relay_only, config)
        options = starting.Options(PUBLIC_EVENTS, *arguments, ConcurrentLogins)
        member = starting.host(
            LoopRuntime(), options, max_members, address, user, host_timeout, hold_seats
        )
        return await _opened(member, wait)

    return Opening(make, network)


def join_session(
    code: str,
    schema: Schema | None = None,
    *,
    rendezvous: str | None = None,
    login: object = None,
    authenticate: Authenticate | None = None,
    relay_only: bool = False,
    wait: bool = True,
    config: Config | None = None,
    network: None = None,
    ticket: str | None = None,
) -> Opening[Session]:
    """`tickwire.join_session`, for `await` or `async with`. Cancelling it abandons the attempt."""
    with as_listen_error():
        from tickwire.p2p import _starting as starting

    async def make() -> Session:
        arguments = (schema, rendezvous, authenticate, relay_only, config)
        options = starting.Options(PUBLIC_EVENTS, *arguments, ConcurrentLogins)
        return await _opened(starting.join(LoopRuntime(), options, code, login, ticket), wait)

    return Opening(make, network)


def discover(
    schema: Schema | None = None, *, rendezvous: str | None = None, network: None = None
) -> Opening[Discovery]:
    """`tickwire.discover`, for `await` or `async with`."""

    async def make() -> Discovery:
        return Discovery(LoopRuntime(), schema, rendezvous)

    return Opening(make, network)
