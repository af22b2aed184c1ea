"""What both registries promise, and then what the one on Redis does when Redis fails."""

import queue
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fleet_processes import PASSWORD, QUOTED_PASSWORD, wait_for

from tickwire.fleet._redis_registry import RedisRegistry
from tickwire.p2p.rendezvous._registry import UNAVAILABLE, MemoryRegistry

pytestmark = pytest.mark.once
system = pytest.mark.system

A, B, C = ("192.0.2.1", 7700), ("2001:db8::1", 7700), ("relay.example", 1)
CODE = "AAAA-0000"
LONG, SHORT = 60, 0.3


def ask(method, *arguments):
    answers = queue.SimpleQueue()
    method(*arguments, answers.put)
    return answers.get(timeout=5)


@pytest.fixture
def connect(redis_server):
    made = []

    def make(url=redis_server.url, fingerprint="game"):
        made.append(RedisRegistry(url, fingerprint))
        return made[-1]

    yield make
    for registry in made:
        registry.close()


@pytest.fixture(params=["memory", pytest.param("redis", marks=system)])
def shared(request):
    """Two nodes' ends of one registry, and a way to let time pass there."""
    if request.param == "redis":
        connect = request.getfixturevalue("connect")
        return connect(), connect(), time.sleep
    waits = []
    registry = MemoryRegistry(lambda: sum(waits))
    return registry, registry, waits.append


def test_a_node_is_live_until_its_lease_ends_or_it_withdraws(shared):
    one, other, wait = shared
    assert ask(one.announce, A, LONG) == [A]
    ask(other.announce, B, LONG)
    assert set(ask(other.announce, C, SHORT)) == {A, B, C}
    wait(SHORT + 0.05)
    assert set(ask(one.announce, A, LONG)) == {A, B}
    one.withdraw(A)
    ask(one.locate, CODE)
    assert ask(other.announce, B, LONG) == [B]


def test_listings_are_gathered_from_the_other_live_nodes_until_their_lease_ends(shared):
    one, other, wait = shared
    for node in (A, B):
        ask(one.announce, node, LONG)
    one.share("game", A, b"replaced", LONG)
    one.share("game", A, b"\0 1 2 \xff", LONG)
    one.share("game", B, b"brief", SHORT)
    one.share("game", C, b"of a node that is not live", LONG)
    assert [listings for _, listings in ask(one.gather, "game", A)] == [b"brief"]
    wait(SHORT + 0.05)
    ((age, listings),) = ask(other.gather, "game", C)
    assert SHORT < age < LONG
    assert listings == b"\0 1 2 \xff"
    assert ask(other.gather, "another", C) == []


def test_a_live_nodes_code_is_its_alone(shared):
    one, other, _ = shared
    assert ask(other.locate, CODE) is None
    ask(one.announce, A, LONG)
    assert ask(one.claim, CODE, A, LONG) == A
    assert ask(other.claim, CODE, B, LONG) == A
    other.release(CODE, B)
    assert ask(other.locate, CODE) == A
    assert ask(other.claim, "BBBB-0000", B, LONG) == B
    one.release(CODE, A)
    assert ask(one.locate, CODE) is None


@pytest.mark.parametrize("how", ["dies", "withdraws"])
def test_a_code_outlasts_its_node_and_goes_to_whoever_claims_it(shared, how):
    one, other, wait = shared
    ask(other.announce, B, LONG)
    ask(one.announce, A, SHORT if how == "dies" else LONG)
    ask(one.claim, CODE, A, LONG)
    wait(SHORT + 0.05) if how == "dies" else one.withdraw(A)
    assert ask(one.locate, CODE) == A
    assert ask(other.claim, CODE, B, LONG) == B
    assert ask(one.claim, CODE, A, LONG) == B


def test_a_code_expires_unless_its_own_node_renews_it(shared):
    one, other, wait = shared
    ask(one.announce, A, LONG)
    for code in (CODE, "KEPT-0000"):
        one.claim(code, A, SHORT, lambda _: None)
    ask(one.claim, "KEPT-0000", A, LONG)
    assert ask(other.claim, CODE, B, LONG) == A
    wait(SHORT + 0.05)
    assert (ask(other.locate, CODE), ask(other.locate, "KEPT-0000")) == (None, A)


def test_calls_take_effect_in_order_and_each_is_answered_once(shared):
    one, _, _ = shared
    answers = []
    for _ in range(300):
        one.claim(CODE, A, LONG, answers.append)
        one.locate(CODE, answers.append)
        one.release(CODE, A)
        one.locate(CODE, answers.append)
    ask(one.locate, CODE)
    assert answers == [A, A, None] * 300


@system
def test_nodes_that_race_for_codes_agree_on_each(connect):
    registries = {node: connect() for node in (A, B, C)}
    for node, registry in registries.items():
        ask(registry.announce, node, LONG)
    together = threading.Barrier(3, timeout=5)

    def race(node):
        for number in range(100):
            together.wait()
            yield ask(registries[node].claim, f"RACE-{number:04}", node, LONG)

    with ThreadPoolExecutor(3) as pool:
        first, second, third = pool.map(list, map(race, registries))
    assert first == second == third
    assert UNAVAILABLE not in first


@system
def test_games_with_different_identities_share_a_server_and_nothing_else(connect):
    ours, theirs = connect(), connect(fingerprint="another")
    ask(ours.announce, A, LONG)
    ask(ours.claim, CODE, A, LONG)
    assert (ask(theirs.announce, B, LONG), ask(theirs.locate, CODE)) == ([B], None)


@system
def test_the_keys_are_of_format_1_and_all_expire(connect, redis_server):
    registry, client = connect(), redis_server.client
    ask(registry.announce, A, 4)
    ask(registry.claim, CODE, A, LONG)
    lives = {key: client.ttl(key) for key in client.scan_iter()}
    assert set(lives) == {f"tickwire:1:game:{name}" for name in ("nodes", "born", f"code:{CODE}")}
    assert all(0 < life <= LONG for life in lives.values())
    assert client.get(f"tickwire:1:game:code:{CODE}") == '["192.0.2.1",7700]'


@system
def test_keys_get_a_hash_tag_only_while_the_server_enforces_slots(connect, redis_server):
    redis_server.enforce_hash_slots()
    one, other = connect(), connect()
    assert (ask(one.announce, A, LONG), ask(one.claim, CODE, A, LONG)) == ([A], A)
    assert (ask(other.locate, CODE), ask(other.claim, CODE, B, LONG)) == (A, A)
    assert {key.split(":")[2] for key in redis_server.client.scan_iter()} == {"{game}"}
    redis_server.stop()
    assert ask(one.locate, CODE) is UNAVAILABLE
    redis_server.start()
    assert ask(one.claim, CODE, A, LONG) == A
    assert {key.split(":")[2] for key in redis_server.client.scan_iter()} == {"game"}


@system
def test_entries_that_are_not_nodes_are_never_passed_on(connect, redis_server):
    registry, client = connect(), redis_server.client
    for junk in (b"\xff", b'["\xff",1]', b'["host",0]', b"[" * 5000):
        client.zadd("tickwire:1:game:nodes", {junk: 2**52})
        client.set(f"tickwire:1:game:code:{CODE}", junk)
        assert ask(registry.announce, A, LONG) == [A]
        assert ask(registry.locate, CODE) is UNAVAILABLE


@system
@pytest.mark.parametrize("fault", ["stopped", "frozen", "out of memory"])
def test_a_failing_redis_holds_up_no_caller_and_is_used_again_later(
    connect, redis_server, caplog, fault
):
    registry, client = connect(), redis_server.client
    begin, end = {
        "stopped": (redis_server.stop, redis_server.start),
        "frozen": (redis_server.freeze, redis_server.thaw),
        "out of memory": [
            lambda most=most: client.config_set("maxmemory", most) for most in (1, 0)
        ],
    }[fault]
    begin()
    answers = []
    for number in range(1000):
        registry.claim(f"LOST-{number:04}", A, LONG, answers.append)
    wait_for(lambda: len(answers) == 1000, 4)
    assert set(answers) == {UNAVAILABLE}
    end()
    assert ask(registry.claim, CODE, A, LONG) == A
    away, back = caplog.messages
    assert "cannot be used" in away
    assert "is back" in back
    assert "sesame" not in caplog.text


@system
def test_a_wipe_makes_the_node_claim_again_and_no_code_is_called_unknown_meanwhile(
    connect, redis_server
):
    registry = connect()
    ask(registry.claim, CODE, A, LONG)
    redis_server.client.flushall()
    assert ask(registry.locate, CODE) is UNAVAILABLE
    assert [ask(registry.announce, A, LONG) for _ in range(2)] == [UNAVAILABLE, [A]]


@system
def test_a_name_lookup_that_hangs_is_not_waited_for(connect, redis_server, monkeypatch):
    registry, released, look_up = connect(), threading.Event(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda *a: released.wait(10) and look_up(*a))
    redis_server.stop()
    answers = []
    try:
        wait_for(lambda: registry.locate(CODE, answers.append) or len(answers) > 1, 4)
    finally:
        released.set()
    assert set(answers) == {UNAVAILABLE}


@system
def test_a_callback_that_raises_is_logged_and_stops_nothing(connect, caplog):
    registry = connect()
    registry.locate(CODE, lambda _: 1 / 0)
    assert ask(registry.claim, CODE, A, LONG) == A
    assert "ZeroDivisionError" in caplog.text


@system
def test_a_unix_socket_and_a_user_with_only_the_documented_rights_will_do(connect, redis_server):
    manual = (Path(__file__).parents[2] / "docs/topics/scaling.md").read_text(encoding="utf-8")
    rights = re.search(r"`(~tickwire:.*?)`", manual)[1]
    with tempfile.TemporaryDirectory() as folder:  # tmp_path may be too long for a socket
        redis_server.stop()
        redis_server.start("--unixsocket", f"{folder}/socket")
        redis_server.client.execute_command(f"ACL SETUSER node on >{PASSWORD} {rights}")
        wait_for(Path(folder, "socket").exists)
        registry = connect(f"unix://node:{QUOTED_PASSWORD}@{folder}/socket?db=2")
        assert (ask(registry.announce, A, LONG), ask(registry.claim, CODE, A, LONG)) == ([A], A)
    assert list(redis_server.client.info("keyspace")) == ["db2"]


@system
def test_tls_is_used_and_the_servers_certificate_is_checked(connect, redis_server, needs, tmp_path):
    needs(shutil.which("openssl"), "openssl")
    request = "req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=redis -addext"
    command = ["openssl", *request.split(), "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    tls = f"--port 0 --tls-port {redis_server.port} --tls-cert-file cert --tls-key-file key"
    redis_server.stop()
    redis_server.start(*tls.split(), "--tls-auth-clients", "no")
    url = redis_server.url.replace("redis:", "rediss:")
    with pytest.raises(ConnectionError, match="certificate verify failed"):
        connect(url)
    assert ask(connect(f"{url}?ssl_ca_certs={tmp_path}/cert").claim, CODE, A, LONG) == A
