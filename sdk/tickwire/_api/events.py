"""What `poll` returns. Events are immutable, and positional in `match` in their fields' order."""

from typing import Any, Literal, TypeAlias, final

from msgspec import Struct

from tickwire._api.call import Call
from tickwire._api.peer import Peer
from tickwire_transports import Reason


@final
class Connected(Struct, frozen=True):
    """A peer has passed its login. This comes once, before any of its messages."""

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

    `detail` is a sentence for the player, or the other end's text: its first 512 bytes, with line
    breaks and other control characters escaped.

    With `seat_held`, exactly one of two events follows: a `Connected` whose peer has the same id
    and `rejoined` set, or `SeatFreed`.
    """

    peer: Peer
    reason: Reason
    detail: str
    seat_held: bool = False


@final
class SeatFreed(Struct, frozen=True):
    """The seat that was held for `peer` is held no longer, and its ticket is void."""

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
    """Nothing has come from `peer` for `Config.interrupt_after`. The connection lives."""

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
    """The message that was sent with `receipt` was lost or dropped, or its fate is unknown."""

    peer: Peer
    receipt: Any


@final
class Requested(Struct, frozen=True):
    """`peer` has asked something. Answer, now or later, with `call.reply` or `call.fail`."""

    peer: Peer
    message: Any
    call: Call


@final
class RequestFinished(Struct, frozen=True):
    """A request of this end's is over: `call.result()` returns the reply, or raises."""

    peer: Peer
    call: Call


@final
class SessionStarted(Struct, frozen=True):
    """This member is in a P2P session, or this server has its code. Others join with `code`."""

    code: str


@final
class SessionEnded(Struct, frozen=True):
    """This member is out of its P2P session. No event follows."""

    reason: Reason
    detail: str


@final
class HostChanged(Struct, frozen=True):
    """The member whose id is `host_id` now hosts the P2P session."""

    host_id: int


@final
class RouteChanged(Struct, frozen=True):
    """A connection that was made by a code has moved to a direct path, or back to the relay."""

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
    """An entity is gone, or hidden. `entity` is as it was last seen."""

    id: int
    entity: Any


@final
class Synced(Struct, frozen=True):
    """A first view has been applied whole: that of the commit numbered `tick`."""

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
