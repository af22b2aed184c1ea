"""The way up for one peer: rates, the pipeline and the decoder turn its messages into events.

Only a poll runs this, with the endpoint's lock held. If Ctrl-C ends a stage or a decoder, the next
poll begins with that message again. Where that cannot be done, the connection ends.
"""

from typing import Final, final

from tickwire._engine.context import Context
from tickwire._engine.event_factory import Handle
from tickwire._engine.rates import ReceiveRates
from tickwire._engine.read_ahead import ReadAhead
from tickwire._engine.requests import Request, Requests
from tickwire._schema.codec import BYTES_TAG, ORDINARY, Invalid, is_encoded, purpose_of
from tickwire._schema.dialect import inbound_codec
from tickwire._schema.pipeline import LOST_STATE, Pipelines
from tickwire_transports import MAX_UNRELIABLE, NEVER, RELIABLE, Connection, Message

_MEMORY_PER_POLL: Final = 8 << 20
_DECODED_GROWTH: Final = 8  # how much larger MessagePack is taken to be once it is decoded
_DEFERRED_GRACE: Final = 60.0  # for how long deferred messages are kept after their sender has gone


@final
class Inbox:
    def __init__(
        self,
        context: Context,
        connection: Connection,
        pipelines: Pipelines,
        requests: Requests,
        peer: Handle,
    ) -> None:
        self.has_new_reader = False
        self._codec = codec = inbound_codec(context.codec, connection)
        self._context: Final = context
        self._connection: Final = connection
        self._pipelines = pipelines
        self._requests = requests
        self._peer: Final = peer
        self._rates = ReceiveRates(codec) if codec.has_rates else None
        self._ahead: ReadAhead | None = None
        self._interrupted: Message | None = None  # in a stage or its decoder
        self._staged: bytes | None = None  # its data, if it had passed the stages
        self._unclaimed: list[Message] = []  # reliable, on a private channel that has no reader
        self._has_hole = False
        self._release_at = NEVER
        self._abandon_at = NEVER
        # Raw bytes up to this size break no limit on any channel, and so need no check.
        self._unchecked_size = min(MAX_UNRELIABLE, context.config.max_message_size)
        if codec.has_pipelines or not codec.raw_bytes or codec.first_private < len(codec.names):
            self._unchecked_size = -1

    def has_deferred(self) -> bool:
        """Whether a rate limit is still keeping messages from the game."""
        return self._rates is not None and len(self._rates.deferred) > 0

    def discard(self) -> None:
        """Deliver none of the messages that have been taken from the connection."""
        self._rates = self._ahead = self._interrupted = self._staged = None
        self._unclaimed = []
        self._has_hole = False

    def read_ahead(self) -> ReadAhead:
        if self._ahead is None:
            self._ahead = ReadAhead(self._context, self._connection, self._requests)
        return self._ahead

    def collect(self, events: list[Handle], side: str, quota: int, now: float) -> bool:
        """Add the events of at most `quota` messages, and return whether more are waiting.

        `side` is the sender's: "server" or "client". Raises `Invalid`.
        """
        if self._has_hole:
            raise Invalid("An interrupt, such as Ctrl-C, cost a message that was being read.")
        if self.has_new_reader:
            unclaimed, self._unclaimed, self.has_new_reader = self._unclaimed, [], False
            for early in unclaimed:
                self._deliver_private(early, events)
        if self._interrupted is not None or self._ahead is not None or self._rates is not None:
            return self._collect_in_steps(events, side, quota, now)
        connection = self._connection
        factory = self._context.factory
        names = self._codec.names
        memory = _MEMORY_PER_POLL
        while connection.has_messages():
            if quota <= 0 or memory <= 0:
                return True
            quota -= 1
            try:
                message = connection.receive()
                if message.tag != BYTES_TAG or len(message.data) > self._unchecked_size:
                    memory -= self._deliver(message, events, side)
                else:
                    memory -= len(message.data)
                    channel = names[message.channel]
                    events.append(factory.received(self._peer, message.data, channel))
                    connection.consumed(message, True)
                    for data in connection.receive_rest(BYTES_TAG, self._unchecked_size, quota):
                        quota -= 1
                        memory -= len(data)
                        events.append(factory.received(self._peer, data, channel))
            except BaseException:
                self._handle_exception()
                raise
        return False

    def _handle_exception(self) -> None:
        # Not inline in `collect`, where mypyc takes `_interrupted` to be None still, and checks it.
        self._has_hole = self._interrupted is None

    def _collect_in_steps(self, events: list[Handle], side: str, quota: int, now: float) -> bool:
        """For when messages may also be waiting outside the connection."""
        memory = _MEMORY_PER_POLL
        for _ in range(quota):
            try:
                used = self._collect_one(events, side, now)
            except BaseException:
                self._handle_exception()
                raise
            if used is None:
                if self._rates is not None:
                    self._schedule_release(self._rates, now)
                return False
            memory -= used
            if memory <= 0:
                break
        return True

    def _collect_one(self, events: list[Handle], side: str, now: float) -> int | None:
        """Returns about how much memory that took, or None if nothing is waiting."""
        rates = self._rates
        message, self._interrupted = self._interrupted, None
        if message is None and rates is not None:
            message = rates.release(NEVER if self._context.released else now)
        if message is not None:
            return self._deliver(message, events, side)
        item = self._next_arrival()
        if item is None:
            return None
        if isinstance(item, Request):
            self._requests.report(item, events)
            return 0
        admitted = True if rates is None else rates.admit(item, now)
        if admitted:
            return self._deliver(item, events, side)
        if admitted is not None:
            self._connection.consumed(item, False)
        return 0

    def _next_arrival(self) -> Message | Request | None:
        if self._ahead is not None:
            item = self._ahead.pop()
            if item is not None:
                return item
            self._ahead = None
        return self._connection.receive() if self._connection.has_messages() else None

    def _schedule_release(self, rates: ReceiveRates, now: float) -> None:
        connection = self._connection
        release = rates.next_release()
        if connection.close_reason is not None and rates.deferred:
            self._abandon_at = min(self._abandon_at, now + _DEFERRED_GRACE)
            release = min(release, self._abandon_at)
            if now >= self._abandon_at:
                connection.counters.dropped_on_receive += sum(map(len, rates.deferred.values()))
                self._rates = None
                return
        if release != NEVER and release != self._release_at:
            self._release_at = release
            self._context.endpoint.call_at(release, self._handle_release)

    def _handle_release(self, now: float) -> None:
        self._connection.mark_readable()

    def _deliver(self, message: Message, events: list[Handle], side: str) -> int:
        """Returns about how much memory the decoded message takes."""
        codec = self._codec
        if message.channel >= codec.first_private:
            self._deliver_private(message, events)
            return len(message.data) * _DECODED_GROWTH
        data, self._staged = self._staged, None
        try:
            if data is None:
                data = self._run_pipeline(message) if codec.has_pipelines else message.data
            value = None if data is None else codec.decode(message.tag, message.channel, data, side)
        except BaseException:  # `Invalid` too, after which this is discarded
            self._interrupted, self._staged = message, data
            raise
        if data is not None:
            if purpose_of(message.tag) == ORDINARY:
                name = codec.names[message.channel]
                events.append(self._context.factory.received(self._peer, value, name))
            else:
                self._requests.handle(message, value, events)
        self._connection.consumed(message, data is not None)
        size = len(message.data if data is None else data)
        return size * _DECODED_GROWTH if is_encoded(message.tag) else size

    def _deliver_private(self, message: Message, events: list[Handle]) -> None:
        reader = self._context.readers.get(self._codec.names[message.channel])
        if reader is not None:
            reader(self._connection, message, events)
        elif self._codec.deliveries[message.channel] == RELIABLE:
            self._unclaimed.append(message)  # it still counts against the receive buffer
        else:
            self._connection.consumed(message, False)

    def _run_pipeline(self, message: Message) -> bytes | None:
        """None if a stage has dropped the message."""
        pipeline = self._pipelines.get(message.channel)
        if pipeline is None:
            return message.data
        codec = self._codec
        if pipeline.lost_state and codec.deliveries[message.channel] == RELIABLE:
            raise Invalid(LOST_STATE.format(codec.names[message.channel]))
        try:
            return pipeline.incoming(message.data, codec.size_limit(message.tag, message.channel))
        except Exception as error:
            declared = codec.declared_type(message.tag)
            raise Invalid(
                f"A stage of channel {codec.names[message.channel]!r} refused a "
                f"{'' if declared is None else declared.name + ' '}message: {str(error)[:200]}."
            ) from None
