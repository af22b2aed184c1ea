import asyncio
from contextlib import asynccontextmanager

import pytest

import tickwire as tw
from support import Pair
from tickwire import aio


@pytest.fixture
def aio_pair(transport):
    """`async with aio_pair() as (server, client, peer)`, on loopback. A hang in the body fails.

    The server's `Connected` has been taken. Nothing has iterated the client.
    """

    @asynccontextmanager
    async def connected(schema=None, *, server_config=None):
        async with (
            asyncio.timeout(20),
            aio.listen("127.0.0.1:0", schema, config=server_config) as server,
            aio.connect(server.invite(), schema, transport=transport) as client,
        ):
            event = await anext(aiter(server))
            assert isinstance(event, tw.Connected)
            try:
                yield Pair(server, client, event.peer)
            finally:
                await client.close(linger=0)
                await server.close(linger=0)

    return connected
