"""Which ends take a program on their own machine to stand between them and the rendezvous."""

from types import SimpleNamespace

import pytest

from tickwire.p2p.rendezvous._punching import HolePuncher

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("bound", "dialled", "seen", "is_behind"),
    [
        ("::", "127.0.0.1", ("127.0.0.1", 7777), False),
        ("203.0.113.5", "127.0.0.1", ("203.0.113.5", 7777), False),  # beside its rendezvous
        ("::", "203.0.113.9", ("198.51.100.1", 40000), False),  # behind a NAT
        ("::", "127.0.0.1", ("127.0.0.1", 40000), True),
        ("::", "127.0.0.1", ("198.51.100.1", 40000), True),
    ],
)
def test_only_another_port_seen_through_loopback_means_a_proxy(bound, dialled, seen, is_behind):
    core = SimpleNamespace(socket=SimpleNamespace(address=(bound, 7777)))
    rendezvous = SimpleNamespace(public_address=seen, relay=SimpleNamespace(node=(dialled, 7700)))
    assert HolePuncher(core, rendezvous, None).is_behind_local_proxy() is is_behind
