"""The way down for one peer: limits, the pipeline and receipts, and then its connection.

`send` takes the endpoint's lock. Everything else here needs it held.
"""

from typing import final

from tickwire._engine.context import Context
from tickwire._engine.event_factory import Handle
from tickwire._engine.rates import SendRates
from tickwire._errors import MessageTooLarge, NotConnected, QueueFull
from tickwire._schema.codec import Codec
from tickwire._schema.pipeline import Pipelines
from tickwire_transports import (
    MAX_UNRELIABLE,
    OPEN,
    RELIABLE_UNORDERED,
    STAGE_SLACK,
    UNRELIABLE,
    CloseReason,
    Connection,
    Message,
    Reason,
)


class SendTarget:
    """Where the send methods of a `Peer` or a `Client` lead."""

    def send(
        self, message: object, delivery: int, channel: object, key: object, receipt: object
    ) -> int:
        raise NotImplementedError


@final
class Outbox(SendTarget):
    def __init__(self, context: Context, connection: Connection, pipelines: Pipelines) -> None:
        self.closed_here = False  # the game has closed it, so a send is the game's mistake
        self.finished = False  # the peer's last event is out, so no receipt can be reported
        self._context = context
        self._codec: Codec = context.codec
        self._connection = connection
        self._pipelines = pipelines
        self._rates = SendRates(context.codec) if context.codec.has_rates else None
        self._plain = not context.codec.has_rates and not context.codec.has_pipelines
        self._receipts: dict[int, object] = {}  # the game's, by their number on the wire

    def send(
        self, message: object, delivery: int, channel: object, key: object, receipt: object
    ) -> int:
        encoded = self._codec.encode(message, delivery, channel, key)
        context = self._context
        context.acquire()
        try:
            return self.offer(encoded, receipt, False)
        finally:
            context.release()

    def offer(self, message: Message, receipt: object, broadcast: bool) -> int:
        """Queue `message`, and return 1 if that was done. A broadcast raises for no one peer."""
        connection = self._connection
        if connection.state != OPEN:
            if self.closed_here and not broadcast:
                raise NotConnected("This end has closed the connection. Connect again to send.")
            return self._drop(receipt)
        plain = self._plain and receipt is None and len(message.data) <= connection.max_message_size
        if plain and connection.try_send(message, False):
            return 1
        return self._offer_in_steps(message, receipt, broadcast)

    def _offer_in_steps(self, message: Message, receipt: object, broadcast: bool) -> int:
        """For a message that needs more than queueing, or that has found no room."""
        connection = self._connection
        codec = self._codec
        delivery = codec.deliveries[message.channel]
        # A reliable broadcast skips nobody: a peer that cannot take it is disconnected.
        mandatory = broadcast and delivery < UNRELIABLE
        if len(message.data) > connection.max_message_size:
            if not broadcast:
                raise self.too_large(len(message.data))
            if mandatory:
                self._disconnect_for_size(len(message.data))
            return self._drop(receipt)
        rates = self._rates if delivery <= RELIABLE_UNORDERED else None
        if rates is not None and not broadcast:
            self._check_rate(rates, message)
        if not connection.reserve(message, mandatory):
            if mandatory:
                connection.abort(CloseReason(Reason.TOO_SLOW), self._context.time())
            elif not broadcast and codec.fails_when_full(message.channel):
                raise QueueFull(codec.names[message.channel])
            return self._drop(receipt)
        if codec.has_pipelines:
            staged = self._run_pipeline(message, delivery < UNRELIABLE)
            if staged is None or connection.state != OPEN:
                return self._drop(receipt)
            message = staged
        if receipt is not None:
            number = self._remember(receipt)
            message = Message(message.channel, message.data, message.tag, message.key, number)
        connection.send(message)
        if rates is not None:
            rates.spend(message, self._context.time())
        return 1

    def too_large(self, size: int) -> MessageTooLarge:
        advice = "That is the other end's Config.max_message_size."
        return MessageTooLarge(size, self._connection.max_message_size, advice)

    def report_receipts(self, peer: Handle, events: list[Handle]) -> None:
        settled = self._connection.poll_receipts()
        if settled is not None:
            factory = self._context.factory
            for number, delivered in settled:
                events.append(factory.receipt_settled(peer, self._receipts.pop(number), delivered))

    def _disconnect_for_size(self, size: int) -> None:
        detail = (
            f"A message of {size:,} bytes was sent to everyone, and this player's "
            f"Config.max_message_size is only {self._connection.max_message_size:,}."
        )
        self._connection.abort(CloseReason(Reason.PROTOCOL_ERROR, detail), self._context.time())

    def _check_rate(self, rates: SendRates, message: Message) -> None:
        channel = self._codec.layout.channels[message.channel]
        if rates.is_backed_up(message, channel.capacity, self._context.time()):
            raise QueueFull(channel.name)

    def _run_pipeline(self, message: Message, reliable: bool) -> Message | None:
        """None if a stage has dropped the message."""
        pipeline = self._pipelines.get(message.channel)
        if pipeline is None:
            return message
        data = pipeline.outgoing(message.data)
        if data is None:
            return None
        limit = self._connection.max_message_size
        if not reliable:
            limit = min(limit, MAX_UNRELIABLE)
        if len(data) > limit + STAGE_SLACK:
            raise MessageTooLarge(len(data), limit, "The channel's pipeline made it that large.")
        return Message(message.channel, data, message.tag, message.key, 0)

    def _remember(self, receipt: object) -> int:
        number = self._connection.new_receipt()
        self._receipts[number] = receipt
        return number

    def _drop(self, receipt: object) -> int:
        """Count a message that is not queued, and return 0."""
        reportable = receipt is not None and not self.finished
        self._connection.count_dropped(self._remember(receipt) if reportable else 0)
        return 0
