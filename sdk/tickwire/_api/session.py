"""Sessions, as a game sees them."""

from __future__ import annotations

from typing import TYPE_CHECKING, final

from tickwire import _checks as checks
from tickwire._api import setup
from tickwire._api.broadcasting import Broadcasts
from tickwire._api.endpoint import Blocking, Endpoint
from tickwire._api.event_factory import PUBLIC_EVENTS
from tickwire._api.group import Group
from tickwire._api.peer import Peer, remote_of
from tickwire._config import Config
from tickwire._engine.logins import Authenticate
from tickwire._engine.remote import Remote
from tickwire._engine.wiring import HostPort, as_listen_error
from tickwire._errors import ConnectError, NotConnected, UsageError
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire._schema.schema import Schema
from tickwire_transports import NEVER, Reason

if TYPE_CHECKING:
    from tickwire.p2p.member._member import Member
    from tickwire.p2p.member._view import View


class SessionBase(Endpoint, Broadcasts):
    __slots__ = ("__weakref__", "_core", "_member")

    def __init__(self, member: Member) -> None:
        self._core = member.core
        self._member = member

    def __repr__(self) -> str:
        if not self.connected:
            return "<Session, not connected>"
        return f"<Session {self.code} as member {self.id}, {len(self._core.connected)} peers>"

    def _view(self) -> View:
        view = self._member.view
        if not view.started:
            raise NotConnected("The session has not started. Poll until SessionStarted comes.")
        return view

    @property
    def connected(self) -> bool:
        """True from `SessionStarted` until `SessionEnded`, or until `close`."""
        return self._member.view.started and not self._core.closing

    @property
    def code(self) -> str:
        """The code that others join with. Raises `NotConnected` before `SessionStarted`."""
        return self._view().code

    @property
    def id(self) -> int:
        """The `Peer.id` that others know this member by.

        The first host is 0. Ids rise in the order of joining, with gaps. A player who takes its
        seat back keeps its earlier id.

        Raises:
            NotConnected: `SessionStarted` has not come yet.
        """
        return self._view().id

    @property
    def host_id(self) -> int:
        """The host's id, as of the last `HostChanged`.

        Raises:
            NotConnected: `SessionStarted` has not come yet.
        """
        return self._view().host_id

    @property
    def me(self) -> Peer:
        """A `Peer` for this member itself. It is not in `peers`.

        What you send to it comes back from your next `poll`. The host may send it the types that
        only clients send, so `session.host.send(move)` works on every member.

        Raises:
            NotConnected: `SessionStarted` has not come yet.
        """
        remote = self._view().me
        assert remote is not None
        peer: Peer = remote.peer
        return peer

    @property
    def host(self) -> Peer:
        """The host's `Peer`, as of the last `HostChanged`. On the host, it is `me`.

        Raises:
            NotConnected: `SessionStarted` has not come yet.
        """
        remote = self._view().host
        assert remote is not None
        peer: Peer = remote.peer
        return peer

    @property
    def ticket(self) -> str | None:
        """A secret to save, for `join_session(ticket=)`. None unless the session holds seats."""
        return self._member.holder.ticket if self._member.view.started else None

    @property
    def rejoined(self) -> bool:
        """Whether this member took an earlier seat back."""
        return self._member.view.started and self._member.holder.rejoined

    @property
    def is_host(self) -> bool:
        """Whether this member is the host, as of the last `HostChanged`. False once it has left."""
        return self.connected and self._member.view.is_host

    @property
    def peers(self) -> list[Peer]:
        """All the other members, in order of id, as a new list."""
        with self._core.lock:
            return [remote.peer for _, remote in sorted(self._core.connected.items())]

    @property
    def accepting(self) -> bool:
        """Whether newcomers may join. If the host sets it False, they get `Reason.REJECTED`.

        A later host inherits it. Setting it on a member that is not the host raises `UsageError`.
        """
        return self._member.accepting and self.connected

    @accepting.setter
    def accepting(self, accepting: bool) -> None:
        checks.flag("accepting", accepting)
        with self._core.lock:
            self._require_host("set accepting")
            self._member.set_accepting(accepting)

    def group(self) -> Group:
        """A new, empty group, such as a team."""
        return Group(self._core)

    def kick(self, peer: Peer, detail: str = "") -> None:
        """Remove `peer` at once. It and every other member see `Reason.KICKED`. Never blocks.

        Its seat is freed, even if it has already disconnected, so its ticket stops working. It can
        still join again by the code, unless `authenticate` or `accepting` refuses it.

        Raises:
            UsageError: This member is not the host, or the peer is `me` or another endpoint's.
        """
        checks.instance("detail", detail, str)
        remote = remote_of(peer, self._core, "Kick it from its own session.")
        with self._core.lock:
            self._require_host("kick")
            if peer is self.me:
                raise UsageError("The host cannot kick itself. To leave, close the session.")
            self._member.kick(remote, detail)

    def advertise(self, name: str | None, info: object = None, *, public: bool = False) -> None:
        """List the session, with its code, for `discover` on the LAN. Never blocks.

        Any member may call it, but the listing shows only while that member is the host. Calling
        again updates the listing, and `advertise(None)` removes it.

        With `public`, the session is also listed at its rendezvous, where anybody can read its
        code. The listing holds no address. But whoever is admitted learns the addresses of the
        members who are not `relay_only`.

        Raises:
            ConfigError: `info` is not a plain value, or `name` and `info` together take over 512
                bytes. Or `public` is set, and the rendezvous is missing or too old.
            ListenError: Another program holds the discovery port.
        """
        with self._core.lock:
            self._member.beacon.advertise(name, info, public)

    def _require_host(self, action: str) -> None:
        if not self._view().is_host:
            raise UsageError(f"Only the host may {action}. Check is_host first.")

    def _audience(self) -> dict[int, Remote] | None:
        """A send to a session that has ended by itself is no mistake, and reaches nobody."""
        view = self._view()
        ended_by = view.close_reason if view.ended else None
        if ended_by is not None and ended_by.reason is not Reason.CLOSED:
            return None
        return self._core.connected

    def _conclude_start(self) -> None:
        """Finish a start that was waited for, and has settled."""
        view = self._member.view
        if not view.code and view.close_reason is not None:
            self._abandon()
            raise ConnectError(
                view.close_reason.reason,
                view.close_reason.detail,
                view.close_reason.code,
                version=view.close_reason.version,
            )
        with self._core.lock:
            view.report(self._core.events)


@final
class Session(SessionBase, Blocking):
    """One player's end of a P2P session, made by `host_session` or `join_session`.

    Each member is connected to every other. The send methods broadcast to all the other members.
    Use it in a `with`, or `close` it.
    """

    __slots__ = ()


def _opened(member: Member, wait: bool) -> Session:
    session = Session(member)
    if wait:
        try:
            with member.core.lock:
                member.core.block(member.settled, NEVER)
        except BaseException:
            session._abandon()
            raise
        session._conclude_start()
    return session


def host_session(
    schema: Schema | None = None,
    *,
    rendezvous: str | None = None,
    max_members: int = 16,
    authenticate: Authenticate | None = None,
    relay_only: bool = False,
    wait: bool = True,
    config: Config | None = None,
    network: setup.Simulated = None,
    address: HostPort | None = None,
    user: object = None,
    host_timeout: float | None = 10.0,
    hold_seats: float = 0.0,
) -> Session:
    """Start a session that friends join with its `code`.

    It blocks for up to `Config.connect_timeout`, unless `wait` is False or there is no rendezvous.

    Args:
        schema: The game's channels and message types. Every member needs the same schema, or a
            version that `Schema.oldest` allows.
        rendezvous: The invite that `tickwire rendezvous` printed. With None, only the LAN can join.
        max_members: From 1 to 64, the host included. Further joiners get `Reason.FULL`.
        authenticate: As for `listen`. But every member sees what it returns, as `Peer.user`, so
            that must be a plain value of at most 4,096 bytes. With a rendezvous, `attempt.address`
            is the relay's.
        relay_only: Hide this member's address from the others. Its traffic then always goes through
            the relay.
        wait: If False, return at once. A later `poll` yields `SessionStarted` or `ConnectFailed`.
        config: Timeouts, limits and other settings. None means `Config()`.
        network: For tests: a `tickwire.testing.Network`, or one of its hosts, to use in place of a
            real socket.
        address: Where to bind, as for `listen`, so that a router can forward the port. None takes
            any free port.
        user: What members see as this host's `Peer.user`: a plain value of at most 4,096 bytes.
        host_timeout: For how many seconds the host may be silent before another member takes over.
            It applies to later hosts too. With None, the host is replaced only when it closes, or
            at `Config.silence_timeout`.
        hold_seats: For how many seconds a member that lost its connection may come back as the same
            player, with its `ticket`. It applies under later hosts too. The seat counts against
            `max_members` meanwhile.

    Raises:
        ConfigError: An argument is invalid.
        ConnectError: The rendezvous refused or did not answer; `reason` and `detail` say why.
        ListenError: No socket can be opened.
    """
    with as_listen_error():
        from tickwire.p2p import _starting as starting  # most games never load it

    runtime = setup.runtime_of(network, BLOCKING_RUNTIME)
    options = starting.Options(PUBLIC_EVENTS, schema, rendezvous, authenticate, relay_only, config)
    member = starting.host(runtime, options, max_members, address, user, host_timeout, hold_seats)
    return _opened(member, wait)


def join_session(
    code: str,
    schema: Schema | None = None,
    *,
    rendezvous: str | None = None,
    login: object = None,
    authenticate: Authenticate | None = None,
    relay_only: bool = False,
    wait: bool = True,
    config: Config | None = None,
    network: setup.Simulated = None,
    ticket: str | None = None,
) -> Session:
    """Join a session. It blocks for up to `Config.connect_timeout`, unless `wait` is False.

    If the host falls silent meanwhile, it may block for up to 30 s more, to wait for a successor.

    Args:
        code: As the player typed it: case, spaces, dashes and look-alike characters do not matter.
        schema: The same as the host's, or a version that `Schema.oldest` allows.
        rendezvous: The same as the host's. With None, the session is looked for on the LAN.
        login: Bytes or a plain value, of at most 4,096 bytes, for the host's `authenticate`.
        authenticate: Decides who may join, if this member later becomes the host. Pass it if the
            first host has one: a successor without it admits nobody.
        relay_only: Hide this member's address from the others. Its traffic then always goes through
            the relay.
        wait: If False, return at once. A later `poll` yields `SessionStarted` or `ConnectFailed`.
        config: Timeouts, limits and other settings. None means `Config()`.
        network: For tests: a `tickwire.testing.Network`, or one of its hosts, to use in place of a
            real socket.
        ticket: A `Session.ticket` saved earlier, to come back as the same player. If the session no
            longer holds that seat, this is an ordinary join with `login`.

    Raises:
        ConfigError: An argument is invalid, as when the text cannot be a code.
        ConnectError: The attempt failed; its `reason` and `detail` say why.
        ListenError: No socket can be opened.
    """
    with as_listen_error():
        from tickwire.p2p import _starting as starting

    runtime = setup.runtime_of(network, BLOCKING_RUNTIME)
    options = starting.Options(PUBLIC_EVENTS, schema, rendezvous, authenticate, relay_only, config)
    return _opened(starting.join(runtime, options, code, login, ticket), wait)
