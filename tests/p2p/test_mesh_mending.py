"""Links between members who are not the host, when they break."""

import pytest
from p2p_support import USUAL, Party, peer_of

import tickwire as tw
from support import KIB, tight

QUICK = tw.Config(silence_timeout=4)


def comings_and_goings(party, member, other):
    events = party.events(member, (tw.Connected, tw.Disconnected))
    return [type(event) for event in events if event.peer.id == other.id]


@pytest.mark.parametrize("away", [0, 13])
def test_members_who_lose_each_other_link_again(lan, away):
    host, older, younger = members = lan.gather(3, config=QUICK)
    stale = peer_of(older, younger)
    lan.cut(older, younger)
    lan.until(lambda: len(older.peers) == len(younger.peers) == 1)
    lan.run(away)
    lan.cut(older, younger, USUAL)
    lan.meshed(members, timeout=6)
    lan.check_mesh_talks(members)
    assert stale.send("too late") == 0
    for one, other in [(older, younger), (younger, older)]:
        assert comings_and_goings(lan, one, other) == [tw.Connected, tw.Disconnected, tw.Connected]
    assert not lan.events(host, tw.Disconnected)


@pytest.mark.parametrize("sleeper", [1, 2], ids=["older", "younger"])
def test_a_member_that_was_too_slow_is_linked_again_once_it_polls(anywhere, sleeper):
    config = tight(send_buffer=64 * KIB, receive_buffer=64 * KIB)
    members = anywhere.gather(3, config=config)
    reader, sender = members[sleeper], members[3 - sleeper]
    host = peer_of(sender, members[0])
    with anywhere.unpolled(reader):
        anywhere.run(1, lambda: sender.send(bytes(8 * KIB), exclude=host))
        assert anywhere.expect(sender, tw.Disconnected).reason is tw.Reason.TOO_SLOW
        anywhere.run(5)
        assert len(sender.peers) == 1
    anywhere.check_mesh_talks(members)
    story = [tw.Connected, tw.Disconnected, tw.Connected]
    assert comings_and_goings(anywhere, reader, sender) == story


def test_a_link_that_only_the_older_has_given_up_is_replaced(lan):
    host = lan.found()
    older = lan.enter(host, config=QUICK)
    younger = lan.enter(host, config=tw.Config(silence_timeout=None))
    lan.meshed([host, older, younger])
    lan.cut(older, younger)
    lan.expect(older, tw.Disconnected)
    lan.run(5)
    lan.cut(older, younger, USUAL)
    lan.expect(younger, tw.Disconnected)
    lan.check_mesh_talks([host, older, younger])


@pytest.mark.parametrize("chooser", [1, 2], ids=["older", "younger"])
def test_a_link_that_a_game_has_closed_stays_closed(party, chooser):
    members = party.gather(3)
    peer_of(members[chooser], members[3 - chooser]).disconnect()
    party.run(8)
    assert [len(member.peers) for member in members] == [2, 1, 1]


def test_the_oldest_succeeds_although_another_member_has_lost_it():
    with Party(lan=True) as lan:
        host, heir, lost, other = lan.gather(4, config=QUICK)
        lan.cut(heir, lost)
        lan.expect(heir, tw.Disconnected)
        lan.run(2.5)
        host.close()
        lan.hosted_by(heir, [heir, other], timeout=1)
        lan.check_mesh_talks([heir, other])


def test_a_member_with_no_link_to_the_successor_is_out(party):
    host, heir, lost, other = party.gather(4)
    peer_of(heir, lost).disconnect()
    party.run(1)
    host.close()
    party.expect(lost, tw.SessionEnded, 2)
    party.check_mesh_talks([heir, other])
