"""The `Joining` state: find the host, log in, and wait for a connection to every other member.

The game sees nothing until all of that is done. A joiner takes no part in an election: if the host
is lost first, it closes its connections and starts again with the next host.

A method that returns a `CloseReason` has found that the join has failed.
"""

from typing import NamedTuple

from tickwire._engine import greetings, versions
from tickwire._engine.ticket_holder import TicketHolder
from tickwire._schema.schema import Layout
from tickwire._schema.values import decode_plain
from tickwire.p2p.lan._host_finder import HostFinder
from tickwire.p2p.member._election import GONE_AFTER
from tickwire.p2p.member._mesh import Mesh
from tickwire.p2p.member._neighbour import Neighbour
from tickwire.p2p.rendezvous._client import RendezvousClient
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import Admitted, JoinRequest, SessionRecord
from tickwire.p2p.wire._roster import digest_of, verify
from tickwire_transports import Address, CloseReason, Malformed, Reason

_LAN_SEARCH_TIME = 4.5  # longer than it takes members to answer in place of a silent host
_MAX_EXTRA_TIME = 30.0
_WORTH_RETRYING = (Reason.CLOSED_BY_PEER, Reason.TIMEOUT, Reason.MAX_RETRIES)

_NOT_ON_LAN = CloseReason(
    Reason.NOT_FOUND,
    "No game with this code was found on this network. Check the code, and that you are on the "
    "same network as the host.",
)
_NO_ANSWER = CloseReason(Reason.TIMEOUT, "The host did not answer in time. Try joining again.")
_NO_MESH = CloseReason(
    Reason.TIMEOUT, "Not every player in the game could be reached. Try joining again."
)


class Application(NamedTuple):
    """What a joiner asks with."""

    code: str
    hello: greetings.Hello


class Joining:
    """`directory` is what names the host: the rendezvous, or a search of the LAN."""

    def __init__(
        self,
        mesh: Mesh,
        directory: RendezvousClient | HostFinder,
        request: Application,
        holder: TicketHolder,
        layout: Layout,
        now: float,
    ) -> None:
        self._mesh = mesh
        self._directory = directory
        self._request = request
        self._holder = holder
        self._layout = layout
        self._host: Neighbour | None = None
        self._host_key = ""
        self._offered_id = -1
        self._searching_since = now
        self._awaits_successor = False

    @property
    def extra_time(self) -> float:
        """How much longer a join may take that has lost its host, to outlast `host_timeout`."""
        wait = self._mesh.host_timeout.seconds - GONE_AFTER
        return max(0.0, min(wait, _MAX_EXTRA_TIME)) if self._awaits_successor else 0.0

    def is_done(self) -> bool:
        mesh = self._mesh
        if mesh.roster is None or mesh.roster.find(mesh.own_id) is None:
            return False
        established = {each.id for each in mesh.neighbours.values() if each.established}
        return all(
            entry.id == mesh.own_id or entry.id in established or entry.absent
            for entry in mesh.roster.entries
        )

    def timeout_reason(self) -> CloseReason:
        """What to tell the game if time runs out now."""
        if self._host is not None:
            return _NO_ANSWER if self._mesh.roster is None else _NO_MESH
        return _NOT_ON_LAN if isinstance(self._directory, HostFinder) else self._directory.failure

    def tick(self, now: float) -> CloseReason | None:
        host, directory = self._host, self._directory
        if host is None:
            return self._search(now)
        closed = host.connection.close_reason
        if closed is not None and closed.reason not in _WORTH_RETRYING and not host.left:
            return closed
        between_hosts = closed is not None and closed.reason is Reason.TIMEOUT
        if (between_hosts or self._mesh.silence(host, now) >= GONE_AFTER) and self._has_heirs():
            self._awaits_successor = True
        if self._mesh.is_gone(host, now):
            if closed is not None or isinstance(directory, HostFinder):
                self._restart(now)
            elif self._mesh.roster is not None:  # which says how long the host may be silent
                directory.report_host_lost(now)
        return None

    def _has_heirs(self) -> bool:
        """False if it is known that no other member could succeed the host."""
        if isinstance(self._directory, HostFinder) or self._directory.record is None:
            return True
        return any(key != self._mesh.own_key for key in self._directory.record.keys[1:])

    # Finding the host.

    def _search(self, now: float) -> CloseReason | None:
        directory = self._directory
        if isinstance(directory, RendezvousClient):
            return None if directory.record is None else self.handle_record(directory.record, now)
        if now >= self._searching_since + _LAN_SEARCH_TIME:
            return _NOT_ON_LAN
        directory.tick(now)
        return None

    def handle_lan_answer(self, data: bytes, address: Address, now: float) -> None:
        if isinstance(self._directory, HostFinder) and self._host is None:
            key = self._directory.read_host_key(data)
            if key is not None:
                self._dial(address, key, now)

    def handle_record(self, record: SessionRecord, now: float) -> CloseReason | None:
        assert isinstance(self._directory, RendezvousClient)
        if record.host_key == self._mesh.own_key:  # every older member went before it got in
            return messages.GAME_ENDED
        if record.host_key != self._host_key:
            self._restart(now)
            self._dial(self._directory.relay.address_of(record.host_key), record.host_key, now)
        return None

    def _dial(self, address: Address, key: str, now: float) -> None:
        self._host_key = key
        self._host = self._mesh.dial(address, key, None, now)

    def _restart(self, now: float) -> None:
        self._mesh.reset(CloseReason(Reason.TIMEOUT, "", messages.LEAVING), now)
        self._host, self._host_key, self._offered_id = None, "", -1
        self._searching_since = now

    # Logging in.

    def continue_handshake(self, host: Neighbour, now: float) -> CloseReason | None:
        connection = host.connection
        greeting = self._mesh.take_greeting(connection, versions.JOINER_AND_HOST, now)
        if greeting is not None:
            return self._handle_welcome(host, greetings.read(greeting, greetings.Welcome))
        if connection.close_reason is None and connection.secured and not host.greeted:
            host.greeted = True
            code, hello = self._request
            signed = greetings.write(
                self._holder.sign(versions.with_offer(hello, self._layout), code, connection)
            )
            connection.greet(messages.write_greeting(JoinRequest(code, signed)), now)
        return None

    def _handle_welcome(
        self, host: Neighbour, welcome: greetings.Welcome | None
    ) -> CloseReason | None:
        if welcome is None:
            return CloseReason.for_fault("The host's greeting could not be read.")
        self._offered_id = welcome.id
        self._holder.handle_welcome(welcome, self._request.code)
        host.connection.open()
        return None

    def handle_admitted(self, host: Neighbour, admitted: Admitted, now: float) -> None:
        """Raises `Malformed`."""
        mesh = self._mesh
        roster = verify(admitted.roster, self._host_key, self._request.code)
        own = roster.find(self._offered_id)
        if own is None or (own.key, own.user) != (mesh.own_key, digest_of(admitted.user)):
            raise Malformed("the roster does not have this member")
        try:
            decode_plain(admitted.user)
        except ValueError:
            raise Malformed("this member's user could not be read") from None
        host.entry = roster.host
        mesh.enter(own.id, admitted.user, host)
        mesh.send_info(host, now)
        mesh.follow(roster, now)
