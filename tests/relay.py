"""A lossy, recording UDP relay on loopback. It knows nothing of tickwire.

Clients dial `Relay.address`. Each gets an outer socket of its own towards the server, as behind a
NAT. "up" is from a client to the server, and "down" is back.
"""

import heapq
import itertools
import random
import selectors
import socket
import threading
import time
from contextlib import suppress
from typing import NamedTuple


class Datagram(NamedTuple):
    direction: str
    client: tuple
    data: bytes
    passed: bool


class Relay:
    """Forwards on a thread until it is closed. Its public attributes may be set at any time."""

    def __init__(self, server, *, loss=0.0, duplicate=0.0, jitter=0.0, seed=0):
        self.loss = loss
        self.duplicate = duplicate
        self.jitter = jitter
        self.blocked = set()  # directions in which everything is lost
        self.lose_next = {"up": 0, "down": 0}
        self._server = server
        self._random = random.Random(seed)
        self._log = []
        self._waiting = []
        self._order = itertools.count()
        self._lock = threading.Lock()
        self._selector = selectors.DefaultSelector()
        self._outer = {}
        self._sockets = []
        self._outer_ip = "127.0.0.1"
        self._inner = self._open("127.0.0.1", None)
        self.address = self._inner.getsockname()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="relay", daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._thread.join()
        self._selector.close()
        for sock in self._sockets:
            sock.close()

    def seen(self, direction=None):
        """Every datagram that has reached the relay, lost or not, in order."""
        with self._lock:
            return [datagram for datagram in self._log if direction in (None, datagram.direction)]

    def inject(self, datagram, data=None):
        """Send a recorded datagram along its path again, or `data` in its place."""
        with self._lock:
            self._send(datagram.direction, datagram.client, datagram.data if data is None else data)

    def rebind(self, ip="127.0.0.1"):
        """Forget every mapping: clients reappear from new ports on `ip`, and the old go deaf."""
        with self._lock:
            self._outer_ip = ip
            self._outer.clear()

    def _open(self, ip, client):
        sock = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._sockets.append(sock)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        sock.bind((ip, 0))
        sock.setblocking(False)
        self._selector.register(sock, selectors.EVENT_READ, client)
        return sock

    def _run(self):
        while not self._closing.is_set():
            ready = self._selector.select(0.002 if self._waiting else 0.02)
            with self._lock:
                for key, _ in ready:
                    self._read(key.fileobj, key.data)
                while self._waiting and self._waiting[0][0] <= time.monotonic():
                    self._send(*heapq.heappop(self._waiting)[2:])

    def _read(self, sock, client):
        with suppress(BlockingIOError, ConnectionError):
            for _ in range(256):
                data, source = sock.recvfrom(65536)
                if sock is self._inner:
                    self._take("up", source, data)
                elif self._outer.get(client) is sock:
                    self._take("down", client, data)

    def _take(self, direction, client, data):
        chance = self._random.random
        passed = direction not in self.blocked and chance() >= self.loss
        if self.lose_next[direction]:
            self.lose_next[direction] -= 1
            passed = False
        self._log.append(Datagram(direction, client, data, passed))
        if passed:
            for _ in range(2 if chance() < self.duplicate else 1):
                due = time.monotonic() + chance() * self.jitter
                heapq.heappush(self._waiting, (due, next(self._order), direction, client, data))

    def _send(self, direction, client, data):
        with suppress(BlockingIOError, ConnectionError):
            if direction == "down":
                self._inner.sendto(data, client)
                return
            if client not in self._outer:
                self._outer[client] = self._open(self._outer_ip, client)
            self._outer[client].sendto(data, self._server)
