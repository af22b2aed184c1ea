import json
import shutil
import socket
import subprocess
import sys

import ifaddr
import pytest

import tickwire as tw
from tickwire_transports.net import adapters, addresses


@pytest.mark.parametrize(
    ("host", "canonical"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("2001:DB8:0:0:0:0:0:01", "2001:db8::1"),
        ("::ffff:10.0.0.1", "10.0.0.1"),
        ("::ffff:a00:1", "10.0.0.1"),
        ("fe80::01%7", "fe80::1%7"),
        ("2001:db8::1%7", "2001:db8::1"),
    ],
)
def test_a_literal_has_one_spelling(host, canonical):
    assert addresses.literal(host) == canonical
    assert addresses.resolve(host, 7) == [(canonical, 7)]


def test_zone_zero_is_no_zone():
    assert addresses.literal("fe80::1%0") == "fe80::1"


@pytest.mark.parametrize(
    "host",
    [
        *("", "localhost", "127.1", "010.0.0.1", " ::1", "[::1]", "::1\0", "\ud800", "1.2.3.4%1"),
        *("fe80::1%", "fe80::1%no-such", "fe80::1%\0", "fe80::1%4294967296"),
    ],
    ids=ascii,
)
def test_anything_else_is_not_a_literal(host):
    assert addresses.literal(host) is None


def test_a_scope_given_by_name_becomes_the_number_that_replies_carry():
    index, name = socket.if_nameindex()[0]
    ip = addresses.literal(f"fe80::1%{name}")
    assert addresses.from_sockaddr(("fe80::1", 7, 0, index)) == (ip, 7)
    assert addresses.to_sockaddr(ip, 7, socket.AF_INET6) == ("fe80::1", 7, 0, index)


def test_loopback_is_known_without_a_lookup():
    yes = ["127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "localhost", "LocalHost."]
    no = ["", "::", "0.0.0.0", "10.0.0.1", "127.example", "localhost.example"]
    assert [host for host in yes + no if addresses.is_loopback(host)] == yes


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        ("::a ::b ::a ::c 10.0.0.1 10.0.0.2", "::a 10.0.0.1 ::b 10.0.0.2 ::c"),
        ("10.0.0.1 10.0.0.2 ::ffff:10.0.0.1 ::a", "10.0.0.1 ::a 10.0.0.2"),
    ],
)
def test_resolved_families_alternate_without_duplicates(monkeypatch, answers, expected):
    found = [
        (socket.AF_INET6, 0, 0, "", (ip, 7, 0, 0))
        if ":" in ip
        else (socket.AF_INET, 0, 0, "", (ip, 7))
        for ip in answers.split()
    ]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **options: found)
    assert addresses.resolve("game.example", 7) == [(ip, 7) for ip in expected.split()]


@pytest.mark.parametrize("host", ["", "a..b", "a" * 64, "\ud800", "localhost\0x"], ids=ascii)
def test_an_impossible_name_raises_oserror(host):
    with pytest.raises(OSError, match="not a valid host name"):
        addresses.resolve(host, 7)


def test_an_impossible_port_is_not_wrapped_around():
    with pytest.raises(OSError, match="port 65543"):
        addresses.resolve("localhost", 65543)


def test_the_interfaces_include_loopback():
    assert ("127.0.0.1", 8) in [(each.ip, each.prefix) for each in addresses.interfaces()]


@pytest.mark.parametrize(
    ("listed", "ipv6", "expected"),
    [
        ({"docker0": "172.17.0.1/16", "wg0": "10.8.0.2/24", "eth0": "172.20.0.5/24"}, 0, "eth0"),
        (
            {"VirtualBox Host-Only": "192.168.56.1/24", "Intel Wi-Fi": "10.0.0.7/24"},
            0,
            "Intel Wi-Fi",
        ),
        ({"eth0": "203.0.113.5/24", "eth1": "192.168.1.5/24"}, 0, "eth1"),
        ({"work": "192.168.9.9/32", "en0": "10.0.0.7/24"}, 0, "en0"),
        ({"en1": "169.254.3.3/16", "utun3": "10.8.0.2/24"}, 0, "utun3"),
        ({"en0": "10.0.0.7/24", "en1": "fe80::1/64", "en2": "fd00::7/64"}, 1, "en2"),
        ({"lo": "127.0.0.1/8", "eth0": "fd00::7/64"}, 0, "lo"),
        ({"lo": "::1/128", "eth0": "10.0.0.7/24"}, 1, "lo"),
    ],
)
def test_the_lan_address_is_that_of_the_likeliest_adapter(monkeypatch, listed, ipv6, expected):
    have_adapters(monkeypatch, listed)
    assert addresses.lan_address(bool(ipv6)) == listed[expected].split("/")[0]


def have_adapters(monkeypatch, listed, down=()):
    found = []
    for index, (name, network) in enumerate(listed.items(), 1):
        ip, prefix = network.split("/")
        entry = ifaddr.IP((ip, 0, index) if ":" in ip else ip, int(prefix), name)
        found.append(ifaddr.Adapter(name, name, [entry]))
    monkeypatch.setattr(ifaddr, "get_adapters", lambda: found)
    monkeypatch.setattr(adapters, "is_up", lambda name, index: name not in down)


def test_an_adapter_that_is_down_is_passed_over(monkeypatch):
    have_adapters(monkeypatch, {"Ethernet": "192.168.1.5/24", "Wi-Fi": "10.0.0.7/24"}, ["Ethernet"])
    assert addresses.lan_address() == "10.0.0.7"


def test_a_link_local_address_is_tried_on_each_link(monkeypatch):
    listed = {"vmnet1": "fe80::a/64", "en0": "fe80::b/64", "en1": "fe80::c/64", "en2": "fd00::7/64"}
    have_adapters(monkeypatch, listed, down=["en1"])
    assert addresses.resolve("fe80::1", 7) == [("fe80::1%2", 7), ("fe80::1%1", 7)]


def test_an_invite_leaves_out_the_servers_own_zone():
    with tw.listen("127.0.0.1:0") as server:
        assert server.invite("fe80::1%7", 9) == f"tickwire://[fe80::1]:9#{server.fingerprint}"


REAL_LINKS = """
ip link set lo up
for name in off unplugged live; do ip link add $name type veth peer name $name-end; done
ip address add 192.168.1.5/24 dev off
ip address add 192.168.2.5/24 dev unplugged
ip address add 10.0.0.7/24 dev live
ip address add fe80::7/64 dev live nodad
for name in unplugged live live-end; do ip link set $name up; done
exec "$0" -c "$1"
"""
PLAY_ON_THEM = """
import json, tickwire as tw
with tw.listen(":0") as anywhere, tw.listen("[fe80::7%live]:0") as local:
    with tw.connect(local.invite()) as client:
        print(json.dumps([anywhere.invite(), local.invite(), client.connected]))
"""


@pytest.mark.system
def test_invites_work_among_real_adapters(needs):
    isolated = ["unshare", "--net", "sh", "-ec"]
    needs(sys.platform == "linux" and shutil.which("ip"), "Linux with iproute2")
    needs(subprocess.run([*isolated, "true"]).returncode == 0, "root, for a network namespace")
    command = [*isolated, REAL_LINKS, sys.executable, PLAY_ON_THEM]
    anywhere, local, connected = json.loads(subprocess.check_output(command, timeout=60))
    assert anywhere.startswith("tickwire://10.0.0.7:")
    assert (local.startswith("tickwire://[fe80::7]:"), connected) == (True, True)
