"""Turns what the engine reports into the public classes."""

from collections.abc import Callable
from typing import Any, Final, final

from tickwire._api import events
from tickwire._api.call import Call
from tickwire._api.events import Event
from tickwire._api.peer import Peer, remote_of
from tickwire._engine.event_factory import EventFactory, Route
from tickwire_transports import CloseReason

# A constant is faster to reach than a module's attribute, and this is called for every message.
_received: Final[Callable[[Any, object, str], Any]] = events.Received


@final
class PublicEvents(EventFactory):
    def peer(self, core: Any, remote: Any, user: object) -> Peer:
        return Peer(core, remote, user)

    def remote_of(self, core: Any, peer: object, advice: str) -> Any:
        return remote_of(peer, core, advice)

    def pass_user(self, earlier: Peer, later: Peer) -> None:
        later.user = earlier.user

    def call(self, core: Any, request: Any) -> Call:
        return Call(core, request)

    def connected(self, peer: Peer) -> Event:
        return events.Connected(peer)

    def connect_failed(self, close_reason: CloseReason) -> Event:
        return events.ConnectFailed(
            close_reason.reason, close_reason.detail, close_reason.code, close_reason.version
        )

    def disconnected(self, peer: Peer, close_reason: CloseReason, seat_held: bool) -> Event:
        return events.Disconnected(peer, close_reason.reason, close_reason.detail, seat_held)

    def seat_freed(self, peer: Peer) -> Event:
        return events.SeatFreed(peer)

    def received(self, peer: Peer, message: object, channel: str) -> Any:
        return _received(peer, message, channel)

    def liveness_changed(self, peer: Peer, interrupted: bool) -> Event:
        return events.Interrupted(peer) if interrupted else events.Resumed(peer)

    def receipt_settled(self, peer: Peer, receipt: object, delivered: bool) -> Event:
        return events.Delivered(peer, receipt) if delivered else events.Unconfirmed(peer, receipt)

    def requested(self, peer: Peer, message: object, call: Call) -> Event:
        return events.Requested(peer, message, call)

    def request_finished(self, peer: Peer, call: Call) -> Event:
        return events.RequestFinished(peer, call)

    def route_changed(self, peer: Peer, route: Route) -> Event:
        return events.RouteChanged(peer, route)

    def session_started(self, code: str) -> Event:
        return events.SessionStarted(code)

    def session_ended(self, close_reason: CloseReason) -> Event:
        return events.SessionEnded(close_reason.reason, close_reason.detail)

    def host_changed(self, host_id: int) -> Event:
        return events.HostChanged(host_id)


PUBLIC_EVENTS: Final = PublicEvents()
