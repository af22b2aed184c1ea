"""Those who open a TCP connection and are not players: what they can cost, and who they are."""

import os
import selectors
import socket
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
from tunnel_support import PATH_CHECK, call, frame, read_until, upgrade_request

import tickwire as tw
from support import MIB, Loopback, World


@contextmanager
def forwarding(server, source, header):
    """A proxy for one connection, which calls from `source` and adds `header` to the request."""

    def forward(listener):
        with listener.accept()[0] as near, selectors.DefaultSelector() as selector:
            request = read_until(near, b"\r\n\r\n")[:-2] + header.encode() + b"\r\n\r\n"
            with call(server, request, source) as far, suppress(ConnectionError):
                selector.register(near, selectors.EVENT_READ, far)
                selector.register(far, selectors.EVENT_READ, near)
                while (ready := selector.select(10)) and (data := ready[0][0].fileobj.recv(4096)):
                    ready[0][0].data.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        thread = threading.Thread(target=forward, args=[listener])
        thread.start()
        yield listener.getsockname()
        thread.join()


@pytest.mark.parametrize(
    ("proxies", "forwarded_for", "believed"),
    [
        ([], "203.0.113.5", "127.0.0.1"),
        (["127.0.0.2"], "203.0.113.5", "127.0.0.1"),
        (["127.0.0.1"], "198.51.100.1, 203.0.113.5:4711", "203.0.113.5"),
        (["127.0.0.1"], "198.51.100.1\r\nX-Forwarded-For: [2001:DB8::1]:1", "2001:db8::1"),
        (["127.0.0.1", "10.0.0.0/8"], "198.51.100.1, 203.0.113.5, 10.1.1.1", "203.0.113.5"),
        (["127.0.0.1"], "203.0.113.5, nonsense", "127.0.0.1"),
    ],
    ids=["no proxies", "another proxy", "a forged start", "two lines", "two proxies", "nonsense"],
)
def test_only_what_a_proxy_has_added_to_x_forwarded_for_is_believed(
    proxies, forwarded_for, believed
):
    with Loopback() as loop:
        server = loop.listen(web=tw.Web(proxies=proxies))
        with forwarding(server, "127.0.0.1", f"X-Forwarded-For: {forwarded_for}") as address:
            pair = loop.join(server, address, via="websocket")
            assert pair.peer.address[0] == believed
            pair.client.close()


@pytest.mark.parametrize(("via", "is_limited"), [("udp", False), ("websocket", True)])
def test_a_tunnel_from_loopback_is_not_exempt_from_the_limit_on_logins(via, is_limited):
    with World() as world:
        host = world.net.host()
        server = world.listen("127.0.0.1:1", host=host, web=True, authenticate=lambda _: None)
        clients = [world.connect(server, host=host, via=via, wait=False) for _ in range(66)]
        world.net.advance(1.5)  # nobody polls, so each login stays pending
        before = server.stats.refused["busy"]
        world.net.advance(1.5)
        assert (server.stats.refused["busy"] > before) == is_limited
        world.until(lambda: all(client.connected for client in clients), 3)


SERVER = """
    import resource, sys, tickwire as tw
    limit = int(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
    with tw.listen("127.0.0.1:0", web=True) as server:
        print(server.address[1])
        while True:
            for event in server.poll(1):
                if isinstance(event, tw.Received):
                    open(sys.executable, "rb").close()  # the game still has descriptors
                    event.peer.send_reliable(event.message)
"""
NUISANCES = [
    b"",
    b"GET / HTTP/1.1\r\n" + b"Filler: 0123456789\r\n" * 1500,
    upgrade_request(),
    upgrade_request() + frame(bytes(9000))[:-1],
    upgrade_request() + frame(PATH_CHECK) * 20,
]


@pytest.mark.system
@pytest.mark.parametrize("limit", [256, 4096])
def test_a_crowd_of_slow_and_idle_callers_is_bounded_and_keeps_nobody_out(needs, spawn, limit):
    needs(sys.platform == "linux", "Linux, for /proc and for many loopback addresses")
    child = spawn(SERVER, limit)
    server = SimpleNamespace(address=("127.0.0.1", int(child.stdout.readline())))

    def descriptors():
        return len(os.listdir(f"/proc/{child.pid}/fd"))

    def peak_memory():
        status = Path(f"/proc/{child.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) << 10

    with Loopback() as loop, ExitStack() as cleanup:
        player = loop.connect(server.address, via="websocket")
        at_rest, memory, most = descriptors(), peak_memory(), 0
        for number in range(900):
            with suppress(ConnectionError):
                nuisance, source = NUISANCES[number % 5], f"127.0.1.{number % 13 + 1}"
                cleanup.enter_context(call(server, nuisance, source))
            most = max(most, descriptors())
        newcomer = loop.connect(server.address, via="websocket")
        began = time.monotonic()
        for client in (player, newcomer):
            client.send_reliable(b"ping")
            assert loop.receive(client, 1) == [b"ping"]
        assert 100 < most <= at_rest + min(512, limit // 2) + 64  # and one batch being accepted
        loop.until(lambda: descriptors() == at_rest + 1)
        assert time.monotonic() - began < 8
        assert peak_memory() - memory < 32 * MIB
        assert player.connected


@pytest.mark.system
def test_one_address_gets_only_its_share_and_a_caller_that_never_reads_is_bounded():
    with Loopback() as loop, ExitStack() as cleanup:
        server = loop.listen(web=True)
        callers = [cleanup.enter_context(call(server, upgrade_request())) for _ in range(70)]
        answers = []
        for sock in callers:
            with suppress(ConnectionError):
                answers.append(sock.recv(12))
        assert answers.count(b"HTTP/1.1 101") == 64

        # Each packet earns two pings, whose pongs pile up unread.
        flood = (frame(b"\x01") + frame(bytes(125), 0x89) * 2) * 100
        began = time.monotonic()
        with pytest.raises(ConnectionError):
            while time.monotonic() - began < 3:
                callers[0].sendall(flood)
                server.poll()
