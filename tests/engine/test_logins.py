"""`authenticate`: what it is given, when it runs, and what a refused client is told."""

import logging

import pytest

import tickwire as tw
from support import World, noise


@pytest.mark.parametrize(
    "login",
    [None, b"", noise(4096), "token", {"name": "red", "ticket": [1, 2.5]}],
    ids=["none", "empty", "largest", "text", "dict"],
)
def test_authenticate_sees_the_login_and_names_the_user(world, login):
    seen = []
    user = object()

    def authenticate(attempt):
        seen.append((attempt.login, attempt.address, list(server.peers)))
        return user

    server = world.listen(authenticate=authenticate)
    world.net.link = tw.Link(latency=0.01, duplicate=0.5)
    _, _, peer = world.join(server, login=login)
    world.run(1)
    assert seen == [(login, peer.address, [])]
    assert peer.user is user


@pytest.mark.parametrize("login", [bytes(4097), object()], ids=["too large", "not encodable"])
def test_a_login_that_cannot_go_raises_at_the_call(world, login):
    with pytest.raises(tw.ConfigError, match="login"):
        world.connect(world.listen(), login=login, wait=False)


def test_reject_carries_its_detail_and_code_to_the_client(world):
    def authenticate(attempt):
        if attempt.login != "sesame":
            raise tw.Reject("Wrong password.", code=403)
        return "guest"

    server = world.listen(authenticate=authenticate)
    error = world.refusal(server, login="barley")
    failure = world.expect(world.connect(server, wait=False), tw.ConnectFailed)
    for result in (error, failure):
        assert result.reason is tw.Reason.REJECTED
        assert (result.detail, result.code) == ("Wrong password.", 403)
    assert world.events(server) == server.peers == []
    assert world.join(server, login="sesame").peer.user == "guest"


def test_a_crash_in_authenticate_is_logged_and_reveals_nothing(world, caplog):
    def authenticate(attempt):
        if attempt.login is None:
            raise KeyError("database-secret")

    server = world.listen(authenticate=authenticate)
    with caplog.at_level(logging.WARNING):
        error = world.refusal(server)
    assert error.reason is tw.Reason.REJECTED
    assert "database-secret" not in f"{error} {error.detail}"
    assert "database-secret" in caplog.text
    world.check_talks(world.join(server, login="fine"))


def test_authenticate_runs_only_inside_poll(world):
    attempts = []
    server = world.listen(authenticate=attempts.append)
    client = world.connect(server, wait=False)
    with world.unpolled(server):
        world.run(2)
    assert attempts == world.events(client) == []
    world.expect(client, tw.Connected, timeout=1)
    assert len(attempts) == 1


def test_a_login_that_is_never_answered_times_out(world):
    server = world.listen(authenticate=lambda attempt: "player")
    client = world.connect(server, wait=False, config=tw.Config(connect_timeout=3))
    with world.unpolled(server):
        assert world.expect(client, tw.ConnectFailed, timeout=4).reason is tw.Reason.TIMEOUT


def test_one_address_cannot_fill_the_queue_of_pending_logins():
    attempts = []
    with World() as world:
        server = world.listen(authenticate=lambda attempt: attempts.append(attempt.address[0]))
        crowd = world.net.host()
        for _ in range(150):
            world.connect(server, host=crowd, wait=False)
        world.wait(0.3)
        newcomer = world.connect(server, wait=False)
        world.wait(1.5)
        for _ in range(150):
            server.poll()
            if world.hosts[newcomer].ip in attempts:
                break
        assert world.hosts[newcomer].ip in attempts
        assert 0 < attempts.count(crowd.ip) < 150
