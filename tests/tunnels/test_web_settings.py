"""`Web`, `via`, and the invites that offer a WebSocket."""

import errno
import socket

import pytest

import tickwire as tw
from tickwire._identity.invites import parse_target
from tickwire.testing import Network

PIN = "a" * 52


@pytest.mark.parametrize(
    ("web", "query"),
    [
        (False, ""),
        (True, "?web"),
        (tw.Web(bind=":7777"), "?web"),
        (tw.Web(bind=":8080"), "?web=ws://play.example.com:8080/"),
        (tw.Web("WSS://Play.Example.com/Game?a=1"), "?web=wss://play.example.com/Game?a=1"),
    ],
)
def test_the_invite_says_where_the_websocket_is(web, query):
    with tw.listen(":7777", web=web, network=Network()) as server:
        old = f"tickwire://play.example.com:7777#{server.fingerprint}"
        assert server.invite("play.example.com") == old.replace("#", f"{query}#")
        assert server.invite("play.example.com", web=False) == old


@pytest.mark.parametrize(
    ("middle", "url"),
    [
        ("host:1?web", ("ws://host:1/", "host", 1, False)),
        ("[::1]:1/?WEB", ("ws://[::1]:1/", "::1", 1, False)),
        ("host:1?web=wss://other/a?b=c", ("wss://other/a?b=c", "other", 443, True)),
        ("host:1?web=ws://[::1]:81", ("ws://[::1]:81", "::1", 81, False)),
    ],
)
def test_a_pasted_invite_is_read(middle, url):
    assert parse_target(f'"<tickwire://{middle}#{PIN}>".', None).web == url


@pytest.mark.parametrize(
    ("rest", "words"),
    [
        ("?web", "cut short"),
        ("?web=wss://other/ga", "cut short"),
        (f"?website#{PIN}", "needs an update"),
        (f"?web=#{PIN}", "ws:// or wss://"),
        (f"?web=https://other/#{PIN}", "ws:// or wss://"),
        (f"?web=ws://user:secret@other/#{PIN}", "ws:// or wss://"),
        (f"?web=ws://other/\x1b[2J#{PIN}", "ws:// or wss://"),
        (f"?web=ws://other:0/#{PIN}", "port"),
    ],
)
def test_a_bad_invite_is_refused_in_words(rest, words):
    with pytest.raises(tw.ConfigError, match=words) as caught:
        tw.connect(f"tickwire://127.0.0.1:1{rest}", network=Network())
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "https://example.com"},
        {"url": "wss://example.com/#part"},
        {"url": "wss://example.com/a b"},
        {"url": 5},
        {"bind": "8080"},
        {"proxies": "127.0.0.1"},
        {"proxies": ["localhost"]},
        {"proxies": [1]},
        {"origins": "https://example.com"},
        {"origins": ["example.com"]},
        {"origins": ["https://example.com/game"]},
        {"webtransport": 1},
    ],
    ids=str,
)
def test_a_bad_setting_raises_at_once(settings):
    with pytest.raises(tw.ConfigError):
        tw.Web(**settings)


def test_a_bad_argument_raises_at_the_call():
    network = Network()
    with pytest.raises(tw.ConfigError, match=r"tickwire\.Web"):
        tw.listen(":0", web="wss://example.com", network=network)
    with pytest.raises(tw.ConfigError, match="RUDP"):
        tw.listen(":0", web=True, transports=["quic"], network=network)
    with pytest.raises(tw.ConfigError, match="via must be"):
        tw.connect("127.0.0.1:1", via="webtransport", network=network)
    with pytest.raises(tw.ConfigError, match="only RUDP"):
        tw.connect("127.0.0.1:1", transport="quic", via="websocket", network=network)


def test_a_tcp_port_that_is_taken_is_named_and_the_udp_port_is_let_go():
    with tw.listen("127.0.0.1:0", web=True) as first:
        address = first.address
    with socket.create_server(address):
        with pytest.raises(tw.ListenError, match=f"{address[1]} over TCP") as caught:
            tw.listen(address, web=True)
        assert caught.value.errno == errno.EADDRINUSE
        tw.listen(address).close()
