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
    """One request, at either end.

    The end that asked gets a `Call` from `request`. It reads the answer with `result` or `wait`, or
    awaits the call under `tickwire.aio`. The other end gets a `Call` in a `Requested` event, and
    answers with `reply` or `fail`.
    """

    __slots__ = ("_core", "_request")

    def __init__(self, core: Core, request: Request) -> None:
        self._core = core
        self._request = request

    def __repr__(self) -> str:
        return f"<Call {self._request.number}, {'finished' if self._request.done else 'open'}>"

    @property
    def done(self) -> bool:
        """For your own request, whether `result` is ready. For a peer's, whether you answered."""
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
        """Refuse the request. The asker's `result` then raises `RequestError` with `detail`.

        It never blocks, and raises the same errors as `reply`.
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
        """Return the reply. Never blocks, so call it once `RequestFinished` has come.

        Raises:
            RequestError: The request was refused or timed out, or the peer disconnected.
            UsageError: The request has not finished, or the other end made it.
        """
        request = self._outgoing()
        if not request.done:
            raise UsageError("The request has not finished. Poll until its RequestFinished.")
        if request.error is not None:
            raise RequestError(request.error)
        return request.reply

    def wait(self, timeout: float | None = None) -> Any:
        """Block until the request has finished, and return its `result`.

        It waits for up to `timeout` seconds, or with None until the request's own timeout. Events
        that come meanwhile, including the call's `RequestFinished`, are kept for the next `poll`.

        Raises:
            RequestError: As for `result`. Also if `timeout` passes first, and the request then
                stays open.
            UsageError: The other end made the request, or the endpoint is one of `tickwire.aio`.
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
