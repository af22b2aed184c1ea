"""Flow control: how a connection's receive buffer is shared among its lanes.

- Each reliable lane has a *window* of its own, so its small messages never wait for another lane.
  Its credit is topped up to one window past what the game has consumed (RFC 9000 section 4.2).
- Credit beyond that is a *window extension*, taken from the rest of the buffer, which the lanes
  share. A lane asks for it with WANT, and wants are granted in the order that they came.
- A want is granted whole or not at all, so partly received messages cannot deadlock.
- Unreliable messages have one window between them, and may also use shared room that is free.
- Extensions and unreliable messages count in the endpoint's total budget. Windows do not.
"""

from typing import Final, final

from tickwire_transports.channels.message import OVERHEAD
from tickwire_transports.channels.recv_channel import RecvChannel
from tickwire_transports.channels.sender import Sender
from tickwire_transports.counters import Budget
from tickwire_transports.frames import CREDIT
from tickwire_transports.settings import STAGE_SLACK, Settings
from tickwire_transports.wire import BYTE, NEVER, Malformed, varint

_RETRY_INTERVAL: Final = 0.05  # for a want that waits for another connection to free room
_OUTAGE: Final = 2.0  # a silence longer than this restarts the grant period, once
_GRANT_PERIOD: Final = 20.0
_GRANT_MINIMUM: Final = 16 << 10  # bytes that must arrive in each period while a grant is open


@final
class FlowController:
    def __init__(self, settings: Settings, total: Budget, sender: Sender) -> None:
        self.recv_channels: list[RecvChannel] = []
        self.due = False  # whether `update_credit` has work
        self.deadline = NEVER  # when to call it even if not
        self._settings: Final = settings
        self._total: Final = total
        self._sender = sender
        # The cost of the largest message allowed.
        self._largest = settings.max_message_size + STAGE_SLACK + OVERHEAD
        self._top_up_at = settings.window - settings.window // 4  # of credit not yet consumed
        self._extended = 0  # the sum of the lanes' extensions
        self._unreliable = 0  # the cost of the unreliable messages that are buffered
        self._waiting: list[RecvChannel] = []  # lanes whose want is not yet granted
        self._check_at = NEVER  # the end of the grant period
        # In an outage of one direction the other end is heard, and yet cannot learn of its grant.
        outage = settings.longest_outage
        self._period = max(_GRANT_PERIOD, outage) if outage < NEVER else _GRANT_PERIOD
        self._arrived_before = 0
        self._outage_forgiven = False

    def fits_unreliable_window(self, cost: int) -> bool:
        return self._unreliable + cost <= self._settings.window

    def reserve_unreliable(self, cost: int) -> bool:
        buffered = self._unreliable
        if buffered and buffered + cost > self._settings.window and not self._has_shared_room(cost):
            return False
        self._unreliable += cost
        self._total.used += cost
        return True

    def release_unreliable(self, cost: int) -> None:
        self._unreliable -= cost
        self._total.used -= cost

    def _has_shared_room(self, cost: int) -> bool:
        held = self._extended + self._unreliable
        return held + cost <= self._settings.extendable and self._total.admits(held, cost)

    def handle_want(self, recv: RecvChannel, wanted: int) -> None:
        if wanted - recv.credit > max(self._largest, self._settings.lookahead):
            raise Malformed("more credit was asked for than any message needs")
        if wanted > recv.wanted:
            recv.wanted = wanted
            if recv not in self._waiting:
                self._waiting.append(recv)
            self.due = True

    def consume(self, recv: RecvChannel, cost: int) -> None:
        """The game has taken a message of that cost from the lane."""
        recv.consumed += cost
        if recv.extension or self._waiting or recv.credit - recv.consumed <= self._top_up_at:
            self.due = True

    def update_credit(self, now: float) -> None:
        """Shrink the extensions by what was consumed, grant the wants that fit, and top up."""
        self.due = False
        window = self._settings.window
        for recv in self.recv_channels:
            self._set_extension(recv, max(0, recv.credit - recv.consumed - window))
        while self._waiting and self._grant(self._waiting[0], now):
            del self._waiting[0]
        for recv in self.recv_channels:
            if recv.credit - recv.consumed <= self._top_up_at:
                self._send_credit(recv, recv.consumed + window)
        blocked_by_others = self._waiting and self._total.used > self._extended + self._unreliable
        self.deadline = now + _RETRY_INTERVAL if blocked_by_others else NEVER

    def _grant(self, recv: RecvChannel, now: float) -> bool:
        """Grant the lane's whole want if there is room. Returns whether it is now met."""
        if recv.wanted <= recv.credit:
            return True
        outstanding = recv.wanted - recv.consumed
        extension = max(0, outstanding - self._settings.window)
        extra = extension - recv.extension
        if extra and not self._has_shared_room(extra):
            # One message may exceed the shared room if no other lane has an extension. Otherwise a
            # message as large as the buffer could never arrive.
            held = self._extended + self._unreliable
            alone = self._extended == recv.extension and outstanding <= self._largest
            if not alone or (self._total.used > held and not self._total.admits(held, extra)):
                return False
        self._set_extension(recv, extension)
        self._send_credit(recv, max(recv.wanted, recv.consumed + self._settings.window))
        recv.granted = recv.wanted
        if extension and self._check_at == NEVER:
            self._begin_period(now)
        return True

    def _set_extension(self, recv: RecvChannel, extension: int) -> None:
        self._extended += extension - recv.extension
        self._total.used += extension - recv.extension
        recv.extension = extension

    def _send_credit(self, recv: RecvChannel, credit: int) -> None:
        recv.credit = credit
        self._sender.send_feedback(BYTE[CREDIT] + BYTE[recv.number] + varint(credit))

    def _begin_period(self, now: float) -> None:
        unused = any(recv.awaits_grant() for recv in self.recv_channels)
        self._check_at = now + self._period if unused else NEVER
        self._arrived_before = self._arrived_on_grants()

    def grant_stalled(self, now: float, silence: float) -> bool:
        """Whether the other end is tying up an extension, and sending too little of it.

        Call it for each packet, with the `silence` before it. One outage restarts the period;
        another does so only after there has been progress.
        """
        if self._check_at == NEVER:
            return False
        if silence > _OUTAGE and not self._outage_forgiven:
            self._outage_forgiven = True
            self._check_at = now + self._period
        progressed = self._arrived_on_grants() - self._arrived_before >= _GRANT_MINIMUM
        if not progressed and now < self._check_at:
            return False
        self._outage_forgiven = False
        self._begin_period(now)
        return not progressed and self._check_at != NEVER

    def _arrived_on_grants(self) -> int:
        arrived = 0
        for recv in self.recv_channels:
            arrived += min(recv.arrived, recv.granted)
        return arrived

    def discard(self) -> None:
        self._total.used -= self._extended + self._unreliable
        self._extended = self._unreliable = 0
        self.recv_channels = []
        self._waiting = []
        self._check_at = self.deadline = NEVER
