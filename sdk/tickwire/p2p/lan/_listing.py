"""What `discover` shows of one game."""

from dataclasses import dataclass
from typing import Any, final


@final
@dataclass(frozen=True, slots=True)
class Listing:
    """A game on the local network, in its own words. Anybody there can advertise anything.

    Attributes:
        name: What it passed to `advertise`, with control characters escaped.
        info: The plain value that it passed there.
        invite: A server's, for `connect`. For a session, its rendezvous's, or None if it has none.
        code: A session's, for `join_session(code, rendezvous=invite)`. None for a server.
        players: A server's peers, or a session's members.
        max_players: Its `max_peers` or `max_members`.
        compatible: Whether its schema is the one that `discover` was given.
    """

    name: str
    info: Any
    invite: str | None
    code: str | None
    players: int
    max_players: int
    compatible: bool
