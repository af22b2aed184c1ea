"""What `poll` returns. Events are immutable, and positional in `match` in their fields' order."""

from typing import Any, Literal, TypeAlias, final

from msgspec import Struct

from tickwire._api.call import Call
from tickwire._api.peer import Peer
from tickwire_transports import Reason


@final
class Connected(Struct, frozen=True):
    """A peer has connected and been admitted. This comes once, before any of its messages."""

    peer: Peer


@final
class Received(Struct, frozen=True):
    """A message came from `peer`, on the channel whose name is `channel`."""

    peer: Peer
    message: Any
    channel: str


@final
class Disconnected(Struct, frozen=True):
    """A peer has gone. This comes once for each `Connected`, after the peer's last message.

    `detail` is a sentence for the player. If the other end gave a text, it is the first 512 bytes
    of that, with line breaks and other control characters escaped.

    If `seat_held` is true, the player may still come back. Exactly one of two events then follows:
    `Connected`, with a peer that has the same `id` and `rejoined` set, or `SeatFreed`.
    """

    peer: Peer
    reason: Reason
    detail: str
    seat_held: bool = False


@final
class SeatFreed(Struct, frozen=True):
    """`peer` can no longer come back: its held seat is free, and its ticket has stopped working."""

    peer: Peer


@final
class ConnectFailed(Struct, frozen=True):
    """An attempt made with `wait=False` has failed. The fields are those of `ConnectError`."""

    reason: Reason
    detail: str
    code: int
    version: int | None = None


@final
class Interrupted(Struct, frozen=True):
    """Nothing has come from `peer` for `Config.interrupt_after`. It is still connected."""

    peer: Peer


@final
class Resumed(Struct, frozen=True):
    """An interrupted peer has been heard again."""

    peer: Peer


@final
class Delivered(Struct, frozen=True):
    """The other end's `poll` has returned the message that was sent with `receipt`."""

    peer: Peer
    receipt: Any


@final
class Unconfirmed(Struct, frozen=True):
    """The message that was sent with `receipt` was lost or dropped, or may have been."""

    peer: Peer
    receipt: Any


@final
class Requested(Struct, frozen=True):
    """`peer` has made a request. Answer it, now or later, with `call.reply` or `call.fail`."""

    peer: Peer
    message: Any
    call: Call


@final
class RequestFinished(Struct, frozen=True):
    """A request that you made has finished. `call.result()` returns the reply, or raises."""

    peer: Peer
    call: Call


@final
class SessionStarted(Struct, frozen=True):
    """This member is in a P2P session, or this server has its code. Others join with `code`."""

    code: str


@final
class SessionEnded(Struct, frozen=True):
    """This member is no longer in its P2P session. No event follows."""

    reason: Reason
    detail: str


@final
class HostChanged(Struct, frozen=True):
    """The member whose id is `host_id` now hosts the P2P session."""

    host_id: int


@final
class RouteChanged(Struct, frozen=True):
    """The connection to `peer` has moved to a direct path, or back to the rendezvous's relay."""

    peer: Peer
    route: Literal["direct", "relay"]


# Only an endpoint with a `Replica` has these three, and `tickwire.sync` exports them.


@final
class Spawned(Struct, frozen=True):
    """An entity has come into view. The replica keeps `entity` up to date from now on."""

    id: int
    entity: Any


@final
class Despawned(Struct, frozen=True):
    """An entity was removed, or is now hidden from this player. `entity` is its last state."""

    id: int
    entity: Any


@final
class Synced(Struct, frozen=True):
    """The replica now has the whole world that this player is shown, as of commit `tick`.

    It follows that world's `Spawned` events. It comes again after a change of host, or when a
    player that was hidden is shown again.
    """

    tick: int


Event: TypeAlias = (
    Connected
    | Received
    | Disconnected
    | ConnectFailed
    | Interrupted
    | Resumed
    | Delivered
    | Unconfirmed
    | Requested
    | RequestFinished
    | SessionStarted
    | SessionEnded
    | HostChanged
    | RouteChanged
    | SeatFreed
    | Spawned
    | Despawned
    | Synced
)
"""Any event. Later versions may add more."""
