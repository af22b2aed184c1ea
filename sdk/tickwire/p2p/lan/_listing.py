"""What `discover` shows of one game."""

from dataclasses import dataclass, field
from typing import Any, Literal, final


@final
@dataclass(frozen=True, slots=True)
class Listing:
    """A game, in its own words. Anybody can advertise anything.

    Attributes:
        name: What it passed to `advertise`, with control characters escaped.
        info: The plain value that it passed there. Check it, and escape its text before showing it.
        invite: With a `code`, its rendezvous's, or None if it has none. Otherwise the server's own,
            for `connect`.
        code: For `connect` or `join_session`, as `kind` says, with `rendezvous=invite`. None for a
            server that was found on the LAN.
        players: A server's peers, or a session's members.
        max_players: Its `max_peers` or `max_members`.
        compatible: Whether its schema is the one that `discover` was given, or each one's `oldest`
            allows the other's version.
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
