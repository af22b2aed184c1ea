"""Errors from the system's sockets and resolver, staged on real loopback sockets."""

import errno
import os
import socket
import time
from collections import Counter

import pytest

import tickwire as tw
from relay import Relay
from support import RELIABLE, can_bind, numbered


@pytest.fixture
def intercept(monkeypatch):
    """`intercept(names, hook)` runs `hook(sock, *args)` before each of these socket methods."""
    monkeypatch.setenv("TICKWIRE_PORTABLE_IO", "1")

    def wrap(name, hook):
        real = getattr(socket.socket, name)

        def method(sock, *args):
            hook(sock, *args)
            return real(sock, *args)

        monkeypatch.setattr(socket.socket, name, method)

    def install(names, hook):
        for name in names:
            if hasattr(socket.socket, name):
                wrap(name, hook)

    return install


SENDS = ("sendto", "sendmsg")  # the address is the last argument of both
RECEIVES = ("recvfrom", "recvfrom_into", "recvmsg", "recvmsg_into")


def port_of(sock):
    return sock.getsockname()[1]


@pytest.mark.slow
def test_port_unreachable_as_a_receive_error_harms_nobody(intercept, loopback):
    dead_ports, bounces, reported = set(), [], []

    def on_send(sock, *args):
        if args[-1][1] in dead_ports:
            bounces.append(port_of(sock))

    def on_receive(sock, *_):
        if bounces and bounces[-1] == port_of(sock):
            reported.append(bounces.pop())
            raise ConnectionResetError(errno.ECONNRESET, "forcibly closed by the remote host")

    intercept(SENDS, on_send)
    intercept(RECEIVES, on_receive)
    server = loopback.listen(config=tw.Config(silence_timeout=3))
    survivor = loopback.join(server)
    with Relay(server.address) as relay:
        vanished = [loopback.join(server, server.invite(*relay.address)).peer for _ in range(3)]
        relay.blocked = {"up", "down"}
        dead_ports.update(peer.address[1] for peer in vanished)
        sent = [numbered(n) for n in range(30)]
        loopback.stream(RELIABLE, server, sent)
        assert loopback.receive(survivor.client, len(sent)) == sent
        newcomer = loopback.join(server)
        loopback.until(lambda: len(loopback.events(server, tw.Disconnected)) >= 3)
    assert len(reported) >= 3
    endings = {event.peer: event.reason for event in loopback.events(server, tw.Disconnected)}
    assert endings == dict.fromkeys(vanished, tw.Reason.TIMEOUT)
    assert set(loopback.kinds(survivor.client)) == {tw.Connected, tw.Received}
    loopback.check_talks(survivor)
    loopback.check_talks(newcomer)


@pytest.mark.slow
def test_connections_outlive_two_seconds_of_failing_sends(intercept, loopback):
    failing, failures = {}, Counter()

    def on_send(sock, *args):
        if code := failing.get(port_of(sock)) or failing.get(args[-1][1]):
            failures[code] += 1
            raise OSError(code, os.strerror(code))

    intercept(SENDS, on_send)
    loopback.frame = 0.02
    codes = (errno.ENETUNREACH, errno.ENOBUFS, errno.EWOULDBLOCK)
    pairs = {code: loopback.pair() for code in codes}
    failing.update({pair.server.address[1]: code for code, pair in pairs.items()})
    sent = [numbered(n, 200) for n in range(20)]
    for message in sent:
        for pair in pairs.values():
            pair.client.send_reliable(message)
            pair.peer.send_reliable(message)
        loopback.run(0.1)
    failing.clear()
    for code, pair in pairs.items():
        assert failures[code]
        for endpoint in (pair.server, pair.client):
            assert loopback.receive(endpoint, len(sent)) == sent
            assert endpoint.stats.send_errors > 0
            assert not loopback.events(endpoint, tw.Disconnected)


def resolve_to(monkeypatch, *ips):
    real = socket.getaddrinfo

    def getaddrinfo(host, *args, **options):
        hosts = ips if host == "game.test" else [host]
        return [answer for each in hosts for answer in real(each, *args, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)


@pytest.mark.parametrize(("dead", "live"), [("::1", "127.0.0.1"), ("127.0.0.1", "::1")])
def test_a_name_whose_first_address_is_dead_still_connects(
    loopback, monkeypatch, dead, live, needs
):
    needs(can_bind("::1"), "IPv6 on loopback")
    resolve_to(monkeypatch, dead, live)
    family = socket.AF_INET6 if ":" in dead else socket.AF_INET
    for _ in range(20):  # find a port that is free in both families
        with socket.socket(family, socket.SOCK_DGRAM) as silent:
            silent.bind((dead, 0))
            try:
                server = loopback.listen((live, port_of(silent)))
            except tw.ListenError:
                continue
            start = time.monotonic()
            config = tw.Config(connect_timeout=60)
            pair = loopback.join(server, server.invite("game.test"), config=config)
            assert time.monotonic() - start < 10, "it must not wait for the first to time out"
            silent.settimeout(10)
            assert silent.recv(2048), "the resolver's first choice is tried too"
        assert pair.client.server.address == server.address
        loopback.check_talks(pair)
        assert server.peers == [pair.peer]
        return
    pytest.fail("no port was free in both families")


def test_a_machine_without_ipv6_listens_and_connects(loopback, monkeypatch):
    create = socket.socket.__init__

    def ipv4_only(sock, family=-1, *args, **options):
        if family == socket.AF_INET6:
            raise OSError(errno.EAFNOSUPPORT, os.strerror(errno.EAFNOSUPPORT))
        create(sock, family, *args, **options)

    monkeypatch.setattr(socket.socket, "__init__", ipv4_only)
    resolve_to(monkeypatch, "::1", "127.0.0.1")
    server = loopback.listen(":0")
    pair = loopback.join(server, server.invite("game.test"))
    loopback.check_talks(pair)
    assert pair.client.server.address == ("127.0.0.1", server.address[1])
