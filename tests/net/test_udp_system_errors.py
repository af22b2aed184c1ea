"""Other systems' answers, played to the socket layer by a socket that fails on cue."""

import errno
import selectors
import socket
import sys

import pytest
from net_support import collect, needs_ipv6, only_portable, payloads, send_to

from tickwire_transports.net import udp

WINSOCK = {"WSAEMSGSIZE": 10040, "WSAENETRESET": 10052, "WSAECONNRESET": 10054, "WSAENOBUFS": 10055}
unix = pytest.mark.skipif(sys.platform == "win32", reason="Python has no sendmsg on Windows")


def error(name):
    return OSError(WINSOCK.get(name) or getattr(errno, name), name)


def in_turn(*names):
    remaining = iter(names)
    return lambda *args: (name := next(remaining, None)) and error(name)


@only_portable
@pytest.mark.parametrize("reply_source", [False, True])
@pytest.mark.parametrize(
    "name", ["WSAECONNRESET", "WSAENETRESET", "WSAEMSGSIZE", "ECONNREFUSED", "EHOSTUNREACH"]
)
def test_a_receive_error_hides_no_datagram_behind_it(faults, bind, name, reply_source):
    a, b = bind(), bind("0.0.0.0", reply_source=reply_source)
    send_to(a, ("127.0.0.1", b.address[1]), [b"1", b"2"])
    with selectors.DefaultSelector() as selector:
        selector.register(b.socket, selectors.EVENT_READ)
        assert selector.select(5)
    faults["recvfrom"] = faults["recvmsg"] = in_turn(name, name, name)
    assert [data for data, _, _ in b.receive(1)] == [b"1"]


@only_portable
def test_endless_receive_errors_do_not_hang(faults, bind):
    faults["recvfrom"] = lambda *args: error("ENOTCONN")
    assert bind().receive(8) == []


@only_portable
def test_an_empty_socket_is_asked_once(faults, bind):
    calls = []
    faults["recvfrom"] = calls.append
    assert bind().receive(8) == []
    assert len(calls) == 1


@only_portable
@pytest.mark.parametrize(
    "name", [*WINSOCK, "ENETUNREACH", "EHOSTUNREACH", "ENOBUFS", "EWOULDBLOCK", "EMSGSIZE", "EPERM"]
)
def test_a_send_error_loses_one_datagram(faults, bind, name):
    a, b = bind(), bind()
    faults["sendto"] = in_turn(None, name)
    send_to(a, b.address, [b"1", b"2", b"3"])
    assert payloads(b, 2) == [b"1", b"3"]
    assert a.send_errors == 1


@unix
@only_portable
def test_a_reply_whose_source_is_refused_leaves_from_the_default_one(faults, bind):
    a, b = bind(), bind()
    faults["sendmsg"] = in_turn("EADDRNOTAVAIL", "ENOBUFS")
    send_to(a, (*b.address, "127.0.0.1"), [b"1", b"2", b"3"])
    assert payloads(b, 2) == [b"1", b"3"]
    assert a.send_errors == 1


def test_a_system_without_pktinfo_gives_pairs(faults, bind):
    faults["setsockopt"] = lambda level, *_: error("EINVAL") if level == socket.IPPROTO_IP else None
    server, client = bind("0.0.0.0", reply_source=True), bind()
    client.send([b"x"], [("127.0.0.1", server.address[1])])
    assert collect(server, 1)[0][1] == client.address


@pytest.mark.parametrize("host", ["", "::"])
@pytest.mark.parametrize(
    ("call", "telltale", "name"),
    [
        ("__init__", socket.AF_INET6, "EAFNOSUPPORT"),
        ("setsockopt", socket.IPPROTO_IPV6, "ENOPROTOOPT"),
        ("bind", ("::", 0, 0, 0), "EADDRNOTAVAIL"),
    ],
)
def test_a_machine_without_ipv6_listens_on_ipv4(faults, bind, host, call, telltale, name):
    faults[call] = lambda first, *rest: error(name) if first == telltale else None
    server = bind(host)
    assert server.address[0] == "0.0.0.0"
    bind().send([b"x"], [("127.0.0.1", server.address[1])])
    assert payloads(server, 1) == [b"x"]


@needs_ipv6
def test_an_explicit_ipv6_address_never_falls_back(faults, bind):
    faults["bind"] = in_turn("EADDRNOTAVAIL")
    with pytest.raises(OSError, match="EADDRNOTAVAIL"):
        bind("::1")


def test_buffers_step_down_to_what_macos_allows(faults, bind):
    asked = []

    def cap(level, option, value):
        if (level, option) == (socket.SOL_SOCKET, socket.SO_RCVBUF):
            asked.append(value >> 20)
            return error("ENOBUFS") if value > 1 << 20 else None
        return None

    faults["setsockopt"] = cap
    bind()
    assert asked == [4, 2, 1]


def test_io_paths_report_a_machine_without_loopback(faults, path):
    faults["bind"] = in_turn("EADDRNOTAVAIL")
    assert {(used, "EADDRNOTAVAIL" in why) for _, used, why in udp.io_paths()} == {(False, True)}


@needs_ipv6
def test_on_macos_a_dual_stack_socket_still_sends_nearby(faults, bind):
    """There IP_TTL is refused, and IPV6_UNICAST_HOPS sets the TTL of IPv4 as well: see that option
    in `ip6_ctloutput`, in the BSD stack that macOS shares.
    """
    a, b = bind("::"), bind()
    option = (socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS)
    usual, limits = a.socket.getsockopt(*option), []

    def refuse_ipv4_options(level, name, value):
        limits.extend([value] if (level, name) == option else [])
        return error("EINVAL") if level == socket.IPPROTO_IP else None

    faults["setsockopt"] = refuse_ipv4_options
    a.send_nearby(b"open", b.address, 3)
    assert payloads(b, 1) == [b"open"]
    assert limits == [3, usual if usual > 0 else 64]
