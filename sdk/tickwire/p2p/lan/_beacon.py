"""Finding games on the local network: an asker broadcasts a query, and each game answers it.

Queries go to one well-known port, which all the games on a machine share. An answer leaves from
the game's own socket, so it shows the address to connect to. It goes only to a local subnet, and is
at most three times the size of the query.
"""

import contextlib
import hmac
import os
from collections.abc import Callable
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from tickwire import _checks as checks
from tickwire._engine.core import Core
from tickwire._errors import ConfigError, ListenError, UnknownMessage
from tickwire._schema.values import encode_plain
from tickwire.p2p.lan._local_network import LocalNetwork
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._datagrams import ANSWER, KIND, QUERY, VERSION
from tickwire.p2p.wire._messages import Code, Key, Number, WireStruct
from tickwire_transports import NEVER, Address, Malformed
from tickwire_transports.net import DatagramSocket

PORT = 47_474
MAX_INFO_SIZE = 512
NONCE_SIZE = 8

_QUERY_SIZE = 512
_LARGEST_ANSWER = 3 * _QUERY_SIZE
_DIGEST_SIZE = 16
_HEADER = 3 + NONCE_SIZE
_READ_EVERY = 0.05
_QUERIES_PER_READ = 32
_ASK_EVERY = 0.25
_REOPEN_EVERY = 1.0


class Game(NamedTuple):
    """What an endpoint tells its beacon. A server has no code, and only a session an invite."""

    key: str
    players: int
    max_players: int
    code: str | None = None
    rendezvous: str | None = None


class Query(NamedTuple):
    nonce: bytes
    wanted: bytes  # the digest of a code, or empty for every game that is advertised


class Found(WireStruct, tag=1, frozen=True):
    key: Key
    proof: bytes  # that the host knows the code


class Advert(WireStruct, tag=2, frozen=True):
    key: Key
    name: Annotated[str, Meta(max_length=checks.MAX_NAME)]
    info: Annotated[bytes, Meta(max_length=MAX_INFO_SIZE)]
    schema: Annotated[str, Meta(max_length=64)]
    players: Number
    max_players: Number
    code: Code | None
    rendezvous: Annotated[str, Meta(max_length=400)] | None
    instance: Annotated[bytes, Meta(max_length=NONCE_SIZE)] = b""  # the same on each of its subnets


_answers: msgspec.msgpack.Decoder[Found | Advert] = msgspec.msgpack.Decoder(Found | Advert)


def write_query(query: Query) -> bytes:
    wanted = bytes([len(query.wanted)]) + query.wanted
    return (bytes([KIND, QUERY, VERSION]) + query.nonce + wanted).ljust(_QUERY_SIZE, b"\0")


def read_query(data: bytes) -> Query | None:
    if len(data) < _QUERY_SIZE or not data.startswith(bytes([KIND, QUERY, VERSION])):
        return None
    return Query(data[3:_HEADER], data[_HEADER + 1 : _HEADER + 1 + data[_HEADER]])


def read_answer(data: bytes, nonce: bytes) -> Found | Advert | None:
    if not data.startswith(bytes([KIND, ANSWER, VERSION]) + nonce):
        return None
    try:
        return messages.read(data[_HEADER:], _answers)
    except Malformed:
        return None


def _digest(code: str, subject: bytes) -> bytes:
    return hmac.digest(code.encode(), subject, "sha256")[:_DIGEST_SIZE]


class Beacon:
    """Answers queries for one endpoint. Its port is read on a timer, so no driver need watch it."""

    def __init__(self, core: Core, describe: Callable[[], Game | None]) -> None:
        self._core = core
        self._describe = describe
        self._port: DatagramSocket | None = None
        self._advert: tuple[str, bytes] | None = None
        self._needed = False  # for joining by code, whether or not anything is advertised
        self._tried_at = -NEVER
        self._network = LocalNetwork(core)
        self._instance = os.urandom(NONCE_SIZE)

    def advertise(self, name: object, info: object) -> None:
        if name is None:
            self._advert = None
            if not self._needed:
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
        self._needed = True
        self._listen()

    def keep_open(self, now: float) -> None:
        """For a successor, which has no call in which to raise."""
        self._needed = True
        if self._port is None and now - self._tried_at >= _REOPEN_EVERY:
            self._tried_at = now
            with contextlib.suppress(ListenError):
                self._listen()

    def close(self) -> None:
        if self._port is not None:
            self._port.close()
            self._port = None

    def _listen(self) -> None:
        if self._port is not None:
            return
        try:
            port = self._port = self._core.runtime.bind_shared(PORT)
        except OSError as error:
            text = f"Cannot listen for LAN players on UDP port {PORT}. {error.strerror or error}."
            raise ListenError(error.errno, text) from None

        def read(now: float) -> None:
            if self._port is port:
                self._core.endpoint.call_at(now + _READ_EVERY, read)
                for data, address, _ in port.receive(_QUERIES_PER_READ):
                    self._handle_query(data, address)

        self._core.endpoint.call_at(self._core.time(), read)

    def _handle_query(self, data: bytes, address: Address) -> None:
        query, game = read_query(data), self._describe()
        if query is None or game is None or not self._network.is_local(address[0]):
            return
        answer: Found | Advert
        if not query.wanted and self._advert is not None:
            schema = self._core.codec.layout.fingerprint
            name, info = self._advert
            key, players, most, code, rendezvous = game
            answer = Advert(
                key, name, info, schema, players, most, code, rendezvous, self._instance
            )
        elif self._needed and game.code and query.wanted == _digest(game.code, query.nonce):
            answer = Found(game.key, _digest(game.code, query.nonce + game.key.encode()))
        else:
            return
        reply = bytes([KIND, ANSWER, VERSION]) + query.nonce + messages.write(answer)
        if len(reply) <= _LARGEST_ANSWER:
            self._core.endpoint.send_datagram(reply, address[:2])


class HostFinder:
    """Looks for the host of a code, and calls `found` with its address and key."""

    def __init__(self, core: Core, code: str, found: Callable[[Address, str, float], None]) -> None:
        self._network = LocalNetwork(core)
        self._code = code
        self._found = found
        self._nonce = os.urandom(NONCE_SIZE)
        self._asked_at = -NEVER

    def tick(self, now: float) -> None:
        if now - self._asked_at >= _ASK_EVERY:
            self._asked_at = now
            query = Query(self._nonce, _digest(self._code, self._nonce))
            self._network.broadcast(write_query(query), PORT)

    def handle_answer(self, data: bytes, address: Address, now: float) -> None:
        answer = read_answer(data, self._nonce)
        if isinstance(answer, Found):
            expected = _digest(self._code, self._nonce + answer.key.encode())
            if hmac.compare_digest(answer.proof, expected):
                self._found(address, answer.key, now)
