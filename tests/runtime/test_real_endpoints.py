"""Blocking endpoints on real sockets, with real threads and processes."""

import errno
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tickwire as tw
from support import KIB, MODES, Loopback, can_bind, noise


def test_every_mode_crosses_real_sockets(loopback):
    server, client, peer = loopback.pair()
    assert server.address[0] == peer.address[0] == "127.0.0.1"
    assert client.server.address == server.address
    for mode in MODES:
        mode.send(client, mode.name)
        mode.send(peer, mode.name)
    for endpoint in (server, client):
        assert set(loopback.receive(endpoint, 5)) == {mode.name for mode in MODES}
    client.send_reliable(noise(500 * KIB))
    assert loopback.receive(server, 6)[-1] == noise(500 * KIB)


def test_ipv6_works(loopback, needs):
    needs(can_bind("::1"), "IPv6 on loopback")
    server = loopback.listen("[::1]:0")
    assert server.invite().startswith(f"tickwire://[::1]:{server.address[1]}#")
    pair = loopback.join(server)
    loopback.check_talks(pair)
    assert pair.client.server.address == server.address == ("::1", server.address[1])
    assert pair.peer.address == ("::1", pair.peer.address[1])


def test_a_bare_port_serves_ipv4_and_ipv6(loopback, needs):
    needs(can_bind("::1"), "IPv6 on loopback")
    server = loopback.listen(":0")
    for ip in ("127.0.0.1", "::1"):
        pair = loopback.join(server, server.invite(ip))
        loopback.check_talks(pair)
        assert pair.peer.address[0] == ip


def test_close_frees_the_port(loopback):
    first, _, _ = loopback.pair()
    address = first.address
    first.close()
    loopback.check_talks(loopback.join(loopback.listen(address)))


def test_poll_waits_for_its_timeout_or_the_first_event(loopback):
    server, client, _ = loopback.pair()
    start = time.monotonic()
    assert server.poll(timeout=0.1) == []
    assert time.monotonic() - start >= 0.08
    client.send_reliable("wake up")
    assert [event.message for event in server.poll(timeout=30)] == ["wake up"]
    assert time.monotonic() - start < 20


def test_connect_without_waiting_does_not_wait_for_name_resolution(loopback, monkeypatch):
    server = loopback.listen()
    resolve, answer, answered = socket.getaddrinfo, threading.Event(), threading.Event()

    def slow(host, *args, **options):
        if host == "game.test":
            answer.wait(10)
            answered.set()
            host = "127.0.0.1"
        return resolve(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", slow)
    client = loopback.connect(server.invite("game.test"), wait=False)
    loopback.run(0.05)
    assert not answered.is_set()
    assert loopback.events(client) == []
    answer.set()
    loopback.expect(client, tw.Connected)


def test_a_name_that_does_not_resolve_is_unreachable(loopback, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    error = loopback.refusal("game.test:7777", trust=tw.Trust.ANY)
    assert error.reason is tw.Reason.UNREACHABLE
    client = loopback.connect("game.test:7777", trust=tw.Trust.ANY, wait=False)
    assert loopback.expect(client, tw.ConnectFailed).reason is tw.Reason.UNREACHABLE


def test_many_threads_may_send_while_another_polls(loopback):
    server, client, _ = loopback.pair()

    def work(thread):
        for n in range(300):
            client.send_reliable([thread, n])
            if n % 50 == 0:
                client.flush()

    with ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(work, thread) for thread in range(4)]
        loopback.until(lambda: all(worker.done() for worker in workers))
    assert [worker.exception() for worker in workers] == [None] * 4
    arrived = loopback.receive(server, 1200)
    for thread in range(4):
        assert [n for sender, n in arrived if sender == thread] == list(range(300))


def test_a_waiting_poll_refuses_a_second_and_lets_send_and_close_through(loopback):
    server, client, _ = loopback.pair(client_config=tw.Config(background=False))

    def wait():
        while True:
            try:
                return client.poll(timeout=25)
            except tw.UsageError:  # it met the probe below
                continue

    def second_poll_is_refused():
        try:
            client.poll()
        except tw.UsageError:
            return True
        return False

    with loopback.unpolled(client), ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(wait)
        loopback.until(second_poll_is_refused, timeout=10)
        client.send_reliable("from another thread")
        client.flush()
        assert loopback.receive(server, 1, timeout=10) == ["from another thread"]
        client.close()
        assert [event.reason for event in waiting.result(10)] == [tw.Reason.CLOSED]


def test_a_poll_inside_a_poll_raises(world):
    def authenticate(attempt):
        try:
            server.poll()
        except tw.UsageError:
            return "refused"
        return "allowed"

    server = world.listen(authenticate=authenticate)
    client = world.connect(server, wait=False)
    world.expect(client, tw.Connected)
    assert world.expect(server, tw.Connected).peer.user == "refused"


def test_an_endpoint_left_open_says_goodbye_at_interpreter_exit(loopback, spawn):
    server = loopback.listen()
    child = spawn(
        """
        import sys
        import tickwire as tw

        client = tw.connect(sys.argv[1], transport=sys.argv[2])
        client.send_reliable("last words")
        """,
        server.invite(),
        loopback.transport,
    )
    assert loopback.expect(server, tw.Disconnected).reason is tw.Reason.CLOSED_BY_PEER
    assert loopback.messages(server) == ["last words"]
    assert child.wait(30) == 0


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:http", "127.0.0.1:70000", None])
def test_a_malformed_listening_address_raises(address):
    with pytest.raises(tw.ConfigError):
        tw.listen(address)


def test_a_taken_port_is_named():
    with Loopback() as loopback:
        address = loopback.listen().address
        with pytest.raises(tw.ListenError, match=str(address[1])) as caught:
            loopback.listen(address)
    assert isinstance(caught.value, OSError)
    assert isinstance(caught.value, tw.Error)
    assert caught.value.errno == errno.EADDRINUSE
