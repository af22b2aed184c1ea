"""One player, from its connect until both ends have seen it disconnect."""

from tools.soak.calls import Calls
from tools.soak.promises import Broken, Flow

import tickwire as tw
from tickwire import Reason
from tickwire.testing import Host

SILENCE = {Reason.TIMEOUT, Reason.MAX_RETRIES}

# For each way of leaving, the reason that the client sees, and the one that the server sees.
EXITS = {
    "drain": (Reason.CLOSED, Reason.CLOSED_BY_PEER),
    "close": (Reason.CLOSED, Reason.CLOSED_BY_PEER),
    "disconnect": (Reason.CLOSED_BY_PEER, Reason.CLOSED),
    "kick": (Reason.KICKED, Reason.KICKED),
    "crash": (Reason.CLOSED, Reason.TIMEOUT),
    "restart": (Reason.CLOSED, Reason.TIMEOUT),  # a crash, after which its ticket is used
}
CRASHES = ("crash", "restart")


class End:
    """Checks the events that one endpoint gives about one peer, whose schema has `version`."""

    def __init__(self, name: str, outgoing: Flow, incoming: Flow, version: int) -> None:
        self.peer: tw.Peer | None = None
        self.reason: Reason | None = None
        self.expected: set[Reason] = set()
        self.outgoing = outgoing
        self.incoming = incoming
        self.calls = Calls()
        self.moves = 0  # between the relay and a direct path
        self._name = name
        self._version = version
        self._interrupted = False

    @property
    def live(self) -> bool:
        return self.peer is not None and self.reason is None

    def handle(self, event: tw.Event) -> None:
        if isinstance(event, tw.Connected) and self.peer is None:
            self.peer = event.peer
            if event.peer.version != self._version:
                raise Broken(f"{self._name} took version {self._version} for {event.peer.version}")
        elif not self.live:
            raise Broken(f"{self._name} had {event!r:.200} outside its connection")
        elif isinstance(event, tw.Received):
            self.incoming.received(event.message, event.channel)
        elif isinstance(event, tw.Delivered | tw.Unconfirmed):
            self.outgoing.settled(event.receipt, isinstance(event, tw.Delivered))
        elif isinstance(event, tw.Requested):
            self.calls.requested(event)
        elif isinstance(event, tw.RequestFinished):
            self.calls.finished(event.call, bool(self.expected))
        elif isinstance(event, tw.RouteChanged):
            self.moves += 1
        elif isinstance(event, tw.Resumed if self._interrupted else tw.Interrupted):
            self._interrupted = not self._interrupted
        elif isinstance(event, tw.Disconnected) and event.reason in self.expected:
            self.reason = event.reason
            self.outgoing.check_receipts()
            self.calls.check_all_finished()
        else:
            raise Broken(f"{self._name} had an unexpected {event!r:.200}")


class Player:
    """`versions` are its own schema's, and the server's."""

    def __init__(
        self,
        number: int,
        client: tw.Client,
        host: Host | None,
        exit_kind: str,
        versions: tuple[int, int],
    ) -> None:
        self.number = number
        self.client = client
        self.host = host
        self.exit_kind = exit_kind
        self.up, self.down = Flow(), Flow()
        self.client_end = End(f"client {number}", self.up, self.down, versions[1])
        self.server_end = End(f"the server, for client {number},", self.down, self.up, versions[0])
        self.failed = False  # to connect
        self.seat: int | None = None  # the id that it must get back
        self.leaves_at: float | None = None
        self.left = False
        self.offline_until = 0.0
        self.paused_until = 0.0

    def leave(self, server: tw.Server, healthy: bool) -> None:
        assert self.server_end.peer is not None
        self.left = True
        for end, reason in zip(
            (self.client_end, self.server_end), EXITS[self.exit_kind], strict=True
        ):
            close_may_be_lost = reason is Reason.TIMEOUT or not (healthy or reason is Reason.CLOSED)
            end.expected = {reason} | (SILENCE if close_may_be_lost else set())
        if self.exit_kind == "restart":
            self.server_end.expected.add(Reason.REPLACED)
        if self.exit_kind == "kick":
            server.kick(self.server_end.peer)
        elif self.exit_kind == "disconnect":
            self.server_end.peer.disconnect()
        elif self.exit_kind in CRASHES:
            self.offline_until = float("inf")
            if self.host is not None:
                self.host.online = False
            self.client.close(linger=0, wait=False)
        else:
            self.client.close(linger=120, wait=False)

    def check_seat(self) -> None:
        back = self.client.id if self.client.rejoined else None
        if back != self.seat:
            raise Broken(f"client {self.number} took back seat {back}, and not {self.seat}")

    def check_graceful_close(self) -> None:
        """A graceful close must have delivered all that was reliable."""
        if self.exit_kind == "close" and not self.failed:
            if not self.client.close(wait=False):
                raise Broken(f"client {self.number} closed with messages unacknowledged")
            if owed := self.up.owed():
                raise Broken(f"client {self.number} closed, and {len(owed)} messages never came")
