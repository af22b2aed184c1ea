"""One player's time in one game: hosting, joining or getting back in, and leaving."""

from dataclasses import replace
from pathlib import Path

import tickwire as tw
from tickwire import Reason

from .client import ArenaClient, dial
from .options import Options
from .protocol import Command
from .saved_seats import Seat, SeatFile
from .server import ArenaServer, log

SAVE_EVERY = 2.0  # seconds

# After these the server may still be holding the seat, so the ticket is worth keeping.
ACCIDENTS = (Reason.TIMEOUT, Reason.MAX_RETRIES, Reason.TOO_SLOW, Reason.RESET, Reason.UNREACHABLE)


class Match:
    """Nothing here blocks. Starting one raises `tw.ConfigError` or `tw.ListenError` for a mistake.

    Whatever goes wrong later ends up in `client.ended`.
    """

    def __init__(
        self, endpoint: tw.Client, options: Options, target: str, server: ArenaServer | None = None
    ) -> None:
        self.client = ArenaClient(endpoint)
        self.options = options
        self.server = server
        self.rejoining = False
        self._target = target
        self.seat_file: SeatFile | None = None
        self._folder = None if server else options.seats  # a host's crash ends the game
        self._save_at = 0.0

    @classmethod
    def host(cls, options: Options) -> "Match":
        """The host is a client like any other, so the game has no second code path for it."""
        server = ArenaServer(options)
        if options.link is None:
            endpoint = server.endpoint.connect_local(options.name)
        else:  # memory is never a bad link: to feel one, the host goes in through its own port
            wildcard = server.endpoint.address[0] in ("::", "0.0.0.0")
            endpoint = dial(server.endpoint.invite("127.0.0.1" if wildcard else None), options)
        return cls(endpoint, options, server.endpoint.invite(), server)

    @classmethod
    def join(cls, target: str, options: Options) -> "Match":
        """`target` is a code or an invite, as the player typed it."""
        return cls(dial(target, options), options, target)

    @classmethod
    def rejoin(cls, path: Path, seat: Seat, options: Options) -> "Match":
        """Take one of `saved_seats.abandoned`. Raises `OSError` if another window was quicker."""
        file = SeatFile(path)
        options = replace(options, name=seat.name, rendezvous=seat.rendezvous)
        try:
            match = cls(dial(seat.target, options, seat.ticket), options, seat.target)
        except tw.Error:
            file.release()
            raise
        match.rejoining, match.seat_file = True, file
        return match

    @property
    def code(self) -> str | None:
        """What to pass on to a friend. The server tells every player, however they came in."""
        return self.client.board.code

    @property
    def invite(self) -> str | None:
        """None for a player who came by the code."""
        return self._target if ":" in self._target else None

    def update(self, command: Command) -> None:
        if self.server:
            self.server.update()
        self.client.update(command)
        endpoint = self.client.endpoint
        if endpoint.connected and not self.client.interrupted and endpoint.time() >= self._save_at:
            self._save_at = endpoint.time() + SAVE_EVERY
            self._save(endpoint.ticket)

    def _save(self, ticket: str | None) -> None:
        if self._folder is None or ticket is None:
            return
        try:
            self.seat_file = self.seat_file or SeatFile.create(self._folder)
            self.seat_file.write(
                Seat(self.options.name, self._target, self.options.rendezvous, ticket)
            )
        except OSError as error:
            log.warning("The ticket cannot be saved, so a crash would lose your seat: %s", error)
            self._folder = None

    def close(self) -> None:
        """Say goodbye, which frees the seat. The service thread finishes that in the background."""
        self.client.endpoint.close(linger=0.5, wait=False)
        if self.server:
            self.server.endpoint.close("The host has left.", linger=0.5, wait=False)
        if self.seat_file and self.client.reason in ACCIDENTS:
            self.seat_file.release()
        elif self.seat_file:
            self.seat_file.delete()
