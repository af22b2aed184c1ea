"""tests/tunnels/test_blocked_networks.py runs the page's files for Caddy."""

import socket

import pytest


@pytest.mark.runs("docs/how-to/without-udp.md", "You came by", "client.py")
def test_the_client_finds_out_whether_udp_works(page):
    invite = page.start("server.py").line()
    with socket.socket(type=socket.SOCK_DGRAM) as swallows_udp:
        swallows_udp.bind(("127.0.0.1", 0))
        port = page.port(7777)
        detour = f"{swallows_udp.getsockname()[1]}?web=ws://127.0.0.1:{port}/"
        blocked = page.start("client.py", invite.replace(f"{port}?web", detour))
        assert blocked.line() == "Welcome. You came by websocket."
    assert page.start("client.py", invite).line() == "Welcome. You came by udp."
