"""Sessions on loopback sockets, through the real `tickwire rendezvous` process."""

import asyncio
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

import tickwire as tw
from support import Loopback
from tickwire import aio

COMMAND = [sys.executable, "-m", "tickwire", "rendezvous"]
PARTY_GAME = Path(__file__).parents[2] / "examples" / "party.py"


def start(cleanup, *options):
    process = subprocess.Popen(
        [*COMMAND, *map(str, options)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    return process, process.stdout.readline()


@pytest.fixture(scope="module")
def invite():
    with ExitStack() as cleanup:
        yield start(cleanup, "--listen", "127.0.0.1:0", "--max-members", 16)[1]


@pytest.fixture
def loop():
    with Loopback() as loop:
        yield loop


def all_direct(members):
    return all([peer.route for peer in m.peers] == ["direct"] * (len(members) - 1) for m in members)


def test_members_go_direct_and_outlive_a_host_that_is_killed(invite, loop, spawn):
    source = """
        import sys, tickwire as tw
        session = tw.host_session(rendezvous=sys.argv[1], host_timeout=3)
        print(session.code)
        sys.stdin.read()
    """
    host = spawn(source, invite)
    code = host.stdout.readline()
    members = [loop.add(tw.join_session(code, rendezvous=invite)) for _ in range(2)]
    loop.until(lambda: all([peer.route for peer in m.peers] == ["direct"] * 2 for m in members))
    assert {peer.address[0] for peer in members[0].peers} == {"127.0.0.1"}
    host.kill()
    loop.until(lambda: [member.host_id for member in members] == [1, 1], timeout=5)
    late = loop.add(tw.join_session(code, rendezvous=invite, relay_only=True))
    late.send(bytes(200_000))
    for member in members:
        assert loop.receive(member, 1) == [bytes(200_000)]


@pytest.mark.once
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM to catch")
def test_sigterm_stops_it_cleanly_and_its_identity_keeps_invite_and_code(loop, tmp_path):
    with ExitStack() as cleanup:
        identity = ("--identity", tmp_path / "rendezvous.key")
        process, invite = start(cleanup, "--listen", "127.0.0.1:0", *identity)
        host = loop.add(tw.host_session(rendezvous=invite))
        guest = loop.add(tw.join_session(host.code, rendezvous=invite))
        loop.until(lambda: all_direct([host, guest]))
        process.send_signal(signal.SIGTERM)
        output, remarks = process.communicate(timeout=10)
        assert (process.returncode, output) == (0, "")
        assert "Stopped. Sessions: 1." in remarks
        guest.send("meanwhile")
        assert loop.receive(host, 1) == ["meanwhile"]

        address = invite.removeprefix("tickwire://").partition("#")[0]
        assert start(cleanup, "--listen", address, *identity)[1] == invite
        loop.run(1)
        assert len(loop.add(tw.join_session(host.code, rendezvous=invite)).peers) == 2


def test_a_limit_that_was_given_as_a_flag_is_kept(invite):
    with pytest.raises(tw.ConnectError, match="at most 16 players"):
        tw.host_session(rendezvous=invite, max_members=17)


@pytest.mark.once
def test_a_flag_that_cannot_work_is_named():
    command = [*COMMAND, "--listen", "127.0.0.1:0", "--max-sessions", "0"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=30)
    assert (result.returncode, result.stdout) == (2, "")
    assert "--max-sessions must be at least 1" in result.stderr


async def test_a_session_runs_under_asyncio(invite):
    async def authenticate(attempt):
        await asyncio.sleep(0.01)
        if attempt.login != "ann":
            raise tw.Reject("Who?")
        return attempt.login

    async with asyncio.timeout(20):
        host = await aio.host_session(rendezvous=invite, authenticate=authenticate)
        with pytest.raises(tw.ConnectError, match="Who"):
            await aio.join_session(host.code, rendezvous=invite)
        async with aio.join_session(host.code, rendezvous=invite, login="ann") as guest:
            async for event in host:
                if isinstance(event, tw.Connected):
                    host.send(f"Over to you, {event.peer.user}.")
                    assert await host.close()
            assert event == tw.SessionEnded(tw.Reason.CLOSED, "The connection was closed.")
            story = []
            async for event in guest:
                story += [] if isinstance(event, tw.RouteChanged) else [type(event)]
                if isinstance(event, tw.HostChanged):
                    break
            assert guest.is_host
    assert story == [tw.Connected, tw.SessionStarted, tw.Received, tw.Disconnected, tw.HostChanged]


async def test_an_asyncio_join_that_is_not_awaited_reports_its_failure(invite):
    async with aio.join_session("ZZZZ-ZZZZ", rendezvous=invite, wait=False) as session:
        events = [event async for event in session]
    assert [(type(e), e.reason) for e in events] == [(tw.ConnectFailed, tw.Reason.NOT_FOUND)]


@pytest.mark.once
def test_the_party_game_goes_on_when_its_host_quits(invite):
    def until(player, words):
        return next(line for line in player.stdout if words in line)

    def play_round(picks, result):
        for player, number in picks.items():
            print(number, file=player.stdin, flush=True)
        for player in picks:
            assert until(player, "Score:").strip() == result

    with ExitStack() as cleanup:

        def sit_down(name, *code):
            command = [sys.executable, PARTY_GAME, "--rendezvous", invite, "--name", name, *code]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            player = cleanup.enter_context(subprocess.Popen(command, text=True, **pipes))
            watchdog = threading.Timer(40, player.kill)
            watchdog.start()
            cleanup.callback(watchdog.cancel)
            cleanup.callback(player.kill)
            return player

        ann = sit_down("Ann")
        code = until(ann, "code").split()[-1]
        bob = sit_down("Bob", code)
        until(bob, "Round 1")
        cat = sit_down("Cat", code)
        until(cat, "Round 1")
        for player in (ann, bob):
            until(player, "Cat is here")
        play_round({ann: 1, bob: 1, cat: 5}, "Cat wins with 5. Score: Ann 0, Bob 0, Cat 1")
        print(2, file=cat.stdin, flush=True)
        ann.communicate("q\n")
        assert ann.returncode == 0
        until(cat, "Bob is now the host")
        play_round({bob: 3}, "Cat wins with 2. Score: Bob 0, Cat 2")
