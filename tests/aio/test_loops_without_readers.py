"""An event loop that cannot watch a socket, such as the default one on Windows."""

import asyncio

import tickwire as tw
from support import noise
from tickwire import aio


class LoopWithoutReaders(asyncio.SelectorEventLoop):
    """Like Windows' default loop, it reads a datagram on request but watches no socket."""

    errors = 3

    def add_reader(self, *_):
        raise NotImplementedError

    remove_reader = add_reader

    async def sock_recvfrom(self, sock, size):
        if self.errors:
            self.errors -= 1
            if not self.errors:
                return b"", None  # what that loop makes of a BrokenPipeError
            raise ConnectionResetError(10054, "an earlier send found no listener")
        while True:
            try:
                return sock.recvfrom(size)
            except BlockingIOError:
                await asyncio.sleep(0.001)


def test_asyncio_works_on_a_loop_that_cannot_watch_sockets(transport, monkeypatch):
    monkeypatch.setenv("TICKWIRE_PORTABLE_IO", "1")
    large = noise(100_000)

    async def play():
        async with asyncio.timeout(10), aio.listen("127.0.0.1:0") as server:
            async with aio.connect(server.invite(), transport=transport) as client:
                await asyncio.sleep(0.01)
                assert len(asyncio.all_tasks()) == 3, "each endpoint's reader must still run"
                client.send_reliable(large)
                client.send_reliable(b"small")
            arrived = []
            async for event in server:
                if isinstance(event, tw.Disconnected):
                    break
                if isinstance(event, tw.Received):
                    arrived.append(event.message)
        await asyncio.sleep(0.01)
        return arrived, len(asyncio.all_tasks())

    with asyncio.Runner(loop_factory=LoopWithoutReaders) as runner:
        assert runner.run(play()) == ([large, b"small"], 1)
