"""One peer's requests and their answers. Everything here needs the endpoint's lock.

A request and its answer are ordinary reliable messages. Their tag says which they are, and their
key is the request's number.
"""

from collections.abc import Callable
from typing import Final, final

from tickwire._engine.context import Context
from tickwire._engine.event_factory import Handle
from tickwire._engine.outbox import Outbox
from tickwire._schema.codec import (
    FAILURE,
    FOR_REPLY,
    FOR_REQUEST,
    REPLY,
    REQUEST,
    Invalid,
    is_answer,
    purpose_of,
    with_purpose,
)
from tickwire._schema.pipeline import Pipelines
from tickwire_transports import MAX_DETAIL, NO_KEY, Connection, Message, Timer, printable

_TIMED_OUT: Final = "The request timed out."
_GONE: Final = "The peer disconnected before it answered."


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

    def finish(self, reply: object, error: str | None) -> None:
        if not self.done:
            self.done, self.reply, self.error = True, reply, error
            if self.timer is not None:
                self.timer.cancel()

    def finish_with(self, answer: Message, value: object) -> None:
        if purpose_of(answer.tag) == REPLY:
            self.finish(value, None)
        else:
            detail = printable(answer.data[:MAX_DETAIL].decode(errors="ignore"))
            self.finish(None, detail or "The request was refused.")


@final
class Requests:
    """An outgoing request stays `_pending` until its one `RequestFinished` is out.

    `finish_early` gives outcomes to requests that are awaited, while nobody is taking events.
    """

    def __init__(
        self,
        context: Context,
        connection: Connection,
        outbox: Outbox,
        peer: Handle,
        finish_early: Callable[[], None],
    ) -> None:
        self.finish_early = finish_early
        self._context = context
        self._connection = connection
        self._outbox = outbox
        self._peer = peer
        self._pending: dict[int, Request] = {}
        self._overdue: list[Request] = []
        self._next_number = 0

    def start(self, message: object, timeout: float) -> Handle:
        """Send a request, and return its `Call`."""
        context = self._context
        request = Request(self, self._next_number, None)
        self._send(message, REQUEST, request)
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
        self._send(message, REPLY, request)
        request.done = True

    def fail(self, request: Request, detail: str) -> None:
        limit = min(MAX_DETAIL, self._connection.max_message_size)
        self._send(detail.encode(errors="replace")[:limit], FAILURE, request)
        request.done = True

    def _send(self, message: object, purpose: int, request: Request) -> None:
        delivery = FOR_REQUEST if purpose == REQUEST else FOR_REPLY
        encoded = self._context.codec.encode(message, delivery, request.channel, None)
        encoded.tag = with_purpose(encoded.tag, purpose)
        encoded.key = request.number
        self._outbox.offer(encoded, None)

    def handle(self, message: Message, value: object, events: list[Handle]) -> None:
        """Take a request or an answer, whose decoded form is `value`. Raises `Invalid`."""
        if message.key == NO_KEY:
            raise Invalid("A request or reply has no number.")
        context = self._context
        if purpose_of(message.tag) == REQUEST:
            incoming = Request(self, message.key, context.codec.names[message.channel])
            call = context.factory.call(context, incoming)
            events.append(context.factory.requested(self._peer, value, call))
        elif message.key in self._pending:
            request = self._pending[message.key]
            request.finish_with(message, value)
            self._report(request, events)

    def report_failures(self, events: list[Handle], peer_gone: bool) -> None:
        """Report the requests that have timed out, and all the others if the peer has gone."""
        if self._overdue:
            overdue, self._overdue = self._overdue, []
            for request in overdue:
                if request.number in self._pending:
                    request.finish(None, _TIMED_OUT)
                    self._report(request, events)
        if peer_gone:
            for request in list(self._pending.values()):
                request.finish(None, _GONE)
                self._report(request, events)

    def _report(self, request: Request, events: list[Handle]) -> None:
        del self._pending[request.number]
        call, request.call = request.call, None
        events.append(self._context.factory.request_finished(self._peer, call))

    def peek_answers(self, pipelines: Pipelines, side: str) -> None:
        """Finish requests from the answers that are waiting in the connection. Raises `Invalid`.

        The messages stay there, and give their events in turn. A pipeline's stages must see each
        message once and in order, so an answer on a channel that has one is left alone.
        """
        for message in self._connection.peek_new():
            request = self._pending.get(message.key) if is_answer(message.tag) else None
            if request is not None and pipelines.get(message.channel) is None:
                value = self._context.codec.decode(message.tag, message.channel, message.data, side)
                request.finish_with(message, value)

    def finish_failed(self) -> None:
        """Give their outcome to the requests that can no longer be answered."""
        for request in self._overdue:
            request.finish(None, _TIMED_OUT)
        if self._connection.close_reason is not None:
            for request in self._pending.values():
                request.finish(None, _GONE)
