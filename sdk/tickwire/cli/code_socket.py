"""How `tickwire lag` reaches a server by its code, for one of its clients.

The client takes the link for the server, and dials it by an invite. So it never asks for the
server's real address, and has no way round the link. Its login makes the guest a player.
"""

from collections import deque
from collections.abc import Callable

from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.cli import guest
from tickwire.p2p.rendezvous._arguments import bind_to_reach
from tickwire_transports import Address, CloseReason, RelayAddress
from tickwire_transports.net import Arrival, DatagramSocket, SocketWrapper

_MAX_WAITING = 8  # datagrams, until the rendezvous has answered


class _Tap(SocketWrapper):
    """Takes relayed datagrams out, before the guest's own endpoint can see them."""

    def __init__(self, inner: DatagramSocket) -> None:
        super().__init__(inner)
        self.taken: list[Arrival] = []

    def receive(self, limit: int) -> list[Arrival]:
        arrivals = self.inner.receive(limit)
        self.taken += [each for each in arrivals if isinstance(each[1], RelayAddress)]
        return [each for each in arrivals if not isinstance(each[1], RelayAddress)]


class CodeSocket:
    """A relay's `Upstream`, through the rendezvous. `on_refused` is called once at most."""

    def __init__(self, game: guest.Game, on_refused: Callable[[CloseReason], None]) -> None:
        rendezvous = game.code.rendezvous
        self._core = core = guest.new_core(bind_to_reach(BLOCKING_RUNTIME, rendezvous))
        self._guest = guest.Guest(core, rendezvous, guest.request_for(game.code, game.kind))
        self._tap = core.wrap_socket(_Tap)
        self._key = game.record.host_key
        self._waiting: deque[bytes] = deque(maxlen=_MAX_WAITING)
        self._on_refused: Callable[[CloseReason], None] | None = on_refused
        with core.lock:
            core.start(self._guest)
            core.step()

    def descriptors(self) -> list[int]:
        return self._core.descriptors()

    def receive(self) -> list[bytes]:
        with self._core.lock:
            self._core.step()
            self._send_waiting()
        if self._guest.failure is not None and self._on_refused is not None:
            self._on_refused(self._guest.failure)
            self._on_refused = None
        arrivals, self._tap.taken = self._tap.taken, []
        return [data for data, _, _ in arrivals]

    def send(self, data: bytes) -> None:
        with self._core.lock:
            self._waiting.append(data)
            self._send_waiting()

    def _send_waiting(self) -> None:
        relay = self._guest.client.relay
        if relay.token and self._waiting and not self._core.closing:
            server: Address = relay.address_of(self._key)
            relay.send(list(self._waiting), [server] * len(self._waiting))
            self._waiting.clear()

    def close(self) -> None:
        guest.close(self._core)
