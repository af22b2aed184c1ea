"""Tickets and `host_timeout`, where another end or the rendezvous is too old for them."""

import time
from contextlib import ExitStack

import pytest
import release_logs
from release_game import Chat
from release_support import TODAY, Worker

pytestmark = pytest.mark.system


@pytest.fixture
def logged(new):
    new.call(release_logs.start)
    return lambda: new.call(release_logs.text)


@pytest.fixture
def rendezvous_on():
    with ExitStack() as cleanup:

        def start(version):
            command = ["tickwire", "rendezvous", "--listen", "127.0.0.1:0"]
            process = cleanup.enter_context(version.start(*command, text=True))
            return process.stdout.readline().strip()

        yield start


def host_session(match, worker, invite, **options):
    host = match.open(worker, "host_session", rendezvous=invite, **options)
    return host, match.next(host, "SessionStarted").code


def join_session(match, worker, code, invite, **options):
    member = match.open(worker, "join_session", code, rendezvous=invite, **options)
    match.next(member, "SessionStarted")
    return member


def test_a_server_that_holds_seats_admits_a_released_client(match, old, new, logged, transport):
    server = match.open(new, "listen", "127.0.0.1:0", hold_seats=60)
    client = match.open(old, "connect", server.invite(), transport=transport)
    match.next(client, "Connected")
    client.send(Chat("Hello."))
    assert match.receive(server, 1) == [Chat("Hello.")]
    assert "too old for tickets" in logged()
    client.close()
    assert not match.next(server, "Disconnected").seat_held


def test_a_ticket_makes_an_ordinary_join_of_a_released_server(
    match, old, new, logged, transport, tmp_path
):
    identity = str(tmp_path / "server.key")
    today = match.open(new, "listen", "127.0.0.1:0", hold_seats=60, identity=identity)
    first = match.open(new, "connect", today.invite())
    match.next(first, "Connected")
    server = match.open(old, "listen", "127.0.0.1:0", identity=identity)
    options = {"transport": transport, "ticket": first.ticket(), "login": "ann"}
    client = match.open(new, "connect", server.invite(), **options)
    match.next(client, "Connected")
    assert (client.rejoined(), client.ticket()) == (False, None)
    assert server.peer(match.next(server, "Connected").peer).user() == {"login": "ann"}
    assert "too old for tickets" in logged()


def test_a_session_holds_seats_through_a_released_rendezvous_and_refuses_released_members(
    match, old, new, release, rendezvous_on
):
    invite = rendezvous_on(release)
    _, code = host_session(match, new, invite, hold_seats=60)
    failure = match.next(match.open(old, "join_session", code, rendezvous=invite), "ConnectFailed")
    assert failure.reason == "VERSION_MISMATCH"
    assert "too old to join this game" in failure.detail
    first = join_session(match, new, code, invite)
    second = join_session(match, new, code, invite, ticket=first.ticket())
    assert (second.id(), second.rejoined()) == (first.id(), True)


@pytest.mark.parametrize("outdated", ["A member", "The rendezvous"])
def test_a_released_end_brings_back_the_three_seconds_and_that_is_logged(
    match, old, new, release, rendezvous_on, logged, outdated
):
    invite = rendezvous_on(TODAY if outdated == "A member" else release)
    with ExitStack() as cleanup:
        host, code = host_session(match, Worker(TODAY, cleanup), invite, host_timeout=None)
        heir = join_session(match, new, code, invite)
        other = join_session(match, old if outdated == "A member" else new, code, invite)
        match.until(lambda: f"{outdated} runs a tickwire that is too old" in logged())
        match.crash(host)
    began = time.monotonic()
    for member in (heir, other):
        assert match.next(member, "HostChanged").host_id == heir.id()
    assert time.monotonic() - began < 15  # otherwise it takes the 20 s of `silence_timeout`
