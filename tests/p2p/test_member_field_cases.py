"""The faults that users of other libraries have met, between the members of a session."""

from collections import deque

import pytest
from p2p_support import peer_of

import tickwire as tw
from support import KIB, MODES, RELIABLE, noise, numbered, offer, tight


@pytest.mark.parametrize("victim", ["everyone", "a member"])
def test_a_backlog_arrives_by_itself_after_a_blackout(anywhere, victim):
    host, sender, receiver = members = anywhere.gather(3)
    sent = [numbered(number) for number in range(250)]
    if victim == "everyone":
        with anywhere.blackout():
            anywhere.stream(RELIABLE, sender, sent)
    else:
        anywhere.hosts[sender].online = False
        anywhere.stream(RELIABLE, sender, sent)
        anywhere.hosts[sender].online = True
    assert anywhere.receive(receiver, 250, timeout=3) == sent
    anywhere.run(4)
    news = anywhere.events(receiver, (tw.Interrupted, tw.Resumed))
    assert [type(e) for e in news if e.peer.id == sender.id] == [tw.Interrupted, tw.Resumed]
    assert not any(anywhere.events(m, (tw.Disconnected, tw.HostChanged)) for m in members)
    anywhere.check_mesh_talks([*members, anywhere.enter(host)])


def test_every_mode_takes_its_limit_and_refuses_one_byte_more(anywhere):
    limit = 20 * KIB
    host = anywhere.found()
    guest = anywhere.enter(host, config=tw.Config(max_message_size=limit))
    anywhere.meshed([host, guest])
    for mode in MODES:
        with pytest.raises(tw.MessageTooLarge):
            mode.send(host, bytes(limit + 1))
        for size in (0, limit):
            count = anywhere.count(guest)
            assert mode.send(host, noise(size)) == 1
            assert anywhere.receive(guest, count + 1)[-1] == noise(size)


def test_a_round_trip_that_leaps_disconnects_nobody(anywhere):
    members = anywhere.gather(3)
    sent = [numbered(number) for number in range(200)]
    anywhere.net.link = tw.Link(latency=0.75, duplicate=0.05)
    anywhere.stream(RELIABLE, members[0], sent)
    assert anywhere.receive(members[2], 200) == sent
    anywhere.run(4)
    assert not any(anywhere.events(m, (tw.Disconnected, tw.HostChanged)) for m in members)


@pytest.mark.parametrize("leaver", [0, 1], ids=["host", "guest"])
def test_what_is_sent_with_the_close_comes_before_the_goodbye(anywhere, leaver):
    members = anywhere.gather(3)
    anywhere.net.link = tw.Link(latency=0.02, loss=0.1)
    leaving = members.pop(leaver)
    anywhere.cut(leaving, members[1], tw.Link(latency=0.1, loss=0.1, bandwidth=50_000))
    leaving.send(noise(50 * KIB))
    assert leaving.close()
    anywhere.hosts[leaving].online = False
    for member in members:
        assert anywhere.expect(member, tw.Disconnected, 1).reason is tw.Reason.CLOSED_BY_PEER
        assert anywhere.messages(member) == [noise(50 * KIB)]
        story = anywhere.story(member)
        assert story.index(tw.Received) < story.index(tw.Disconnected)


def test_members_who_vanish_time_out_and_the_rest_notice_nothing_else(party):
    host, stayer, *goners = party.gather(4, config=tw.Config(silence_timeout=5))
    for member in goners:
        party.crash(member)
    party.meshed([host, stayer], timeout=6)
    for member in (host, stayer):
        assert [e.reason for e in party.events(member, tw.Disconnected)] == [tw.Reason.TIMEOUT] * 2
    party.check_mesh_talks([host, stayer, party.enter(host)])


def test_a_host_that_stops_polling_keeps_its_session(anywhere):
    members = anywhere.gather(2, config=tw.Config(silence_timeout=3))
    with anywhere.unpolled(members[0]):
        anywhere.run(9)
    anywhere.hosted_by(members[0], members, timeout=0.1)
    anywhere.check_mesh_talks(members)


def test_a_members_own_pause_is_not_held_against_the_host(anywhere):
    host = anywhere.found()
    sleeper = anywhere.enter(host, config=tw.Config(background=False))
    anywhere.run(1)
    with anywhere.unpolled(sleeper):
        anywhere.run(8)
    anywhere.run(4)
    anywhere.hosted_by(host, [host, sleeper], timeout=0.1)


def test_a_slow_reader_slows_its_sender_and_loses_nothing(anywhere):
    _, sender, reader = anywhere.gather(
        3, config=tight(send_buffer=64 * KIB, receive_buffer=64 * KIB)
    )
    sent = [numbered(number, KIB) for number in range(400)]
    backlog, peer = deque(sent), peer_of(sender, reader)
    with anywhere.unpolled(reader):
        anywhere.run(2, lambda: offer(RELIABLE, peer, backlog))
    assert len(backlog) > 250
    anywhere.until(lambda: offer(RELIABLE, peer, backlog) or not backlog)
    assert anywhere.receive(reader, 400) == sent


def test_sequenced_keys_do_not_cancel_each_other(anywhere):
    _, sender, receiver = anywhere.gather(3)
    anywhere.net.link = tw.Link(latency=0.1)
    sender.send_unreliable_sequenced("health", key=1)
    sender.flush()
    anywhere.net.link = tw.Link(latency=0.01)
    sender.send_unreliable_sequenced("ammo", key=2)
    assert anywhere.receive(receiver, 2, timeout=1) == ["ammo", "health"]


def test_p2p_retry_decides_when_a_member_is_given_up_on(anywhere):
    config = tw.Config(retry=tw.RetryPolicy(0.1, 0.1, 1), p2p_retry=tw.RetryPolicy(0.3, 1.0, 5))
    host, stayer, goner = anywhere.gather(3, config=config)
    anywhere.crash(goner)
    host.send("anyone?")
    began = anywhere.time()
    assert anywhere.expect(host, tw.Disconnected).reason is tw.Reason.MAX_RETRIES
    assert anywhere.time() - began == pytest.approx(4.9, abs=0.15)
    assert anywhere.expect(stayer, tw.Disconnected, 0.5).reason is tw.Reason.MAX_RETRIES
