"""What a player is told when Windows or macOS says no."""

import errno
import logging
import sys
import time
from types import SimpleNamespace

import pytest
from net_support import only_portable

import tickwire as tw
from tickwire_transports.net import udp


def pretend(monkeypatch, platform):
    monkeypatch.setattr(udp, "sys", SimpleNamespace(platform=platform))


def test_on_windows_a_port_in_exclusive_use_is_said_to_be_in_use(faults, monkeypatch):
    """Microsoft's "Using SO_REUSEADDR and SO_EXCLUSIVEADDRUSE" gives WSAEACCES for it."""
    if sys.platform != "win32":
        pretend(monkeypatch, "win32")
        monkeypatch.setattr(
            udp.socket, "SO_EXCLUSIVEADDRUSE", udp.socket.SO_KEEPALIVE, raising=False
        )
    faults["bind"] = lambda *_: OSError(errno.EACCES, "forbidden", None, 10013)
    with pytest.raises(tw.ListenError, match="port is in use") as caught:
        tw.listen("127.0.0.1:7777")
    assert caught.value.errno == errno.EADDRINUSE
    with pytest.raises(OSError, match="in use"):
        udp.open_shared(7777)


@pytest.fixture
def no_route(faults):
    """Without the Local Network permission, macOS 15 answers a send with EHOSTUNREACH
    (github.com/dotnet/runtime/issues/114450, which quotes Apple). Nothing leaves the socket here.
    """
    faults["sendto"] = lambda *_: OSError(errno.EHOSTUNREACH, "No route to host")


@only_portable
@pytest.mark.parametrize("platform", ["darwin", "linux"])
def test_on_macos_a_refused_connect_names_the_permission(path, no_route, monkeypatch, platform):
    pretend(monkeypatch, platform)
    with pytest.raises(tw.ConnectError) as caught:
        tw.connect("127.0.0.1:7777", config=tw.Config(connect_timeout=0.1))
    assert caught.value.reason is tw.Reason.UNREACHABLE
    assert ("Local Network" in str(caught.value)) == (platform == "darwin")


@only_portable
def test_on_macos_refused_discovery_logs_the_permission_once(path, no_route, monkeypatch, caplog):
    pretend(monkeypatch, "darwin")
    monkeypatch.setattr("ifaddr.get_adapters", list)
    with caplog.at_level(logging.WARNING, "tickwire"), tw.discover() as browser:
        deadline = time.monotonic() + 10
        while not caplog.text and time.monotonic() < deadline:
            browser.poll()
            time.sleep(0.05)
        time.sleep(0.6)  # it asks again every half second
    assert caplog.text.count("Local Network") == 1
