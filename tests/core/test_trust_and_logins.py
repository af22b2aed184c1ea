"""Identities, pins, and `authenticate`."""

import logging
import os
import stat

import pytest

import tickwire as tw
from support import Loopback, World, noise


def address_of(world, server):
    return world.hosts[server].ip, server.address[1]


def test_an_identity_file_is_made_on_first_use_and_then_reused(world, tmp_path):
    path = tmp_path / "server.key"
    first = world.listen(identity=path)
    assert list(tmp_path.iterdir()) == [path]
    if os.name == "posix":
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    second = world.listen(identity=str(path))
    assert first.fingerprint == second.fingerprint == tw.Identity.load(path).fingerprint
    world.check_talks(world.join(second, address_of(world, second), trust=first.fingerprint))


def test_an_identity_survives_saving_and_each_new_one_differs(tmp_path):
    identity = tw.Identity.generate()
    identity.save(tmp_path / "key")
    assert tw.Identity.load(tmp_path / "key").fingerprint == identity.fingerprint
    with World() as world:
        assert world.listen(identity=identity).fingerprint == identity.fingerprint
        pins = {identity.fingerprint, world.listen().fingerprint, world.listen().fingerprint}
    assert len(pins) == 3


@pytest.mark.parametrize(
    "content", [b"", b"not a key\n", noise(200)], ids=["empty", "text", "junk"]
)
def test_a_damaged_identity_file_is_named_and_left_alone(tmp_path, content):
    path = tmp_path / "damaged.key"
    path.write_bytes(content)
    with World() as world, pytest.raises(tw.ConfigError, match=r"damaged\.key"):
        world.listen(identity=path)
    assert path.read_bytes() == content


def test_a_wrong_pin_fails_at_once_and_the_login_is_never_sent(world):
    attempts = []
    impostor = world.listen(authenticate=attempts.append)
    invite = impostor.invite().replace(impostor.fingerprint, tw.Identity.generate().fingerprint)
    start = world.time()
    assert world.refusal(invite, login="password").reason is tw.Reason.UNTRUSTED
    assert world.time() - start < 1
    world.run(2)
    assert attempts == []
    assert world.events(impostor) == []


def test_trust_takes_one_fingerprint_several_or_any(world):
    server = world.listen()
    address = address_of(world, server)
    others = [tw.Identity.generate().fingerprint for _ in range(2)]
    pin = server.fingerprint
    for trust in (pin, pin.swapcase(), [*others, pin], tw.Trust.ANY):
        assert world.join(server, address, trust=trust).client.connected
    assert world.refusal(address, trust=others).reason is tw.Reason.UNTRUSTED


def test_a_remote_target_without_a_pin_raises_and_lists_the_choices(world):
    server = world.listen()
    with pytest.raises(tw.ConfigError) as caught:
        world.connect(address_of(world, server))
    for choice in ("invite", "fingerprint", "Trust.ANY"):
        assert choice in str(caught.value)
    world.run(0.1)
    assert server.stats.packets_received == 0


@pytest.mark.parametrize("trust", ["not a fingerprint", "", [], 7])
def test_trust_that_pins_nothing_raises(trust):
    with World() as world, pytest.raises(tw.ConfigError):
        world.connect(address_of(world, world.listen()), trust=trust)


def test_a_loopback_target_needs_no_pin(transport):
    with Loopback(transport) as loopback:
        server = loopback.listen()
        loopback.check_talks(loopback.join(server, server.address))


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
    with pytest.raises(tw.Error) as caught:
        world.connect(world.listen(), login=login, wait=False)
    assert "login" in str(caught.value).lower()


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
