"""What `discover` shows of one game."""

from dataclasses import dataclass, field
from typing import Any, Literal, final


@final
@dataclass(frozen=True, slots=True)
class Listing:
    """A game that `discover` has found. Its host wrote these fields, so do not trust them.

    Attributes:
        name: The name that the host passed to `advertise`, with control characters escaped.
        info: The plain value that the host passed to `advertise`. Check its shape, and escape its
            text before showing it.
        invite: If `code` is None, the server's own invite, for `connect`. Otherwise the invite of
            the game's rendezvous, or None if it has none.
        code: The join code, or None for a server that was found on the LAN. Pass it to `connect` or
            `join_session`, as `kind` says, with `rendezvous=listing.invite`.
        players: How many peers the server has, or members the session has.
        max_players: Its `max_peers` or `max_members`.
        compatible: Whether the game has the schema that `discover` was given, or a version of it
            that both schemas' `oldest` allow.
        kind: `"server"` or `"session"`.
    """

    name: str
    info: Any
    invite: str | None
    code: str | None
    players: int
    max_players: int
    compatible: bool
    # The code settles it, and a listing that is built without it must still equal a real one.
    kind: Literal["server", "session"] = field(default="server", compare=False)
