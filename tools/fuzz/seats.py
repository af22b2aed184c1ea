"""Targets for getting back in: tickets, their proofs, and players who come and go in any order."""

import contextlib

from tools.fuzz.target import Target

import tickwire as tw
from tickwire._identity.tickets import prove, proven_key, public_key, read_ticket
from tickwire.testing import Host, Network

_TICKET = "twticket1." + "A" * 54
_BINDING = bytes(32)
_MOST_STEPS = 24
_CONFIG = tw.Config(silence_timeout=1.0, connect_timeout=1.0)


def _ticket(data: bytes) -> None:
    ticket = read_ticket(data.decode(errors="surrogateescape"))
    if ticket is not None:
        assert proven_key(prove(ticket.key, _BINDING), _BINDING) == public_key(ticket.key)
    assert proven_key(data, _BINDING) in (b"", data[:32])


def _ticket_seeds() -> list[bytes]:
    ticket = read_ticket(_TICKET)
    assert ticket is not None
    return [_TICKET.encode(), prove(ticket.key, _BINDING)]


class _Table:
    """A server with two seats, and what its game has been told of them."""

    def __init__(self) -> None:
        self.network = Network()
        self.server = tw.listen(
            ":1",
            max_peers=2,
            hold_seats=2.0,
            authenticate=self._authenticate,
            config=_CONFIG,
            network=self.network.host(),
        )
        self.players: list[tuple[tw.Client, Host]] = []
        self.peers: list[tw.Peer] = []
        self.states: dict[int, str] = {}

    def _authenticate(self, attempt: tw.Attempt) -> None:
        if attempt.login is not None and self.peers:
            attempt.reclaim(self.peers[attempt.login % len(self.peers)])

    def join(self, login: int | None = None, ticket: str | None = None) -> None:
        host, invite = self.network.host(), self.server.invite()
        with contextlib.suppress(tw.ConnectError):
            client = tw.connect(invite, login=login, ticket=ticket, config=_CONFIG, network=host)
            self.players.append((client, host))

    def poll(self) -> None:
        for event in self.server.poll():
            match event:
                case tw.Connected(peer):
                    self.peers.append(peer)
                    self._move(peer, "held" if peer.rejoined else None, "here")
                case tw.Disconnected(peer, seat_held=held):
                    self._move(peer, "here", "held" if held else "gone")
                case tw.SeatFreed(peer):
                    self._move(peer, "held", "gone")
        assert len(self.server.peers) <= 2

    def _move(self, peer: tw.Peer, before: str | None, after: str) -> None:
        assert self.states.get(peer.id) == before, (self.states, peer.id, after)
        self.states[peer.id] = after

    def act(self, action: int, which: int) -> None:
        client, host = self.players[which % len(self.players)]
        if action == 0:
            self.join()
        elif action == 1:
            self.join(ticket=client.ticket)
        elif action == 2:
            self.join(login=which)
        elif action == 3:
            host.online = False
        elif action == 4:
            client.close(linger=0)
        elif action == 5:
            self.server.kick(self.peers[which % len(self.peers)])
        elif action == 6:
            self.peers[which % len(self.peers)].disconnect()
        else:
            self.network.advance(0.2 * which)


def _seats(data: bytes) -> None:
    """Each byte is an action, whom it is for, and whether the server is polled after it."""
    table = _Table()
    table.join()
    table.poll()
    for byte in data[:_MOST_STEPS]:
        table.act(byte % 8, byte // 8 % 16)
        if byte & 128:
            table.poll()
    table.server.close(linger=0)
    for _ in range(3):
        table.poll()
    assert set(table.states.values()) == {"gone"}, table.states
    for client, _ in table.players:
        client.close(linger=0)


TARGETS = {
    "tickets": Target(_ticket, _ticket_seeds),
    "seats": Target(_seats, lambda: [bytes([128, 3, 191, 1, 1, 130, 133, 4, 6, 255])], 2),
}
