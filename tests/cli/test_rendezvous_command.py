import signal

import pytest
from cli_support import tickwire

from tickwire._runtime.threads import BLOCKING_RUNTIME
from tickwire.cli import rendezvous
from tickwire.p2p.rendezvous._limits import Limits

pytestmark = pytest.mark.once


@pytest.fixture
def start(monkeypatch):
    """Runs the command until it has printed its invite. Gives the outcome and the node's limits."""
    limits = []

    def print_and_stop(*arguments, **options):
        print(*arguments, **options)
        signal.raise_signal(signal.SIGTERM)

    def record(**values):
        limits.append(Limits(**values))
        return limits[-1]

    monkeypatch.setattr(rendezvous, "print", print_and_stop, raising=False)
    monkeypatch.setattr(rendezvous, "Limits", record)

    def run(*flags):
        result = tickwire("rendezvous", "--listen", "127.0.0.1:0", *flags)
        assert (result.code, len(result.out.splitlines())) == (0, 1)
        return result, limits[-1]

    return run


@pytest.mark.parametrize(
    ("flags", "limits"),
    [
        ("", Limits()),
        (
            "--relay-rate 50000 --total-relay-rate 1_000_000",
            Limits(relay_rate=50_000, total_relay_rate=10**6),
        ),
        (
            "--relay-rate 2mbit --total-relay-rate 1Gbps",
            Limits(relay_rate=250_000, total_relay_rate=125 * 10**6),
        ),
        (
            "--relay-rate 64KiB --total-relay-rate 1.5MB/s",
            Limits(relay_rate=65_536, total_relay_rate=1_500_000),
        ),
        ("--relay-rate 2MBps", Limits(relay_rate=2_000_000)),
        ("--expiry 1e2 --guesses 3", Limits(expiry=100, guesses=3)),
        ("--expiry 2min --guesses 2/s", Limits(expiry=120, guesses=120)),
    ],
)
def test_limits_take_units_and_a_bare_number_is_the_librarys_unit(start, flags, limits):
    assert start(*flags.split())[1] == limits


@pytest.mark.parametrize(
    ("host", "kind"),
    [
        *((ip, "private") for ip in ("10.1.2.3", "172.31.0.1", "192.168.1.5", "[fd00::1]")),
        ("100.127.0.1", "private to a carrier's NAT"),
        *((ip, "link-local") for ip in ("169.254.1.1", "[fe80::1]")),
        ("0.0.0.0", "a wildcard"),
        *((each, None) for each in ("127.0.0.1", "203.0.113.7", "172.32.0.1", "play.example.com")),
    ],
)
def test_an_address_that_players_cannot_reach_gets_a_warning(start, host, kind):
    said = start("--public", f"{host}:7700")[0].err
    assert ("Warning" in said) == ("--public" in said) == (kind is not None)
    assert kind is None or f"is {kind}" in said


def test_the_machines_own_private_address_gets_the_warning_too(start, monkeypatch):
    monkeypatch.setattr(type(BLOCKING_RUNTIME), "lan_address", lambda _: "10.0.0.5")
    result, _ = start("--listen", "0.0.0.0:0")
    assert result.out.startswith("tickwire://10.0.0.5:")
    assert "10.0.0.5, is private" in result.err and "--public" in result.err
