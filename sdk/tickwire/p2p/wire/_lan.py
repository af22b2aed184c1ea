"""LAN discovery's datagrams: a broadcast query, and each game's answer to it.

A query is padded, and an answer is at most three times its size, so that a forged source address
gains little amplification. A reader returns None for whatever it cannot use.
"""

import hmac
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._datagrams import ANSWER, KIND, QUERY, VERSION
from tickwire.p2p.wire._messages import MAX_INFO_SIZE, Code, Key, Name, Number, WireStruct
from tickwire.p2p.wire._versions import Versions
from tickwire_transports import Malformed

PORT = 47_474
NONCE_SIZE = 8

_QUERY_SIZE = 512
_DIGEST_SIZE = 16
_QUERY_PREFIX = bytes([KIND, QUERY, VERSION])
_ANSWER_PREFIX = bytes([KIND, ANSWER, VERSION])
_HEADER = len(_QUERY_PREFIX) + NONCE_SIZE

MAX_ANSWER_SIZE = 3 * _QUERY_SIZE


class Query(NamedTuple):
    nonce: bytes
    wanted: bytes  # a `code_digest`, or empty to ask every game that is advertised


class Found(WireStruct, tag=1, frozen=True):
    """The answer of the host whose code was asked for."""

    key: Key
    proof: bytes  # a `host_proof`


class Advert(WireStruct, tag=2, frozen=True):
    key: Key
    name: Name
    info: Annotated[bytes, Meta(max_length=MAX_INFO_SIZE)]
    schema: Annotated[str, Meta(max_length=64)]
    players: Number
    max_players: Number
    code: Code | None
    rendezvous: Annotated[str, Meta(max_length=400)] | None
    instance: Annotated[bytes, Meta(max_length=NONCE_SIZE)] = b""  # the same on each of its subnets
    versions: Versions | None = None


_answers: msgspec.msgpack.Decoder[Found | Advert] = msgspec.msgpack.Decoder(Found | Advert)


def write_query(query: Query) -> bytes:
    wanted = bytes([len(query.wanted)]) + query.wanted
    return (_QUERY_PREFIX + query.nonce + wanted).ljust(_QUERY_SIZE, b"\0")


def read_query(data: bytes) -> Query | None:
    if len(data) < _QUERY_SIZE or not data.startswith(_QUERY_PREFIX):
        return None
    wanted = data[_HEADER + 1 : _HEADER + 1 + data[_HEADER]]
    return Query(data[len(_QUERY_PREFIX) : _HEADER], wanted)


def write_answer(answer: Found | Advert, nonce: bytes) -> bytes:
    return _ANSWER_PREFIX + nonce + messages.write(answer)


def read_answer(data: bytes, nonce: bytes) -> Found | Advert | None:
    if not data.startswith(_ANSWER_PREFIX + nonce):
        return None
    try:
        return messages.read(data[_HEADER:], _answers)
    except Malformed:
        return None


def code_digest(code: str, nonce: bytes) -> bytes:
    """Asks for a code without showing it."""
    return hmac.digest(code.encode(), nonce, "sha256")[:_DIGEST_SIZE]


def host_proof(code: str, nonce: bytes, key: str) -> bytes:
    """Shows that the host with this key knows the code."""
    return code_digest(code, nonce + key.encode())
