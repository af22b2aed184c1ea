"""Talking to a rendezvous without joining a game.

A *guest* has a game's code and has not been admitted. The rendezvous relays a little between it
and the host, and the game sees nothing. Only an admitted player is told the host's address, so a
guest never has a direct path.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import tickwire as tw
from tickwire._api.event_factory import PUBLIC_EVENTS
from tickwire._engine.core import Core
from tickwire._engine.role import Role
from tickwire._identity.invites import Target
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire._schema.codec import Codec
from tickwire._schema.schema import layout
from tickwire.p2p.rendezvous._arguments import bind_to_reach
from tickwire.p2p.rendezvous._client import RendezvousClient, new_credentials
from tickwire.p2p.rendezvous._ticks import TICK
from tickwire.p2p.wire import _messages as messages
from tickwire.p2p.wire._messages import SessionRecord
from tickwire_transports import CloseReason, Connection
from tickwire_transports.net import DatagramSocket

LOOK_UP_TIMEOUT = 5.0
_OLD_RENDEZVOUS_SAYS = "The protocol was broken"

# For the user of a command, after the sentence that a player would get.
ADVICE = {
    tw.Reason.UNREACHABLE: "Check --rendezvous, that the rendezvous is running, and that any "
    "firewall lets UDP through to its port.",
    tw.Reason.UNTRUSTED: "The rendezvous's key does not match the fingerprint in --rendezvous. It "
    "has a new key on each run, unless it has --identity.",
    tw.Reason.NOT_FOUND: "A code works only at the rendezvous that gave it, while its game is on.",
    tw.Reason.REJECTED: "A rendezvous refuses every code from an address that has tried too many "
    "wrong ones in the last minute. Its --guesses sets how many.",
    tw.Reason.PROTOCOL_ERROR: "--rendezvous may have been given a game server's invite.",
    tw.Reason.FULL: "The rendezvous's --max-per-address limits the players from one address, and "
    "its --max-connections limits all players.",
}


class Code(NamedTuple):
    text: str
    rendezvous: Target


class Game(NamedTuple):
    """What a rendezvous says of a code."""

    code: Code
    kind: messages.Kind
    record: SessionRecord


class Guest(Role):
    """A connection to a rendezvous that asks for `request`. The core must not have started."""

    def __init__(
        self, core: Core, rendezvous: Target, request: messages.Request, via: str = "auto"
    ) -> None:
        self.core = core
        self.failure: CloseReason | None = None
        self.last_words = ""  # of the other end, before `RendezvousClient` rewords them for players
        self.client = RendezvousClient(
            core, rendezvous, new_credentials(), request, self.handle_record, self._refused, via
        )
        core.endpoint.call_at(core.time(), self._tick)

    def handle_record(self, record: SessionRecord, moved: bool, now: float) -> None:
        """The rendezvous has named the host."""

    def handle_opening(self, connection: Connection, now: float) -> None:
        if connection.close_reason is not None:
            self.last_words = connection.close_reason.text or self.last_words
        self.client.handle_readable(connection, now)

    def handle_close(self, detail: str, now: float) -> None:
        self.client.close(now)

    def _refused(self, why: CloseReason, now: float) -> None:
        if self.client.record is None:  # each further try would count as another wrong code
            self.failure = why

    def _tick(self, now: float) -> None:
        if self.failure is None and not self.core.closing:
            self.core.endpoint.call_at(now + TICK, self._tick)
            self.client.tick(now)


def request_for(code: Code, kind: messages.Kind) -> messages.Request:
    return (messages.EnterServer if kind == "server" else messages.EnterSession)(code.text, None)


def new_core(socket: DatagramSocket, timeout: float = LOOK_UP_TIMEOUT) -> Core:
    """An endpoint with no schema and no thread. Start it with a role."""
    config = tw.Config(connect_timeout=timeout, background=False)
    codec = Codec(layout(None), "client", config.max_message_size)
    return Core(BLOCKING_RUNTIME, socket, codec, config, PUBLIC_EVENTS)


@contextlib.contextmanager
def running(core: Core, role: Role) -> Iterator[None]:
    """Starts the core, holds its lock, and closes it afterwards."""
    with core.lock:
        core.start(role)
        try:
            yield
        finally:
            close(core)


def close(core: Core) -> None:
    with core.lock:
        core.begin_close("", 0.0)
        core.finish_close()


def _ask(rendezvous: Target, request: messages.Request, timeout: float) -> Guest:
    """The guest has closed. It has a `failure`, unless the rendezvous answered."""
    core = new_core(bind_to_reach(BLOCKING_RUNTIME, rendezvous))
    guest = Guest(core, rendezvous, request)
    with running(core, guest):
        core.block(lambda: guest.client.registered or guest.failure, timeout)
        if not guest.client.registered:
            guest.failure = guest.failure or guest.client.failure
    return guest


def look_up(code: Code, timeout: float = LOOK_UP_TIMEOUT) -> Game:
    """A wrong code uses up only one of this address's guesses. Raises `ConnectError`."""
    kind: messages.Kind
    for kind in ("server", "session"):
        guest = _ask(code.rendezvous, request_for(code, kind), timeout)
        if guest.client.record is not None:
            return Game(code, kind, guest.client.record)
        why = guest.failure or guest.client.failure
        is_other_kind = why.reason is tw.Reason.NOT_FOUND and why.text
        if not is_other_kind and why.reason is not tw.Reason.VERSION_MISMATCH:  # 0.1 has sessions
            break
    raise tw.ConnectError(why.reason, why.detail)


def look_up_server(code: Code, why_not_a_session: str) -> Game:
    """Raises an `Error` whose text has advice for the user of a command."""
    try:
        game = look_up(code)
    except tw.ConnectError as error:
        raise tw.Error(explain(error.reason, error.detail)) from None
    if game.kind == "session":
        raise tw.ConfigError(why_not_a_session)
    return game


def explain(reason: tw.Reason, detail: str) -> str:
    return f"{detail} ({reason.name}) {ADVICE.get(reason, '')}".rstrip()


def identify(target: Target, timeout: float) -> str | None:
    """Whether a "rendezvous" or a "server" is there, or None if neither answers.

    It asks for listings. A server cannot read that as a login, and closes the connection. So does
    a rendezvous of 0.1, but in other words.
    """
    guest = _ask(target, messages.Browse(layout(None).name), timeout)
    why, is_old = guest.failure, guest.last_words.startswith(_OLD_RENDEZVOUS_SAYS)
    if why is None or why.reason is tw.Reason.FULL or is_old:
        return "rendezvous"
    return "server" if why.reason is tw.Reason.VERSION_MISMATCH else None
