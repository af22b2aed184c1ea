"""One request, as either end sees it."""

from collections.abc import Generator
from typing import Any, final

from tickwire import _checks as checks
from tickwire._engine.core import Core
from tickwire._engine.requests import Request
from tickwire._errors import RequestError, UsageError
from tickwire_transports import NEVER


@final
class Call:
    """One request. The asker reads its `result`; the other end gives a `reply`, or a `fail`.

    The asker may instead `wait` for it, or await it under `tickwire.aio`.
    """

    __slots__ = ("_core", "_request")

    def __init__(self, core: Core, request: Request) -> None:
        self._core = core
        self._request = request

    def __repr__(self) -> str:
        return f"<Call {self._request.number}, {'finished' if self._request.done else 'open'}>"

    @property
    def done(self) -> bool:
        """Whether `result` is ready. Of the other end's request, whether it has been answered."""
        request = self._request
        if request.is_outgoing and not request.done and not self._core.driver.may_block:
            with self._core.lock:  # nothing need be taking an asyncio endpoint's events
                request.requests.finish_early()
        return request.done

    def reply(self, message: object) -> None:
        """Answer the request, reliably. Never blocks; does nothing if the asker has gone.

        Raises:
            SendError: As `send_reliable` does. The call can then still be answered.
            UsageError: The call is this end's own, or has been answered.
        """
        with self._core.lock:
            self._require_unanswered()
            self._request.requests.reply(self._request, message)

    def fail(self, detail: str = "") -> None:
        """Refuse the request: the asker's `result` raises `RequestError` with `detail`.

        Raises as `reply` does.
        """
        checks.instance("detail", detail, str)
        with self._core.lock:
            self._require_unanswered()
            self._request.requests.fail(self._request, detail)

    def _require_unanswered(self) -> None:
        if self._request.is_outgoing:
            raise UsageError("This call is this end's own request. Read it with result().")
        if self._request.done:
            raise UsageError("This request has been answered. Reply to it only once.")

    def result(self) -> Any:
        """The reply. Never blocks: call it once `RequestFinished` has come.

        Raises:
            RequestError: The request was refused or timed out, or the peer disconnected.
            UsageError: The request has not finished, or is the other end's.
        """
        request = self._outgoing()
        if not request.done:
            raise UsageError("The request has not finished. Poll until its RequestFinished.")
        if request.error is not None:
            raise RequestError(request.error)
        return request.reply

    def wait(self, timeout: float | None = None) -> Any:
        """Block until the request has finished, and return its `result`.

        Events that come meanwhile, and the call's `RequestFinished`, are kept for the next `poll`.

        Raises:
            RequestError: As `result` does; or `timeout` seconds passed, and the call is still open.
            UsageError: The call is the other end's, or the endpoint is one of `tickwire.aio`.
        """
        seconds = NEVER if timeout is None else checks.at_least("timeout", timeout, 0)
        core, request = self._core, self._outgoing()
        if not core.driver.may_block:
            raise UsageError("wait() would block the event loop. Await the call instead.")

        def finished() -> bool:
            request.requests.finish_early()
            return request.done or core.released

        with core.lock:
            request.requests.mark_awaited(request)
            core.block(finished, seconds)
        if not request.done:
            raise RequestError("No answer came in time. The request is still open.")
        return self.result()

    def __await__(self) -> Generator[Any, None, Any]:
        core, request = self._core, self._outgoing()
        if core.driver.may_block:
            raise UsageError("Only the calls of tickwire.aio can be awaited. Use wait(), or poll.")
        with core.lock:
            request.requests.mark_awaited(request)
        if not self.done:
            check = request.requests.finish_early
            yield from core.driver.until_notified(request.listeners, check).__await__()
        return self.result()

    def _outgoing(self) -> Request:
        if not self._request.is_outgoing:
            raise UsageError("This call is the other end's request. Answer it with reply().")
        return self._request
