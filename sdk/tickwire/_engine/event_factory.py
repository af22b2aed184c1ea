"""How the engine tells a game what has happened, without knowing the classes that it holds."""

from typing import Any, Literal, TypeAlias

from tickwire_transports import CloseReason

Handle: TypeAlias = Any
"""A `Peer`, a `Call` or an event. The engine keeps and passes these, and never looks inside."""

Route: TypeAlias = Literal["direct", "relay"]


class EventFactory:
    """Makes the objects that a game is given. `_api.event_factory` implements it.

    An endpoint that has no game, such as a rendezvous, never calls it.
    """

    def peer(self, core: Any, remote: Any, user: object) -> Handle:
        raise NotImplementedError

    def remote_of(self, core: Any, peer: object, advice: str) -> Any:
        """The `Remote` of a peer that the game has passed in. Raises if it is not `core`'s."""
        raise NotImplementedError

    def pass_user(self, earlier: Handle, later: Handle) -> None:
        """Give the `later` peer of a seat the `user` of the `earlier`."""
        raise NotImplementedError

    def call(self, core: Any, request: Any) -> Handle:
        raise NotImplementedError

    def connected(self, peer: Handle) -> Handle:
        raise NotImplementedError

    def connect_failed(self, close_reason: CloseReason) -> Handle:
        raise NotImplementedError

    def disconnected(self, peer: Handle, close_reason: CloseReason, seat_held: bool) -> Handle:
        raise NotImplementedError

    def seat_freed(self, peer: Handle) -> Handle:
        raise NotImplementedError

    def received(self, peer: Handle, message: object, channel: str) -> Handle:
        raise NotImplementedError

    def liveness_changed(self, peer: Handle, interrupted: bool) -> Handle:
        raise NotImplementedError

    def receipt_settled(self, peer: Handle, receipt: object, delivered: bool) -> Handle:
        raise NotImplementedError

    def requested(self, peer: Handle, message: object, call: Handle) -> Handle:
        raise NotImplementedError

    def request_finished(self, peer: Handle, call: Handle) -> Handle:
        raise NotImplementedError

    def route_changed(self, peer: Handle, route: Route) -> Handle:
        raise NotImplementedError

    def session_started(self, code: str) -> Handle:
        raise NotImplementedError

    def session_ended(self, close_reason: CloseReason) -> Handle:
        raise NotImplementedError

    def host_changed(self, host_id: int) -> Handle:
        raise NotImplementedError
