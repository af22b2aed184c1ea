"""What servers and clients have in common with their asyncio forms."""

import threading
from collections.abc import Callable
from typing import Self

from tickwire import _checks as checks
from tickwire._api.broadcasting import Broadcasts
from tickwire._api.call import Call
from tickwire._api.dropping import WarnsIfDropped
from tickwire._api.events import Event
from tickwire._api.group import Group
from tickwire._api.peer import Peer, remote_of
from tickwire._api.sending import Sends, ToServer
from tickwire._api.setup import Listening
from tickwire._api.stats import EndpointStats, Simulator, endpoint_stats
from tickwire._engine.client import ClientRole
from tickwire._engine.core import Core
from tickwire._errors import ConnectError, NotConnected
from tickwire_transports import NEVER, CloseReason, Reason


class Endpoint(WarnsIfDropped):
    __slots__ = ()  # none here, so that a client can also inherit the compiled `Sends`
    _core: Core

    def __init_subclass__(cls) -> None:
        checks.own_subclass(cls)

    def poll(self, timeout: float = 0.0) -> list[Event]:
        """Send what is queued, read what has arrived, and return the events. Call it every frame.

        It waits up to `timeout` seconds for the first event. One call returns at most 4,096
        messages of any one peer, and about 16,384 in all; the rest come with the next.

        Raises:
            UsageError: Another `poll` of this endpoint is running.
        """
        return self._core.poll(timeout)

    def flush(self) -> None:
        """Send what is queued now, as far as the path allows. Never blocks."""
        self._core.flush()

    def time(self) -> float:
        """Seconds since the endpoint was made, on a clock that never runs backwards."""
        return self._core.time()

    @property
    def stats(self) -> EndpointStats:
        """A snapshot of the endpoint's totals."""
        with self._core.lock:
            return endpoint_stats(self._core)

    def report(self) -> str:
        """A page of text that a player can paste into a bug report. It also works after `close`.

        It has the versions, each peer's route and figures, what looks wrong, and the notable events
        of the last ten minutes. It has no key, ticket, login, code, full address or message. It is
        for people to read, so its layout may change; a program should use `stats`.
        """
        from tickwire._api.report import report  # most games never load it

        return report(self._core)

    @property
    def simulator(self) -> Simulator | None:
        """The bad link of `Config.simulate`, if there is one."""
        return None if self._core.simulator is None else Simulator(self._core.simulator)

    def _begin_close(self, detail: str, linger: float) -> float:
        checks.instance("detail", detail, str)
        linger = checks.at_least("linger", linger, 0)
        with self._core.lock:
            self._core.begin_close(detail, linger)
            if self._core.server is not None:
                self._core.server.outbox.closed_here = True
            self._core.flush()
        return linger

    def _handle_exit(self, exception: tuple[object, ...]) -> None:
        """Takes the arguments of `__exit__`."""
        with self._core.lock:
            self._core.handle_exit(exception[1] if exception[1:] else None)

    def _abandon(self) -> None:
        """Close an endpoint that the game will never be given."""
        with self._core.lock:
            self._core.begin_close("", 0.0)
            self._core.finish_close()


class Blocking(Endpoint):
    __slots__ = ()

    def close(self, detail: str = "", *, linger: float = 5.0, wait: bool = True) -> bool:
        """Deliver the reliable messages that are queued, say goodbye, and release the port.

        It blocks for up to `linger` seconds. With `wait=False` it returns at once, and the work is
        finished by later polls or the service thread. It may be called again, from any thread.

        Returns:
            Whether every reliable message has been acknowledged.
        """
        core = self._core
        linger = self._begin_close(detail, linger)
        with core.lock:
            if wait:
                try:
                    core.block(lambda: core.released or not core.has_connections(), linger)
                finally:
                    core.finish_close()
                # A poll that is waiting lets go of the socket; in a signal handler, only later.
                if core.sleeper != threading.get_ident():
                    core.block(lambda: core.released, 1.0)
            return core.all_acknowledged()

    def _block_until(self, settled: Callable[[], bool]) -> None:
        """Wait for the outcome of opening the endpoint. An interruption closes it."""
        try:
            with self._core.lock:
                self._core.block(settled, NEVER)
        except BaseException:
            self._abandon()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._handle_exit(exception)
        self.close()


class ServerBase(Endpoint, Broadcasts):
    __slots__ = ("__weakref__", "_core", "_parts")

    def __init__(self, parts: Listening) -> None:
        self._core = parts.core
        self._parts = parts

    def __repr__(self) -> str:
        return f"<Server on {self.address[0]}:{self.address[1]}, {len(self._core.connected)} peers>"

    @property
    def address(self) -> tuple[str, int]:
        """The bound `(host, port)`."""
        return self._parts.address

    @property
    def fingerprint(self) -> str:
        """What clients pin the server's identity by, on both transports."""
        return self._parts.fingerprint

    @property
    def code(self) -> str | None:
        """What players pass to `connect`, with the same `rendezvous`. None if it has none (yet)."""
        role = self._parts.code_role
        return None if role is None else role.code

    @property
    def peers(self) -> list[Peer]:
        """The connected peers, oldest first, as a new list."""
        with self._core.lock:
            return [remote.peer for remote in self._core.connected.values()]

    @property
    def accepting(self) -> bool:
        """Set it False to refuse newcomers with `Reason.REJECTED`."""
        return self._parts.role.accepting

    @accepting.setter
    def accepting(self, accepting: bool) -> None:
        self._parts.role.accepting = checks.flag("accepting", accepting) and not self._core.closing

    def invite(self, host: str | None = None, port: int | None = None, *, web: bool = True) -> str:
        """All that a client needs: `tickwire://host:port#fingerprint`.

        Give `host` and `port` where players reach the server at another address, as through a
        router. On a wildcard bind, `host` defaults to this machine's LAN address.

        A server with `web` adds `?web`, which tickwire 0.1 cannot read. `web=False` leaves it out.
        """
        bound, bound_port = self.address
        if host is None:
            host = self._core.runtime.lan_address() if bound in ("::", "0.0.0.0") else bound
        port = bound_port if port is None else port
        return self._parts.sockets.invite(host, port, self.fingerprint, checks.flag("web", web))

    def group(self) -> Group:
        """A new, empty group."""
        return Group(self._core)

    def kick(self, peer: Peer, detail: str = "") -> None:
        """Remove `peer` at once. Both queues are discarded, and both ends see `Reason.KICKED`.

        Its seat is freed, also if it is being held or has been taken back, so its ticket is void.

        Raises:
            UsageError: The peer is another endpoint's.
        """
        checks.instance("detail", detail, str)
        remote = remote_of(peer, self._core, "Kick it from its own server.")
        with self._core.lock:
            self._parts.role.seats.kick(remote.id, CloseReason(Reason.KICKED, detail))

    def advertise(self, name: str | None, info: object = None, *, public: bool = False) -> None:
        """Show the server, with its invite, to `discover` on local subnets. Never blocks.

        Calling again updates the listing, and `advertise(None)` stops it.

        With `public`, it is also listed at its rendezvous, where anybody can read its code. The
        listing holds no address, but whoever is admitted learns the server's, unless either end is
        `relay_only`.

        Raises:
            ConfigError: `info` is not a plain value, or with `name` takes over 512 bytes. Or
                `public` is set, and there is no rendezvous, or it is too old.
            ListenError: Another program holds the discovery port.
        """
        self._parts.advertise(name, info, public)

    def _conclude_listen(self) -> None:
        """Finish a wait for a code, which has settled."""
        role = self._parts.code_role
        assert role is not None
        if role.failure is not None:
            self._abandon()
            raise ConnectError(role.failure.reason, role.failure.detail, role.failure.code)
        with self._core.lock:
            role.report(self._core.events)

    def _connect_local(self, login: object) -> tuple[Core, ClientRole]:
        with self._core.lock:
            if self._core.closing:
                raise NotConnected("The server has closed. Listen again first.")
            return self._parts.connect_local(login)


class ClientBase(Endpoint, Sends):
    __slots__ = ("__weakref__", "_core", "_role")

    def __init__(self, core: Core, role: ClientRole) -> None:
        super().__init__(ToServer(core))
        self._core = core
        self._role = role

    def __repr__(self) -> str:
        return f"<Client of {self.server!r}>" if self.connected else "<Client, not connected>"

    @property
    def connected(self) -> bool:
        """True from `Connected` until `Disconnected`, or until `close`."""
        remote = self._core.server
        return remote is not None and remote.connected

    @property
    def server(self) -> Peer:
        """The server, as a peer. Raises `NotConnected` before `Connected`."""
        peer: Peer = self._core.require_server().peer
        return peer

    @property
    def id(self) -> int:
        """The `Peer.id` that the server knows it by. Raises `NotConnected` before `Connected`."""
        self._core.require_server()
        return self._role.id

    @property
    def ticket(self) -> str | None:
        """A secret to save, for `connect(ticket=)`. None unless the server holds seats."""
        return self._role.holder.ticket

    @property
    def rejoined(self) -> bool:
        """Whether it took an earlier seat back."""
        return self._role.holder.rejoined

    def request(self, message: object, timeout: float = 10.0) -> Call:
        """Ask the server: see `Peer.request`."""
        return self.server.request(message, timeout)

    def _conclude_connect(self) -> None:
        """Finish a connect that was waited for, and has settled."""
        failure = self._role.failure
        if failure is not None:
            self._abandon()
            raise ConnectError(
                failure.reason, failure.detail, failure.code, version=failure.version
            )
        with self._core.lock:
            assert self._core.server is not None
            self._core.server.announce(self._core.events)
