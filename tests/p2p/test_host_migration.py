"""When the host goes."""

from dataclasses import dataclass

import pytest
from p2p_support import CUT, Party, peer_of

import tickwire as tw
from support import check_sentence

LOSSY = tw.Link(latency=0.03, jitter=0.01, loss=0.1, reorder=0.1)


@dataclass
class Order:
    number: int


COMMAND = tw.Schema("command", messages=[tw.MessageType(Order, sender="server")])


@pytest.mark.parametrize("linger", [5, 0])
def test_a_host_that_closes_is_succeeded_within_a_second(anywhere, linger):
    host, *others = anywhere.gather(4)
    host.close(wait=False, linger=linger)
    anywhere.hosted_by(others[0], others, timeout=1)
    for member in others:
        assert anywhere.story(member)[-2:] == [tw.Disconnected, tw.HostChanged]
        assert anywhere.events(member, tw.Disconnected)[0].reason is tw.Reason.CLOSED_BY_PEER
    anywhere.check_mesh_talks([*others, anywhere.enter(host.code)])


@pytest.mark.parametrize("size", [2, 4])
def test_a_host_that_is_killed_is_succeeded_within_two_seconds_of_host_timeout(anywhere, size):
    host, *others = anywhere.gather(size, host_timeout=3)
    anywhere.crash(host)
    anywhere.hosted_by(others[0], others, timeout=5)
    for member in others:
        assert anywhere.story(member)[-2:] == [tw.Disconnected, tw.HostChanged]
        assert anywhere.events(member, tw.Disconnected)[0].reason is tw.Reason.TIMEOUT
    late = anywhere.enter(host.code)
    assert (late.host_id, late.id >= size) == (1, True)
    anywhere.check_mesh_talks([*others, late])


@pytest.mark.parametrize("gap", [0, 2.9])
def test_host_and_successor_may_die_together(anywhere, gap):
    host, successor, *others = anywhere.gather(4, host_timeout=3)
    anywhere.crash(host)
    anywhere.run(gap)
    anywhere.crash(successor)
    anywhere.hosted_by(others[0], others, timeout=5)
    anywhere.check_mesh_talks([*others, anywhere.enter(host.code)])


def test_hosts_may_leave_one_after_another_while_the_last_is_not_polling(anywhere):
    *hosts, last = anywhere.gather(4)
    anywhere.forget(last)
    with anywhere.unpolled(last):
        for host in hosts:
            anywhere.until(lambda host=host: host.is_host, 1)
            host.send(f"from {host.id}")
            host.close()
        anywhere.run(1)
        assert (last.host_id, len(last.peers)) == (0, 3)
    anywhere.until(lambda: last.is_host, 1)
    assert anywhere.story(last) == [tw.Received, tw.Disconnected, tw.HostChanged] * 3


def test_a_dead_member_does_not_delay_the_handover(party):
    host, successor, other, dead = party.gather(4)
    party.crash(dead)
    host.close(wait=False)
    party.hosted_by(successor, [successor, other], timeout=1)


@pytest.mark.once
@pytest.mark.parametrize("how", ["closes", "is killed"])
@pytest.mark.parametrize("way", ["direct", "relay", "lan"])
def test_host_changed_comes_before_all_that_the_successor_sends_as_host(how, way):
    for seed in range(6):
        nat = "symmetric" if way == "relay" else "restricted"
        with Party(seed=seed, lan=way == "lan", nat=nat) as party:
            host, successor, *others = party.gather(4, COMMAND, host_timeout=3)
            party.net.link = LOSSY
            host.send(Order(-1))
            host.close(wait=False) if how == "closes" else party.crash(host)
            party.until(lambda successor=successor: successor.is_host, 6)
            for number in range(10):
                successor.send_unreliable(b"as host")
                successor.send(Order(number))
                party.step()
            for member in others:
                party.until(lambda member=member: Order(9) in party.messages(member))
                events = party.events(member)
                change = events.index(tw.HostChanged(1))
                before = [e for e in events[:change] if isinstance(e, tw.Received)]
                assert [e.message for e in before] == [Order(-1)] * (how == "closes"), seed
                orders = [m for m in party.messages(member)[len(before) :] if m != b"as host"]
                assert orders == [Order(number) for number in range(10)], seed
                assert [e.peer.id for e in party.events(member, tw.Disconnected)] == [0], seed


def test_a_member_who_missed_the_succession_gets_the_successors_orders_afterwards(party):
    host, successor, dozer = party.gather(3, COMMAND)
    party.hosts[dozer].online = False
    host.close(wait=False)
    party.until(lambda: successor.is_host, 1)
    successor.send(Order(1))
    party.run(2)
    party.hosts[dozer].online = True
    assert party.receive(dozer, 1, timeout=3) == [Order(1)]
    assert party.story(dozer)[-3:] == [tw.Disconnected, tw.HostChanged, tw.Received]


def test_a_host_that_comes_back_ends_and_its_late_messages_are_dropped(party):
    host, *others = party.gather(3, COMMAND, host_timeout=3)
    party.hosts[host].online = False
    host.send(Order(1))
    party.hosted_by(others[0], others, timeout=5)
    party.hosts[host].online = True
    ended = party.expect(host, tw.SessionEnded, 3)
    assert ended.reason is tw.Reason.TIMEOUT
    check_sentence(ended.detail)
    party.run(1)
    assert [party.messages(member) for member in others] == [[], []]
    party.meshed(others, timeout=0.1)


@pytest.mark.parametrize("loser", [0, 1], ids=["host", "successor"])
@pytest.mark.parametrize("size", [2, 3])
def test_a_member_who_loses_the_network_ends_and_does_not_take_over(anywhere, size, loser):
    members = anywhere.gather(size, config=tw.Config(silence_timeout=6))
    lost = members.pop(loser)
    anywhere.hosts[lost].online = False
    assert anywhere.expect(lost, tw.SessionEnded, 7).reason is tw.Reason.TIMEOUT
    assert not anywhere.events(lost, tw.HostChanged)
    assert anywhere.story(lost).count(tw.Disconnected) == size - 1
    anywhere.meshed(members, timeout=1)
    anywhere.hosted_by(members[0], members, timeout=1)


def test_a_host_may_stop_in_a_debugger_where_silence_has_no_limit(anywhere):
    members = anywhere.gather(2, config=tw.Config(silence_timeout=None, background=False))
    with anywhere.unpolled(members[0]):
        anywhere.run(8)
    anywhere.check_mesh_talks(members)
    anywhere.hosted_by(members[0], members, timeout=0.1)


def test_a_household_that_loses_the_internet_does_not_split_off(party):
    host = party.found()
    one = party.enter(host)
    two = party.enter(host, nat=party.hosts[one])
    party.run(1)
    party.net.set_link(party.hosts[one], party.hosts[two], tw.Link())
    with party.blackout():
        party.run(6)
    party.check_mesh_talks([host, one, two])
    assert not any(party.events(member, tw.HostChanged) for member in (host, one, two))


def test_a_host_that_only_the_rendezvous_cannot_hear_stays_the_host(party):
    node = party.start_node()
    members = party.gather(3)
    party.cut(node, members[0])
    party.run(8)
    party.hosted_by(members[0], members, timeout=0.1)
    party.check_mesh_talks(members)


@pytest.mark.once
@pytest.mark.parametrize("lan", [False, True], ids=["rendezvous", "lan"])
@pytest.mark.parametrize("how", ["closes", "is killed"])
def test_a_join_survives_the_host_going_at_any_moment_of_it(lan, how):
    for frames in range(0, 36, 2):
        with Party(lan=lan, seed=frames) as party:
            host, *others = party.gather(3)
            joiner = party.enter(host, wait=False)
            party.run(frames * party.frame)
            host.close(wait=False) if how == "closes" else party.crash(host)
            party.frame = 0.1
            party.check_mesh_talks([*others, joiner])
            party.hosted_by(others[0], [*others, joiner], timeout=1)
            assert party.story(joiner).count(tw.SessionStarted) == 1, frames
            for member in others:
                ids = [event.peer.id for event in party.events(member, tw.Connected)]
                assert len(set(ids)) == len(ids), frames


def test_a_joiner_whose_only_host_closes_is_told_that_the_game_has_ended(party):
    host = party.found(authenticate=lambda attempt: host.close(wait=False))
    assert party.turned_away(host).reason is tw.Reason.NOT_FOUND


def test_a_successor_without_authenticate_admits_nobody_and_one_with_it_does(anywhere):
    host = anywhere.found(authenticate=lambda attempt: "first")
    lax = anywhere.enter(host)
    strict = anywhere.enter(host, authenticate=lambda attempt: "second")
    host.close()
    anywhere.hosted_by(lax, [lax, strict], timeout=1)
    error = anywhere.turned_away(lax)
    assert error.reason is tw.Reason.REJECTED
    check_sentence(error.detail)
    lax.close()
    anywhere.hosted_by(strict, [strict], timeout=1)
    late = anywhere.enter(strict)
    anywhere.meshed([strict, late])
    assert (strict.peers[0].user, late.peers[0].user) == ("second", "first")


def test_a_successor_inherits_the_door_and_the_powers(party):
    host, successor, other = party.gather(3)
    host.accepting = False
    host.close()
    party.hosted_by(successor, [successor, other], timeout=1)
    assert not successor.accepting
    assert party.turned_away(successor).reason is tw.Reason.REJECTED
    successor.kick(peer_of(successor, other))
    assert party.expect(other, tw.SessionEnded, 1).reason is tw.Reason.KICKED


def test_a_partition_may_split_a_lan_session(lan):
    host, ally, *others = lan.gather(4, host_timeout=3)
    for one in (host, ally):
        for other in others:
            lan.cut(one, other, CUT)
    lan.hosted_by(others[0], others, timeout=5)
    lan.hosted_by(host, [host, ally], timeout=0.1)
