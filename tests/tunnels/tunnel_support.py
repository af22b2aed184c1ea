"""What the tests of tunnels share."""

import base64
import socket

import tickwire as tw
from support import numbered

PATH_CHECK = b"\x04check!".ljust(256, b"\0")
PATH_CHECK_ANSWER = b"\x08check!\x01\x01"


class Chatter:
    """Numbered reliable messages each way, one for each call, none of which may be lost."""

    def __init__(self, loop, pair):
        self._loop, self._pair, self._sent = loop, pair, []

    def __call__(self):
        self._sent.append(numbered(len(self._sent), 60))
        self._pair.client.send_reliable(self._sent[-1])
        self._pair.peer.send_reliable(self._sent[-1])

    def until_via(self, via, timeout):
        """Keep talking until both ends are on `via`."""
        ends = (self._pair.client.server, self._pair.peer)
        self._loop.until(lambda: self() or all(end.via == via for end in ends), timeout)

    def check_all_arrived(self):
        loop, (server, client, peer) = self._loop, self._pair
        assert loop.receive(client, len(self._sent)) == self._sent
        assert loop.receive(server, len(self._sent)) == self._sent
        assert server.peers == [peer]
        assert not loop.events(server, tw.Disconnected) + loop.events(client, tw.Disconnected)


def upgrade_request(*headers):
    key = base64.b64encode(bytes(16)).decode()
    lines = ["GET /any HTTP/1.1", "Host: game", "Upgrade: websocket", "Connection: Upgrade"]
    lines += [f"Sec-WebSocket-Key: {key}", "Sec-WebSocket-Version: 13", *headers, "", ""]
    return "\r\n".join(lines).encode()


def frame(payload, first_byte=0x82):
    """A client's frame, under a mask of zeros."""
    size = len(payload)
    length = bytes([0x80 | size]) if size < 126 else b"\xfe" + size.to_bytes(2, "big")
    return bytes([first_byte]) + length + bytes(4) + payload


def call(server, data=b"", source="127.0.0.1"):
    """A plain TCP connection to a server on loopback, on which `data` has been sent."""
    sock = socket.create_connection(server.address, timeout=5, source_address=(source, 0))
    sock.sendall(data)
    return sock


def read_to_end(sock):
    received = b""
    try:
        while part := sock.recv(1 << 16):
            received += part
    except ConnectionError:
        pass
    return received


def read_until(sock, ending):
    received = b""
    while not received.endswith(ending):
        part = sock.recv(1)
        assert part, f"closed after {received!r}"
        received += part
    return received
