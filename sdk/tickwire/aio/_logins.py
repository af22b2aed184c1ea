"""Logins under asyncio, where `authenticate` may be a coroutine."""

import asyncio
from collections.abc import Awaitable
from typing import Any

from tickwire._engine.core import Core
from tickwire._engine.logins import Attempt, Authenticate, Login, LoginHandler, Logins, refusal_for
from tickwire._engine.seats import Seats
from tickwire_transports import Connection


class ConcurrentLogins(Logins):
    """Runs each `authenticate` as a task, which is cancelled if its connection ends first."""

    def __init__(
        self, core: Core, authenticate: Authenticate | None, handler: LoginHandler, seats: Seats
    ) -> None:
        super().__init__(core, authenticate, handler, seats)
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[Connection, asyncio.Task[None]] = {}

    def begin(self, login: Login, attempt: Attempt) -> None:
        self._tasks[login.connection] = self._loop.create_task(
            self._authenticate_one(login, attempt)
        )

    def cancel(self, connection: Connection) -> None:
        task = self._tasks.pop(connection, None)
        if task is not None and not self._loop.is_closed():
            task.cancel()

    async def _authenticate_one(self, login: Login, attempt: Attempt) -> None:
        assert self.authenticate is not None
        try:
            user: Any = self.authenticate(attempt)
            if isinstance(user, Awaitable):
                user = await user
        except Exception as error:
            self.decide(login, None, refusal_for(error, self._core))
        else:
            self.decide(login, user)
        finally:
            self._tasks.pop(login.connection, None)
