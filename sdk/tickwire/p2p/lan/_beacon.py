"""Answering the queries that players broadcast to find games on the local network.

Queries go to one well-known port, which all the games on a machine share. An answer leaves from
the game's own socket, so it shows the address to connect to. It goes only to a local subnet.
"""

import contextlib
import os
from collections.abc import Callable
from typing import NamedTuple

from tickwire import _checks as checks
from tickwire._engine.core import Core
from tickwire._errors import ConfigError, ListenError, UnknownMessage
from tickwire._schema.values import encode_plain
from tickwire.p2p.lan._local_network import LocalNetwork
from tickwire.p2p.wire._lan import (
    MAX_ANSWER_SIZE,
    NONCE_SIZE,
    PORT,
    Advert,
    Found,
    code_digest,
    host_proof,
    read_query,
    write_answer,
)
from tickwire.p2p.wire._messages import MAX_INFO_SIZE
from tickwire.p2p.wire._versions import versions_of
from tickwire_transports import NEVER, Address
from tickwire_transports.net import DatagramSocket

_READ_EVERY = 0.05
_QUERIES_PER_READ = 32
_REOPEN_EVERY = 1.0


class Game(NamedTuple):
    """What an endpoint tells its beacon. Only a session has a `code` or a `rendezvous`."""

    key: str
    players: int
    max_players: int
    code: str | None = None
    rendezvous: str | None = None
    listed: bool = True  # False if it only answers for the code


class Beacon:
    """Answers queries for one endpoint. Its port is read on a timer, so no driver need watch it."""

    def __init__(self, core: Core, describe: Callable[[], Game | None]) -> None:
        self._core = core
        self._describe = describe
        self._socket: DatagramSocket | None = None
        self._advert: tuple[str, bytes] | None = None
        self._answers_code = False  # whether or not anything is advertised
        self._tried_at = -NEVER
        self._network = LocalNetwork(core)
        self._instance = os.urandom(NONCE_SIZE)

    def advertise(self, name: object, info: object) -> None:
        if name is None:
            self._advert = None
            if not self._answers_code:
                self.close()
            return
        name = checks.name("name", name)
        try:
            encoded = encode_plain(info)
        except UnknownMessage as error:
            raise ConfigError(f"info must be a plain value. {error}") from None
        size = len(encoded) + len(name.encode())
        if size > MAX_INFO_SIZE:
            raise ConfigError(
                f"name and info take {size:,} bytes, and at most {MAX_INFO_SIZE} fit. Send the "
                "rest to players once they have joined."
            )
        if not self._core.closing:
            self._listen()
            self._advert = (name, encoded)

    def open(self) -> None:
        """Answer for the code from now on. Raises `ListenError`."""
        self._answers_code = True
        self._listen()

    def keep_open(self, now: float) -> None:
        """Like `open`, for a host that took over: it cannot raise, so it retries."""
        self._answers_code = True
        if self._socket is None and now - self._tried_at >= _REOPEN_EVERY:
            self._tried_at = now
            with contextlib.suppress(ListenError):
                self._listen()

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def _listen(self) -> None:
        if self._socket is not None:
            return
        try:
            socket = self._socket = self._core.runtime.bind_shared(PORT)
        except OSError as error:
            text = f"Cannot listen for LAN players on UDP port {PORT}. {error.strerror or error}."
            raise ListenError(error.errno, text) from None

        def read(now: float) -> None:
            if self._socket is socket:
                self._core.endpoint.call_at(now + _READ_EVERY, read)
                for data, address, _ in socket.receive(_QUERIES_PER_READ):
                    self._handle_query(data, address)

        self._core.endpoint.call_at(self._core.time(), read)

    def _handle_query(self, data: bytes, address: Address) -> None:
        query, game = read_query(data), self._describe()
        if query is None or game is None or not self._network.is_local(address[0]):
            return
        answer: Found | Advert
        if not query.wanted and self._advert is not None and game.listed:
            layout = self._core.codec.layout
            schema, versions = layout.fingerprint, versions_of(layout)
            name, info = self._advert
            key, players, most, code, rendezvous, _ = game
            answer = Advert(
                key, name, info, schema, players, most, code, rendezvous, self._instance, versions
            )
        elif (
            self._answers_code and game.code and query.wanted == code_digest(game.code, query.nonce)
        ):
            answer = Found(game.key, host_proof(game.code, query.nonce, game.key))
        else:
            return
        reply = write_answer(answer, query.nonce)
        if len(reply) <= MAX_ANSWER_SIZE:
            self._core.endpoint.send_datagram(reply, address[:2])
