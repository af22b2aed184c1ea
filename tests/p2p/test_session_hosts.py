"""A host's own settings, `Session.me` and `Session.host`."""

import pytest
from msgspec import Struct
from p2p_support import peer_of

import tickwire as tw
from support import MODES, RELIABLE, noise, numbered


class Order(Struct):
    number: int


class Move(Struct):
    dx: int


SIDED = tw.Schema(
    "sided",
    messages=[tw.MessageType(Order, sender="server"), tw.MessageType(Move, sender="client")],
)


@pytest.mark.slow
def test_the_last_messages_of_each_host_in_a_row_come_before_its_clean_goodbye(anywhere):
    members = anywhere.gather(4)
    anywhere.frame = 0.1
    while len(members) > 1:
        host = members.pop(0)
        host.send(noise(200_000, host.id))
        host.close(wait=False)
        anywhere.hosted_by(members[0], members, timeout=5)
        for member in members:
            assert anywhere.messages(member)[-1] == noise(200_000, host.id)
            assert anywhere.events(member, tw.Disconnected)[-1].reason is tw.Reason.CLOSED_BY_PEER
        anywhere.run(11)


def test_what_a_successor_held_back_for_a_member_is_released_in_order(party):
    host, successor, dozer = party.gather(3)
    party.hosts[dozer].online = False
    host.close(wait=False)
    party.until(lambda: successor.is_host, 1)
    for number in range(4):
        successor.send_unreliable(numbered(number))
        successor.flush()
    party.hosts[dozer].online = True
    assert party.receive(dozer, 4, timeout=3) == [numbered(number) for number in range(4)]


@pytest.mark.parametrize("code", [0, 1, 2, -1])
def test_a_login_is_rejected_once_with_any_code(anywhere, code):
    asked = []

    def authenticate(attempt):
        asked.append(attempt)
        raise tw.Reject("No.", code=code)

    error = anywhere.turned_away(anywhere.found(authenticate=authenticate))
    assert (error.reason, error.detail, error.code) == (tw.Reason.REJECTED, "No.", code)
    assert len(asked) == 1


def test_the_first_host_has_the_port_and_the_user_that_it_asks_for(anywhere):
    host = anywhere.found(address=":7777", user={"name": "ann"})
    guest = anywhere.enter(host)
    assert guest.host.user == host.me.user == {"name": "ann"}
    with pytest.raises(tw.ListenError, match="in use"):
        anywhere.found(address=":7777", host=anywhere.hosts[host])


@pytest.mark.parametrize(
    "option",
    [{"user": object()}, {"user": bytes(5000)}, {"host_timeout": 0}, {"host_timeout": "3"}],
    ids=["user", "long user", "no time", "text"],
)
def test_a_hosts_settings_are_checked(party, option):
    with pytest.raises(tw.ConfigError, match=next(iter(option))):
        party.found(**option)


def test_a_host_outlasts_an_outage_of_eight_seconds_and_nothing_is_lost(anywhere):
    host, *others = members = anywhere.gather(3)
    anywhere.frame = 0.1
    anywhere.hosts[host].online = False
    sent = [numbered(number) for number in range(80)]
    anywhere.stream(RELIABLE, host, sent)
    anywhere.hosts[host].online = True
    assert [anywhere.receive(member, 80) for member in others] == [sent, sent]
    anywhere.run(12)
    assert not any(anywhere.events(m, (tw.Disconnected, tw.HostChanged)) for m in members)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "silence_timeout", "expected"),
    [({}, 20, 10), ({"host_timeout": 5}, 20, 5), ({}, 6, 6), ({"host_timeout": None}, 14, 14)],
)
def test_host_timeout_holds_for_every_host_of_the_session(
    anywhere, options, silence_timeout, expected
):
    config = tw.Config(silence_timeout=silence_timeout)
    members = [anywhere.found(config=config, **options)]
    members += [anywhere.enter(members[0], config=config) for _ in range(2)]
    anywhere.meshed(members)
    anywhere.frame = 0.1
    while len(members) > 1:
        anywhere.crash(members.pop(0))
        began = anywhere.time()
        anywhere.hosted_by(members[0], members, timeout=expected + 1)
        assert anywhere.time() - began > expected - 1


def test_what_is_sent_to_me_comes_back_from_the_next_poll(party):
    members = party.gather(2)
    for member in members:
        me = member.me
        assert (me.id, me.connected, me in member.peers) == (member.id, True, False)
        for mode in MODES:
            assert mode.send(me, mode.name, receipt=mode) == 1
        events = member.poll()
        got = {(e.peer, e.message) for e in events if isinstance(e, tw.Received)}
        assert got == {(me, mode.name) for mode in MODES}
        me.send(noise(1 << 20))
        assert party.receive(member, 1) == [noise(1 << 20)]
        assert member.send("to the others") == 1
        assert party.receive(members[1 - member.id], party.count(members[1 - member.id]) + 1)
        assert party.count(member) == 1
        for each in members:
            party.forget(each)


def test_session_host_takes_moves_and_requests_from_every_member_through_a_migration(party):
    members = party.gather(3, SIDED)
    with pytest.raises(tw.UnknownMessage):
        members[1].me.send(Order(1))
    while members:
        host = members[0]
        assert [m.host for m in members] == [host.me, *(peer_of(m, host) for m in members[1:])]
        party.forget(host)
        calls = [member.host.request(Move(member.id)) for member in members]
        party.until(lambda host=host: len(party.events(host, tw.Requested)) == len(members))
        for asked in party.events(host, tw.Requested):
            asked.call.reply(Order(asked.peer.id))
        party.run(0.5)
        assert [call.result() for call in calls] == [Order(member.id) for member in members]
        assert members.pop(0).close()
        party.until(lambda: all(m.host_id == members[0].id for m in members))


def test_me_cannot_be_kicked_and_ends_with_the_session_without_an_event(party):
    host, guest = party.gather(2)
    with pytest.raises(tw.UsageError, match="itself"):
        host.kick(host.me)
    host.kick(host.peers[0])
    party.expect(guest, tw.SessionEnded)
    assert party.story(guest) == [tw.Connected, tw.SessionStarted, tw.Disconnected, tw.SessionEnded]
    assert not guest.me.connected
    host.host.disconnect()
    assert party.expect(host, tw.SessionEnded).reason is tw.Reason.CLOSED


def test_me_and_host_wait_for_the_start(party):
    session = party.found(wait=False)
    for name in ("me", "host"):
        with pytest.raises(tw.NotConnected):
            getattr(session, name)


def test_a_host_that_gives_a_joiner_an_unreadable_user_breaks_the_protocol(party, monkeypatch):
    host = party.found()
    monkeypatch.setattr("tickwire.p2p.member._hosting.encode_user", lambda user: b"\xc1")
    assert party.turned_away(host).reason is tw.Reason.PROTOCOL_ERROR
