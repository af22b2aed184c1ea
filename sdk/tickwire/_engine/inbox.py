"""The way up for one peer: rates, the pipeline and the decoder turn its messages into events.

Only a poll runs this, with the endpoint's lock held.
"""

from typing import Final, final

from tickwire._engine.context import Context
from tickwire._engine.event_factory import Handle
from tickwire._engine.rates import ReceiveRates
from tickwire._engine.requests import Requests
from tickwire._schema.codec import BYTES_TAG, ORDINARY, Invalid, is_encoded, purpose_of
from tickwire._schema.pipeline import Pipelines
from tickwire_transports import MAX_UNRELIABLE, NEVER, Connection, Message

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
        codec = context.codec
        self._context = context
        self._connection = connection
        self._pipelines = pipelines
        self._requests = requests
        self._peer = peer
        self._rates = ReceiveRates(codec) if codec.has_rates else None
        self._release_at = NEVER
        self._abandon_at = NEVER
        # Raw bytes up to this size break no limit on any channel, and so need no check.
        self._unchecked_size = min(MAX_UNRELIABLE, context.config.max_message_size)
        if codec.has_pipelines:
            self._unchecked_size = -1

    def has_deferred(self) -> bool:
        """Whether a rate limit is still keeping messages from the game."""
        return self._rates is not None and len(self._rates.deferred) > 0

    def drop_deferred(self) -> None:
        self._rates = None

    def collect(self, events: list[Handle], side: str, quota: int, now: float) -> bool:
        """Add the events of at most `quota` messages, and return whether more are waiting.

        `side` is the sender's: "server" or "client". Raises `Invalid`.
        """
        rates = self._rates
        if rates is not None:
            return self._collect_at_rate(rates, events, side, quota, now)
        connection = self._connection
        factory = self._context.factory
        names = self._context.codec.names
        memory = _MEMORY_PER_POLL
        while connection.has_messages():
            if quota <= 0 or memory <= 0:
                return True
            message = connection.receive()
            quota -= 1
            if message.tag != BYTES_TAG or len(message.data) > self._unchecked_size:
                memory -= self._deliver(message, events, side)
            else:
                memory -= len(message.data)
                events.append(factory.received(self._peer, message.data, names[message.channel]))
                connection.consumed(message, True)
        return False

    def _collect_at_rate(
        self, rates: ReceiveRates, events: list[Handle], side: str, quota: int, now: float
    ) -> bool:
        connection = self._connection
        memory = _MEMORY_PER_POLL
        while self._rates is not None:
            if quota <= 0 or memory <= 0:
                return True
            quota -= 1
            message = rates.release(NEVER if self._context.released else now)
            admitted: bool | None = True
            if message is None:
                if not connection.has_messages():
                    break
                message = connection.receive()
                admitted = rates.admit(message, now)
            if admitted:
                memory -= self._deliver(message, events, side)
            elif admitted is not None:
                connection.consumed(message, False)
        self._schedule_release(rates, now)
        return False

    def _schedule_release(self, rates: ReceiveRates, now: float) -> None:
        connection = self._connection
        release = rates.next_release()
        if connection.close_reason is not None and rates.deferred:
            self._abandon_at = min(self._abandon_at, now + _DEFERRED_GRACE)
            release = min(release, self._abandon_at)
            if now >= self._abandon_at:
                connection.counters.dropped_on_receive += sum(map(len, rates.deferred.values()))
                self.drop_deferred()
                return
        if release != NEVER and release != self._release_at:
            self._release_at = release
            self._context.endpoint.call_at(release, self._handle_release)

    def _handle_release(self, now: float) -> None:
        self._connection.mark_readable()

    def _deliver(self, message: Message, events: list[Handle], side: str) -> int:
        """Returns about how much memory the decoded message takes."""
        codec = self._context.codec
        data = self._run_pipeline(message) if codec.has_pipelines else message.data
        if data is not None:
            value = codec.decode(message.tag, message.channel, data, side)
            if purpose_of(message.tag) == ORDINARY:
                name = codec.names[message.channel]
                events.append(self._context.factory.received(self._peer, value, name))
            else:
                self._requests.handle(message, value, events)
        self._connection.consumed(message, data is not None)
        size = len(message.data if data is None else data)
        return size * _DECODED_GROWTH if is_encoded(message.tag) else size

    def _run_pipeline(self, message: Message) -> bytes | None:
        """None if a stage has dropped the message."""
        pipeline = self._pipelines.get(message.channel)
        if pipeline is None:
            return message.data
        codec = self._context.codec
        try:
            return pipeline.incoming(message.data, codec.size_limit(message.tag, message.channel))
        except Exception as error:
            declared = codec.declared_type(message.tag)
            raise Invalid(
                f"A stage of channel {codec.names[message.channel]!r} refused a "
                f"{'' if declared is None else declared.name + ' '}message: {str(error)[:200]}."
            ) from None
