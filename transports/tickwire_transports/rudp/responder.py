"""The responder's side of the RUDP handshake.

Until an initiator has proved its address, each of its packets draws at most one, which is smaller.
So a forged source amplifies nothing. Under load, it must return a cookie before anything is
computed or kept for it, as with QUIC's Retry.
"""

import hmac
import os
from collections.abc import Callable
from typing import NamedTuple

from tickwire_transports.address import Address, RelayAddress
from tickwire_transports.credentials import Credentials, check_proof
from tickwire_transports.formats import format_path
from tickwire_transports.journal import STRANGERS
from tickwire_transports.keys import derive
from tickwire_transports.packet.connection import PacketConnection
from tickwire_transports.packet_kinds import COOKIE, FINISH, INIT, REFUSE, RESPONSE
from tickwire_transports.router import RUDP_ID_SIZE, Router
from tickwire_transports.rudp.init_packet import COOKIE_SIZE, INIT_SIZE, VERSION, prologue
from tickwire_transports.rudp.initiator import FIRST_RESEND_WAIT
from tickwire_transports.rudp.noise import KEY_SIZE, Handshake
from tickwire_transports.settings import Settings
from tickwire_transports.wire import BYTE, Malformed, Reader

_COOKIE_EPOCH = 30.0
_MAX_FAILURES = 4


class _HalfOpen(NamedTuple):
    """A handshake that has been answered, and not yet finished."""

    noise: Handshake
    initiator_id: bytes
    address: Address
    response: bytes
    began: float
    failures: list[float]


class Responder:
    """Makes a connection of each finished handshake, which is readable once it is greeted."""

    def __init__(
        self,
        router: Router,
        settings: Settings,
        credentials: Credentials,
        admits: Callable[[Address], bool] | None,
    ) -> None:
        self._may_begin = admits
        self._router = router
        self._settings = settings
        self._credentials = credentials
        self._cookie_key = os.urandom(32)
        self._half_open: dict[bytes, _HalfOpen] = {}  # by this end's id, oldest first
        self._ids: dict[tuple[Address, bytes], bytes] = {}
        self._sweeping = False
        router.handlers[INIT] = self._handle_init
        router.handlers[FINISH] = self._handle_finish

    def __contains__(self, connection_id: object) -> bool:
        return connection_id in self._half_open

    def stop(self) -> None:
        del self._router.handlers[INIT], self._router.handlers[FINISH]

    def _handle_init(self, data: bytes, address: Address, now: float) -> None:
        router = self._router
        if self._may_begin is not None and not self._may_begin(address):
            router.refused.unknown += 1
            return
        try:
            if len(data) < INIT_SIZE:
                raise Malformed("a first packet without its padding")
            reader = Reader(data, 1)
            initiator_id = reader.take(RUDP_ID_SIZE)
            versions = reader.take(reader.byte())
            if VERSION not in versions:
                router.send(BYTE[REFUSE] + initiator_id + BYTE[1] + BYTE[VERSION], address)
                if versions:  # a check of the path offers none
                    who = f"A newcomer through {format_path(address)}"
                    router.journal.note(STRANGERS, now, f"{who} has another wire version.")
                return
            cookie = reader.take(reader.byte())
            first = reader.take(KEY_SIZE)
            known = self._ids.get((address, initiator_id))
            if known is not None:
                router.send(self._half_open[known].response, address)
            elif self._admits(address, initiator_id, cookie, now):
                self._respond(address, initiator_id, versions, first, now)
        except Malformed:
            router.refused.malformed += 1

    def _admits(self, address: Address, initiator_id: bytes, cookie: bytes, now: float) -> bool:
        router = self._router
        if router.handshake_limiter.under_load(now):
            current = self._cookie(address, initiator_id, now)
            previous = self._cookie(address, initiator_id, now - _COOKIE_EPOCH)
            if not hmac.compare_digest(cookie, current) and not hmac.compare_digest(
                cookie, previous
            ):
                router.send(BYTE[COOKIE] + initiator_id + current, address)
                return False
        if router.handshake_limiter.admits(address, 1.0, now):
            return True
        router.refused.busy += 1
        router.journal.note(STRANGERS, now, "A handshake was dropped, as too many are coming.")
        return False

    def _cookie(self, address: Address, initiator_id: bytes, now: float) -> bytes:
        subject = f"{now // _COOKIE_EPOCH} {address[0]} {address[1]} ".encode() + initiator_id
        return derive(self._cookie_key, subject)[:COOKIE_SIZE]

    def _respond(
        self, address: Address, initiator_id: bytes, versions: bytes, first: bytes, now: float
    ) -> None:
        local_id = os.urandom(RUDP_ID_SIZE)
        noise = Handshake(prologue(versions, initiator_id), self._credentials.static)
        noise.read_first(first)
        second = noise.write_second(local_id + self._credentials.proof)
        response = BYTE[RESPONSE] + initiator_id + BYTE[VERSION] + second
        self._half_open[local_id] = _HalfOpen(noise, initiator_id, address, response, now, [])
        self._ids[address, initiator_id] = local_id
        self._router.handshake_limiter.enter(local_id, address[0])
        self._router.send(response, address)
        if not self._sweeping:
            self._sweep(now)

    def _sweep(self, now: float) -> None:
        timeout = self._settings.connect_timeout
        for local_id in [
            each for each, pending in self._half_open.items() if pending.began + timeout <= now
        ]:
            self._forget(local_id)
        self._sweeping = bool(self._half_open)
        if self._sweeping:
            self._router.call_at(now + 1.0, self._sweep)

    def _forget(self, local_id: bytes) -> None:
        pending = self._half_open.pop(local_id)
        del self._ids[pending.address, pending.initiator_id]
        self._router.handshake_limiter.leave(local_id)

    def _handle_finish(self, data: bytes, address: Address, now: float) -> None:
        router = self._router
        local_id = data[1 : 1 + RUDP_ID_SIZE]
        pending = self._half_open.get(local_id)
        if pending is None:
            router.refused.unknown += 1
            return
        try:
            payload = Reader(pending.noise.read_third(data[1 + RUDP_ID_SIZE :]))
            proof = payload.take(payload.byte())
            fingerprint = check_proof(proof, pending.noise.remote_static) if proof else ""
        except Malformed:
            router.refused.forged += 1
            pending.failures.append(now)
            if len(pending.failures) >= _MAX_FAILURES:  # each costs a key exchange
                self._forget(local_id)
            return
        self._forget(local_id)
        settings = self._settings
        if isinstance(pending.address, RelayAddress):
            settings = settings.relayed or settings
        connection = PacketConnection(router, settings, "rudp", pending.address, False, now)
        router.route(local_id, connection)
        router.handshake_limiter.enter(connection, pending.address[0])
        receiving, sending = pending.noise.split()
        connection.install_keys(local_id, pending.initiator_id, sending, receiving)
        # A later FINISH may be a resend, and is no RTT sample.
        if now - pending.began < FIRST_RESEND_WAIT:
            connection.rtt.sample(now - pending.began, 0.0)
        connection.reset_token = self._credentials.reset_token(local_id)
        connection.fingerprint = fingerprint
        connection.binding = pending.noise.handshake_hash()
        connection.secured = True
        connection.mark_sendable()
