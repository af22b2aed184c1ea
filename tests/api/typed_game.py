"""A game for the type checkers, never run. Each ignored line is an error that they must find."""

from dataclasses import dataclass
from pathlib import Path
from typing import assert_never, assert_type

import msgspec

import tickwire as tw
from tickwire import aio, sync
from tickwire.testing import Host, Network


class Position(msgspec.Struct):
    id: int
    x: float


@dataclass
class Chat:
    text: str


class Censor(tw.Stage):
    changes_wire = False

    def incoming(self, data: bytes) -> bytes | None:
        return None if b"spoiler" in data else data


GAME = tw.Schema(
    "caves",
    channels=[
        tw.Channel("chat", tw.Delivery.RELIABLE, pipeline=[Censor(), tw.Compress()]),
        tw.Channel("state", tw.Delivery.UNRELIABLE_SEQUENCED, overflow=tw.Overflow.DROP_OLDEST),
    ],
    messages=[Chat, tw.MessageType(Position, channel="state", sender="server", key="id")],
)


def narrow_messages(event: tw.Event) -> None:
    match event:
        case tw.Received(peer, Chat(text), channel):
            assert_type(peer, tw.Peer)
            assert_type(text, str)
            assert_type(channel, str)
        case tw.Received(message=Position() as position):
            assert_type(position.x, float)
        case tw.Requested(_, Chat(question), call):
            assert_type(call, tw.Call)
            call.reply(Chat(question.upper()))
        case _:
            pass


def narrow_events(event: tw.Event) -> None:
    match event:
        case tw.Connected(peer):
            assert_type(event, tw.Connected)
            assert_type(peer.id, int)
            print(event.message)  # type: ignore
        case tw.Received():
            assert_type(event, tw.Received)
            event.channel = "events are immutable"  # type: ignore
        case tw.Disconnected(peer, reason, detail):
            assert_type(peer, tw.Peer)
            assert_type(reason, tw.Reason)
            assert_type(detail, str)
        case tw.ConnectFailed(reason, detail, code):
            assert_type(reason, tw.Reason)
            assert_type(code, int)
        case tw.Interrupted(peer) | tw.Resumed(peer):
            assert_type(peer, tw.Peer)
        case tw.Delivered(peer, receipt) | tw.Unconfirmed(peer, receipt):
            print(peer.id, receipt)
        case tw.Requested(peer, _, call) | tw.RequestFinished(peer, call):
            assert_type(call, tw.Call)
        case tw.SessionStarted(room):
            assert_type(room, str)
        case tw.SessionEnded(reason, detail):
            assert_type(reason, tw.Reason)
        case tw.HostChanged(host_id):
            assert_type(host_id, int)
        case tw.RouteChanged(peer, route):
            print(peer.id, route.upper())
        case tw.SeatFreed(peer):
            assert_type(peer, tw.Peer)
        case sync.Spawned(number) | sync.Despawned(number) | sync.Synced(number):
            assert_type(number, int)
        case _:
            assert_never(event)


def authenticate(attempt: tw.Attempt) -> str:
    if attempt.login != "ticket":
        raise tw.Reject("Not on the list.", code=7)
    return attempt.address[0]


def blocking_game() -> None:
    network = Network(link=tw.Link(latency=0.02))
    assert_type(network.host(), Host)
    with (
        tw.listen(
            ":0", GAME, identity=Path("key"), authenticate=authenticate, network=network
        ) as server,
        tw.connect(server.invite(), GAME, transport="quic", network=network.host()) as client,
    ):
        assert_type(server, tw.Server)
        assert_type(client, tw.Client)
        assert_type(server.connect_local(), tw.Client)
        assert_type(server.poll(), list[tw.Event])
        assert_type(server.peers, list[tw.Peer])
        assert_type(server.stats, tw.EndpointStats)
        assert_type(server.simulator, tw.Simulator | None)
        assert_type(client.request(Chat("hello")), tw.Call)
        group = server.group()
        for peer in group:
            assert_type(peer, tw.Peer)
            assert_type(peer.stats, tw.PeerStats)
            assert_type(peer.stats.rtt, float)
            assert_type(peer.remote_time(), float)
            assert_type(peer.progress("chat"), tuple[int, int] | None)
            assert_type(group.send(Position(1, 0.5), exclude=peer, receipt=1), int)
            peer.user = Chat("anything")
            peer.nickname = "peers take no new attributes"  # type: ignore
        client.send_reliable(Chat("hello"), chanel="chat")  # type: ignore
        assert_type(client.close(), bool)


async def asyncio_game() -> None:
    async def look_up(attempt: tw.Attempt) -> str:
        return authenticate(attempt)

    async with aio.listen(":0", GAME, authenticate=look_up) as server:
        assert_type(server, aio.Server)
        assert_type(server.connect_local(), aio.Client)
        client = await aio.connect(server.invite(), GAME)
        assert_type(client, aio.Client)
        print(await client.request(Chat("hello")))
        await client.server.drain("chat")
        async for event in client:
            assert_type(event, tw.Event)
        async for tick in server.ticks(60):
            assert_type(tick, aio.Tick)
            assert_type(tick.dt, float)
            for happening in tick.events:
                narrow_events(happening)
        assert_type(await client.close(), bool)
