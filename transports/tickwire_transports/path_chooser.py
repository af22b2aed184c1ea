"""A client's choice between UDP and a tunnel, for a connection that has both. It does no I/O.

A path is checked with an INIT that offers no version. The server refuses it on the path that it
came by, so an answer shows that the path works both ways, whichever the connection is using.
"""

import os
from collections.abc import Callable

from tickwire_transports.address import Address, TunnelAddress
from tickwire_transports.connection import Connection
from tickwire_transports.endpoint import TransportEndpoint
from tickwire_transports.journal import CONNECTIONS
from tickwire_transports.packet_kinds import INIT, REFUSE
from tickwire_transports.router import RUDP_ID_SIZE, Timer
from tickwire_transports.rudp.init_packet import INIT_SIZE
from tickwire_transports.wire import BYTE, NEVER

_CHECK_EVERY = 1.0
_RECHECK_EVERY = 0.1  # while an answer is overdue, so that mere loss does not look like a block
_BROKEN_AFTER = 2.0
_PAUSE = 0.25  # a timer that fires this late shows that this end was not running
_FEWEST_ANSWERS, _MOST_ANSWERS = 3, 192  # in a row, before a return to UDP
_STABLE_AFTER = 30.0


class PathChooser:
    """Runs until the connection ends. A newer chooser on the same endpoint takes its answers.

    Args:
        udp: Where the server may be over UDP. The caller may add to the list later.
        on_move: Called after each move.
    """

    def __init__(
        self,
        endpoint: TransportEndpoint,
        connection: Connection,
        udp: list[Address],
        tunnel: TunnelAddress,
        now: float,
        on_move: Callable[[], None] = lambda: None,
    ) -> None:
        self._endpoint = endpoint
        self._connection = connection
        self._udp = udp
        self._tunnel = tunnel
        self._on_move = on_move
        self._ids: dict[Address, bytes] = {}  # of the checks on each path
        self._answered_at: dict[Address, float] = {}
        self._answers: dict[Address, int] = {}  # in a row, while on the tunnel
        self._answers_needed = _FEWEST_ANSWERS
        self._returned_at = -NEVER
        self._confirmed_at = now  # the latest answer on the UDP path in use
        self._due = now + _CHECK_EVERY
        self._timer: Timer = endpoint.call_at(self._due, self._check)
        endpoint.set_handler(REFUSE, self._handle_answer)

    def _check_at(self, when: float) -> None:
        self._timer.cancel()
        self._due = when
        self._timer = self._endpoint.call_at(when, self._check)

    def _check(self, now: float) -> None:
        connection = self._connection
        if connection.close_reason is not None:
            return
        if connection.address == self._tunnel:
            for address in self._udp:
                self._send_check(address)
            self._check_at(now + _CHECK_EVERY)
            return
        if now - self._due > _PAUSE:
            self._confirmed_at += now - self._due
        self._send_check(connection.address)
        if self._is_udp_broken(now):
            self._send_check(self._tunnel)
        is_first = now - self._confirmed_at < _CHECK_EVERY + _RECHECK_EVERY
        round_trip = min(connection.path_stats().rtt, _CHECK_EVERY / 2) if is_first else 0.0
        self._check_at(now + round_trip + _RECHECK_EVERY)

    def _is_udp_broken(self, now: float) -> bool:
        return now - self._confirmed_at >= _BROKEN_AFTER

    def _send_check(self, address: Address) -> None:
        if address not in self._ids:
            self._ids[address] = os.urandom(RUDP_ID_SIZE)
        check = BYTE[INIT] + self._ids[address]
        self._endpoint.send_datagram(check.ljust(INIT_SIZE, b"\0"), address)

    def _handle_answer(self, data: bytes, source: Address, now: float) -> None:
        echoed = data[1 : 1 + RUDP_ID_SIZE]
        address = next((each for each, sent in self._ids.items() if sent == echoed), None)
        current = self._connection.address
        if address is None or self._connection.close_reason is not None:
            self._endpoint.refused.unknown += 1
        elif address == self._tunnel:
            if current != address and self._is_udp_broken(now):
                self._leave_udp(now)
        elif address == current:
            self._confirmed_at = now
            self._check_at(now + _CHECK_EVERY)
        elif current == self._tunnel:
            self._count_answer(address, now)

    def _leave_udp(self, now: float) -> None:
        """Some firewalls pass the start of a flow, so a return that fails makes the next slower."""
        failed_again = now - self._returned_at < _STABLE_AFTER
        doubled = min(2 * self._answers_needed, _MOST_ANSWERS)
        self._answers_needed = doubled if failed_again else _FEWEST_ANSWERS
        self._answers.clear()
        self._endpoint.journal.note(CONNECTIONS, now, "UDP has stopped working.")
        self._move(self._tunnel, now)

    def _count_answer(self, address: Address, now: float) -> None:
        gap = now - self._answered_at.get(address, -NEVER)
        if gap < _CHECK_EVERY / 2:  # a duplicate, or one of many that were held up
            return
        self._answered_at[address] = now
        in_a_row = self._answers.get(address, 0) if gap < 1.5 * _CHECK_EVERY else 0
        self._answers[address] = in_a_row + 1
        if in_a_row + 1 >= self._answers_needed:
            self._returned_at = self._confirmed_at = now
            self._endpoint.journal.note(CONNECTIONS, now, "UDP works.")
            self._move(address, now)

    def _move(self, address: Address, now: float) -> None:
        self._connection.migrate(address, now)
        self._check_at(now + _CHECK_EVERY)
        self._on_move()
