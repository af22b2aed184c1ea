"""Marks for the socket tests, and ways to wait for datagrams on loopback."""

import socket
import sys
import time

import pytest

from tickwire_transports.net import udp


def has_address(ip):
    try:
        with socket.socket(
            socket.AF_INET6 if ":" in ip else socket.AF_INET, socket.SOCK_DGRAM
        ) as s:
            s.bind((ip, 0))
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_address("::1"), reason="needs IPv6 on loopback")
needs_second_ip = pytest.mark.skipif(not has_address("127.0.0.2"), reason="needs 127.0.0.2")
only_c = pytest.mark.parametrize("path", ["c"], indirect=True)
LINUX_CALLS = hasattr(udp, "BatchIo") and sys.modules[udp.BatchIo.__module__].LINUX
linux_calls = pytest.mark.skipif(
    not LINUX_CALLS, reason="needs the C module with Linux's own calls"
)
only_portable = pytest.mark.parametrize("path", ["portable"], indirect=True)


def collect(sock, count):
    """At least `count` datagrams. Loopback delivers at once on Linux, and soon elsewhere."""
    received = []
    deadline = time.monotonic() + 5
    while True:
        received += sock.receive(4096)
        if len(received) >= count:
            return received
        assert time.monotonic() < deadline, f"{len(received)} of {count} datagrams arrived"
        time.sleep(0.001)


def payloads(sock, count):
    return [data for data, _, _ in collect(sock, count)]


def send_to(sender, address, datagrams):
    sender.send(datagrams, [address] * len(datagrams))
