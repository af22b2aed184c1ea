"""The way down for one peer: limits, the pipeline and receipts, and then its connection.

`send` takes the endpoint's lock. Everything else here needs it held.

A message is checked, staged and then queued or skipped. `offer` does all three. A broadcast does
each for all its peers before the next, so that it can still be called off. `send`, `translate`,
`prepare` and `skip` take a message with the endpoint's numbers, and the rest with the connection's.
"""

from typing import Final, final

from tickwire._engine.context import Context
from tickwire._engine.event_factory import Handle
from tickwire._engine.rates import SendRates
from tickwire._errors import MessageTooLarge, NotConnected, QueueFull
from tickwire._schema.codec import Codec
from tickwire._schema.dialect import dialect_of
from tickwire._schema.pipeline import LOST_STATE, Pipelines, SharedWork
from tickwire_transports import (
    MAX_UNRELIABLE,
    OPEN,
    RELIABLE,
    RELIABLE_UNORDERED,
    SHARED_SIZE,
    STAGE_SLACK,
    UNRELIABLE,
    CloseReason,
    Connection,
    Message,
    Reason,
)

# Why a peer does not get a message.
TAKEN: Final = 0  # it does
DROPPED: Final = 1  # its connection has ended, its version cannot take it, or a stage dropped it
TOO_LARGE: Final = 2
FULL: Final = 3
STAGE_FAILED: Final = 4
CUT_SHORT: Final = 5  # by an exception, so nobody knows whether it was queued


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
        self._context: Final = context
        self._dialect = dialect = dialect_of(connection)
        self.codec: Codec = context.codec
        self._wire: Codec = context.codec if dialect is None else dialect.outbound
        self._connection: Final = connection
        self._pipelines = pipelines
        self._rates = SendRates(self._wire) if self._wire.has_rates else None
        self._plain = self._rates is None and not self._wire.has_pipelines and dialect is None
        self._receipts: dict[int, object] = {}  # the game's, by their number on the wire

    def send(
        self, message: object, delivery: int, channel: object, key: object, receipt: object
    ) -> int:
        encoded = self.codec.encode(message, delivery, channel, key)
        if not self._plain:
            translated = self.translate(encoded)
            if translated is None:
                with self._context.lock:
                    self._check_not_closed()
                    return self._drop(receipt)
            encoded = translated
            if len(encoded.data) > SHARED_SIZE:
                return self._send_large(encoded, receipt)
        context = self._context
        context.acquire()
        try:
            if self.try_plain(encoded, receipt, False):
                return 1
            return self._offer_in_steps(encoded, receipt, None)
        finally:
            context.release()

    def translate(self, message: Message) -> Message | None:
        """A message for this peer alone, or None if the peer lacks its type or channel."""
        dialect = self._dialect
        if dialect is None:
            return message
        translated = dialect.translate(message)
        if translated is not None and len(message.data) > dialect.max_size(translated):
            advice = f"That is its type's max_size in the other end's version, {dialect.version}."
            raise MessageTooLarge(len(message.data), dialect.max_size(translated), advice)
        return translated

    def prepare(self, message: Message, mandatory: bool) -> Message | int:
        """This peer's copy of a broadcast, checked, or why it gets none."""
        dialect = self._dialect
        if dialect is not None:
            translated = dialect.translate(message)
            if translated is None or len(message.data) > dialect.max_size(translated):
                return DROPPED
            message = translated
        verdict = self.check(message, mandatory)
        return message if verdict == TAKEN else verdict

    def _send_large(self, message: Message, receipt: object) -> int:
        """Compress it outside the lock, unless it is about to be refused."""
        stages = self._wire.stages[message.channel]
        with self._context.lock:
            if not stages or self.check(message, False) != TAKEN:
                return self.offer(message, receipt)
        shared = SharedWork(stages, message.data)
        with self._context.lock:
            return self._offer_in_steps(message, receipt, shared)

    def offer(self, message: Message, receipt: object) -> int:
        """Queue a message that is for this peer alone, and return 1 if that was done."""
        if self.try_plain(message, receipt, False):
            return 1
        return self._offer_in_steps(message, receipt, None)

    def try_plain(self, message: Message, receipt: object, mandatory: bool) -> bool:
        """Queue `message` if it needs nothing more than that, and there is room."""
        connection = self._connection
        if not self._plain or receipt is not None or connection.state != OPEN:
            return False
        fits = len(message.data) <= connection.max_message_size
        return fits and connection.try_send(message, mandatory)

    def _offer_in_steps(self, message: Message, receipt: object, shared: SharedWork | None) -> int:
        codec = self._wire
        if self._rates is not None and self._connection.state == OPEN:
            self._check_rate(self._rates, message)
        verdict = self.check(message, False)
        if verdict == DROPPED:
            self._check_not_closed()
        if verdict == TOO_LARGE:
            raise self.too_large(len(message.data))
        if verdict == FULL and codec.fails_when_full(message.channel):
            raise QueueFull(codec.names[message.channel])
        staged = self.stage(message, shared) if verdict == TAKEN else None
        return self._drop(receipt) if staged is None else self.queue(staged, receipt)

    def check(self, message: Message, mandatory: bool) -> int:
        """TAKEN, or why not. A `mandatory` message waits past a full channel or total buffer."""
        connection = self._connection
        if connection.state != OPEN:
            return DROPPED
        if len(message.data) > connection.max_message_size:
            return TOO_LARGE
        return TAKEN if connection.reserve(message, mandatory) else FULL

    def stage(self, message: Message, shared: SharedWork | None) -> Message | None:
        """Run the channel's pipeline. None if a stage has dropped the message."""
        pipeline = self._pipelines.get(message.channel) if self._wire.has_pipelines else None
        if pipeline is None:
            return message
        if pipeline.lost_state and self._wire.deliveries[message.channel] == RELIABLE:
            cause = LOST_STATE.format(self._wire.names[message.channel])
            self._connection.abort(CloseReason.for_fault(cause), self._context.time())
            return None
        data = pipeline.outgoing(message.data, shared)
        if data is None:
            return None
        limit = self._connection.max_message_size
        if self._wire.deliveries[message.channel] >= UNRELIABLE:
            limit = min(limit, MAX_UNRELIABLE)
        if len(data) > limit + STAGE_SLACK:
            raise MessageTooLarge(len(data), limit, "The channel's pipeline made it that large.")
        return Message(message.channel, data, message.tag, message.key, 0)

    def queue(self, message: Message, receipt: object) -> int:
        """Queue a message that is checked and staged, and return 1 if that was done."""
        if self._connection.state != OPEN:  # a stage has ended it
            return self._drop(receipt)
        if receipt is not None:
            number = self._remember(receipt)
            message = Message(message.channel, message.data, message.tag, message.key, number)
        self._connection.send(message)
        if self._rates is not None and self._is_deferrable(message):
            self._rates.spend(message, self._context.time())
        return 1

    def skip(self, message: Message, receipt: object, verdict: int) -> None:
        """Leave this peer out of a broadcast. If that is reliable, the connection must end."""
        if verdict != DROPPED and self.codec.deliveries[message.channel] < UNRELIABLE:
            self._connection.abort(self._why_skipped(message, verdict), self._context.time())
        self._drop(receipt)

    def too_large(self, size: int) -> MessageTooLarge:
        advice = "That is the other end's Config.max_message_size."
        return MessageTooLarge(size, self._connection.max_message_size, advice)

    def report_receipts(self, peer: Handle, events: list[Handle]) -> None:
        settled = self._connection.poll_receipts()
        if settled is not None:
            factory = self._context.factory
            for number, delivered in settled:
                events.append(factory.receipt_settled(peer, self._receipts.pop(number), delivered))

    def _why_skipped(self, message: Message, verdict: int) -> CloseReason:
        if verdict == FULL:
            return CloseReason(Reason.TOO_SLOW)
        if verdict == TOO_LARGE:
            cause = (
                f"A message of {len(message.data):,} bytes was sent to everyone, and this player's "
                f"Config.max_message_size is only {self._connection.max_message_size:,}."
            )
        elif verdict == CUT_SHORT:
            cause = "An exception, such as one from a signal handler, cut a broadcast short."
        else:
            cause = (
                f"A message was sent to everyone, and a stage of channel "
                f"{self.codec.names[message.channel]!r} failed on this player's copy."
            )
        return CloseReason.for_fault(cause)

    def _check_not_closed(self) -> None:
        if self.closed_here:
            raise NotConnected("This end has closed the connection. Connect again to send.")

    def _is_deferrable(self, message: Message) -> bool:
        return self._wire.deliveries[message.channel] <= RELIABLE_UNORDERED

    def _check_rate(self, rates: SendRates, message: Message) -> None:
        channel = self._wire.layout.channels[message.channel]
        fits = len(message.data) <= self._connection.max_message_size
        limited = fits and self._is_deferrable(message)
        if limited and rates.is_backed_up(message, channel.capacity, self._context.time()):
            raise QueueFull(channel.name)

    def _remember(self, receipt: object) -> int:
        number = self._connection.new_receipt()
        self._receipts[number] = receipt
        return number

    def _drop(self, receipt: object) -> int:
        """Count a message that is not queued, and return 0."""
        reportable = receipt is not None and not self.finished
        self._connection.count_dropped(self._remember(receipt) if reportable else 0)
        return 0
