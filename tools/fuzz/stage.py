"""A fresh simulated network for one input, and what must hold when the input is over."""

import dataclasses
from typing import Annotated, Self

import msgspec
from tools.fuzz.rogue import Rogue, greeting, hello
from tools.fuzz.target import check_text

import tickwire as tw
from tickwire.testing import Network


class Move(msgspec.Struct, array_like=True):
    id: int
    x: float


class Chat(msgspec.Struct):
    text: Annotated[str, msgspec.Meta(max_length=40)]
    about: "Chat | None" = None


@dataclasses.dataclass
class Stock:
    items: dict[int, list[tuple[str, bytes]]]
    kinds: frozenset[int]


SCHEMA = tw.Schema(
    "fuzz",
    channels=[tw.Channel("packed", tw.Delivery.RELIABLE, pipeline=[tw.Compress()])],
    messages=[tw.MessageType(Chat, max_rate=2), tw.MessageType(Move, key="id"), Stock],
)
CONFIG = tw.Config(
    background=False, max_message_size=1 << 16, send_buffer=1 << 18, receive_buffer=1 << 18
)
IDENTITY = tw.Identity.generate()

_LAST_TURNS = (0.05, 1.0, 30.0)


class Stage:
    def __init__(self) -> None:
        self.network = Network()
        self.endpoints: list[tw.Server | tw.Client] = []
        self.events: list[tw.Event] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is not None:
            return
        for seconds in _LAST_TURNS:
            self.turn(seconds)
        for endpoint in self.endpoints:
            endpoint.close(linger=0)
            while self._poll(endpoint):
                pass
            transport = endpoint._core.endpoint
            assert not transport.connections(), "a connection outlived its endpoint"
            assert transport.send_buffer_used() == transport.receive_buffer_used() == 0, (
                "buffers were not returned"
            )
        kinds = [type(event) for event in self.events]
        assert kinds.count(tw.Connected) == kinds.count(tw.Disconnected)

    def listen(self, transport: str) -> tw.Server:
        server = tw.listen(
            ":7777",
            SCHEMA,
            transports=[transport],
            identity=IDENTITY,
            authenticate=lambda attempt: attempt.login,
            config=CONFIG,
            network=self.network,
        )
        self.endpoints.append(server)
        return server

    def connect(self, ip: str, transport: str) -> tw.Client:
        client = tw.connect(
            (ip, 7777),
            SCHEMA,
            transport=transport,
            trust=tw.Trust.ANY,
            wait=False,
            config=CONFIG,
            network=self.network.host(),
        )
        self.endpoints.append(client)
        return client

    def secured(self, transport: str, kind: type[Rogue] = Rogue) -> Rogue:
        rogue = kind(self.network.host(), SERVER, transport)
        for _ in range(2):
            self.turn()
            rogue.pump()
        assert rogue.secured
        return rogue

    def log_in(self, rogue: Rogue) -> None:
        rogue.greet(greeting(hello(SCHEMA), window=8 << 10))
        self.turn()
        rogue.pump()
        rogue.confirm_welcome()
        assert self.events, "the login did not pass"

    def turn(self, seconds: float = 0.005) -> None:
        self.network.advance(seconds)
        for endpoint in self.endpoints:
            self._poll(endpoint)

    def _poll(self, endpoint: tw.Server | tw.Client) -> bool:
        events = endpoint.poll()
        self.events += events
        for event in events:
            if isinstance(event, tw.Disconnected | tw.ConnectFailed):
                check_text(event.detail)
            elif isinstance(event, tw.Received):
                assert isinstance(event.message, bytes | Chat | Move | Stock)
        return bool(events)


SERVER = ("10.0.0.1", 7777)
