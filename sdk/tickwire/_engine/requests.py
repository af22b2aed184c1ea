"""Requests and their replies."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING, Any, final

from tickwire import _checks as checks
from tickwire._api.events import Event, Requested, RequestFinished
from tickwire._errors import RequestError, UsageError
from tickwire._schema.codec import FAILURE, FOR_REPLY, FOR_REQUEST, REPLY, REQUEST, Invalid
from tickwire_transports.channels.message import BULK, Message
from tickwire_transports.close_reason import MAX_DETAIL
from tickwire_transports.reasons import printable
from tickwire_transports.router import Timer

if TYPE_CHECKING:
    from tickwire._engine.remote import Remote


@final
class Call:
    """One request. The asker reads its `result`; the other end gives a `reply`, or a `fail`.

    Under `tickwire.aio`, the asker may await it instead.
    """

    __slots__ = (
        "_asking",
        "_channel",
        "_done",
        "_error",
        "_number",
        "_reply",
        "_requests",
        "_timer",
    )

    def __init__(self, requests: Requests, number: int, channel: str | None) -> None:
        self._requests = requests
        self._number = number
        self._channel = channel  # that the other end's request came on
        self._asking = channel is None
        self._done = False
        self._reply: object = None
        self._error: str | None = None
        self._timer: Timer | None = None

    def __repr__(self) -> str:
        return f"<Call {self._number}, {'finished' if self._done else 'open'}>"

    def reply(self, message: object) -> None:
        """Answer the request, reliably. Never blocks; does nothing if the asker has gone.

        Raises:
            SendError: As `send_reliable` does. The call can then still be answered.
            UsageError: The call is this end's own, or has been answered.
        """
        self._answer(message, REPLY)

    def fail(self, detail: str = "") -> None:
        """Refuse the request: the asker's `result` raises `RequestError` with `detail`.

        Raises as `reply` does.
        """
        text = checks.instance("detail", detail, str).encode(errors="replace")
        self._answer(text[: min(MAX_DETAIL, self._requests.remote.size_limit())], FAILURE)

    def _answer(self, message: object, role: int) -> None:
        with self._requests.remote.core.lock:
            if self._asking:
                raise UsageError("This call is this end's own request. Read it with result().")
            if self._done:
                raise UsageError("This request has been answered. Reply to it only once.")
            self._requests.send(message, role, self._number, self._channel)
            self._done = True

    def result(self) -> Any:
        """The reply. Never blocks: call it once `RequestFinished` has come.

        Raises:
            RequestError: The request was refused or timed out, or the peer disconnected.
            UsageError: The request has not finished, or is the other end's.
        """
        if not self._asking:
            raise UsageError("This call is the other end's request. Answer it with reply().")
        if not self._done:
            raise UsageError("The request has not finished. Poll until its RequestFinished.")
        if self._error is not None:
            raise RequestError(self._error)
        return self._reply

    def __await__(self) -> Generator[Any, None, Any]:
        def finished() -> bool:
            self._requests.look_ahead()
            return self._done or not self._asking

        yield from self._requests.remote.core.driver.until(finished).__await__()
        return self.result()

    def _finish(self, reply: object, error: str | None) -> None:
        if not self._done:
            self._done, self._reply, self._error = True, reply, error
            if self._timer is not None:
                self._timer.cancel()


class Requests:
    """One peer's calls. Each of this end's stays `_open` until its one event is out."""

    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self._open: dict[int, Call] = {}
        self._overdue: list[Call] = []
        self._made = 0
        self._looked = 0

    def start(self, message: object, timeout: float) -> Call:
        remote = self.remote
        call = Call(self, self._made, None)
        self.send(message, REQUEST, self._made, None)
        self._made += 1
        if remote.finished:
            call._finish(None, _GONE)
            remote.core.emit(RequestFinished(remote.peer, call))
            return call

        def expire(now: float) -> None:
            self._overdue.append(call)
            remote.connection.mark_readable()

        self._open[call._number] = call
        call._timer = remote.core.router.call_at(remote.core.time() + timeout, expire)
        return call

    def send(self, message: object, role: int, number: int, channel: str | None) -> None:
        delivery = FOR_REQUEST if role == REQUEST else FOR_REPLY
        encoded = self.remote.core.codec.encode(message, delivery, channel, None)
        encoded.tag |= role
        encoded.key = number
        self.remote.offer(encoded, None, False)

    def handle(self, message: Message, value: object, events: list[Event]) -> None:
        if message.key < 0:
            raise Invalid("A request or reply has no number.")
        if message.tag & 3 == REQUEST:
            channel = self.remote.core.codec.names[message.lane % BULK]
            events.append(Requested(self.remote.peer, value, Call(self, message.key, channel)))
            return
        call = self._open.pop(message.key, None)
        if call is not None:
            _settle(call, message, value)
            events.append(RequestFinished(self.remote.peer, call))

    def report(self, events: list[Event], gone: bool) -> None:
        """Finish the calls that are overdue, and all the others if the peer has `gone`."""
        overdue, self._overdue = self._overdue, []
        for calls, error in ((overdue, _TIMED_OUT), (list(self._open.values()) * gone, _GONE)):
            for call in calls:
                if self._open.pop(call._number, None) is not None:
                    call._finish(None, error)
                    events.append(RequestFinished(self.remote.peer, call))

    def look_ahead(self) -> None:
        """Finish calls for whoever awaits them, although nobody may be taking events."""
        remote = self.remote
        receiver = remote.connection.receiver
        for message in receiver.inbox[max(receiver.head, self._looked - receiver.trimmed) :]:
            awaited = message.tag & 3 >= REPLY and message.key in self._open
            if awaited and remote.pipeline(message.lane % BULK) is None:
                try:
                    _settle(self._open[message.key], message, remote.decode(message, message.data))
                except Invalid as invalid:
                    remote.reject(invalid)
                    break
        self._looked = receiver.trimmed + len(receiver.inbox)
        for call in self._overdue:
            call._finish(None, _TIMED_OUT)
        if remote.connection.close_reason is not None:
            for call in self._open.values():
                call._finish(None, _GONE)


_TIMED_OUT = "The request timed out."
_GONE = "The peer disconnected before it answered."


def _settle(call: Call, message: Message, value: object) -> None:
    if message.tag & 3 == REPLY:
        call._finish(value, None)
    else:
        detail = printable(message.data[:MAX_DETAIL].decode(errors="ignore"))
        call._finish(None, detail or "The request was refused.")
