"""A player's side of getting back in, for a client and a session's member alike."""

import logging

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec.structs import replace

from tickwire import _checks as checks
from tickwire._engine import greetings
from tickwire._engine.greetings import Hello, Welcome
from tickwire._identity.tickets import Ticket, game_tag, prove, public_key, read_ticket
from tickwire_transports import Connection

_log = logging.getLogger("tickwire")


class TicketHolder:
    """Every login offers a new key, for the case that the `saved` ticket is absent or no good."""

    def __init__(self, saved: object = None) -> None:
        if saved is not None and not isinstance(saved, str):
            # Only the type is shown, because the value may well be a ticket.
            raise checks.refusal("ticket", "a str or None", type(saved))
        self.ticket: str | None = None  # for the seat that it has been given
        self.rejoined = False
        self._new_key = Ed25519PrivateKey.generate()
        self._saved = read_ticket(saved) if saved else None
        if saved and self._saved is None:
            _log.warning("The ticket could not be read, so this is an ordinary join.")

    def has_ticket_for(self, game: str) -> bool:
        return self._saved is not None and self._saved.game_tag == game_tag(game)

    def sign(self, hello: Hello, game: str, connection: Connection) -> Hello:
        """`hello`, with the proofs for this connection. Another game learns nothing of a ticket."""
        hello = replace(hello, new_key_proof=prove(self._new_key, connection.binding))
        if self._saved is not None and self.has_ticket_for(game):
            hello.ticket_proof = prove(self._saved.key, connection.binding)
        return hello

    def handle_welcome(self, welcome: Welcome, game: str) -> None:
        self.ticket = None
        self.rejoined = welcome.seat in (greetings.SEAT_BY_TICKET, greetings.SEAT_RECLAIMED)
        if welcome.seat in (greetings.SEAT_NEW, greetings.SEAT_RECLAIMED):
            self.take_new_seat(game)
        if self._saved is None:
            return
        if welcome.seat == greetings.SEAT_BY_TICKET:
            self.ticket = self._saved.text
        elif welcome.seat == greetings.SEAT_UNKNOWN:
            _log.warning(
                "The other end runs a tickwire that is too old for tickets, so this is an ordinary "
                "join. Update it."
            )
        else:
            _log.info("The ticket holds no seat in this game, so the login was used.")

    def take_new_seat(self, game: str) -> bytes:
        """Make the new key this player's ticket. Returns the half that the seat keeps."""
        self.ticket = Ticket(game_tag(game), self._new_key).text
        return public_key(self._new_key)
