"""The states of a member. Each keeps its own data, and only `Lifecycle` moves between them.

    Creating ------------------------> Hosting --.
                                          ^       >--> Ended
    Joining -----> Following --election---'------'

Any state can go to `Ended`. A host never becomes a follower: if it is replaced, it has ended.
"""

from typing import NamedTuple, TypeAlias

from tickwire.p2p.member._following import Following
from tickwire.p2p.member._hosting import Hosting
from tickwire.p2p.member._joining import Joining
from tickwire.p2p.wire._roster import Rules


class Creating(NamedTuple):
    """The first host, until it has a code for a session of `size` members."""

    size: int
    rules: Rules
    user: bytes  # its own, encoded
    forwarded: bool  # the game chose its port


class Ended:
    """Out of the session. Connections may still be draining."""


State: TypeAlias = Creating | Joining | Following | Hosting | Ended
