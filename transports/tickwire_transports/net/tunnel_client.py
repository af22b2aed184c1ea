"""A client's WebSocket tunnels. One is dialled when there is a datagram for it, and so redialled.

Its address stays the same through every redial. The server sees a new one each time, and moves the
connection there as it would after a NAT's rebinding.
"""

import itertools
from collections.abc import Callable
from http import HTTPStatus
from random import Random

from tickwire_transports.address import TunnelAddress
from tickwire_transports.endpoint import TransportEndpoint
from tickwire_transports.journal import CONNECTIONS
from tickwire_transports.reasons import printable
from tickwire_transports.web.websocket import ClientWebSocket
from tickwire_transports.wire import NEVER

from .datagram_socket import DatagramSocket
from .streams import DialError, Streams, TunnelFailure, WebUrl
from .tunnel_socket import VIA, Tunnel, TunnelSocket

_FIRST_PAUSE = 0.1
_MAX_PAUSE = 1.0
_OPEN_TIMEOUT = 8.0
# TCP takes minutes to notice that the other end has gone, as after a change of network.
_SILENCE_TIMEOUT = 3.0
_MIN_UNANSWERED = 6  # sends. A lone ack draws no answer, but a connection in doubt keeps pinging.
_MAX_DESTINATIONS = 32  # well over the nodes that one search for a rendezvous dials
_LOG_EVERY = 60.0  # for a destination that keeps failing

_OTHER_ANSWER = (
    "A website answered in its place. Check the address if you typed one, sign in to this network "
    "if it asks you to, or try another network."
)


class _Destination:
    def __init__(self, url: WebUrl, address: TunnelAddress) -> None:
        self.url = url
        self.address = address
        self.tunnel: Tunnel | None = None
        self.waiting = b""  # the latest datagram, until the tunnel opens
        self.dial_at = 0.0
        self.pause = 0.0
        self.received = 0  # the tunnel's count at the last send
        self.unanswered = 0  # sends since that count rose
        self.give_up_at = 0.0
        self.logged_at = -NEVER


class TunnelClient(TunnelSocket):
    """`on_failure` is told why a tunnel carried nothing, for the player. The log has the cause."""

    def __init__(
        self,
        inner: DatagramSocket,
        streams: Streams,
        endpoint: TransportEndpoint,
        clock: Callable[[], float],
        seed: int | None,
        on_failure: Callable[[TunnelFailure], None],
    ) -> None:
        super().__init__(inner, streams, endpoint, clock)
        self._on_failure = on_failure
        self._random = Random(seed)
        self._destinations: dict[TunnelAddress, _Destination] = {}
        self._addresses: dict[WebUrl, TunnelAddress] = {}  # the last to be asked for is last
        # A server may dial its rendezvous, and its own tunnels' serials count up from 1.
        self._serials = itertools.count(0, -1)

    def address_of(self, url: WebUrl) -> TunnelAddress:
        """Only the latest URLs are kept. A datagram for an earlier one's address is dropped."""
        address = self._addresses.pop(url, None)
        if address is None:
            address = TunnelAddress(url.host, url.port, VIA, next(self._serials))
            self._destinations[address] = _Destination(url, address)
        self._addresses[url] = address
        if len(self._addresses) > _MAX_DESTINATIONS:
            self._forget(next(iter(self._addresses)))
        return address

    def _forget(self, url: WebUrl) -> None:
        tunnel = self._destinations.pop(self._addresses.pop(url)).tunnel
        if tunnel is not None and self._tunnels.pop(tunnel.stream, None) is not None:
            self._hang_up(tunnel)

    def _owns(self, address: TunnelAddress) -> bool:
        return address.via == VIA and address.serial <= 0

    def _send_to(self, address: TunnelAddress, datagrams: list[bytes]) -> None:
        destination, now = self._destinations.get(address), self._clock()
        if destination is None:
            return
        if destination.tunnel is not None and self._is_dead(destination, destination.tunnel, now):
            self._end(destination.tunnel)
        if destination.tunnel is None and now >= destination.dial_at:
            self._dial(destination, now)
        if destination.tunnel is not None and destination.tunnel.websocket.is_open:
            destination.tunnel.send(datagrams)
        else:
            destination.waiting = datagrams[-1]

    def _is_dead(self, destination: _Destination, tunnel: Tunnel, now: float) -> bool:
        if tunnel.datagrams_received != destination.received:
            destination.received, destination.unanswered = tunnel.datagrams_received, 0
            destination.give_up_at, destination.pause = now + _SILENCE_TIMEOUT, 0.0
        destination.unanswered += 1
        return now >= destination.give_up_at and destination.unanswered >= _MIN_UNANSWERED

    def _dial(self, destination: _Destination, now: float) -> None:
        stream, websocket = (
            self._streams.dial(destination.url),
            ClientWebSocket(destination.url.text),
        )
        destination.tunnel = self._tunnels[stream] = Tunnel(stream, websocket, destination.address)
        destination.received = destination.unanswered = 0
        destination.give_up_at = now + _OPEN_TIMEOUT
        stream.write(websocket.take_output())

    def _handle_opened(self, tunnel: Tunnel) -> None:
        destination = self._destinations[tunnel.address]
        destination.give_up_at, destination.unanswered = self._clock() + _SILENCE_TIMEOUT, 0
        if destination.waiting:
            tunnel.send([destination.waiting])
            destination.waiting = b""
        self._ping_through(tunnel.address)

    def _handle_ended(self, tunnel: Tunnel) -> None:
        destination, websocket = self._destinations[tunnel.address], tunnel.websocket
        assert isinstance(websocket, ClientWebSocket)
        destination.tunnel = None
        destination.dial_at = self._clock() + destination.pause * self._random.uniform(0.5, 1.5)
        destination.pause = min(max(2 * destination.pause, _FIRST_PAUSE), _MAX_PAUSE)
        why = printable(websocket.failure or tunnel.stream.failure or "nothing answered")
        why = why.replace(f"'{destination.url.host}'", "this host")  # logs hold no addresses
        if tunnel.datagrams_received:
            # After its last datagrams, which may be a goodbye.
            self._endpoint.call_at(self._clock(), lambda now: self._redial(tunnel.address, why))
            return
        cause = f"Cause: {why.rstrip('.')}."
        if self._clock() - destination.logged_at >= _LOG_EVERY:
            destination.logged_at = self._clock()
            text = "The WebSocket could not be opened."
            self._endpoint.journal.note(CONNECTIONS, self._clock(), text, cause)
        self._on_failure(_failure_of(websocket.status, tunnel.stream.dial_error, cause))

    def _redial(self, address: TunnelAddress, why: str) -> None:
        if self._ping_through(address):
            text = "The WebSocket broke, and is being dialled again."
            self._endpoint.journal.note(CONNECTIONS, self._clock(), text, f"Cause: {why}")

    def _ping_through(self, address: TunnelAddress) -> bool:
        """Have the connections that use a tunnel speak at once. Returns whether there are any."""
        connections = self._endpoint.connections()
        users = [each for each in connections if each.address == address and not each.close_reason]
        for connection in users:
            connection.migrate(address, self._clock())
        return bool(users)


def _failure_of(status: int, dial_error: DialError | None, cause: str) -> TunnelFailure:
    """`status` is that of the HTTP answer, or 0 if there was none."""
    if dial_error is not None:
        return TunnelFailure(dial_error.advice, dial_error.is_final, False, cause)
    is_final = status // 100 in (2, 3, 4) and status != HTTPStatus.TOO_MANY_REQUESTS
    return TunnelFailure(_OTHER_ANSWER if is_final else "", is_final, status > 0, cause)
