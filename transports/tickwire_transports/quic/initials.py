"""Deciding whether a client's Initial packet may begin a QUIC connection."""

import os
from collections.abc import Callable
from typing import NamedTuple

from aioquic.buffer import Buffer  # type: ignore[attr-defined]
from aioquic.quic.configuration import SMALLEST_MAX_DATAGRAM_SIZE, QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet import QuicHeader, QuicPacketType, encode_quic_retry, pull_quic_header
from aioquic.quic.retry import QuicRetryTokenHandler

from tickwire_transports.address import Address
from tickwire_transports.counters import Refusals
from tickwire_transports.handshake_limiter import HandshakeLimiter
from tickwire_transports.quic.logs import with_safe_log
from tickwire_transports.quic.version_negotiation import version_negotiation
from tickwire_transports.router import QUIC_ID_SIZE

MAX_PENDING = 256  # anyone can make aioquic hold nearly 2 MiB for each

_HANDSHAKE_COST = 6.0  # a handshake, in RUDP handshakes


class Initial(NamedTuple):
    """The connection ids of an Initial that has been admitted."""

    destination_id: bytes
    original_id: bytes  # that of the client's very first Initial
    retried: bool

    def accept(self, configuration: QuicConfiguration) -> QuicConnection:
        quic = QuicConnection(
            configuration=configuration,
            original_destination_connection_id=self.original_id,
            retry_source_connection_id=self.destination_id if self.retried else None,
        )
        return with_safe_log(quic)


class InitialGate:
    """Under load it first validates the address with a Retry.

    Nothing is computed or kept for an initiator until it returns the token (RFC 9000 section
    8.1.2).
    """

    def __init__(
        self,
        versions: list[int],
        limiter: HandshakeLimiter,
        refused: Refusals,
        send: Callable[[bytes, Address], None],
    ) -> None:
        self._versions = versions
        self._limiter = limiter
        self._refused = refused
        self._send = send
        self._tokens = QuicRetryTokenHandler()

    def admit(self, data: bytes, address: Address, now: float, charged: Address) -> Initial | None:
        """None if it has been answered or refused. Otherwise, enter it in the limiter next.

        The handshake counts against the limits of `charged`.
        """
        refused = self._refused
        if answer := version_negotiation(data, self._versions):
            refused.unknown += 1
            self._send(answer, address)
            return None
        try:
            header = pull_quic_header(Buffer(data=data), host_cid_length=QUIC_ID_SIZE)
        except ValueError:
            refused.malformed += 1
            return None
        if (
            header.packet_type != QuicPacketType.INITIAL
            or header.version not in self._versions
            or len(header.destination_cid) < QUIC_ID_SIZE
            or len(data) < SMALLEST_MAX_DATAGRAM_SIZE
        ):
            refused.unknown += 1
            return None
        original_id = header.destination_cid
        if header.token:
            try:
                original_id = self._tokens.validate_token(
                    address=address, destination_cid=original_id, token=header.token, now=now
                )
            except ValueError:
                refused.forged += 1
                return None
        elif self._limiter.under_load(now):
            self._send_retry(header, address, now)
            return None
        if not self._limiter.admits(charged, _HANDSHAKE_COST, now, MAX_PENDING):
            refused.busy += 1
            return None
        return Initial(header.destination_cid, original_id, bool(header.token))

    def _send_retry(self, header: QuicHeader, address: Address, now: float) -> None:
        assert header.version is not None
        source_id = os.urandom(QUIC_ID_SIZE)
        token = self._tokens.create_token(
            address=address,
            original_destination_connection_id=header.destination_cid,
            retry_source_connection_id=source_id,
            now=now,
        )
        retry = encode_quic_retry(
            version=header.version,
            source_cid=source_id,
            destination_cid=header.source_cid,
            original_destination_cid=header.destination_cid,
            retry_token=token,
        )
        self._send(retry, address)
