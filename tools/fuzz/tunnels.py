"""Targets for WebSocket: any bytes over TCP, to a server that has a player, and to a client."""

import base64
import hashlib
import re

from tools.fuzz.target import Target, check_text, script, steps_of

import tickwire as tw
from tickwire.testing import Host, Network
from tickwire_transports.net import Streams, WebUrl

_REQUEST = (
    b"GET /game HTTP/1.1\r\nHost: a\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n"
    b"Origin: https://a\r\nX-Forwarded-For: [::1]:2, 1.2.3.4:5, 10.0.0.9\r\n\r\n"
)
_ACCEPT = b"<accept>"  # stands for the right answer to the client's random key
_ANSWER = (
    b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Accept: %b\r\n\r\n" % _ACCEPT
)
_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"  # RFC 6455 section 1.3
_INIT = b"\x04abcdef\x01\x01\0" + bytes(range(246))
_CONFIG = tw.Config(connect_timeout=1.0)


def _streams_of(host: Host) -> Streams:
    return host._runtime.open_streams(host._runtime.bind("", 0, False))


def _to_server(data: bytes) -> None:
    network = Network()
    host = network.host()
    web = tw.Web(proxies=["10.0.0.0/8"], origins=["https://a"], webtransport=False)
    with (
        tw.listen(":1", transports=["rudp"], web=web, network=host) as server,
        tw.connect(server.invite(), via="websocket", network=network) as player,
    ):
        stream = _streams_of(network.host()).dial(WebUrl("", host.ip, 1, False))
        for step in steps_of(data):
            stream.write(step)
            network.advance(0.01)
        player.send_reliable(b"still here")
        network.advance(7)
        assert [type(event) for event in server.poll()] == [tw.Connected, tw.Received]
        assert stream.failure, "a stranger's tunnel was left open"


def _to_client(data: bytes) -> None:
    network = Network()
    host = network.host()
    streams = _streams_of(host)
    streams.listen("", 1)
    with tw.connect(
        (host.ip, 1),
        via="websocket",
        trust=tw.Trust.ANY,
        wait=False,
        config=_CONFIG,
        network=network,
    ) as client:
        network.advance(0.01)
        [stream] = streams.poll()
        [key] = re.findall(rb"Key: (\S+)", stream.read() or b"")
        accept = base64.b64encode(hashlib.sha1(key + _GUID).digest())
        for step in steps_of(data):
            stream.write(step.replace(_ACCEPT, accept))
            network.advance(0.01)
        network.advance(_CONFIG.connect_timeout)
        [failed] = client.poll()
        assert isinstance(failed, tw.ConnectFailed)
        check_text(failed.detail)


def _server_seeds() -> list[bytes]:
    mask = bytes(4)
    whole = b"\x82\xfe\x01\x00" + mask + _INIT
    parts = [b"\x02\x81" + mask + b"\x04", b"\x89\x80" + mask, b"\x80\x81" + mask + b"a"]
    return [script(_REQUEST, whole), script(_REQUEST, *parts, b"\x88\x82" + mask + b"\x03\xe8")]


def _client_seeds() -> list[bytes]:
    frames = [b"\x82\x09\x08abcdef\x01\x01", b"\x02\x01a", b"\x89\0", b"\x80\0", b"\x88\0"]
    return [script(_ANSWER, *frames), b"HTTP/1.1 404 Not Found\r\nContent-Length: 1\r\n\r\na"]


TARGETS = {
    "websocket-server": Target(_to_server, _server_seeds, 2),
    "websocket-client": Target(_to_client, _client_seeds),
}
