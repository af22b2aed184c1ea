"""Servers and clients for a game that has its own loop."""

from collections.abc import Iterable
from typing import final

from tickwire._api import setup
from tickwire._api.endpoint import Blocking, ClientBase, ServerBase
from tickwire._config import Config
from tickwire._engine import wiring
from tickwire._engine.logins import Authenticate
from tickwire._engine.web import Web
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire._schema.schema import Schema


@final
class Client(ClientBase, Blocking):
    """One connection to a server, made by `connect`. Use it in a `with`, or `close` it."""

    __slots__ = ()


@final
class Server(ServerBase, Blocking):
    """Many peers on one UDP port, made by `listen`. Its send methods broadcast to all of them."""

    __slots__ = ()

    def connect_local(self, login: object = None) -> Client:
        """A client for a host who also plays: the usual events and limits, through memory.

        It never blocks. With `authenticate`, it is connected once the server has been polled.
        """
        return Client(*self._connect_local(login))


def listen(
    address: wiring.HostPort,
    schema: Schema | None = None,
    *,
    transports: Iterable[str] = ("rudp", "quic"),
    identity: wiring.IdentitySource = None,
    authenticate: Authenticate | None = None,
    max_peers: int = 1024,
    hold_seats: float = 0.0,
    web: bool | Web | None = False,
    rendezvous: str | None = None,
    relay_only: bool = False,
    wait: bool = True,
    config: Config | None = None,
    network: setup.Simulated = None,
) -> Server:
    """Start a server. With a `rendezvous`, it blocks for up to `Config.connect_timeout`.

    Args:
        address: `"host:port"` or `(host, port)`. `":7777"` takes every IPv4 and IPv6 address, and
            port 0 any free port.
        schema: The game's channels and message types. Clients must have the same.
        transports: Which of `"rudp"` and `"quic"` to answer. A `packet_budget` under 1,200
            leaves only RUDP.
        identity: A key file, which is made on first use, or an `Identity`. With None the server
            has a new one, and so a new invite, on each run.
        authenticate: Takes an `Attempt`, inside `poll`. It returns the `Peer.user`, or raises
            `Reject`. Any other exception is logged, and rejects without showing its text.
        max_peers: Further clients are refused with `Reason.FULL`.
        hold_seats: For how many seconds a lost client's seat is kept for its `ticket`. A held seat
            counts against `max_peers`.
        web: True, or a `Web`, also admits browsers and players whose network blocks UDP. It opens
            the same port number over TCP.
        rendezvous: The invite that `tickwire rendezvous` printed. The server then has a `code`, by
            which players join it although it is behind a NAT.
        relay_only: Never show the server's address to those who come by its code, and so never
            connect to them directly.
        wait: If False, return at once. A later `poll` yields `SessionStarted`, with the code, or
            `ConnectFailed`, after which the server goes on without one.
        config: Timeouts, limits and the like.
        network: A `tickwire.testing.Network`, or one of its hosts, in place of a real socket.

    Raises:
        ConfigError: An argument, or the key file, cannot work.
        ConnectError: The rendezvous refused or did not answer; `reason` and `detail` say why.
        ListenError: The address cannot be bound.
    """
    runtime = setup.runtime_of(network, BLOCKING_RUNTIME)
    arguments = (address, schema, transports, identity, authenticate, max_peers, config)
    parts = setup.Listening(
        runtime,
        *arguments,
        rendezvous=rendezvous,
        relay_only=relay_only,
        hold_seats=hold_seats,
        web=web,
    )
    server = Server(parts)
    if wait and parts.code_role is not None:
        server._block_until(parts.code_role.settled)
        server._conclude_listen()
    return server


def connect(
    target: wiring.HostPort,
    schema: Schema | None = None,
    *,
    transport: str = "rudp",
    via: str = "auto",
    login: object = None,
    ticket: str | None = None,
    trust: setup.Trusted = None,
    rendezvous: str | None = None,
    relay_only: bool = False,
    wait: bool = True,
    config: Config | None = None,
    network: setup.Simulated = None,
) -> Client:
    """Connect to a server. It blocks for up to `Config.connect_timeout`, unless `wait` is False.

    Args:
        target: An invite, `"host:port"` or `(host, port)`. Every address of a name is tried.
            Full-width characters are read, and quotes, markup and punctuation around it ignored.
            With `rendezvous`, it may also be a server's code, as the player typed it.
        schema: The same as the server's.
        transport: `"rudp"` or `"quic"`. A join by code always uses RUDP.
        via: `"auto"` uses UDP, and WebSocket while UDP fails if the invite has `?web`. `"udp"` and
            `"websocket"` use only that. It applies to RUDP, and with a code to the rendezvous.
        login: Bytes or a plain value, of at most 4,096 bytes, for the server's `authenticate`. It
            is sent only after the server has proved its identity.
        ticket: An earlier `Client.ticket`, to take that seat back. If it is no longer good, this is
            an ordinary join with `login`.
        trust: Where `target` is no invite: a fingerprint, several, or `Trust.ANY`. Only a loopback
            target, or a code, may go without: the rendezvous is then trusted to name the server.
        rendezvous: The same as the server's.
        relay_only: Never show this client's address to the server, and so never connect directly.
        wait: If False, return at once. A later `poll` yields `Connected` or `ConnectFailed`.
        config: Timeouts, limits and the like.
        network: A `tickwire.testing.Network`, or one of its hosts, in place of a real socket.

    Raises:
        ConfigError: An argument cannot work.
        ConnectError: The attempt failed; its `reason` and `detail` say why.
        ListenError: No socket can be opened.
    """
    runtime = setup.runtime_of(network, BLOCKING_RUNTIME)
    arguments = (target, schema, transport, login, trust, config)
    core, role = setup.dial(
        runtime, *arguments, rendezvous=rendezvous, relay_only=relay_only, ticket=ticket, via=via
    )
    client = Client(core, role)
    if wait:
        client._block_until(role.settled)
        client._conclude_connect()
    return client
