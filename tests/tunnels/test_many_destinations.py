"""A rendezvous names the nodes that a client dials, and may name new ones without end."""

from unittest.mock import Mock

from tunnel_support import PATH_CHECK

from tickwire_transports.net import WebUrl
from tickwire_transports.net.tunnel_client import TunnelClient


def test_only_the_tunnels_that_were_asked_for_lately_are_kept():
    inner, dialled = Mock(), []

    def dial(url):
        dialled.append(Mock(url=url))
        return dialled[-1]

    def address_of(port):
        return client.address_of(WebUrl(f"ws://127.0.0.1:{port}/", "127.0.0.1", port, False))

    client = TunnelClient(inner, Mock(dial=dial), Mock(), lambda: 0.0, 1, Mock())
    invite, first = address_of(1), address_of(2)
    for port in range(2, 102):
        client.send([PATH_CHECK] * 2, [address_of(1), address_of(port)])
    client.send([PATH_CHECK], [first])

    still_open = [stream.url.port for stream in dialled if not stream.close.called]
    assert still_open == [1, *range(71, 102)]
    assert address_of(1) == invite
    assert address_of(2) != first
    assert not inner.send.called
