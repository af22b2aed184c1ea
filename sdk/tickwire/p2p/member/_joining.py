"""Getting into a session: find its host, log in, and wait for a link to every other member.

The game sees none of it until all is done. A joiner takes no part in a succession: if the host is
lost first, it drops whatever it has and starts again with the next one.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tickwire._engine import greetings
from tickwire._schema.outline import differences
from tickwire.p2p.lan._beacon import Finder
from tickwire.p2p.member._mesh import Link
from tickwire.p2p.wire import _messages as notes
from tickwire.p2p.wire._datagrams import seat_of
from tickwire.p2p.wire._messages import Admitted, Charter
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
        self._link: Link | None = None  # to the host
        self._host_key = ""
        self._id = -1
        self._finder: Finder | None = None
        self._search_ends = NEVER
        if member.uplink is None:
            self._finder = Finder(member.core, member.code, self._dial)
            self._search_ends = now + _LAN_PATIENCE

    def excuse(self) -> CloseReason:
        """Why it has not got in by now."""
        member = self._member
        if self._link is not None:
            return _NO_ANSWER if member.roster is None else _NO_MESH
        return _NOT_ON_LAN if member.uplink is None else member.uplink.excuse

    def handle_answer(self, data: bytes, address: Address, now: float) -> None:
        if self._finder is not None and self._link is None:
            self._finder.handle_answer(data, address, now)

    def handle_charter(self, charter: Charter, now: float) -> None:
        member = self._member
        assert member.uplink is not None
        host_key = charter.keys[0]
        if host_key == member.key:  # all who were older have gone, and it never got in
            member.end(_ENDED, now)
        elif host_key != self._host_key:
            self._start_over(now)
            self._dial(member.uplink.address_of(seat_of(host_key)), host_key, now)

    def _dial(self, address: Address, key: str, now: float) -> None:
        self._host_key = key
        self._link = self._member.mesh.dial(address, key, None, now)

    def _start_over(self, now: float) -> None:
        member = self._member
        member.mesh.clear(CloseReason(Reason.TIMEOUT, "", notes.LEAVING), now)
        member.roster, member.id = None, -1
        self._link, self._host_key, self._id = None, "", -1
        if self._finder is not None:
            self._search_ends = now + _LAN_PATIENCE

    def handle_readable(self, link: Link, now: float) -> None:
        connection = link.connection
        greeting = connection.take_greeting()
        if greeting is not None:
            self._handle_welcome(link, greetings.read(greeting, greetings.Welcome), now)
        elif connection.close_reason is None and connection.secured and not link.greeted:
            link.greeted = True
            connection.greet(notes.write_greeting(notes.Join(self._member.code, self._hello)), now)

    def _handle_welcome(self, link: Link, welcome: greetings.Welcome | None, now: float) -> None:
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
            link.connection.open()

    def handle_admitted(self, link: Link, admitted: Admitted, now: float) -> None:
        member = self._member
        roster = verify(admitted.roster, self._host_key, member.code)
        own = roster.find(self._id)
        if own is None or (own.key, own.user) != (member.key, digest_of(admitted.user)):
            raise Malformed("the roster does not have this member")
        member.id, member.user = own.id, admitted.user
        link.entry = roster.host
        member.mesh.links[link.id] = link
        member.mesh.show_card(link, now)
        member.follow(roster, now)

    def is_done(self) -> bool:
        member = self._member
        if member.roster is None or member.roster.find(member.id) is None:
            return False
        links = member.mesh.links
        return all(
            entry.id == member.id or (entry.id in links and links[entry.id].live)
            for entry in member.roster.entries
            if not entry.absent
        )

    def tick(self, now: float) -> None:
        member, link = self._member, self._link
        if link is None:
            if now >= self._search_ends:
                member.end(_NOT_ON_LAN, now)
            elif self._finder is not None:
                self._finder.tick(now)
            elif member.charter is not None:
                self.handle_charter(member.charter, now)
            return
        close_reason = link.connection.close_reason
        if close_reason is not None and close_reason.reason not in _PASSING and not link.left:
            member.end(close_reason, now)
        elif close_reason is not None or (
            self._finder is not None and member.mesh.is_gone(link, now)
        ):
            self._start_over(now)
        elif member.mesh.is_gone(link, now):
            member.succession.report_loss(now)
