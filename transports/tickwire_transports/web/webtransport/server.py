"""The WebTransport sessions on one UDP port, which they share with RUDP and tickwire's own QUIC.

It stands between the socket and the endpoint. It takes out the datagrams that are a browser's, and
gives the endpoint the packets inside them, from a `TunnelAddress`.

`InitialGate` limits QUIC handshakes, and `Strangers` the sessions that no connection uses.
"""

import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import count

from aioquic.h3.connection import H3_ALPN
from aioquic.quic.configuration import QuicConfiguration

from tickwire_transports.address import Address, TunnelAddress
from tickwire_transports.endpoint import TransportEndpoint
from tickwire_transports.handshake_limiter import HandshakeLimiter
from tickwire_transports.packet_kinds import QUIC_LONG_HEADER
from tickwire_transports.quic.initials import InitialGate
from tickwire_transports.router import QUIC_ID_SIZE, Timer, quic_destination_id
from tickwire_transports.web.origins import Origins
from tickwire_transports.web.strangers import Strangers
from tickwire_transports.web.webtransport import certificate
from tickwire_transports.web.webtransport.alpn import AlpnSorter
from tickwire_transports.web.webtransport.session import MAX_STREAM_BYTES, Session
from tickwire_transports.wire import NEVER

VIA = "webtransport"

_MIN_SLEEP = 1e-4
_MAX_SLEEP = 1.0  # a cancelled timer is kept until it is due
_MAX_DATAGRAM_FRAME = 65535
# Before an id that a client chose, so that it cannot claim the packets of an open connection.
_CLIENTS_CHOICE = b"initial "


class _Tunnel:
    """A session, and what the server keeps about it."""

    def __init__(self, session: Session, address: TunnelAddress) -> None:
        self.session = session
        self.address = address
        self.routes: set[bytes] = set()
        self.timer: Timer | None = None
        self.timer_at = NEVER


class WebTransportServer:
    """Its timers are the endpoint's.

    Args:
        send: Sends datagrams on the UDP socket.
        origins: The pages that may connect, in lower case, or None for any.
        shares_quic: The endpoint listens for tickwire's own QUIC too.
        unix_time: The date, which chooses the certificate.
    """

    def __init__(
        self,
        endpoint: TransportEndpoint,
        send: Callable[[list[bytes], list[Address]], None],
        clock: Callable[[], float],
        fingerprint: str,
        origins: Collection[str] | None,
        shares_quic: bool,
        unix_time: Callable[[], float],
    ) -> None:
        self._endpoint = endpoint
        self._send = send
        self._clock = clock
        self._fingerprint = fingerprint
        self._origins = Origins(origins, endpoint.journal, clock)
        self._sorter = AlpnSorter() if shares_quic else None
        self._unix_time = unix_time
        self._week = certificate.week_of(unix_time())
        self._configuration = QuicConfiguration(
            is_client=False,
            alpn_protocols=H3_ALPN,
            certificate=certificate.certificate(fingerprint, self._week),
            private_key=certificate.private_key(fingerprint),
            connection_id_length=QUIC_ID_SIZE,
            max_data=MAX_STREAM_BYTES,
            max_stream_data=MAX_STREAM_BYTES,
            max_datagram_frame_size=_MAX_DATAGRAM_FRAME,
        )
        self._limiter = HandshakeLimiter()
        self._gate = InitialGate(
            self._configuration.supported_versions,
            self._limiter,
            endpoint.refused,
            lambda data, address: send([data], [address]),
        )
        self._tunnels: dict[Address, _Tunnel] = {}
        self._routes: dict[bytes, _Tunnel] = {}  # by QUIC connection id
        self._serials = count()
        self._strangers: Strangers[_Tunnel] = Strangers(endpoint, self._close, sys.maxsize)

    # Receiving.

    def unwrap(self, data: bytes, source: Address, now: float) -> list[tuple[bytes, Address]]:
        """What the endpoint should get in place of a QUIC datagram from the socket."""
        if len(data) <= QUIC_ID_SIZE:
            return [(data, source)]
        identifier, is_long = quic_destination_id(data), data[0] & QUIC_LONG_HEADER
        tunnel = self._routes.get(identifier)
        if tunnel is None and is_long:
            tunnel = self._routes.get(_CLIENTS_CHOICE + identifier)
        if tunnel is not None:
            return self._receive(tunnel, data, source, now)
        if not is_long:
            return [(data, source)]
        is_h3, flight = (True, [data]) if self._sorter is None else self._sorter.sort(data, source)
        if not is_h3:
            return [(each, source) for each in flight]
        tunnel = self._accept(flight[0], source, now)
        for each in flight:
            if tunnel is not None and not tunnel.session.ended:
                self._receive(tunnel, each, source, now)
        return []

    def _accept(self, data: bytes, source: Address, now: float) -> _Tunnel | None:
        address = TunnelAddress(source[0], source[1], VIA, next(self._serials))
        initial = self._gate.admit(data, source, now, address)
        if initial is None:
            return None
        week = certificate.week_of(self._unix_time())
        if week != self._week:
            renewed = certificate.certificate(self._fingerprint, week)
            self._configuration = replace(self._configuration, certificate=renewed)
            self._week = week
        quic = initial.accept(self._configuration)
        session = Session(quic, self._origins, self._endpoint.journal)
        session.ids.add(_CLIENTS_CHOICE + initial.destination_id)
        tunnel = _Tunnel(session, address)
        if not self._strangers.admit(tunnel, address.ip, now):
            self._endpoint.refused.busy += 1
            return None
        self._tunnels[address] = tunnel
        self._limiter.enter(tunnel, address.ip)
        return tunnel

    def _receive(
        self, tunnel: _Tunnel, data: bytes, source: Address, now: float
    ) -> list[tuple[bytes, Address]]:
        session = tunnel.session
        packets = session.handle_datagram(data, source, now)
        if session.ids is not tunnel.routes:
            self._route(tunnel, session.ids)
        if session.passing_through and not session.ended:
            self._arm(tunnel, now)
        else:
            if session.secured:
                self._limiter.leave(tunnel)
            self._flush(tunnel, now)
        return [(packet, tunnel.address) for packet in packets]

    def _route(self, tunnel: _Tunnel, ids: set[bytes]) -> None:
        for retired in tunnel.routes - ids:
            self._routes.pop(retired, None)
        self._routes.update(dict.fromkeys(ids, tunnel))
        tunnel.routes = ids

    # Sending.

    def send(self, datagrams: list[bytes], addresses: list[Address]) -> None:
        """Send the endpoint's datagrams, each through its session if it has one."""
        out: list[bytes] = []
        to: list[Address] = []
        written: dict[_Tunnel, None] = {}
        for data, address in zip(datagrams, addresses, strict=True):
            if not isinstance(address, TunnelAddress) or address.via != VIA:
                out.append(data)
                to.append(address)
            elif tunnel := self._tunnels.get(address):
                tunnel.session.send(data)
                written[tunnel] = None
        for tunnel in written:
            self._poll(tunnel, self._clock(), out, to)
        if out:
            self._send(out, to)

    def _flush(self, tunnel: _Tunnel, now: float) -> None:
        out: list[bytes] = []
        to: list[Address] = []
        self._poll(tunnel, now, out, to)
        if out:
            self._send(out, to)

    def _poll(self, tunnel: _Tunnel, now: float, out: list[bytes], to: list[Address]) -> None:
        for data, address in tunnel.session.poll_datagrams(now):
            out.append(data)
            to.append(address)
        if tunnel.session.ended:
            self._forget(tunnel)
        else:
            self._arm(tunnel, now)

    # Timers, and the end.

    def _arm(self, tunnel: _Tunnel, now: float) -> None:
        """A timer is only ever moved earlier. One that fires too soon is set again."""
        deadline = min(max(tunnel.session.deadline(), now + _MIN_SLEEP), now + _MAX_SLEEP)
        if deadline < tunnel.timer_at:
            if tunnel.timer is not None:
                tunnel.timer.cancel()
            tunnel.timer_at = deadline
            tunnel.timer = self._endpoint.call_at(deadline, partial(self._fire, tunnel))

    def _fire(self, tunnel: _Tunnel, now: float) -> None:
        tunnel.timer_at = NEVER
        if tunnel.session.deadline() <= now:
            self._flush(tunnel, now)
        else:
            self._arm(tunnel, now)

    def close(self) -> None:
        for tunnel in list(self._tunnels.values()):
            self._close(tunnel)

    def _close(self, tunnel: _Tunnel) -> None:
        if tunnel.session.secured:
            tunnel.session.close()
            self._flush(tunnel, self._clock())
        else:  # its address may be forged, and aioquic's close ignores the amplification limit
            self._forget(tunnel)

    def _forget(self, tunnel: _Tunnel) -> None:
        del self._tunnels[tunnel.address]
        self._route(tunnel, set())
        self._limiter.leave(tunnel)
        self._strangers.forget(tunnel)
        if tunnel.timer is not None:
            tunnel.timer.cancel()
