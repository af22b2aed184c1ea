"""A server with one honest player, whose ticks are watched while others misbehave."""

import gc
import os
import tracemalloc
from contextlib import contextmanager
from types import SimpleNamespace

from aioquic.quic.crypto import CryptoPair
from aioquic.quic.packet import QuicPacketType
from aioquic.quic.packet_builder import QuicPacketBuilder
from tools.fuzz import rogue as wire

import tickwire as tw
from support import World, number_of, numbered
from tickwire_transports import frames
from tickwire_transports.wire import BYTE, varint

LATENCY = 0.01

HUGE = (1 << 62) - 1
PLAIN = 4  # the tag of a plain value
TYPED = 8  # and that of a schema's first type
CHUNK = bytes(1000)
PING = BYTE[frames.PING]

CROWD = 32
PATIENT = tw.Config(connect_timeout=2.0)


class Arena(World):
    """Each frame, the honest player sends a tick and the server returns it.

    The rogues' messages are counted and thrown away, so that they take none of the test's memory.
    """

    def __init__(self, transport, schema=None, frame=0.05, **options):
        super().__init__(transport, frame=frame)
        self.schema = schema
        self.server = self.listen(schema=schema, **options)
        self.address = (self.hosts[self.server].ip, self.server.address[1])
        self.rogues = []
        self.flooded = 0
        self.largest_poll = 0
        self.peer = None
        self._ticks = []  # when each was sent
        self._late = []
        self._returned = 0
        host = self.net.host(link=tw.Link(latency=LATENCY))
        _, self.player, self.peer = self.join(self.server, schema=schema, host=host)

    def __exit__(self, kind, *rest):
        try:
            if kind is None:
                self.check_ticks()
        finally:
            super().__exit__(kind, *rest)

    def last_tick(self):
        return len(self._ticks) - 1

    def check_ticks(self):
        self.rogues.clear()
        sent = len(self._ticks)
        self.run(4 * self.frame + 2 * LATENCY)
        assert self.player.connected
        assert self._returned >= sent
        assert not self._late, "the honest player's ticks came back late"

    def poll(self, endpoint, timeout=0.0):
        if self.peer is None or endpoint not in (self.server, self.player):
            return super().poll(endpoint, timeout)
        if endpoint is self.player:
            self.player.send_reliable(numbered(len(self._ticks)))
            self._ticks.append(self.time())
        events = endpoint.poll(timeout)
        self.largest_poll = max(self.largest_poll, len(events))
        for event in events:
            if not isinstance(event, tw.Received):
                self._log[endpoint].append(event)
                self._times[endpoint].append(self.time())
            elif endpoint is self.player:
                self._returned += 1
                delay = self.time() - self._ticks[number_of(event.message)]
                if delay > 2 * (self.frame + LATENCY) + 1e-6:
                    self._late.append(delay)
            elif event.peer is self.peer:
                self.peer.send_reliable(event.message)
            else:
                self.flooded += 1
        endpoint.flush()
        return events

    def step(self):
        for rogue in self.rogues:
            rogue.pump()
        super().step()

    def stranger(self, host=None):
        return wire.Stranger(host or self.net.host(), self.address)

    def caller(self, host=None, transport=None, kind=wire.Rogue, **options):
        """A rogue that has sent its first packet, and will go no further by itself."""
        return kind(host or self.net.host(), self.address, transport or self.transport, **options)

    def secured(self, **options):
        """A rogue that has keys, and has not logged in."""
        rogue = self.caller(**options)
        self.rogues.append(rogue)
        self.until(lambda: rogue.secured)
        self.step()
        return rogue

    def rogue(self, stream_window=1 << 20, **terms):
        """A rogue that has logged in. Its `peer` is what the game sees."""
        known = len(self.events(self.server, tw.Connected))
        rogue = self.secured(stream_window=stream_window)
        rogue.greet(wire.greeting(wire.hello(self.schema), **terms))
        rogue.peer = self.until(lambda: self.events(self.server, tw.Connected)[known:])[0].peer
        self.step()
        if stream_window:
            rogue.confirm_welcome()
        self.step()
        return rogue

    def expel(self, rogue, within, each_frame=lambda: None):
        """Run until the server has got rid of `rogue`, and return the reason that the game saw."""

        def gone():
            for event in self.events(self.server, tw.Disconnected):
                if event.peer is rogue.peer:
                    return event
            each_frame()
            return None

        return self.until(gone, within).reason


@contextmanager
def memory():
    """What is allocated inside: `kept` at the end, and at its `peak`."""
    used = SimpleNamespace()
    gc.freeze()  # so that the collection below is quick
    tracemalloc.start()
    try:
        yield used
        gc.collect()
        used.kept, used.peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.unfreeze()


def initial(token=b"", crypto_offset=0):
    """A QUIC first packet with one byte of a ClientHello, which costs its sender nothing."""
    destination = os.urandom(8)
    crypto = CryptoPair()
    crypto.setup_initial(cid=destination, is_client=True, version=1)
    builder = QuicPacketBuilder(
        host_cid=os.urandom(8),
        peer_cid=destination,
        peer_token=token,
        version=1,
        is_client=True,
        max_datagram_size=1200,
    )
    builder.start_packet(QuicPacketType.INITIAL, crypto)
    builder.start_frame(6).push_bytes(varint(crypto_offset) + b"\1\1")
    return builder.flush()[0][0]


def impostor(transport, answer):
    """Answer each of a client's datagrams with `answer(datagram)`, and return why it failed."""
    with World(transport, frame=0.05) as world:
        host = world.net.host()
        fake = wire.Stranger(host, (), 7777)
        client = world.connect((host.ip, 7777), trust=tw.Trust.ANY, wait=False, config=PATIENT)

        def failed():
            for datagram, source, _ in fake.port.receive(64):
                fake.server = source
                fake.send(answer(datagram))
            return world.events(client, tw.ConnectFailed)

        return world.until(failed, 3)[0].reason
