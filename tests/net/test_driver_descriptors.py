"""Every driver watches all of a socket's descriptors.

The server is idle and has no timer due, so only a watched descriptor can make it read.
"""

import asyncio
import threading
import time

import pytest

import tickwire as tw
from tickwire import aio
from tickwire._engine.core import Core
from tickwire_transports.net import SocketWrapper, open_socket

TIMEOUT = 10
PARKED_AFTER = 0.2


class TwoSockets(SocketWrapper):
    """Also receives on a second real socket, and replies from the one that was used last."""

    def __init__(self, inner):
        super().__init__(inner)
        self.sockets = [inner, open_socket("127.0.0.1", 0)]
        self._latest = inner

    def receive(self, limit):
        arrivals = []
        for sock in self.sockets:
            if received := sock.receive(limit):
                self._latest = sock
                arrivals += received
        return arrivals

    def send(self, datagrams, addresses):
        self._latest.send(datagrams, addresses)

    def descriptors(self):
        return [sock.fileno() for sock in self.sockets]

    def close(self):
        for sock in self.sockets:
            sock.close()


@pytest.fixture(params=[0, 1], ids=["first socket", "second socket"])
def connect(request, monkeypatch, path):
    """Gives the next endpoint two sockets. The result connects to one of them."""
    wrappers = []
    start = Core.start

    def start_wrapped(core, role):
        if not wrappers:
            wrappers.append(core.wrap_socket(TwoSockets))
        start(core, role)

    def connect():
        address = wrappers[0].sockets[request.param].address
        tw.connect(address, config=tw.Config(connect_timeout=TIMEOUT)).close(linger=0)

    monkeypatch.setattr(Core, "start", start_wrapped)
    return connect


def test_a_blocking_wait_wakes(connect):
    """It calls the driver, as a poll waits in short slices that would hide a missed wake-up."""
    with tw.listen("127.0.0.1:0", config=tw.Config(background=False)) as server:
        client = threading.Timer(0.05, connect)
        client.start()
        start = time.monotonic()
        server._core.driver.wait(TIMEOUT)
        waited = time.monotonic() - start
        events = server.poll(timeout=TIMEOUT)
        client.join()
    assert waited < TIMEOUT / 2
    assert isinstance(events[0], tw.Connected)


def test_the_service_thread_wakes(connect):
    with tw.listen("127.0.0.1:0") as server:
        time.sleep(PARKED_AFTER)
        connect()
        assert isinstance(server.poll()[0], tw.Connected)


@pytest.mark.parametrize("has_add_reader", [True, False], ids=["selector", "proactor"])
async def test_an_event_loop_wakes(connect, monkeypatch, has_add_reader):
    def add_reader(*_):
        raise NotImplementedError

    if not has_add_reader:
        monkeypatch.setattr(asyncio.get_running_loop(), "add_reader", add_reader)
    async with aio.listen("127.0.0.1:0") as server:
        await asyncio.sleep(0.01)
        await asyncio.to_thread(connect)
        assert isinstance(await anext(server), tw.Connected)
    for thread in threading.enumerate():
        if thread.name == "tickwire-watcher":
            thread.join(TIMEOUT)
            assert not thread.is_alive()
