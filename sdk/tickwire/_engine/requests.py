"""One peer's requests and their answers. Everything here needs the endpoint's lock.

A request and its answer are ordinary reliable messages. Their tag says which they are, and their
key is the request's number.
"""

from collections.abc import Callable
from typing import Final, final

from tickwire._engine.context import Context
from tickwire._engine.event_factory import Handle
from tickwire._engine.outbox import Outbox
from tickwire._errors import UnknownMessage
from tickwire._schema.codec import (
    FAILURE,
    FOR_REPLY,
    FOR_REQUEST,
    REPLY,
    REQUEST,
    Invalid,
    purpose_of,
    with_purpose,
)
from tickwire._schema.dialect import inbound_codec
from tickwire_transports import MAX_DETAIL, NO_KEY, Connection, Message, Timer, printable

_TIMED_OUT: Final = "The request timed out before the other side answered. Try again."
_UNKNOWN_REPLY: Final = "The answer needs another version of the game. Check for an update."
_GONE: Final = "The two sides were disconnected before the answer came."


@final
class Request:
    """What stands behind a `Call`. `channel` is None for this end's own, or else where it came."""

    def __init__(self, requests: "Requests", number: int, channel: str | None) -> None:
        self.requests = requests
        self.number = number
        self.channel = channel
        self.is_outgoing = channel is None
        self.done = False  # an outgoing one has its outcome; an incoming one has been answered
        self.reply: object = None
        self.error: str | None = None
        self.timer: Timer | None = None
        self.call: Handle = None  # of an outgoing one, until its event is out
        self.awaited = False  # the game has awaited it, or called `wait`
        self.answer: Message | None = None  # read ahead, and still counted in the receive buffer
        self.listeners: list[Callable[[], None]] = []  # called when it finishes

    def finish(self, reply: object, error: str | None) -> None:
        if not self.done:
            self.done, self.reply, self.error = True, reply, error
            if self.timer is not None:
                self.timer.cancel()
            for notify in self.listeners:
                notify()

    def finish_with(self, answer: Message, value: object) -> None:
        if purpose_of(answer.tag) == REPLY:
            self.finish(value, None)
        else:
            detail = printable(answer.data[:MAX_DETAIL].decode(errors="ignore"))
            self.finish(None, detail or "The request was refused.")


@final
class Requests:
    """An outgoing request stays `_pending` until its one `RequestFinished` is out.

    While nobody is taking events, `finish_early` gives requests their outcomes. `mark_awaited` says
    that the game takes one's outcome that way.
    """

    def __init__(
        self,
        context: Context,
        connection: Connection,
        outbox: Outbox,
        peer: Handle,
        finish_early: Callable[[], None],
        mark_awaited: Callable[[Request], None],
    ) -> None:
        self.finish_early = finish_early
        self.mark_awaited = mark_awaited
        self._context = context
        self._connection = connection
        self._outbox = outbox
        self._peer = peer
        self._pending: dict[int, Request] = {}
        self._overdue: list[Request] = []
        self._next_number = 0
        self._failed_below = 0  # `finish_failed` has seen every earlier number since the peer went

    def start(self, message: object, timeout: float) -> Handle:
        """Send a request, and return its `Call`."""
        context = self._context
        request = Request(self, self._next_number, None)
        encoded = self._outbox.codec.encode(message, FOR_REQUEST, None, None)
        if not self._send(encoded, REQUEST, request):
            raise UnknownMessage(
                f"The other end's version of the schema lacks {type(message).__name__}. "
                "Ask Peer.accepts first."
            )
        self._next_number += 1
        call = context.factory.call(context, request)
        if self._outbox.finished:
            request.finish(None, _GONE)
            context.emit(context.factory.request_finished(self._peer, call))
            return call

        def expire(now: float) -> None:
            self._overdue.append(request)
            self._connection.mark_readable()

        request.call = call
        request.timer = context.endpoint.call_at(context.time() + timeout, expire)
        self._pending[request.number] = request
        return call

    def reply(self, request: Request, message: object) -> None:
        encoded = self._outbox.codec.encode(message, FOR_REPLY, request.channel, None)
        if not self._send(encoded, REPLY, request):
            self.fail(request, _UNKNOWN_REPLY)
        request.done = True

    def fail(self, request: Request, detail: str) -> None:
        limit = min(MAX_DETAIL, self._connection.max_message_size)
        data = detail.encode(errors="replace")[:limit]
        self._send(self._context.codec.encode_failure(data, request.channel), FAILURE, request)
        request.done = True

    def _send(self, message: Message, purpose: int, request: Request) -> bool:
        """Returns False if the peer's version lacks the message's type."""
        translated = self._outbox.translate(message)
        if translated is not None:
            translated.tag = with_purpose(translated.tag, purpose)
            translated.key = request.number
            self._outbox.offer(translated, None)
        return translated is not None

    def handle(self, message: Message, value: object, events: list[Handle]) -> None:
        """Take a request or an answer, whose decoded form is `value`. Raises `Invalid`."""
        if purpose_of(message.tag) == REQUEST:
            context = self._context
            channel = inbound_codec(context.codec, self._connection).names[message.channel]
            incoming = Request(self, _number_of(message), channel)
            call = context.factory.call(context, incoming)
            events.append(context.factory.requested(self._peer, value, call))
            return
        request = self.answered_by(message)
        if request is not None:
            request.finish_with(message, value)
            self.report(request, events)

    def answered_by(self, answer: Message) -> Request | None:
        """None if its event is out already. Raises `Invalid`."""
        return self._pending.get(_number_of(answer))

    def finish_failed(self, peer_gone: bool) -> list[Request]:
        """Finish the requests that can no longer be answered, and return them."""
        failed = [request for request in self._overdue if not request.done]
        self._overdue = []
        for request in failed:
            request.finish(None, _TIMED_OUT)
        if peer_gone and self._pending:
            oldest = max(self._failed_below, next(iter(self._pending)))
            self._failed_below = self._next_number
            for number in range(oldest, self._next_number):
                cut_off = self._pending.get(number)
                if cut_off is not None and not cut_off.done:
                    cut_off.finish(None, _GONE)
                    failed.append(cut_off)
        return failed

    def report_failures(self, events: list[Handle], peer_gone: bool) -> None:
        """Report the requests that have timed out, and all the others if the peer has gone."""
        if self._overdue:
            for request in self.finish_failed(False):
                self.report(request, events)
        if peer_gone:
            for request in list(self._pending.values()):
                request.finish(None, _GONE)
                self.report(request, events)

    def report(self, request: Request, events: list[Handle]) -> None:
        """Add the event of a request that has finished, unless it is out already."""
        if request.call is not None:
            events.append(self._context.factory.request_finished(self._peer, request.call))
            self.forget(request)

    def forget(self, request: Request) -> None:
        self._pending.pop(request.number, None)
        request.call = None


def _number_of(message: Message) -> int:
    if message.key == NO_KEY:
        raise Invalid("A request or reply has no number.")
    return message.key
