"""Getting back in under `tickwire.aio`, on real sockets."""

import asyncio

import tickwire as tw
from tickwire import aio
from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.p2p.rendezvous._node import Rendezvous


async def next_of(events, kind):
    async for event in events:
        if isinstance(event, kind):
            return event
    raise AssertionError(f"the events ended before {kind.__name__}")


async def test_a_ticket_and_an_async_authenticate_each_give_the_seat_back(transport):
    peers = []

    async def authenticate(attempt):
        await asyncio.sleep(0.01)
        if peers:
            attempt.reclaim(peers[-1])
        return "ann"

    options = {"authenticate": authenticate, "max_peers": 1, "hold_seats": 60}
    async with (
        asyncio.timeout(20),
        aio.listen("127.0.0.1:0", **options) as server,
        aio.connect(server.invite(), transport=transport) as first,
    ):
        events = aiter(server)
        peers.append((await next_of(events, tw.Connected)).peer)
        async with (
            aio.connect(server.invite(), transport=transport, ticket=first.ticket) as second,
            aio.connect(server.invite(), transport=transport) as third,
        ):
            assert [(each.id, each.rejoined) for each in (second, third)] == [(1, True)] * 2
            assert first.ticket == second.ticket != third.ticket
            gone = await next_of(events, tw.Disconnected)
            assert (gone.reason, gone.seat_held) == (tw.Reason.REPLACED, True)
            third.send("back")
            peer = (await next_of(events, tw.Received)).peer
            assert (peer.id, peer.user, peer.rejoined) == (1, "ann", True)


async def test_a_member_takes_its_seat_back_and_the_host_hears_itself():

    node = Rendezvous(BLOCKING_RUNTIME, "127.0.0.1:0")
    try:
        async with (
            asyncio.timeout(20),
            aio.host_session(rendezvous=node.invite, hold_seats=60, user="ann") as host,
            aio.join_session(host.code, rendezvous=node.invite) as first,
            aio.join_session(host.code, rendezvous=node.invite, ticket=first.ticket) as second,
        ):
            assert (second.id, second.rejoined, second.host.user) == (1, True, "ann")
            assert (await next_of(aiter(first), tw.SessionEnded)).reason is tw.Reason.REPLACED
            host.host.send("note to self")
            heard = await next_of(aiter(host), tw.Received)
            assert (heard.peer, heard.message) == (host.me, "note to self")
    finally:
        node.close(linger=0)
