"""The other end of a connection, as a game sees it."""

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any, Literal, final

from tickwire import _checks as checks
from tickwire._api.call import Call
from tickwire._api.sending import Sends
from tickwire._api.stats import PeerStats, peer_stats
from tickwire._engine.core import Core
from tickwire._engine.remote import Remote
from tickwire._errors import UsageError
from tickwire._schema.dialect import inbound_codec
from tickwire._schema.pipeline import Stage

DEFAULT_LINGER = 5.0


@final
class Peer(Sends):
    """The other end of one connection. It is hashable, and safe to keep after it has disconnected.

    No method blocks. A method that takes a channel's name raises `WrongChannel` if there is no such
    channel.

    Attributes:
        user: What `authenticate` returned. The game may set it to anything.
    """

    # The dict lets a test patch a method of one peer.
    __slots__ = ("__dict__", "__weakref__", "_core", "_remote", "user")

    def __init__(self, core: Core, remote: Remote, user: object) -> None:
        super().__init__(remote.outbox)
        self._core = core
        self._remote = remote
        self.user: Any = user

    def __init_subclass__(cls) -> None:
        checks.own_subclass(cls)

    if not TYPE_CHECKING:  # a type checker would take it to allow any attribute

        def __setattr__(self, name, value):
            if not hasattr(Peer, name):
                raise AttributeError(f"Peer takes no attribute {name!r}. Use Peer.user.")
            super().__setattr__(name, value)

    def __repr__(self) -> str:
        host, port = self.address
        state = "" if self.connected else ", gone"
        return f"<Peer {self.id} at {host}:{port} over {self.transport}{state}>"

    @property
    def id(self) -> int:
        """Its number, which no other player ever gets. Clients count from 1; the server is 0."""
        return self._remote.id

    @property
    def rejoined(self) -> bool:
        """True if this is a player who has come back, with an earlier peer's `id` and `user`."""
        return self._remote.rejoined

    @property
    def address(self) -> tuple[str, int]:
        """Its `(ip, port)`, which may change. While it is relayed, this is the relay's address."""
        address = self._remote.connection.address
        return address[0], address[1]

    @property
    def transport(self) -> str:
        """`"rudp"`, `"quic"` or `"local"`."""
        return self._remote.connection.transport

    @property
    def via(self) -> str:
        """What carries this end's packets: `"udp"`, `"websocket"`, `"webtransport"` or `"local"`.

        It changes when the connection moves. While it is relayed, it is the way to the relay.
        """
        return self._core.via(self._remote.connection)

    @property
    def route(self) -> Literal["direct", "relay"]:
        """`"direct"` or `"relay"`: how this end's packets reach it, as of the last `RouteChanged`.

        Only a connection that was made by a join code is ever relayed.
        """
        return self._remote.route

    @property
    def connected(self) -> bool:
        """True from its `Connected` event until its `Disconnected`, or until you disconnect it."""
        return self._remote.connected

    @property
    def version(self) -> int:
        """The `version` of its schema, or 0 if there is no schema."""
        dialect = self._remote.dialect
        return self._core.codec.layout.version if dialect is None else dialect.version

    def accepts(self, cls: type) -> bool:
        """Whether both ends' schemas have this message type.

        It can be False when two versions play together. Sends of that type then skip this peer.
        """
        codec = inbound_codec(self._core.codec, self._remote.connection)
        return codec.accepts(checks.instance("cls", cls, type))

    @property
    def stats(self) -> PeerStats:
        """A snapshot of the connection's figures."""
        with self._core.lock:
            return peer_stats(self._remote.connection)

    def disconnect(self, detail: str = "") -> None:
        """Deliver the queued reliable messages, for up to 5 s, and then close the connection.

        It returns at once. The other end sees `Reason.CLOSED_BY_PEER`, with `detail`.
        """
        checks.instance("detail", detail, str)
        with self._core.lock:
            self._core.role.handle_disconnect(self._remote, detail, DEFAULT_LINGER)
            self._remote.close(detail, DEFAULT_LINGER)

    def queued(self, channel: str) -> int:
        """How many messages on `channel` are unsent, or reliable and not yet acknowledged."""
        number = self._channel_number(channel)
        with self._core.lock:
            return 0 if number < 0 else self._remote.connection.queued(number)

    def progress(self, channel: str) -> tuple[int, int] | None:
        """`(received, total)` bytes of the large message now arriving on `channel`, or None."""
        number = self._channel_number(channel)
        with self._core.lock:
            return None if number < 0 else self._remote.connection.progress(number)

    def stages(self, channel: str) -> tuple[Stage, ...]:
        """This connection's own copies of the channel's pipeline stages."""
        number = self._channel_number(channel)
        with self._core.lock:
            pipeline = None if number < 0 else self._remote.pipelines.get(number)
        return () if pipeline is None else pipeline.stages

    def remote_time(self) -> float:
        """An estimate of the other end's `time()` at this moment. It never runs backwards."""
        core = self._core
        with core.lock:
            return self._remote.connection.remote_time(core.time())

    def request(self, message: object, timeout: float = 10.0) -> Call:
        """Send a request, reliably, and return its `Call` at once.

        Exactly one `RequestFinished` event follows, within `timeout` seconds.

        Raises:
            SendError: As `send_reliable` does.
        """
        timeout = checks.positive("timeout", timeout)
        with self._core.lock:
            call: Call = self._remote.requests.start(message, timeout)
        return call

    def drain(self, channel: str | None = None) -> Awaitable[None]:
        """Under `tickwire.aio`, await this to wait until the send queue is empty.

        It waits for `channel`, or with None for every channel. It also ends if the peer has gone.

        Raises:
            UsageError: The endpoint is not one of `tickwire.aio`.
        """
        core = self._core
        connection = self._remote.connection
        if channel is None:
            return core.driver.until(connection.is_drained)
        number = self._channel_number(channel)
        return core.driver.until(lambda: number < 0 or not connection.queued(number))

    def _channel_number(self, channel: str) -> int:
        """Its number on this connection, or -1 if the other end's version lacks it."""
        number = self._core.codec.channel_number(channel)
        dialect = self._remote.dialect
        return number if dialect is None else dialect.channels[number]


def remote_of(peer: object, core: Core, advice: str) -> Remote:
    """What stands behind a peer that the game has passed to `core`'s endpoint."""
    checked = checks.instance("peer", peer, Peer)
    if checked._core is not core:
        raise UsageError(f"That peer is another endpoint's. {advice}")
    return checked._remote
