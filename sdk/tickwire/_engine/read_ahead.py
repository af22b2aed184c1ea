"""Finishing one peer's awaited requests while nobody is taking its events.

Everything that has arrived moves from the connection to a queue here, which the next poll empties
first, so events keep their order. A message still counts against the receive buffer until then.

An answer that the game has awaited stops counting, so that more can come. Only its
`RequestFinished` is still to be had, and once those would fill a receive buffer of their own, the
oldest are dropped. Everything here needs the endpoint's lock.
"""

from collections import OrderedDict
from typing import Final, final

from tickwire._engine.context import Context
from tickwire._engine.requests import Request, Requests
from tickwire._schema.codec import is_answer
from tickwire._schema.dialect import inbound_codec
from tickwire_transports import Connection, Message

_CALL_COST: Final = 1024  # about what a finished call's objects take, beside its answer


@final
class ReadAhead:
    def __init__(self, context: Context, connection: Connection, requests: Requests) -> None:
        self._context = context
        self._connection = connection
        self._requests = requests
        self._queue: OrderedDict[Message | Request, None] = OrderedDict()
        self._decoding: Message | None = None  # left here if Ctrl-C lands in the decoder
        self._awaited: OrderedDict[Request, int] = OrderedDict()  # those queued, and their costs
        self._awaited_cost = 0

    def read_answers(self, side: str) -> None:
        """Finish requests from the answers that have arrived. Raises `Invalid`."""
        codec = inbound_codec(self._context.codec, self._connection)
        while self._decoding is not None or self._connection.has_messages():
            message = self._decoding = self._decoding or self._connection.receive()
            # A pipeline's stages must see each message in order, so no answer should use one.
            if is_answer(message.tag) and not codec.stages[message.channel]:
                self._finish(
                    message, codec.decode(message.tag, message.channel, message.data, side)
                )
            else:
                self._queue[message] = None
            self._decoding = None

    def _finish(self, answer: Message, value: object) -> None:
        request = self._requests.answered_by(answer)
        if request is None or request.done:
            self._connection.consumed(answer, True)
        else:
            request.answer = answer
            request.finish_with(answer, value)
            self.add(request)

    def add(self, request: Request) -> None:
        """Queue the event of a request that has finished."""
        self._queue[request] = None
        if request.awaited:
            self.handle_awaited(request)

    def handle_awaited(self, request: Request) -> None:
        if request not in self._queue or request in self._awaited:
            return
        cost = self._awaited[request] = _CALL_COST + self._consume_answer(request)
        self._awaited_cost += cost
        while self._awaited_cost > self._context.config.receive_buffer and len(self._awaited) > 1:
            oldest, cost = self._awaited.popitem(last=False)
            self._awaited_cost -= cost
            del self._queue[oldest]
            self._requests.forget(oldest)

    def _consume_answer(self, request: Request) -> int:
        """Free its room in the receive buffer, and return its size."""
        answer, request.answer = request.answer, None
        if answer is None:
            return 0
        self._connection.consumed(answer, True)
        return len(answer.data)

    def pop(self) -> Message | Request | None:
        """The oldest message or finished request."""
        if not self._queue:
            message, self._decoding = self._decoding, None
            return message
        item = self._queue.popitem(last=False)[0]
        if isinstance(item, Request):
            self._consume_answer(item)
            self._awaited_cost -= self._awaited.pop(item, 0)
        return item
