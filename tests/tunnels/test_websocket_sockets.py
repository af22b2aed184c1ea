"""Tunnels on real sockets: each driver, each way of waiting, and the server's manners."""

import asyncio
import os
import socket
import sys
import threading
import time
from contextlib import ExitStack
from unittest.mock import Mock

import pytest
from tunnel_support import (
    PATH_CHECK,
    PATH_CHECK_ANSWER,
    call,
    frame,
    read_to_end,
    read_until,
    upgrade_request,
)

import tickwire as tw
from support import MIB, Loopback, check_sentence, noise
from tickwire import aio


@pytest.fixture
def loopback():
    with Loopback() as loopback:
        yield loopback


@pytest.fixture(params=["native", "portable"])
def waiting(request, monkeypatch):
    """Portable waiting is a thread that watches the sockets, as on Windows and macOS."""
    if request.param == "portable":
        monkeypatch.setenv("TICKWIRE_PORTABLE_IO", "1")


def test_messages_of_any_size_cross_both_ways(loopback, waiting):
    pair, blob = loopback.join(loopback.listen(web=True), via="websocket"), noise(MIB)
    pair.client.send_reliable(blob)
    pair.peer.send_reliable(blob)
    assert loopback.receive(pair.client, 1) == loopback.receive(pair.server, 1) == [blob]
    assert pair.client.close("Bye.")
    assert loopback.expect(pair.server, tw.Disconnected).detail == "Bye."


def test_a_waiting_poll_is_woken_by_a_tunnel(waiting):
    config = tw.Config(background=False, interrupt_after=None)
    with tw.listen("127.0.0.1:0", web=True, config=config) as server, ExitStack() as cleanup:
        answers = []

        def ask():
            sock = cleanup.enter_context(call(server, upgrade_request()))
            read_until(sock, b"\r\n\r\n")
            for _ in range(40):  # at one for each timeout of the wait, this would take 10 s
                sock.sendall(frame(PATH_CHECK))
                answers.append(read_until(sock, PATH_CHECK_ANSWER))
            server.close(wait=False)

        threading.Thread(target=ask).start()
        server.poll(5)
        assert len(answers) == 40


@pytest.mark.parametrize("loop_kind", ["with add_reader", "without"])
async def test_under_asyncio(loop_kind, waiting, monkeypatch):
    def missing(*_):
        raise NotImplementedError

    if loop_kind == "without":  # as Windows's default loop is
        monkeypatch.setattr(asyncio.get_running_loop(), "add_reader", missing)
    async with (
        asyncio.timeout(20),
        aio.listen("127.0.0.1:0", web=True) as server,
        aio.connect(server.invite(), via="websocket") as client,
    ):
        peer = (await anext(server)).peer
        assert isinstance(await anext(client), tw.Connected)
        for number in range(20):
            client.send_reliable(number)
            peer.send_reliable((await anext(server)).message)
            assert (await anext(client)).message == number
        assert [peer.via, client.server.via] == ["websocket", "websocket"]


@pytest.mark.skipif(sys.platform != "linux", reason="it counts descriptors in /proc")
def test_closing_leaves_no_descriptor_or_thread(waiting):
    def in_use():
        tunnel_threads = [each for each in threading.enumerate() if "tunnels" in each.name]
        return len(os.listdir("/proc/self/fd")) + len(tunnel_threads)

    before = in_use()
    with Loopback() as loopback:
        server = loopback.listen(web=True)
        loopback.join(server, via="websocket")
        loopback.connect(server, via="websocket", wait=False).close()  # in the middle of a dial
    loopback.polled.clear()
    loopback.until(lambda: in_use() <= before, 5)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_neither_holds_nor_disturbs_the_tunnels(spawn, waiting):
    child = spawn("""
        import os, time, tickwire as tw
        server = tw.listen("127.0.0.1:0", transports=["rudp"], web=tw.Web(webtransport=False))
        client = tw.connect(server.invite(), via="websocket")
        [connected] = server.poll(5)
        address, (reader, writer) = connected.peer.address, os.pipe()
        if not os.fork():
            os.close(writer)
            os.read(reader, 1)
            os._exit(0)
        time.sleep(0.05)
        client.send_reliable("still here")
        print(server.poll(5)[0].message, connected.peer.address == address)
        server.close()
        tw.listen(server.address, transports=["rudp"], web=tw.Web(webtransport=False)).close()
        print("the port is free")
    """)
    assert child.stdout.read().splitlines() == ["still here True", "the port is free"]


# The server's side of the handshake, and its frames.


@pytest.fixture
def server(loopback):
    web = tw.Web(origins=["HTTPS://Example.com:443/"], proxies=["127.0.0.2", "10.0.0.0/8"])
    return loopback.listen(web=web)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ([], 101),
        (["Origin: https://example.com"], 101),
        (["Origin: https://example.com.evil.test"], 403),
        (["Origin: null"], 403),
        (["Cookie: caf\u00e9"], 101),
        (["Upgrade: caf\u00e9"], 400),
        (["Sec-WebSocket-Key: twice"], 400),
    ],
)
def test_origins_restrict_only_pages(server, headers, status):
    request = upgrade_request("Sec-WebSocket-Extensions: permessage-deflate", *headers)
    with call(server, request) as sock:
        answer = read_until(sock, b"\r\n\r\n")
    assert answer.startswith(b"HTTP/1.1 %d " % status)
    assert b"deflate" not in answer


@pytest.mark.parametrize(
    ("data", "answer"),
    [
        (b"GET / HTTP/1.1\r\nHost: <script>\r\nConnection: <script>\r\n\r\n", b"HTTP/1.1 400"),
        (b"GET / HTTP/1.1\r\nHost: game\r\n\r\n", b"HTTP/1.1 426"),
        (b"POST / HTTP/1.1\r\n", b""),
        (b"\x16\x03\x01", b""),
        (b"GET / HTTP/1.1\r\n" + b"Filler: 0123456789\r\n" * 1700, b""),
        (b"GET /\xff nonsense\r\n\r\n", b""),
    ],
    ids=["a bad header", "a page", "POST", "TLS", "endless headers", "not HTTP"],
)
def test_what_is_no_websocket_is_closed_at_once(server, data, answer):
    with call(server, data) as sock:
        sock.settimeout(3)  # less than a stranger's time
        received = read_to_end(sock)
    assert received[: len(b"HTTP/1.1 400")] == answer
    assert b"script" not in received


@pytest.mark.parametrize(
    ("frames", "code"),
    [
        (frame(b"text", 0x81), 1003),
        (frame(b"", 0x89) * 100, 1008),
        (frame(b"", 0x02) + frame(b"", 0x00) * 100, 1008),
        (b"\x82\xff" + (1 << 40).to_bytes(8, "big") + bytes(4), 1009),
        (frame(bytes(5000), 0x02) + frame(bytes(5000), 0x00), 1009),
        (b"\x82\x01x", 1002),
    ],
    ids=["text", "pings", "fragments", "a terabyte", "too large in parts", "unmasked"],
)
def test_a_bad_frame_closes_the_tunnel(server, frames, code):
    with call(server, upgrade_request() + frames) as sock:
        sock.settimeout(3)
        last_frame = read_to_end(sock).rpartition(b"\x88")[2]
    assert int.from_bytes(last_frame[1:3], "big") == code


def test_a_datagram_may_come_in_fragments_and_in_small_reads(server):
    parts = frame(PATH_CHECK[:9], 0x02) + frame(b"hi", 0x89) + frame(PATH_CHECK[9:], 0x80)
    with call(server) as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        data = upgrade_request() + frame(b"") + frame(b"\xc0 as QUIC starts") + parts
        headers_end = data.index(b"\r\n\r\n") + 2  # so that the blank line is split too
        for start in range(headers_end % 7 - 7, len(data), 7):
            sock.sendall(data[max(0, start) : start + 7])
            server.poll()
        assert b"\x8a\x02hi" in read_until(sock, PATH_CHECK_ANSWER)


# What a client says when the other end is something else.


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (b"HTTP/1.1 404 \x1b[2J\r\nContent-Length: 100\r\n\r\n", "HTTP 404"),
        (b"HTTP/1.1 302 Found\r\nLocation: http://portal/\r\n\r\n", "HTTP 302"),
    ],
)
def test_a_definite_refusal_fails_the_connect_at_once(loopback, caplog, answer, words):
    caplog.set_level("INFO", "tickwire")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(5)
        client = loopback.connect(listener.getsockname(), via="websocket", wait=False)
        began = time.monotonic()
        with listener.accept()[0] as sock:
            read_until(sock, b"\r\n\r\n")
            sock.sendall(answer)
            failed = loopback.expect(client, tw.ConnectFailed)
    assert time.monotonic() - began < tw.Config().connect_timeout / 2
    assert failed.reason is tw.Reason.UNREACHABLE
    assert "A website answered" in failed.detail
    assert words in caplog.text
    check_sentence(failed.detail)


def test_any_exception_in_a_dial_fails_the_connect_at_once(loopback, server, monkeypatch, caplog):
    caplog.set_level("INFO", "tickwire")
    monkeypatch.setattr("urllib.request.getproxies", Mock(side_effect=UnicodeError("a bad label")))
    error = loopback.refusal(server, via="websocket")
    assert error.reason is tw.Reason.UNREACHABLE
    assert "ran into an error" in error.detail
    assert "UnicodeError: a bad label" in caplog.text


def test_a_proxy_setting_that_cannot_work_is_named_but_not_shown(
    loopback, server, monkeypatch, caplog
):
    caplog.set_level("INFO", "tickwire")
    for name in ("no_proxy", "NO_PROXY", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "socks5://user:secret@127.0.0.1:1")
    error = loopback.refusal(server, via="websocket")
    assert "proxy settings" in error.detail
    assert "HTTPS_PROXY" in caplog.text
    assert "secret" not in error.detail + caplog.text
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert loopback.connect(server, via="websocket").connected


def test_a_closed_socket_of_tunnels_does_nothing(loopback, waiting):
    """A step may release the endpoint in its first send, and then go on to read."""
    pair = loopback.join(loopback.listen(web=True), via="websocket")
    for endpoint, peer in ((pair.client, pair.client.server), (pair.server, pair.peer)):
        tunnels, address = endpoint._core._io, peer._remote.connection.address
        endpoint.close(linger=0)
        tunnels.send([PATH_CHECK], [address])
        assert tunnels.receive(1) == []
        tunnels.close()


def test_a_caller_that_is_accepted_with_no_address_is_closed(loopback, monkeypatch):
    """macOS gives none for a caller that has reset the connection while it was queued."""
    server, accept = loopback.listen(web=True), socket.socket.accept
    with monkeypatch.context() as patch:
        patch.setattr(socket.socket, "accept", lambda listener: (accept(listener)[0], None))
        with call(server) as sock:
            server.poll(0.05)
            assert read_to_end(sock) == b""
    assert loopback.connect(server, via="websocket").connected
