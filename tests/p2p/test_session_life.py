"""Starting, joining, leaving and being refused."""

import logging
from dataclasses import dataclass

import pytest
from p2p_support import Party, peer_of

import tickwire as tw
from support import MODES, check_promise, check_sentence, numbered


def by_name(attempt):
    if attempt.login == "mallory":
        raise tw.Reject("Not you.", code=7)
    return {"name": attempt.login}


def test_a_joiner_starts_after_connected_for_every_member(anywhere):
    host, second, third = anywhere.gather(3)
    assert anywhere.story(host) == [tw.SessionStarted, tw.Connected, tw.Connected]
    assert anywhere.story(second) == [tw.Connected, tw.SessionStarted, tw.Connected]
    assert anywhere.story(third) == [tw.Connected, tw.Connected, tw.SessionStarted]
    assert [(m.id, m.host_id, m.is_host) for m in (host, second, third)] == [
        (0, 0, True),
        (1, 0, False),
        (2, 0, False),
    ]
    assert host.code == third.code == anywhere.events(third, tw.SessionStarted)[0].code


def test_without_waiting_nothing_shows_before_the_poll_that_starts_it(party):
    host = party.found()
    joiner = party.enter(host, wait=False)
    party.net.advance(2)
    assert (joiner.connected, joiner.peers, joiner.is_host) == (False, [], False)
    for use in (lambda: joiner.code, lambda: joiner.id, lambda: joiner.send(b"")):
        with pytest.raises(tw.NotConnected):
            use()
    assert [type(event) for event in joiner.poll()][:2] == [tw.Connected, tw.SessionStarted]
    assert joiner.send(b"") == 1


def test_a_greeting_sent_on_connected_comes_after_the_joiners_start(party):
    host, _ = party.gather(2)
    joiner = party.enter(host, wait=False)
    party.until(lambda: len(host.peers) == 2)
    host.peers[-1].send("welcome")
    party.receive(joiner, 1)
    assert party.story(joiner) == [tw.Connected, tw.Connected, tw.SessionStarted, tw.Received]


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_each_delivery_keeps_its_promise_to_every_member(anywhere, mode):
    _, sender, other = members = anywhere.gather(3)
    anywhere.net.link = tw.Link(latency=0.02, loss=0.05, reorder=0.1, duplicate=0.05)
    sent = [numbered(number, 1500 if number % 10 == 0 else 20) for number in range(30)]
    anywhere.stream(mode, sender, sent)
    anywhere.run(2)
    for member in (members[0], other):
        check_promise(mode, sent, anywhere.messages(member))
        assert anywhere.count(member) >= (1 if mode.ordered else 15)


def test_broadcasts_exclude_and_requests_and_receipts_work_between_members(party):
    host, asker, answerer = party.gather(3)
    assert asker.send("psst", exclude=peer_of(asker, host), receipt="r") == 1
    call = peer_of(asker, answerer).request("ping")
    party.expect(answerer, tw.Requested).call.reply("pong")
    party.expect(asker, tw.RequestFinished)
    assert call.result() == "pong"
    assert party.expect(asker, tw.Delivered).receipt == "r"
    assert (party.messages(host), party.messages(answerer)) == ([], ["psst"])


def test_every_member_sees_the_user_that_the_host_gave(anywhere):
    host = anywhere.found(authenticate=by_name)
    ann, bob = anywhere.enter(host, login="ann"), anywhere.enter(host, login="bob")
    anywhere.meshed([host, ann, bob])
    assert [peer.user for peer in host.peers] == [{"name": "ann"}, {"name": "bob"}]
    assert [peer.user for peer in ann.peers] == [None, {"name": "bob"}]
    assert [peer.user for peer in bob.peers] == [None, {"name": "ann"}]


def test_a_rejected_joiner_is_told_why_and_nobody_hears_of_it(anywhere):
    host = anywhere.found(authenticate=by_name)
    error = anywhere.turned_away(host, login="mallory")
    assert (error.reason, error.detail, error.code) == (tw.Reason.REJECTED, "Not you.", 7)
    quiet = anywhere.enter(host, login="mallory", wait=False)
    anywhere.run(2)
    assert anywhere.events(quiet) == [tw.ConnectFailed(tw.Reason.REJECTED, "Not you.", 7)]
    assert anywhere.kinds(host) == [tw.SessionStarted]


@pytest.mark.parametrize("user", [object(), "x" * 5000], ids=["not plain", "too large"])
def test_a_user_that_cannot_be_shared_is_logged_and_refused(party, user, caplog):
    host = party.found(authenticate=lambda attempt: user)
    with caplog.at_level(logging.ERROR, "tickwire"):
        assert party.turned_away(host).reason is tw.Reason.REJECTED
    assert "plain value" in caplog.text


def test_each_obstacle_gives_its_own_reason_in_words(anywhere):
    schema = tw.Schema("caves")
    host = anywhere.found(schema, max_members=2)
    errors = {
        tw.Reason.NOT_FOUND: anywhere.turned_away("ZZZZ-ZZZZ", schema),
        tw.Reason.SCHEMA_MISMATCH: anywhere.turned_away(host, tw.Schema("caves", version=2)),
    }
    host.accepting = False
    errors[tw.Reason.REJECTED] = anywhere.turned_away(host, schema)
    host.accepting = True
    guest = anywhere.enter(host, schema)
    errors[tw.Reason.FULL] = anywhere.turned_away(host, schema)
    for reason, error in errors.items():
        assert error.reason is reason
        check_sentence(error.detail)
    guest.close()
    anywhere.expect(host, tw.Disconnected)
    assert anywhere.enter(host, schema).id == 2


def test_a_rendezvous_that_is_absent_or_an_impostor_is_named(party):
    invite = party.net.rendezvous()
    absent = party.turned_away(None, rendezvous=invite.replace(":7700", ":7701"))
    impostor = invite.partition("#")[0] + "#" + tw.Identity.generate().fingerprint
    untrusted = party.turned_away("ZZZZ-ZZZZ", rendezvous=impostor)
    assert (absent.reason, untrusted.reason) == (tw.Reason.UNREACHABLE, tw.Reason.UNTRUSTED)
    assert "online service" in absent.detail
    assert "online service" in untrusted.detail
    unknown = impostor.replace("10.0.0.2", "nowhere.invalid")
    assert "nowhere.invalid" in party.turned_away(None, rendezvous=unknown).detail


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"max_members": 65}, "max_members"),
        ({"rendezvous": None, "relay_only": True}, "relay_only"),
        ({"rendezvous": "10.9.9.9:7700"}, "whole invite"),
        ({"config": tw.Config(packet_budget=256)}, "packet_budget"),
        ({"authenticate": "yes"}, "authenticate"),
    ],
)
def test_an_argument_that_cannot_work_is_named(party, options, cause):
    with pytest.raises(tw.ConfigError, match=cause):
        party.found(**options)


def test_a_member_who_leaves_is_reported_everywhere_and_its_last_event_is_the_end(anywhere):
    host, leaver, other = anywhere.gather(3)
    assert leaver.close("Dinner.")
    assert not leaver.connected
    for member in (host, other):
        gone = anywhere.expect(member, tw.Disconnected, timeout=0.5)
        assert (gone.peer.id, gone.reason, gone.detail) == (1, tw.Reason.CLOSED_BY_PEER, "Dinner.")
    assert anywhere.story(leaver)[-3:] == [tw.Disconnected, tw.Disconnected, tw.SessionEnded]
    assert anywhere.events(leaver)[-1].reason is tw.Reason.CLOSED
    with pytest.raises(tw.NotConnected):
        leaver.send(b"")


def test_a_kick_is_seen_by_all_and_only_the_host_may_kick(anywhere):
    host, victim, other = anywhere.gather(3)
    with pytest.raises(tw.UsageError, match="Only the host"):
        other.kick(peer_of(other, victim))
    with pytest.raises(tw.UsageError, match="Only the host"):
        other.accepting = False
    host.kick(peer_of(host, victim), "Cheating.")
    assert anywhere.expect(victim, tw.SessionEnded, 1) == tw.SessionEnded(
        tw.Reason.KICKED, "Cheating."
    )
    for member in (host, other):
        gone = anywhere.expect(member, tw.Disconnected, 1)
        assert (gone.peer.id, gone.reason, gone.detail) == (1, tw.Reason.KICKED, "Cheating.")
    assert victim.send(b"a frame that was already under way") == 0
    anywhere.run(5)
    assert anywhere.kinds(victim)[-1] is tw.SessionEnded
    assert not anywhere.events(victim, tw.HostChanged)
    anywhere.check_mesh_talks([host, other])


def test_a_member_whom_the_host_disconnects_gets_its_messages_and_then_ends(anywhere):
    host, guest, other = anywhere.gather(3)
    peer = peer_of(host, guest)
    peer.send(bytes(50_000))
    peer.disconnect("Game over.")
    ended = anywhere.expect(guest, tw.SessionEnded, 3)
    assert ended == tw.SessionEnded(tw.Reason.CLOSED_BY_PEER, "Game over.")
    assert anywhere.messages(guest) == [bytes(50_000)]
    anywhere.check_mesh_talks([host, other])


def test_disconnecting_from_the_host_is_leaving(party):
    host, guest, other = party.gather(3)
    peer_of(guest, host).disconnect()
    assert party.expect(guest, tw.SessionEnded, 1).reason is tw.Reason.CLOSED
    party.check_mesh_talks([host, other])


def test_closing_cancels_a_join(party):
    host = party.found()
    joiner = party.enter(host, wait=False)
    joiner.close()
    party.run(1)
    assert [(type(e), e.reason) for e in party.events(joiner)] == [
        (tw.ConnectFailed, tw.Reason.CLOSED)
    ]
    assert host.peers == []


def test_the_code_stops_working_when_the_last_member_leaves(party):
    members = party.gather(2)
    for member in members:
        member.close()
    assert party.turned_away(members[0].code).reason is tw.Reason.NOT_FOUND


def test_a_dead_member_does_not_keep_a_joiner_out(anywhere):
    host, dead = anywhere.gather(2)
    anywhere.crash(dead)
    began = anywhere.time()
    joiner = anywhere.enter(host)
    assert anywhere.time() - began < 4
    assert [peer.id for peer in joiner.peers] == [0]


def test_members_who_never_poll_still_let_a_joiner_in(party):
    members = party.gather(3)
    with party.unpolled(*members):
        joiner = party.enter(members[0], wait=False)
        party.expect(joiner, tw.SessionStarted, 2)
        assert len(members[1].peers) == 2
    party.check_mesh_talks([*members, joiner])


@dataclass
class Verdict:
    round: int


def test_only_the_host_sends_a_servers_type(party):
    schema = tw.Schema("court", messages=[tw.MessageType(Verdict, sender="server")])
    host, guest = party.gather(2, schema)
    with pytest.raises(tw.UnknownMessage):
        guest.send(Verdict(1))
    host.send(Verdict(2))
    assert party.receive(guest, 1) == [Verdict(2)]


@pytest.mark.once
@pytest.mark.parametrize("lan", [False, True], ids=["rendezvous", "lan"])
def test_simultaneous_joiners_make_one_full_mesh_and_no_more_than_fit(lan):
    with Party(tw.Link(latency=0.02, jitter=0.01, loss=0.05), lan=lan) as party:
        host = party.found(max_members=8)
        joiners = [party.enter(host, wait=False) for _ in range(9)]
        outcomes = (tw.SessionStarted, tw.ConnectFailed)
        party.until(lambda: all(party.events(joiner, outcomes) for joiner in joiners))
        members = [host, *[joiner for joiner in joiners if joiner.connected]]
        party.check_mesh_talks(members)
        assert sorted(member.id for member in members) == list(range(8))
        assert all(party.story(member).count(tw.Connected) == 7 for member in members)
        refusals = [e.reason for each in joiners for e in party.events(each, tw.ConnectFailed)]
        assert refusals == [tw.Reason.FULL] * 2


def test_the_same_seed_gives_the_same_run():
    def run():
        with Party(tw.Link(latency=0.02, loss=0.1), seed=3) as party:
            members = party.gather(2)
            return members[0].code, party.time(), [member.stats for member in members]

    assert run() == run()


@pytest.mark.once
def test_a_crowd_joins_at_once_within_the_relays_quota_and_changes_hosts(party):
    node = party.start_node()
    host = party.found(max_members=32)
    others = [party.enter(host, wait=False) for _ in range(31)]
    party.meshed([host, *others], timeout=2)
    assert node.stats.relay_drops["quota"] == 0
    assert party.turned_away(host).reason is tw.Reason.FULL
    host.close(wait=False)
    party.hosted_by(min(others, key=lambda member: member.id), others, timeout=1)
