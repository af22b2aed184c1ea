"""An endpoint's connections that began on the relay, and the rendezvous that keeps them open.

Once a client has been admitted it sends its `RouteInfo`, and the server answers with its own. Only
then does either show an address. A `RouteSelector` at each end takes it from there.
"""

import os
from collections.abc import Callable
from functools import partial

from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.remote import Remote
from tickwire._engine.wiring import settings_for
from tickwire.p2p.lan._local_network import LocalNetwork
from tickwire.p2p.rendezvous._client import RendezvousClient
from tickwire.p2p.rendezvous._punching import (
    HolePuncher,
    RouteSelector,
    authenticate_probe,
    has_moved,
    report_move,
)
from tickwire.p2p.rendezvous._ticks import TICK
from tickwire.p2p.wire import _datagrams as datagrams
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import RouteInfo
from tickwire_transports import Address, Connection, Malformed, RelayAddress, Settings

_CONTROL_IN_FLIGHT = 16 << 10


def relayed_settings(core: Core, max_peers: int) -> Settings:
    """For a connection that is on the relay, or may go back to it."""
    settings = settings_for(core.config, core.codec.layout, max_peers, core.config.retry)
    settings.packet_budget -= datagrams.RELAY_HEADER
    return settings


class _Route:
    def __init__(self, connection: Connection, relay_id: bytes) -> None:
        self.connection = connection
        self.relay_id = relay_id
        self.secret = os.urandom(messages.SECRET_SIZE)
        self.selector: RouteSelector | None = None  # from when the other end's `RouteInfo` comes

    @property
    def remote(self) -> Remote | None:
        """None until it has been admitted, and any earlier peer of its seat is out."""
        owner = self.connection.owner
        return owner if isinstance(owner, Remote) else None

    @property
    def is_admitted(self) -> bool:
        return self.connection.owner is not None and self.connection.close_reason is None


class Routes:
    """It ticks `rendezvous` until the core closes, and then closes it. `on_tick` follows each."""

    def __init__(
        self,
        core: Core,
        rendezvous: RendezvousClient,
        relay_only: bool,
        on_tick: Callable[[float], None] = lambda now: None,
    ) -> None:
        self._core = core
        self._rendezvous = rendezvous
        self._relay_only = relay_only
        self._on_tick = on_tick
        self._puncher = HolePuncher(core, rendezvous, LocalNetwork(core))
        self._routes: dict[Connection, _Route] = {}
        self._by_probe_tag: dict[bytes, RouteSelector] = {}
        self._timer = core.endpoint.call_at(core.time(), self._tick)
        core.endpoint.set_handler(datagrams.KIND, self._handle_datagram)

    def __contains__(self, connection: Connection) -> bool:
        return connection in self._routes

    def add(self, connection: Connection, address: RelayAddress) -> None:
        route = self._routes[connection] = _Route(connection, address.peer_id)
        connection.pin_address()
        connection.accept_control(partial(self._handle_control, route), _CONTROL_IN_FLIGHT)

    def admitted(self) -> list[bytes]:
        """The relay id of each connection that has been admitted, and has not ended."""
        return [route.relay_id for route in self._routes.values() if route.is_admitted]

    def send_info(self, connection: Connection, now: float) -> None:
        messages.send(connection, RouteInfo(self._routes[connection].secret, self._relay_only), now)

    def restart_punching(self, now: float) -> None:
        """This end's public address has changed."""
        for selector in self._by_probe_tag.values():
            selector.restart(now)

    def report(self, events: list[Handle]) -> None:
        for route in self._routes.values():
            if route.remote is not None:
                report_move(self._core, route.remote, events)

    def close(self, now: float) -> None:
        """Stay registered until the last of these connections has gone: it may need the relay."""
        self._timer.cancel()
        endpoint = self._core.endpoint
        if self._rendezvous.registered and any(each in self for each in endpoint.connections()):
            self._timer = endpoint.call_at(now + TICK / 10, self.close)
        else:
            self._rendezvous.close(now)

    def _tick(self, now: float) -> None:
        self._timer = self._core.endpoint.call_at(now + TICK, self._tick)
        self._rendezvous.tick(now)
        for connection, route in list(self._routes.items()):
            if connection.close_reason is not None:
                self._forget(route)
            elif route.selector is not None:
                route.selector.tick(now)
                if route.remote is not None and has_moved(route.remote):
                    self._core.request_report()
        self._on_tick(now)

    def _forget(self, route: _Route) -> None:
        del self._routes[route.connection]
        if route.selector is not None:
            self._by_probe_tag.pop(route.selector.receive_key.tag, None)

    def _handle_control(self, route: _Route, data: bytes, now: float) -> None:
        message, connection = messages.read_about_route(data), route.connection
        if isinstance(message, messages.Punch) and route.selector is not None:
            route.selector.handle_punch(message, now)
        elif isinstance(message, RouteInfo) and route.selector is None and route.is_admitted:
            relay_only = message.relay_only or self._relay_only
            selector = route.selector = RouteSelector(
                self._puncher, connection, route.secret, message.secret, relay_only, now
            )
            self._by_probe_tag[selector.receive_key.tag] = selector
            if not connection.is_initiator:
                self.send_info(connection, now)
        else:
            raise Malformed("a control message came out of turn")

    def _handle_datagram(self, data: bytes, source: Address, now: float) -> None:
        kind = data[1]
        if kind == datagrams.RELAYED:
            self._rendezvous.relay.count_refused(data, source)
        elif kind != datagrams.OPENER:
            authentic = authenticate_probe(self._core.endpoint, data, self._by_probe_tag.get)
            if authentic is not None:
                selector, probe = authentic
                selector.handle_probe(probe, source, now)
