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
        """What others join with. Raises `NotConnected` before `SessionStarted`."""
        return self._view().code

    @property
    def id(self) -> int:
        """This member's `Peer.id` for all others. Raises `NotConnected` before `SessionStarted`.

        The first host is 0. Ids rise in the order of joining, with gaps. Only a player who
        takes its seat back has an earlier one.
        """
        return self._view().id

    @property
    def host_id(self) -> int:
        """The host's id, as of the last `HostChanged`. Raises `NotConnected` before the start."""
        return self._view().host_id

    @property
    def me(self) -> Peer:
        """This member itself, which is not in `peers`. Raises `NotConnected` before the start.

        What is sent to it comes back from the next `poll`. The host may send it the types that
        only clients send, so `session.host.send(move)` works on every member.
        """
        remote = self._view().me
        assert remote is not None
        peer: Peer = remote.peer
        return peer

    @property
    def host(self) -> Peer:
        """The peer of `host_id`, so `me` on the host. Raises `NotConnected` before the start."""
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
        """Whether this member hosts, as of the last `HostChanged`. False once it is out."""
        return self.connected and self._member.view.is_host

    @property
    def peers(self) -> list[Peer]:
        """All the other members, by id, as a new list."""
        with self._core.lock:
            return [remote.peer for _, remote in sorted(self._core.connected.items())]

    @property
    def accepting(self) -> bool:
        """The host sets it False to refuse newcomers with `Reason.REJECTED`. Successors keep it.

        Setting it on any other member raises `UsageError`.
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
        """Remove `peer` at once. It and every other member see `Reason.KICKED`.

        Its seat is freed, also if it is being held, so its ticket is void. It can join again with
        the code, unless `authenticate` or `accepting` refuses it.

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
        """Show the session, with its code, to `discover` on local subnets. Never blocks.

        Any member may call it, and answers while it is the host. Calling again updates the
        listing, and `advertise(None)` stops it.

        With `public`, it is also listed at its rendezvous, where anybody can read its code. The
        listing holds no address, but whoever is admitted learns those of the members who are not
        `relay_only`.

        Raises:
            ConfigError: `info` is not a plain value, or with `name` takes over 512 bytes. Or
                `public` is set, and there is no rendezvous, or it is too old.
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
    """One member of a full mesh, made by `host_session` or `join_session`.

    Its send methods broadcast to all the other members. Use it in a `with`, or `close` it.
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
        schema: The game's channels and message types. Every member must have the same.
        rendezvous: The invite that `tickwire rendezvous` printed. With None, only the LAN can join.
        max_members: From 1 to 64, the host included. Further joiners get `Reason.FULL`.
        authenticate: As for `listen`, but the user must be a plain value of at most 4,096 bytes,
            which every member sees. With a rendezvous, `attempt.address` is the relay's.
        relay_only: Never show this member's address to another, and so never connect directly.
        wait: If False, return at once. A later `poll` yields `SessionStarted` or `ConnectFailed`.
        config: Timeouts, limits and the like.
        network: A `tickwire.testing.Network`, or one of its hosts, in place of a real socket.
        address: Where to bind, as for `listen`, so that a router can forward the port. None takes
            any free port.
        user: What members see as this host's `Peer.user`: a plain value of at most 4,096 bytes.
        host_timeout: For how many seconds any host of this session may be silent before it is
            succeeded. With None, only a goodbye or `Config.silence_timeout` ends its turn.
        hold_seats: For how many seconds a lost member's seat is kept for its `ticket`, by every
            host of this session. A held seat counts against `max_members`.

    Raises:
        ConfigError: An argument cannot work.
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

    If the host falls silent meanwhile, the join is given longer, to wait for a successor.

    Args:
        code: As the player typed it: case, spaces, dashes and look-alike characters do not matter.
        schema: The same as the host's.
        rendezvous: The same as the host's. With None, the session is looked for on the LAN.
        login: Bytes or a plain value, of at most 4,096 bytes, for the host's `authenticate`.
        authenticate: Used if this member becomes the host.
        relay_only: Never show this member's address to another, and so never connect directly.
        wait: If False, return at once. A later `poll` yields `SessionStarted` or `ConnectFailed`.
        config: Timeouts, limits and the like.
        network: A `tickwire.testing.Network`, or one of its hosts, in place of a real socket.
        ticket: An earlier `Session.ticket`, to take that seat back. If it is no longer good, this
            is an ordinary join with `login`.

    Raises:
        ConfigError: An argument cannot work, as when the text cannot be a code.
        ConnectError: The attempt failed; its `reason` and `detail` say why.
        ListenError: No socket can be opened.
    """
    with as_listen_error():
        from tickwire.p2p import _starting as starting

    runtime = setup.runtime_of(network, BLOCKING_RUNTIME)
    options = starting.Options(PUBLIC_EVENTS, schema, rendezvous, authenticate, relay_only, config)
    return _opened(starting.join(runtime, options, code, login, ticket), wait)
