"""The datagrams that travel outside any connection: relayed ones and probes.

Each starts with `KIND` and a subtype. A reader returns None for whatever it cannot use.
"""

import hashlib
import hmac
from typing import NamedTuple

from tickwire_transports import Address, RelayAddress, derive

VERSION = 1
KIND = 10

RELAYED = 1
PING = 2
PONG = 3
HOST_CLAIM = 4  # "I am about to send as the host"
HOST_CLAIM_ACK = 5
OPENER = 6  # opens the sender's own NAT, and means nothing
QUERY = 7
ANSWER = 8

RELAY_TOKEN_SIZE = 6
RELAY_ID_SIZE = 8
RELAY_HEADER = 2 + RELAY_TOKEN_SIZE + RELAY_ID_SIZE
RELAY_PREFIX = bytes([KIND, RELAYED])
OPENING_DATAGRAM = bytes([KIND, OPENER]).ljust(9, b"\0")

_TAG_SIZE = 8
_PROBE_BODY = 2 + _TAG_SIZE + 4
_PROBE_SIZE = _PROBE_BODY + 12


def relay_id_of(key: str) -> bytes:
    """What the relay calls the member with this fingerprint, on every node and after a restart."""
    return hashlib.sha256(key.encode()).digest()[:RELAY_ID_SIZE]


def read_relayed(data: bytes) -> tuple[bytes, bytes, bytes] | None:
    """The ticket of the member on this hop, the seat of the other one, and the payload."""
    if len(data) <= RELAY_HEADER or not data.startswith(RELAY_PREFIX):
        return None
    return (
        data[2 : 2 + RELAY_TOKEN_SIZE],
        data[2 + RELAY_TOKEN_SIZE : RELAY_HEADER],
        data[RELAY_HEADER:],
    )


def through(relay: Address, relay_id: bytes) -> Address:
    return RelayAddress(relay[0], relay[1], relay_id)


def is_relayed(address: Address) -> bool:
    return isinstance(address, RelayAddress)


class Probe(NamedTuple):
    kind: int
    tag: bytes
    number: int


def read_probe(data: bytes) -> Probe | None:
    """It is not known to be authentic until the `ProbeKey` with its tag has said so."""
    if len(data) != _PROBE_SIZE or data[0] != KIND or not PING <= data[1] <= HOST_CLAIM_ACK:
        return None
    return Probe(data[1], data[2 : 2 + _TAG_SIZE], int.from_bytes(data[10:_PROBE_BODY], "big"))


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
