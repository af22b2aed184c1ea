"""The datagrams that travel outside any connection: relayed datagrams, and probes.

Each starts with `KIND` and a subtype. A reader returns None for whatever it cannot use.
"""

import hashlib
import hmac
from typing import Final, NamedTuple

from tickwire_transports import derive

VERSION = 1
KIND = 10

RELAYED = 1
PING = 2
PONG = 3
HOST_CLAIM = 4  # "I am about to send as the host"
HOST_CLAIM_ACK = 5
OPENER = 6  # makes a mapping in the sender's own NAT; a receiver ignores it
QUERY = 7
ANSWER = 8

RELAY_TOKEN_SIZE: Final = 6
RELAY_ID_SIZE: Final = 8
RELAY_HEADER: Final = 2 + RELAY_TOKEN_SIZE + RELAY_ID_SIZE
RELAY_PREFIX: Final = bytes([KIND, RELAYED])
OPENER_DATAGRAM = bytes([KIND, OPENER]).ljust(9, b"\0")

_TOKEN_END: Final = 2 + RELAY_TOKEN_SIZE
_TAG_SIZE = 8
_TAG_END = 2 + _TAG_SIZE
_PROBE_BODY = _TAG_END + 4
_PROBE_SIZE = _PROBE_BODY + 12


def relay_id_of(key: str) -> bytes:
    """What the relay calls the member with this fingerprint. It is the same on every node."""
    return hashlib.sha256(key.encode()).digest()[:RELAY_ID_SIZE]


def write_relayed(token: bytes, relay_id: bytes, payload: bytes) -> bytes:
    """`token` is of the member at this end of the hop, and `relay_id` of the other member."""
    return b"%b%b%b%b" % (RELAY_PREFIX, token, relay_id, payload)


def read_relayed(data: bytes) -> tuple[bytes, bytes, bytes] | None:
    """The arguments of `write_relayed`."""
    if len(data) <= RELAY_HEADER or not data.startswith(RELAY_PREFIX):
        return None
    return data[2:_TOKEN_END], data[_TOKEN_END:RELAY_HEADER], data[RELAY_HEADER:]


class Probe(NamedTuple):
    kind: int
    tag: bytes
    number: int


def read_probe(data: bytes) -> Probe | None:
    """Trust it only after `verify`, by the `ProbeKey` that has its tag."""
    if len(data) != _PROBE_SIZE or data[0] != KIND or not PING <= data[1] <= HOST_CLAIM_ACK:
        return None
    return Probe(data[1], data[2:_TAG_END], int.from_bytes(data[_TAG_END:_PROBE_BODY], "big"))


class ProbeKey:
    """Authenticates the probes that go one way between two members."""

    def __init__(self, senders_secret: bytes, receivers_secret: bytes) -> None:
        self._key = derive(senders_secret + receivers_secret, b"probe key")
        self.tag = derive(self._key, b"probe tag")[:_TAG_SIZE]

    def write(self, kind: int, number: int) -> bytes:
        body = bytes([KIND, kind]) + self.tag + number.to_bytes(4, "big")
        return (body + hmac.digest(self._key, body, "sha256"))[:_PROBE_SIZE]

    def verify(self, probe: Probe, data: bytes) -> bool:
        return hmac.compare_digest(self.write(probe.kind, probe.number), data)
