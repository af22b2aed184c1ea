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
    """A game server on one UDP port, made by `listen`. Use it in a `with`, or `close` it.

    Its send methods broadcast to all of its peers. To send to one, use that `Peer`.
    """

    __slots__ = ()

    def connect_local(self, login: object = None) -> Client:
        """Return a client for a host who also plays. Never blocks.

        It has the usual events and limits, but its messages go through memory. If the server has
        `authenticate`, that gets `login` in the server's next `poll`, and the client connects then.

        Raises:
            ConfigError: `login` is not bytes or a plain value, or takes over 4,096 bytes.
            NotConnected: The server has closed.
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
    """Start a server.

    It returns at once, unless it has a `rendezvous`. It then blocks until it has a join code, for
    up to `Config.connect_timeout`.

    Args:
        address: `"host:port"` or `(host, port)`. With no host, as in `":7777"`, it listens on every
            IPv4 and IPv6 address. Port 0 takes any free port.
        schema: The game's channels and message types. Clients need the same schema, or a version
            that `Schema.oldest` allows.
        transports: Which of `"rudp"` and `"quic"` to answer. A `packet_budget` under 1,200
            leaves only RUDP.
        identity: The path of a key file, which is made on first use, or an `Identity`. With None
            the server makes a new key on each run, so its invite changes too.
        authenticate: Decides who may join. `poll` calls it with an `Attempt` for each login. What
            it returns becomes `Peer.user`; to refuse, it raises `Reject`. Any other exception is
            logged and also refuses, without showing its text to the client.
        max_peers: The most clients at once. Further ones are refused with `Reason.FULL`.
        hold_seats: For how many seconds a client that lost its connection may come back as the same
            player, with its `ticket`. Its seat counts against `max_peers` meanwhile.
        web: True, or a `Web`, also admits browsers and players whose network blocks UDP. The server
            then listens on the same port number over TCP too.
        rendezvous: The invite that `tickwire rendezvous` printed. The server then gets a `code`, by
            which players can join even though it is behind a NAT.
        relay_only: Hide the server's address from players who join by its code. Their traffic then
            always goes through the relay.
        wait: If False, do not wait for the code. A later `poll` yields `SessionStarted`, with the
            code, or `ConnectFailed`, after which the server goes on without one.
        config: Timeouts, limits and other settings. None means `Config()`.
        network: For tests: a `tickwire.testing.Network`, or one of its hosts, to use in place of a
            real socket.

    Raises:
        ConfigError: An argument or the key file is invalid.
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
        target: An invite, `"host:port"` or `(host, port)`; or, with `rendezvous`, a server's code.
            Pass it as the player typed or pasted it: quotes, chat markup and punctuation around it
            are ignored, and full-width characters are understood. If a name has several addresses,
            all are tried.
        schema: The same as the server's, or a version that `Schema.oldest` allows.
        transport: `"rudp"` or `"quic"`. A join by code always uses RUDP.
        via: What carries RUDP's packets. `"auto"` uses UDP, and falls back to WebSocket if the
            invite has `?web`. `"udp"` and `"websocket"` use only that. With a code, it is the way
            to the rendezvous.
        login: Bytes or a plain value, of at most 4,096 bytes, for the server's `authenticate`. It
            is sent only after the server has proved its identity.
        ticket: A `Client.ticket` saved from an earlier connection, to come back as the same player.
            If the server no longer holds that seat, this is an ordinary join with `login`.
        trust: Which server to accept when `target` is not an invite: a fingerprint, several, or
            `Trust.ANY`. A loopback address needs none. Nor does a code, but without one the
            rendezvous is trusted to say who the server is.
        rendezvous: To join by a code: the invite of the rendezvous that the server uses.
        relay_only: Hide this client's address from the server. Its traffic then always goes through
            the relay. It needs a code.
        wait: If False, return at once. A later `poll` yields `Connected` or `ConnectFailed`.
        config: Timeouts, limits and other settings. None means `Config()`.
        network: For tests: a `tickwire.testing.Network`, or one of its hosts, to use in place of a
            real socket.

    Raises:
        ConfigError: An argument is invalid, as when `target` is not an invite, address or code.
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
