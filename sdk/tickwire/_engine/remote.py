"""What stands behind a `Peer`: its connection, and the order in which the game hears of it.

    Connected, then messages, receipts, requests and outages, then Disconnected

Everything here needs the endpoint's lock.
"""

from typing import Final, final

from tickwire._engine.context import Context
from tickwire._engine.event_factory import Handle, Route
from tickwire._engine.inbox import Inbox
from tickwire._engine.outbox import Outbox
from tickwire._engine.requests import Request, Requests
from tickwire._schema.codec import Codec, Invalid
from tickwire._schema.dialect import dialect_of, inbound_codec
from tickwire._schema.pipeline import Pipelines
from tickwire_transports import (
    INTERRUPTED,
    NO_EVENT,
    CloseReason,
    Connection,
    Reason,
    RelayAddress,
    printable,
)


@final
class Remote:
    def __init__(
        self, context: Context, connection: Connection, peer_id: int, side: str, user: object
    ) -> None:
        self.connection: Final = connection
        self.id = peer_id
        self.side = side  # the other end's: "server" or "client"; "any" if `is_self`
        self.route: Route = "relay" if isinstance(connection.address, RelayAddress) else "direct"
        self.paused = False  # its role is holding back every event after `Connected`
        self.announced = False  # `Connected` is out
        self.connected = False  # as far as the game knows
        self.ready = False  # it is on the core's list of peers that have events
        self.ready_at = 0.0
        self.is_self = False  # it stands for this very member of a session
        self.rejoined = False  # it has taken an earlier peer's seat
        self.seat_held = False  # its role sets this when it is retired
        self._predecessor: Handle = None  # that earlier peer, until this one is announced
        self._context = context
        self._interrupted = False  # as far as the game knows
        self.dialect = dialect_of(connection)
        self.pipelines = Pipelines(inbound_codec(context.codec, connection).stages)
        self.outbox: Final = Outbox(context, connection, self.pipelines)
        self.peer: Handle = context.factory.peer(context, self, user)
        self.requests: Final = Requests(
            context, connection, self.outbox, self.peer, self._finish_early, self._mark_awaited
        )
        self._inbox: Final = Inbox(context, connection, self.pipelines, self.requests, self.peer)

    @property
    def closed_here(self) -> bool:
        """Whether the game has closed the connection."""
        return self.outbox.closed_here

    @property
    def finished(self) -> bool:
        """Whether its last event is out."""
        return self.outbox.finished

    def stand_for_self(self, codec: Codec) -> None:
        """Be connected, unlisted and unannounced, and encode what is sent with `codec`."""
        self.is_self = self.announced = self.connected = True
        self.outbox.codec = codec

    def succeed(self, earlier: "Remote") -> None:
        """Take its seat, and whatever `user` the game has given it by the time of `Connected`."""
        self.rejoined = True
        self._predecessor = earlier.peer

    def offer_unclaimed(self) -> None:
        """A private channel has got its reader."""
        self._inbox.has_new_reader = True
        self.connection.mark_readable()

    # Ending it.

    def close(self, detail: str, linger: float) -> None:
        """Deliver what is queued, for up to `linger` seconds, and say goodbye."""
        if self.connection.close_reason is None:  # a send to a peer that left must not raise
            self.outbox.closed_here = True
        self._depart()
        self.connection.close(detail, self._context.time() + linger)

    def reject(self, close_reason: CloseReason) -> None:
        """End the connection at once, and yield no more of its messages."""
        if not self.finished:
            self.connection.reject(close_reason, self._context.time())
            self._inbox.discard()

    def kick(self, close_reason: CloseReason) -> None:
        """`reject`, and take it out of the game's list of peers before the next poll."""
        self.reject(close_reason)
        self._depart()

    def give_way(self, close_reason: CloseReason) -> None:
        """End the connection at once. What a rate limit is deferring is not waited for."""
        if self._inbox.has_deferred():
            self.reject(self.connection.close_reason or close_reason)
        else:
            self.connection.abort(close_reason, self._context.time())

    def _reject_invalid(self, invalid: Invalid) -> None:
        self.reject(CloseReason.for_fault(printable(str(invalid))))

    def _depart(self) -> None:
        if self.connected:
            self.connected = False
            if not self.is_self:
                self._context.handle_departed(self.id)

    # Its events.

    def announce(self, events: list[Handle]) -> None:
        self.announced = True
        if self._predecessor is not None:
            self._context.factory.pass_user(self._predecessor, self.peer)
            self._predecessor = None
        if not self.closed_here:
            self.connected = True
            self._context.handle_connected(self.id)
        events.append(self._context.factory.connected(self.peer))

    def collect(self, events: list[Handle], quota: int, now: float) -> bool:
        """Add the events that are due, with at most `quota` messages. Returns whether more wait."""
        if self.finished:
            return False
        if not self.announced:
            self.announce(events)
        if self.paused:
            return False
        if self._interrupted:  # `Resumed` comes before the messages that ended the outage
            self._report_liveness(events)
        try:
            more = self._inbox.collect(events, self.side, quota, now)
        except Invalid as invalid:
            self._reject_invalid(invalid)
            more = False
        self.outbox.report_receipts(self.peer, events)
        if more:
            return True
        while self._report_liveness(events):
            pass
        close_reason = None if self._inbox.has_deferred() else self.connection.close_reason
        self.requests.report_failures(events, close_reason is not None)
        if close_reason is not None:
            self._finish(close_reason, events)
        return False

    def _report_liveness(self, events: list[Handle]) -> bool:
        event = self.connection.poll_event()
        if event == NO_EVENT:
            return False
        self._interrupted = event == INTERRUPTED
        events.append(self._context.factory.liveness_changed(self.peer, self._interrupted))
        return True

    def _finish(self, close_reason: CloseReason, events: list[Handle]) -> None:
        self.outbox.finished = True
        self.connection.discard_received()
        self._depart()
        self._context.handle_finished(self.id)
        if not self.is_self or close_reason.reason is not Reason.CLOSED:
            factory = self._context.factory
            events.append(factory.disconnected(self.peer, close_reason, self.seat_held))

    # Requests that are awaited.

    def _finish_early(self) -> None:
        if self.finished:
            return
        try:
            self._inbox.read_ahead().read_answers(self.side)
        except Invalid as invalid:
            self._reject_invalid(invalid)
        for request in self.requests.finish_failed(self.connection.close_reason is not None):
            self._inbox.read_ahead().add(request)

    def _mark_awaited(self, request: Request) -> None:
        request.awaited = True
        if request.done and not self.finished:
            self._inbox.read_ahead().handle_awaited(request)
