"""The websockets sans-IO protocol on plain TCP: no compression, no TLS, one write per flush.

That is faster than its asyncio and threading front ends, which write each message on its own.
"""

import selectors
import socket
from collections.abc import Iterable

from websockets.client import ClientProtocol
from websockets.frames import Frame
from websockets.http11 import Request
from websockets.protocol import Protocol
from websockets.server import ServerProtocol
from websockets.uri import parse_uri
from websockets.version import version as websockets_version

from . import HOST, TIMER_STEP, Endpoint, Options, Send, enlarge_buffers


def version() -> str:
    return f"websockets {websockets_version}"


class _Peer:
    def __init__(self, sock: socket.socket, protocol: Protocol) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setblocking(False)
        self.socket = sock
        self.protocol = protocol
        self.unsent = b""


class _Websockets(Endpoint):
    def __init__(self, selector: selectors.BaseSelector) -> None:
        self._selector = selector
        self._writers: set[_Peer] = set()
        self.peers = []

    def _add(self, peer: _Peer) -> None:
        self._selector.register(peer.socket, selectors.EVENT_READ, peer)
        self._writers.add(peer)

    def sender(self, peer: _Peer, reliable: bool) -> Send:
        send_one = peer.protocol.send_binary

        def send(messages: Iterable[bytes]) -> None:
            self._writers.add(peer)
            for message in messages:
                send_one(message)

        return send

    def flush(self) -> None:
        for peer in self._writers:
            data = peer.unsent + b"".join(peer.protocol.data_to_send())
            try:
                peer.unsent = data[peer.socket.send(data) :]
            except BlockingIOError:
                peer.unsent = data
        self._writers = {peer for peer in self._writers if peer.unsent}

    def poll(self, timeout: float) -> list[bytes]:
        if timeout and self._writers:
            self.flush()
            timeout = min(timeout, TIMER_STEP)
        messages = []
        for key, _ in self._selector.select(timeout):
            peer = key.data
            if peer is None:
                self._add(_Peer(key.fileobj.accept()[0], ServerProtocol()))
                continue
            data = peer.socket.recv(1 << 18)
            if not data:
                raise ConnectionError("the other end closed the connection")
            peer.protocol.receive_data(data)
            for event in peer.protocol.events_received():
                if type(event) is Frame:
                    messages.append(event.data)
                    continue
                if isinstance(event, Request):
                    peer.protocol.send_response(peer.protocol.accept(event))
                    self._writers.add(peer)
                self.peers.append(peer)
        return messages


class Server(_Websockets):
    def __init__(self, options: Options) -> None:
        super().__init__(selectors.DefaultSelector())
        listener = socket.create_server((HOST, 0))
        enlarge_buffers(listener)
        self._selector.register(listener, selectors.EVENT_READ)
        self.port = listener.getsockname()[1]


class Client(_Websockets):
    def __init__(self, options: Options, port: int, pin: str) -> None:
        super().__init__(selectors.PollSelector())
        sock = socket.socket()
        enlarge_buffers(sock)
        sock.connect((HOST, port))
        protocol = ClientProtocol(parse_uri(f"ws://{HOST}:{port}"))
        protocol.send_request(protocol.connect())
        self._add(_Peer(sock, protocol))
