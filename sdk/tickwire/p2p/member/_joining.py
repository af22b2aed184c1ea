"""Getting into a session: find its host, log in, and wait for a link to every other member.

The game sees none of it until all is done. A joiner takes no part in a succession: if the host is
lost first, it drops whatever it has and starts again with the next one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tickwire._engine import greetings
from tickwire._schema.outline import differences
from tickwire.p2p.lan._beacon import HostFinder
from tickwire.p2p.member._mesh import Neighbour
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._datagrams import relay_id_of
from tickwire.p2p.wire._messages import Admitted, SessionRecord
from tickwire.p2p.wire._roster import digest_of, verify
from tickwire_transports import NEVER, SENTENCES, Address, CloseReason, Malformed, Reason

if TYPE_CHECKING:
    from tickwire.p2p.member._member import Member

_LAN_PATIENCE = 4.5  # longer than a succession, during which nobody answers for the code
_PASSING = (Reason.CLOSED_BY_PEER, Reason.TIMEOUT, Reason.MAX_RETRIES)

_NOT_ON_LAN = CloseReason(Reason.NOT_FOUND, "No game on this network has this code. Check it.")
_ENDED = CloseReason(Reason.NOT_FOUND, "The game has ended.")
_NO_ANSWER = CloseReason(Reason.TIMEOUT, "The host did not answer in time.")
_NO_MESH = CloseReason(Reason.TIMEOUT, "Not every player in the game could be reached.")


class Joining:
    def __init__(self, member: Member, hello: greetings.Hello, now: float) -> None:
        self._member = member
        self._hello = greetings.write(hello)
        self._host: Neighbour | None = None  # to the host
        self._host_key = ""
        self._id = -1
        self._finder: HostFinder | None = None
        self._search_ends = NEVER
        if member.rendezvous is None:
            self._finder = HostFinder(member.core, member.code, self._dial)
            self._search_ends = now + _LAN_PATIENCE

    def excuse(self) -> CloseReason:
        """Why it has not got in by now."""
        member = self._member
        if self._host is not None:
            return _NO_ANSWER if member.roster is None else _NO_MESH
        return _NOT_ON_LAN if member.rendezvous is None else member.rendezvous.excuse

    def handle_answer(self, data: bytes, address: Address, now: float) -> None:
        if self._finder is not None and self._host is None:
            self._finder.handle_answer(data, address, now)

    def handle_charter(self, record: SessionRecord, now: float) -> None:
        member = self._member
        assert member.rendezvous is not None
        host_key = record.keys[0]
        if host_key == member.key:  # all who were older have gone, and it never got in
            member.end(_ENDED, now)
        elif host_key != self._host_key:
            self._start_over(now)
            self._dial(member.rendezvous.address_of(relay_id_of(host_key)), host_key, now)

    def _dial(self, address: Address, key: str, now: float) -> None:
        self._host_key = key
        self._host = self._member.mesh.dial(address, key, None, now)

    def _start_over(self, now: float) -> None:
        member = self._member
        member.mesh.clear(CloseReason(Reason.TIMEOUT, "", messages.LEAVING), now)
        member.roster, member.id = None, -1
        self._host, self._host_key, self._id = None, "", -1
        if self._finder is not None:
            self._search_ends = now + _LAN_PATIENCE

    def handle_readable(self, neighbour: Neighbour, now: float) -> None:
        connection = neighbour.connection
        greeting = connection.take_greeting()
        if greeting is not None:
            self._handle_welcome(neighbour, greetings.read(greeting, greetings.Welcome), now)
        elif connection.close_reason is None and connection.secured and not neighbour.greeted:
            neighbour.greeted = True
            connection.greet(
                messages.write_greeting(messages.JoinRequest(self._member.code, self._hello)), now
            )

    def _handle_welcome(
        self, neighbour: Neighbour, welcome: greetings.Welcome | None, now: float
    ) -> None:
        member = self._member
        if welcome is None:
            member.end(
                CloseReason(Reason.PROTOCOL_ERROR, "The host's greeting could not be read."), now
            )
        elif welcome.id <= 0:
            ours = member.core.codec.layout.outline
            found = differences(ours, welcome.outline, "here", "on the host")
            text = f"{SENTENCES[Reason.SCHEMA_MISMATCH]} {found}"
            member.end(CloseReason(Reason.SCHEMA_MISMATCH, text), now)
        else:
            self._id = welcome.id
            neighbour.connection.open()

    def handle_admitted(self, neighbour: Neighbour, admitted: Admitted, now: float) -> None:
        member = self._member
        roster = verify(admitted.roster, self._host_key, member.code)
        own = roster.find(self._id)
        if own is None or (own.key, own.user) != (member.key, digest_of(admitted.user)):
            raise Malformed("the roster does not have this member")
        member.id, member.user = own.id, admitted.user
        neighbour.entry = roster.host
        member.mesh.neighbours[neighbour.id] = neighbour
        member.mesh.show_card(neighbour, now)
        member.follow(roster, now)

    def is_done(self) -> bool:
        member = self._member
        if member.roster is None or member.roster.find(member.id) is None:
            return False
        neighbours = member.mesh.neighbours
        return all(
            entry.id == member.id or (entry.id in neighbours and neighbours[entry.id].live)
            for entry in member.roster.entries
            if not entry.absent
        )

    def tick(self, now: float) -> None:
        member, neighbour = self._member, self._host
        if neighbour is None:
            if now >= self._search_ends:
                member.end(_NOT_ON_LAN, now)
            elif self._finder is not None:
                self._finder.tick(now)
            elif member.record is not None:
                self.handle_charter(member.record, now)
            return
        close_reason = neighbour.connection.close_reason
        if close_reason is not None and close_reason.reason not in _PASSING and not neighbour.left:
            member.end(close_reason, now)
        elif close_reason is not None or (
            self._finder is not None and member.mesh.is_gone(neighbour, now)
        ):
            self._start_over(now)
        elif member.mesh.is_gone(neighbour, now):
            member.succession.report_loss(now)
