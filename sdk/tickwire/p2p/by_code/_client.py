"""A client's role when it is given a code: the rendezvous names the server, and relays to it.

It stays registered for as long as it is connected, so that it can fall back to the relay.
"""

from tickwire._engine import greetings
from tickwire._engine.client import NOT_LET_IN, ClientRole
from tickwire._engine.core import Core
from tickwire._engine.event_factory import Handle
from tickwire._engine.ticket_holder import TicketHolder
from tickwire._identity.invites import Target
from tickwire.p2p.by_code._routes import Routes, relayed_settings
from tickwire.p2p.rendezvous._client import RendezvousClient, new_credentials
from tickwire.p2p.wire._messages import EnterServer, SessionRecord
from tickwire_transports import Address, CloseReason, Connection


class CodeClientRole(ClientRole):
    """With `pins` None, it accepts the server that the rendezvous names."""

    def __init__(
        self,
        core: Core,
        hello: greetings.Hello,
        holder: TicketHolder,
        code: str,
        pins: frozenset[str] | None,
        target: Target,
        relay_only: bool,
        via: str,
    ) -> None:
        super().__init__(core, hello, holder)
        self._pins = pins
        self._dialled = False
        request = EnterServer(code, None)
        self._rendezvous = RendezvousClient(
            core, target, new_credentials(), request, self._handle_record, self._handle_refusal, via
        )
        self._routes = Routes(core, self._rendezvous, relay_only or via == "websocket")

    def relay_address(self) -> Address:
        return self._rendezvous.relay.node

    def _handle_record(self, record: SessionRecord, moved: bool, now: float) -> None:
        if not self._dialled and not self.settled():
            self._dialled = True
            core, address = self._core, self._rendezvous.relay.address_of(record.host_key)
            pins = self._pins or frozenset([record.host_key])
            connection = core.endpoint.dial("rudp", relayed_settings(core, 1), address, pins, now)
            self._routes.add(connection, address)
            self.use(connection)
        elif moved:
            self._routes.restart_punching(now)

    def _handle_refusal(self, why: CloseReason, now: float) -> None:
        self._fail(why)

    def handle_opening(self, connection: Connection, now: float) -> None:
        if connection.owner is self._rendezvous:
            self._rendezvous.handle_readable(connection, now)
        elif not self.settled():
            super().handle_opening(connection, now)
            if self._core.server is not None:
                self._routes.send_info(connection, now)

    def _expire(self, now: float) -> None:
        self._fail(NOT_LET_IN if self._dialled else self._rendezvous.failure)

    def report(self, events: list[Handle]) -> None:
        super().report(events)
        self._routes.report(events)

    def handle_close(self, detail: str, now: float) -> None:
        super().handle_close(detail, now)
        self._routes.close(now)
