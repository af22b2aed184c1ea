"""KCP in its fastest mode, on a plain socket: no delay, fast resend, no congestion control.

KCP has no connections, so each end's first message is a greeting. It has no unreliable mode either.
In the arena such messages go reliably, which lets them share a packet; beside a download they go
as bare datagrams, so that they do not wait behind it. Snapshots that overload the path go reliably,
and are skipped while the window is full.
"""

import importlib.metadata
import math
import time
from collections.abc import Iterable

from kcp import KCP

from . import HOST, MTU, TIMER_STEP, Endpoint, Options, Send, udp_socket, wait_readable

Address = tuple[str, int]

CONVERSATION = 1  # the first byte of every KCP datagram
BARE = b"\0"
GREETING = b"hello"
# Without congestion control the window, in segments, is all that keeps KCP from flooding a link.
# The download does best at 128, which about fills its path; loopback gains nothing from a limit.
DOWNLOAD_WINDOW = 128
WINDOW = 2048
PIPES_IN_FLIGHT = 1.5  # the same proportion on a home line


def version() -> str:
    return f"kcp {importlib.metadata.version('kcp')}"


class _Kcp(Endpoint):
    def __init__(self, options: Options) -> None:
        self._options = options
        self._window = DOWNLOAD_WINDOW if options.workload == "download" else WINDOW
        if options.pipe:
            self._window = math.ceil(PIPES_IN_FLIGHT * options.pipe / MTU) + 1
        self._socket = udp_socket()
        self._epoch = time.monotonic()
        self._connections: dict[Address, KCP] = {}
        self._ungreeted: set[Address] = set()
        self.port = self._socket.getsockname()[1]
        self.peers = []

    def _open(self, address: Address) -> KCP:
        connection = KCP(
            CONVERSATION,
            max_transmission=MTU,
            no_delay=True,
            update_interval=10,
            resend_count=2,
            no_congestion_control=True,
            send_window_size=self._window,
            receive_window_size=WINDOW,
        )
        sendto = self._socket.sendto
        connection.include_outbound_handler(lambda _, datagram: sendto(datagram, address))
        connection.enqueue(GREETING)
        self._connections[address] = connection
        self._ungreeted.add(address)
        return connection

    def sender(self, peer: Address, reliable: bool) -> Send:
        enqueue = self._connections[peer].enqueue

        def send(messages: Iterable[bytes]) -> None:
            for message in messages:
                enqueue(message)

        def send_bare(messages: Iterable[bytes]) -> None:
            for message in messages:
                self._socket.sendto(BARE + message, peer)

        return send if reliable or self._options.workload == "arena" else send_bare

    def state_sender(self, peer: Address) -> Send:
        connection = self._connections[peer]

        def send(messages: Iterable[bytes]) -> None:
            for message in messages:
                if connection.get_outbound_packets() < self._window:
                    connection.enqueue(message)

        return send if self._options.overloaded else super().state_sender(peer)

    def flush(self) -> None:
        now = int((time.monotonic() - self._epoch) * 1000)
        for connection in self._connections.values():
            connection.update(now)
            connection.flush()

    def poll(self, timeout: float) -> list[bytes]:
        if timeout:
            self.flush()
            wait_readable(self._socket, min(timeout, TIMER_STEP))
        messages: list[bytes] = []
        recvfrom, connections = self._socket.recvfrom, self._connections
        while True:
            try:
                datagram, address = recvfrom(2048)
            except BlockingIOError:
                return messages
            if datagram[0] != CONVERSATION:
                messages.append(datagram[1:])
                continue
            connection = connections.get(address) or self._open(address)
            connection.receive(datagram)
            if address in self._ungreeted and connection.get_received():
                self._ungreeted.remove(address)
                self.peers.append(address)
            messages += connection.get_all_received()


class Server(_Kcp):
    pass


class Client(_Kcp):
    def __init__(self, options: Options, port: int, pin: str) -> None:
        super().__init__(options)
        self._open((HOST, port))
