"""What stands behind a `Peer`: sends go down to its connection, and its events come up.

`send` takes the endpoint's lock. Everything else here needs it held.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Final, Literal, final

from tickwire._api.events import (
    Connected,
    Delivered,
    Disconnected,
    Event,
    Interrupted,
    Received,
    Resumed,
    Unconfirmed,
)
from tickwire._api.peer import Peer
from tickwire._engine.rates import Rates
from tickwire._engine.requests import Requests
from tickwire._errors import MessageTooLarge, NotConnected, QueueFull
from tickwire._schema.codec import ANY_DELIVERY, Invalid
from tickwire._schema.pipeline import Pipeline
from tickwire_transports.channels.message import BULK, Message
from tickwire_transports.close_reason import CloseReason
from tickwire_transports.connection import OPEN, Connection
from tickwire_transports.reasons import Reason, printable
from tickwire_transports.settings import FAIL, MAX_UNRELIABLE, STAGE_SLACK, UNRELIABLE_SEQUENCED
from tickwire_transports.wire import NEVER

if TYPE_CHECKING:
    from tickwire._engine.core import Core

_BYTES_PER_TURN: Final = 8 << 20
_DECODED: Final = 8  # how much larger MessagePack is taken to be once it is decoded
_AFTERLIFE: Final = 60.0  # how long the messages that a rate holds back may outlast their sender
_received: Final[Callable[[Peer, object, str], Event]] = Received


@final
class Remote:
    def __init__(
        self, core: "Core", connection: Connection, number: int, side: str, user: object
    ) -> None:
        self.core = core
        self.connection = connection
        self.id = number
        self.side = side  # the other end's: "server" or "client"
        self.route: Literal["direct", "relay"] = "direct"
        self.paused = False  # its role is holding back all that follows `Connected`
        self.announced = False
        self.connected = False  # as far as the game knows
        self.closed_here = False
        self.finished = False  # its last event is out
        self._receipts: dict[int, object] = {}
        self._pipelines: dict[int, Pipeline] = {}
        self._requests: Requests | None = None
        self._rates: Rates | None = Rates(core.codec) if core.codec.rated else None
        self._release_at = NEVER
        self._abandon_at = NEVER
        self._silences = 0
        self.peer = Peer(self, user)
        for delivery in range(ANY_DELIVERY, UNRELIABLE_SEQUENCED + 1):
            shortcut = _Shortcut(self, delivery)
            self.peer._shorten(delivery, shortcut.send, shortcut.send_keyed)

    def send(
        self, message: object, delivery: int, channel: object, key: object, receipt: object
    ) -> int:
        core = self.core
        encoded = core.codec.encode(message, delivery, channel, key)
        core.acquire()
        try:
            return self.offer(encoded, receipt, False)
        finally:
            core.release()

    def size_limit(self) -> int:
        return self.connection.sender.max_message_size

    def offer(self, message: Message, receipt: object, broadcast: bool) -> int:
        """Queue `message`, and return 1 if that was done. A broadcast raises for no one peer."""
        connection = self.connection
        if connection.state != OPEN:
            if self.closed_here and not broadcast:
                raise NotConnected("This end has closed the connection. Connect again to send.")
            return self._drop(receipt)
        sender = connection.sender
        size = len(message.data)
        lane = sender.lane_for(message.lane, size)
        insists = broadcast and lane.spec.reliable
        if size > sender.max_message_size:
            if not broadcast:
                raise self.too_large(size)
            if insists:
                detail = (
                    f"A message of {size:,} bytes was sent to everyone, and this player's "
                    f"Config.max_message_size is only {sender.max_message_size:,}."
                )
                connection.abort(CloseReason(Reason.PROTOCOL_ERROR, detail), self.core.time())
            return self._drop(receipt)
        rates = self._rates if lane.spec.reliable and not lane.spec.sequenced else None
        if rates is not None and not broadcast:
            self._check_rate(rates, message, lane.spec.capacity)
        if not (
            (insists or sender.reserve_slot(lane, message.key))
            and sender.reserve_bytes(lane, message)
        ):
            if insists:
                connection.abort(CloseReason(Reason.TOO_SLOW), self.core.time())
            elif lane.spec.overflow == FAIL and not broadcast:
                raise QueueFull(self.core.codec.names[message.lane])
            return self._drop(receipt)
        if self.core.codec.piped:
            piped = self._pipe(message, lane.spec.reliable)
            if piped is None or connection.state != OPEN:
                return self._drop(receipt)
            message = piped
        if receipt is not None:
            message = Message(message.lane, message.data, message.tag, message.key, 0)
            message.receipt = self._remember(receipt)
        lane.push(message)
        if rates is not None:
            rates.note_sent(message, self.core.time())
        connection.counters.messages_sent += 1
        connection.mark_sendable()
        return 1

    def _check_rate(self, rates: Rates, message: Message, capacity: int) -> None:
        if rates.backed_up(message, capacity, self.core.time()):
            raise QueueFull(self.core.codec.names[message.lane])

    def too_large(self, size: int) -> MessageTooLarge:
        advice = "That is the other end's Config.max_message_size."
        return MessageTooLarge(size, self.size_limit(), advice)

    def _pipe(self, message: Message, reliable: bool) -> Message | None:
        pipeline = self.pipeline(message.lane)
        if pipeline is None:
            return message
        data = pipeline.outgoing(message.data)
        if data is None:
            return None
        limit = self.size_limit() if reliable else min(self.size_limit(), MAX_UNRELIABLE)
        if len(data) > limit + STAGE_SLACK:
            raise MessageTooLarge(len(data), limit, "The channel's pipeline made it that large.")
        return Message(message.lane, data, message.tag, message.key, 0)

    def pipeline(self, channel: int) -> Pipeline | None:
        pipeline = self._pipelines.get(channel)
        if pipeline is None:
            stages = self.core.codec.layout.channels[channel].pipeline
            if stages:
                pipeline = self._pipelines[channel] = Pipeline(stages)
        return pipeline

    def _remember(self, receipt: object) -> int:
        number = self.connection.sender.ledger.new_receipt()
        self._receipts[number] = receipt
        return number

    def _drop(self, receipt: object) -> int:
        number = 0 if receipt is None or self.finished else self._remember(receipt)
        self.connection.sender.ledger.count_drop(number)
        if number:
            self.connection.mark_readable()
        return 0

    def requests(self) -> Requests:
        if self._requests is None:
            self._requests = Requests(self)
        return self._requests

    def close(self, detail: str, linger: float) -> None:
        # A peer that had gone by itself must still not make a send raise.
        self.closed_here = self.closed_here or self.connection.close_reason is None
        self.core.depart(self)
        self.connection.close(detail, self.core.time() + linger)

    def expel(self, close_reason: CloseReason) -> None:
        """End the connection at once, and yield no more of its messages."""
        if not self.finished:
            self.connection.abort(close_reason, self.core.time())
            self.connection.close_reason = close_reason
            self.connection.receiver.discard()
            self._rates = None
            self.connection.mark_readable()

    def reject(self, invalid: Invalid) -> None:
        self.expel(CloseReason(Reason.PROTOCOL_ERROR, printable(str(invalid))))

    def announce(self, events: list[Event]) -> None:
        self.announced = True
        self.core.arrive(self)
        events.append(Connected(self.peer))

    def collect(self, events: list[Event], quota: int, now: float) -> bool:
        """Add the events that are due, with at most `quota` messages. Returns if more wait."""
        connection = self.connection
        if self.finished:
            return False
        if not self.announced:
            self.announce(events)
        if self.paused:
            return False
        if connection.silences != self._silences and self._silences % 2:
            self._report_silence(events)
        more = self._collect_messages(events, quota, now)
        if connection.receiver.owes():
            connection.mark_sendable()
        if connection.sender.ledger.outcomes:
            self._report_receipts(events)
        if more:
            return True
        # A long story of silences that nobody heard is told as its last one.
        self._silences += max(0, connection.silences - self._silences - 1) // 2 * 2
        while connection.silences != self._silences:
            self._report_silence(events)
        close_reason = connection.close_reason
        gone = close_reason is not None and (self._rates is None or not self._rates.held)
        if self._requests is not None:
            self._requests.report(events, gone)
        if gone and close_reason is not None:
            self.finished = True
            connection.receiver.discard()
            self.core.retire(self)
            events.append(Disconnected(self.peer, close_reason.reason, close_reason.detail))
        return False

    def _report_silence(self, events: list[Event]) -> None:
        self._silences += 1
        events.append(Interrupted(self.peer) if self._silences % 2 else Resumed(self.peer))

    def _report_receipts(self, events: list[Event]) -> None:
        ledger = self.connection.sender.ledger
        outcomes = ledger.outcomes
        ledger.outcomes = []
        for outcome in outcomes:
            receipt = self._receipts.pop(outcome >> 1)
            events.append((Delivered if outcome & 1 else Unconfirmed)(self.peer, receipt))

    def _collect_messages(self, events: list[Event], quota: int, now: float) -> bool:
        receiver = self.connection.receiver
        codec = self.core.codec
        rates = self._rates
        if rates is not None:
            return self._collect_at_rate(rates, events, quota, now)
        simple = MAX_UNRELIABLE if not codec.piped else -1
        simple = min(simple, self.connection.settings.max_message_size)
        budget = _BYTES_PER_TURN
        while receiver.waiting():
            if quota <= 0 or budget <= 0:
                return True
            message = receiver.take()
            quota -= 1
            if message.tag or len(message.data) > simple:
                budget -= self._deliver(message, events)
            else:
                budget -= len(message.data)
                events.append(_received(self.peer, message.data, codec.names[message.lane % BULK]))
                receiver.consumed(message, True)
        return False

    def _collect_at_rate(self, rates: Rates, events: list[Event], quota: int, now: float) -> bool:
        receiver = self.connection.receiver
        budget = _BYTES_PER_TURN
        while self._rates is not None:
            if quota <= 0 or budget <= 0:
                return True
            quota -= 1
            message = rates.release(NEVER if self.core.released else now)
            passes: bool | None = True
            if message is None:
                if not receiver.waiting():
                    break
                message = receiver.take()
                passes = rates.passes(message, now)
            if passes:
                budget -= self._deliver(message, events)
            elif passes is not None:
                receiver.consumed(message, False)
        release = rates.next_release()
        if self.connection.close_reason is not None and rates.held:
            self._abandon_at = min(self._abandon_at, now + _AFTERLIFE)
            release = min(release, self._abandon_at)
            if now >= self._abandon_at:
                self.connection.counters.dropped_on_receive += sum(map(len, rates.held.values()))
                self._rates = None
                return False
        if release != NEVER and release != self._release_at:
            self._release_at = release
            self.core.router.call_at(release, self._handle_release)
        return False

    def _handle_release(self, now: float) -> None:
        self.connection.mark_readable()

    def _deliver(self, message: Message, events: list[Event]) -> int:
        """Returns about how much memory it came to."""
        try:
            data = self._unpipe(message) if self.core.codec.piped else message.data
            if data is not None:
                value = self.decode(message, data)
                if message.tag & 3:
                    self.requests().handle(message, value, events)
                else:
                    name = self.core.codec.names[message.lane % BULK]
                    events.append(_received(self.peer, value, name))
        except Invalid as invalid:
            self.reject(invalid)
            return 0
        self.connection.receiver.consumed(message, data is not None)
        return len(message.data if data is None else data) * (_DECODED if message.tag >> 2 else 1)

    def decode(self, message: Message, data: bytes) -> object:
        return self.core.codec.decode(message.tag, message.lane % BULK, data, self.side)

    def _unpipe(self, message: Message) -> bytes | None:
        codec = self.core.codec
        channel = message.lane % BULK
        pipeline = self.pipeline(channel)
        if pipeline is None:
            return message.data
        try:
            return pipeline.incoming(message.data, codec.size_limit(message.tag, channel))
        except Exception as error:
            kind = codec.kind(message.tag)
            raise Invalid(
                f"A stage of channel {codec.names[channel]!r} refused a "
                f"{'' if kind is None else kind.name + ' '}message: {str(error)[:200]}."
            ) from None


@final
class _Shortcut:
    """A peer's send method with no interpreted frame, which would be a quarter of its cost."""

    def __init__(self, remote: Remote, delivery: int) -> None:
        self._remote = remote
        self._delivery = delivery

    def send(self, message: object, *, channel: object = None, receipt: object = None) -> int:
        return self._remote.send(message, self._delivery, channel, None, receipt)

    def send_keyed(
        self, message: object, key: object = None, *, channel: object = None, receipt: object = None
    ) -> int:
        return self._remote.send(message, self._delivery, channel, key, receipt)
