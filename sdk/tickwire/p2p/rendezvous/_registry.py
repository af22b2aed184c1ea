"""Which rendezvous node serves which code, and which listings each node has."""

import enum
from collections.abc import Callable
from typing import Protocol, TypeAlias

Node: TypeAlias = tuple[str, int]
"""The `(host, port)` at which players reach one node, and only that one."""


Shared: TypeAlias = tuple[float, bytes]
"""How many seconds ago a node shared its listings, and those listings."""


class Unavailable(enum.Enum):
    UNAVAILABLE = enum.auto()


UNAVAILABLE = Unavailable.UNAVAILABLE


class Registry(Protocol):
    """What the nodes that share an identity have in common: three tables of leases.

    A session lives on one node, which relays for it and appoints its hosts. Other nodes redirect
    its members and joiners there. The registry holds no session's contents: members keep a sealed
    copy, and bring it to whichever node they can reach. So the store needs no persistence. If it
    is wiped, each node's next `announce` and `claim`s fill it again.

    For whoever implements this:

    - No method may block or raise. Each is called on the relay's thread with the node's lock held.
    - Call `done` exactly once, now or later, on any thread. It takes the node's lock, so hold no
      lock of your own that a method here also takes.
    - Answer `UNAVAILABLE` if the store has not answered within about a second, or if too much is
      already waiting for it. Running sessions then go on, and new ones are refused with a reason.
    - One node's calls must take effect in the order in which they were made.
    - `life` is in seconds. Let the store's clock expire things; the nodes' clocks are unrelated.
    - The load is one `announce` a second for each node, one `claim` each 20 s for each session,
      and one `locate` for each joiner who first comes to a node that does not have the session.
      Among several nodes, add up to one `share` a second for each game that a node lists, and one
      `gather` a second for each game that is being browsed there.
    """

    def announce(
        self, node: Node, life: float, done: Callable[[list[Node] | Unavailable], None]
    ) -> None:
        """Count `node` as live for `life`, and answer with all the live nodes."""

    def withdraw(self, node: Node) -> None:
        """`node` is stopping: it is no longer live. Its codes stay, for others to claim."""

    def claim(
        self, code: str, node: Node, life: float, done: Callable[[Node | Unavailable], None]
    ) -> None:
        """Give `code` to `node` for `life`, unless another live node has it, in one atomic step.

        Answer with the node that has it afterwards.
        """

    def locate(self, code: str, done: Callable[[Node | Unavailable | None], None]) -> None:
        """Answer with the node that has `code`, whether or not it is live, or with None."""

    def release(self, code: str, node: Node) -> None:
        """Forget `code`, if `node` still has it."""

    def share(self, game: str, node: Node, listings: bytes, life: float) -> None:
        """Keep these as the listings that `node` has of `game`, for `life`."""

    def gather(
        self, game: str, node: Node, done: Callable[[list[Shared] | Unavailable], None]
    ) -> None:
        """Answer with what each live node but `node` has shared of `game`."""


class MemoryRegistry:
    """The registry of a single node, or of several that one thread runs."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._nodes: dict[Node, float] = {}  # when each lease expires
        self._codes: dict[str, tuple[Node, float]] = {}  # in the order of their claims
        self._listings: dict[str, dict[Node, tuple[bytes, float, float]]] = {}  # from when, to when

    def announce(
        self, node: Node, life: float, done: Callable[[list[Node] | Unavailable], None]
    ) -> None:
        now = self._clock()
        self._nodes[node] = now + life
        self._nodes = {
            each: expires_at for each, expires_at in self._nodes.items() if expires_at > now
        }
        while self._codes and self._holder(oldest := next(iter(self._codes))) is None:
            del self._codes[oldest]
        self._listings = {
            game: shared
            for game, shared in self._listings.items()
            if any(expires_at > now for _, _, expires_at in shared.values())
        }
        done(list(self._nodes))

    def withdraw(self, node: Node) -> None:
        self._nodes.pop(node, None)

    def claim(
        self, code: str, node: Node, life: float, done: Callable[[Node | Unavailable], None]
    ) -> None:
        now = self._clock()
        holder = self._holder(code)
        if holder is None or holder == node or self._nodes.get(holder, now) <= now:
            self._codes.pop(code, None)
            self._codes[code] = (node, now + life)
            holder = node
        done(holder)

    def locate(self, code: str, done: Callable[[Node | Unavailable | None], None]) -> None:
        done(self._holder(code))

    def release(self, code: str, node: Node) -> None:
        if self._holder(code) == node:
            del self._codes[code]

    def share(self, game: str, node: Node, listings: bytes, life: float) -> None:
        now = self._clock()
        self._listings.setdefault(game, {})[node] = (listings, now, now + life)

    def gather(
        self, game: str, node: Node, done: Callable[[list[Shared] | Unavailable], None]
    ) -> None:
        now = self._clock()
        done(
            [
                (now - shared_at, listings)
                for each, (listings, shared_at, expires_at) in self._listings.get(game, {}).items()
                if each != node and min(expires_at, self._nodes.get(each, now)) > now
            ]
        )

    def _holder(self, code: str) -> Node | None:
        lease = self._codes.get(code)
        return lease[0] if lease is not None and lease[1] > self._clock() else None
