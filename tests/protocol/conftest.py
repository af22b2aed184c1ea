import socket

import pytest


@pytest.fixture
def udp():
    """Makes non-blocking loopback sockets, and closes them after the test."""
    made = []

    def make():
        made.append(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        made[-1].bind(("127.0.0.1", 0))
        made[-1].setblocking(False)
        return made[-1]

    yield make
    for each in made:
        each.close()
