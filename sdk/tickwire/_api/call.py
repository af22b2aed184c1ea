"""One request, as either end sees it."""

from collections.abc import Generator
from typing import Any, final

from tickwire import _checks as checks
from tickwire._engine.core import Core
from tickwire._engine.requests import Request
from tickwire._errors import RequestError, UsageError


@final
class Call:
    """One request. The asker reads its `result`; the other end gives a `reply`, or a `fail`.

    Under `tickwire.aio`, the asker may await it instead.
    """

    __slots__ = ("_core", "_request")

    def __init__(self, core: Core, request: Request) -> None:
        self._core = core
        self._request = request

    def __repr__(self) -> str:
        return f"<Call {self._request.number}, {'finished' if self._request.done else 'open'}>"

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
        request = self._request
        if not request.is_outgoing:
            raise UsageError("This call is the other end's request. Answer it with reply().")
        if not request.done:
            raise UsageError("The request has not finished. Poll until its RequestFinished.")
        if request.error is not None:
            raise RequestError(request.error)
        return request.reply

    def __await__(self) -> Generator[Any, None, Any]:
        request = self._request

        def finished() -> bool:
            request.requests.finish_early()
            return request.done or not request.is_outgoing

        yield from self._core.driver.until(finished).__await__()
        return self.result()
