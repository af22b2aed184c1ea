import socket
from collections import defaultdict

import pytest

from tickwire_transports.net import udp


@pytest.fixture(params=["c", "portable"])
def path(request, monkeypatch):
    monkeypatch.setenv("TICKWIRE_PORTABLE_IO", "1" if request.param == "portable" else "")
    if request.param == "c" and udp.why_portable():
        pytest.skip(f"needs the C module: {udp.why_portable()}")
    return request.param


@pytest.fixture
def bind(path):
    opened = []

    def open_socket(host="127.0.0.1", port=0, **options):
        opened.append(udp.open_socket(host, port, **options))
        return opened[-1]

    yield open_socket
    for sock in opened:
        sock.close()


@pytest.fixture
def faults(monkeypatch):
    """Maps a socket method's name to a function of its arguments that gives an error, or None."""
    faults = defaultdict(lambda: lambda *args: None)

    def failing(name, real):
        def method(self, *args, **options):
            if (fault := faults[name](*args)) is not None:
                raise fault
            return real(self, *args, **options)

        return method

    names = ["__init__", "bind", "setsockopt", "recvfrom", "recvmsg", "sendto", "sendmsg"]
    methods = {n: failing(n, real) for n in names if (real := getattr(socket.socket, n, None))}
    monkeypatch.setattr(socket, "socket", type("FaultySocket", (socket.socket,), methods))
    return faults
