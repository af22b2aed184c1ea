"""Servers' codes and public listings, where the rendezvous or the player is too old for them."""

import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from release_support import TODAY

import tickwire as tw

pytestmark = pytest.mark.system


@contextmanager
def rendezvous_on(version):
    with version.start("tickwire", "rendezvous", "--listen", "127.0.0.1:0", text=True) as process:
        yield process.stdout.readline().strip()


def test_a_released_rendezvous_is_said_to_be_too_old(release, caplog):
    with rendezvous_on(release) as invite, tw.discover(rendezvous=invite) as discovery:
        for call in (
            lambda: tw.listen("127.0.0.1:0", rendezvous=invite),
            lambda: tw.connect("K7QM-4XPD", rendezvous=invite),
            lambda: discovery.poll(20),
        ):
            with pytest.raises(tw.ConnectError, match="online service is too old") as caught:
                call()
            assert caught.value.reason is tw.Reason.VERSION_MISMATCH

        with tw.host_session(rendezvous=invite, wait=False) as session:
            session.advertise("Early", public=True)
            deadline = time.monotonic() + 20
            while "not listed. The rendezvous is too old" not in caplog.text:
                assert time.monotonic() < deadline
                session.poll(0.05)
            with pytest.raises(tw.ConfigError, match="rendezvous is too old"):
                session.advertise("Late", public=True)
            tw.join_session(session.code, rendezvous=invite).close()


def test_a_released_player_is_told_of_a_servers_code_and_joins_by_its_invite(match, old, new):
    with rendezvous_on(TODAY) as invite:
        server = match.open(new, "listen", "127.0.0.1:0", rendezvous=invite)
        joiner = match.open(old, "join_session", server.code(), rendezvous=invite)
        assert "a server's code" in match.next(joiner, "ConnectFailed").detail
        match.next(match.open(old, "connect", server.invite()), "Connected")


def test_lag_knows_a_released_rendezvous_and_warns_of_the_way_round_it(release):
    with rendezvous_on(release) as invite:
        command = [sys.executable, "-m", "tickwire", "lag", invite, "--duration", "0.1"]
        said = subprocess.run(command, capture_output=True, text=True, timeout=60).stderr
    assert "This is a rendezvous" in said
