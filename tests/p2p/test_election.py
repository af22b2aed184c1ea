"""The choice of a host, as a function of what one member observes. The host is member 0."""

import itertools

import pytest

from tickwire.p2p.member._election import (
    DROPPED,
    Follow,
    Leave,
    Observed,
    ReportHostLost,
    Snapshot,
    TakeOver,
    Wait,
    cut_off,
    elect,
)
from tickwire_transports import CloseReason, Reason

pytestmark = pytest.mark.once

HERE = Observed()
SILENT = Observed(silence=3.0, gone=True)
LEFT = Observed(gone=True, left=True)
CLAIMING = Observed(claims_host=True)

WITH_RENDEZVOUS = {"registered": True, "in_contact_for": 60.0}
RENDEZVOUS_AWAY = {}
ON_LAN = {"on_lan": True, "in_contact_for": 60.0, "online_for": 60.0}


def closed(reason, silence=0.0):
    return Observed(False, silence, gone=True, close_reason=CloseReason(reason))


TIMED_OUT = closed(Reason.TIMEOUT, silence=10.0)


def decide(members, setting, **changes):
    """`members` is in the order of the roster, with "me" for the member who decides."""
    others = {number: each for number, each in enumerate(members) if isinstance(each, Observed)}
    return elect(Snapshot(members.index("me"), range(len(members)), others, **setting | changes))


@pytest.mark.parametrize("setting", [WITH_RENDEZVOUS, RENDEZVOUS_AWAY, ON_LAN])
def test_a_host_that_is_heard_stays_whoever_claims(setting):
    assert decide([HERE, "me", HERE], setting) == Wait()
    assert decide([HERE, CLAIMING, "me"], setting) == Wait()


def test_a_silent_host_is_reported_while_the_rendezvous_can_be_asked():
    assert decide([SILENT, "me", HERE], WITH_RENDEZVOUS) == ReportHostLost()
    assert decide([SILENT, CLAIMING, "me"], WITH_RENDEZVOUS) == ReportHostLost()


def test_a_member_just_back_from_an_outage_does_not_blame_the_host():
    for setting in (WITH_RENDEZVOUS, ON_LAN):
        assert decide([SILENT, "me", HERE], setting, in_contact_for=1.4) == Wait()
    assert decide([LEFT, "me", HERE], WITH_RENDEZVOUS, in_contact_for=0.0) == ReportHostLost()


def test_an_appointed_member_waits_briefly_for_a_host_that_it_still_hears():
    assert decide([SILENT, HERE, "me"], WITH_RENDEZVOUS, appointed_for=0.0) == TakeOver()
    assert decide([HERE, "me"], WITH_RENDEZVOUS, appointed_for=0.4) == Wait()
    assert decide([HERE, "me"], WITH_RENDEZVOUS, appointed_for=0.5) == TakeOver()


def test_an_appointed_claimant_is_followed_even_past_older_members():
    appointed = CLAIMING._replace(appointed=True)
    assert decide([HERE, HERE, appointed, "me"], WITH_RENDEZVOUS) == Follow(2)


def test_a_host_that_left_is_succeeded_although_the_rendezvous_does_not_answer():
    assert decide([LEFT, "me"], WITH_RENDEZVOUS, unanswered_for=0.4) == ReportHostLost()
    assert decide([LEFT, "me"], WITH_RENDEZVOUS, unanswered_for=0.5) == TakeOver()
    assert decide([LEFT, CLAIMING, "me"], WITH_RENDEZVOUS) == Follow(1)


def test_without_the_rendezvous_a_dead_host_needs_a_timeout_and_a_majority():
    assert decide([SILENT, "me", HERE], RENDEZVOUS_AWAY) == Wait()
    assert decide([TIMED_OUT, "me", HERE], RENDEZVOUS_AWAY) == TakeOver()
    half = [TIMED_OUT, "me", HERE, SILENT]
    assert decide(half, RENDEZVOUS_AWAY) == Leave(cut_off(Reason.TIMEOUT))


def test_the_last_of_two_on_a_lan_takes_over_only_while_it_has_a_network():
    alone = ON_LAN | {"in_contact_for": None}
    assert decide([SILENT, "me"], alone) == TakeOver()
    assert decide([SILENT, "me"], alone, online_for=2.9) == Wait()
    assert decide([TIMED_OUT, "me"], alone, online_for=None) == Leave(cut_off(Reason.TIMEOUT))


def test_a_claim_is_not_accepted_while_an_older_candidate_is_heard():
    assert decide([LEFT, HERE, CLAIMING, "me"], ON_LAN) == Wait()
    assert decide([LEFT, SILENT, CLAIMING, "me"], ON_LAN) == Follow(2)
    assert decide([LEFT, None, CLAIMING, "me"], ON_LAN) == Follow(2)


@pytest.mark.parametrize("host", [LEFT, SILENT])
def test_of_members_who_all_hear_each_other_exactly_the_oldest_takes_over(host):
    for others in itertools.product([HERE, SILENT], repeat=5):
        members = [host, *others]
        survivors = [number for number, each in enumerate(members) if each is HERE]
        successors = [
            number
            for number in survivors
            if decide([*members[:number], "me", *members[number + 1 :]], ON_LAN) == TakeOver()
        ]
        assert successors == survivors[:1]


@pytest.mark.parametrize("reason", [Reason.KICKED, Reason.PROTOCOL_ERROR, Reason.TIMEOUT])
def test_a_member_whose_connection_the_host_closed_leaves_for_that_reason(reason):
    assert decide([closed(reason), "me", HERE], ON_LAN) == Leave(CloseReason(reason))


def test_a_member_leaves_if_no_successor_appears():
    members = [TIMED_OUT, HERE, "me"]
    assert decide(members, ON_LAN, host_closed_for=10.0) == Wait()
    assert decide(members, ON_LAN, host_closed_for=10.1) == Leave(DROPPED)


def test_a_removed_member_waits_for_the_hosts_reason_and_never_takes_over():
    assert decide([HERE, "me"], ON_LAN, removed_for=30.0) == Wait()
    assert decide([HERE, "me"], ON_LAN, removed_for=30.1) == Leave(DROPPED)
    silent = Observed(silence=6.0, gone=True)
    assert decide([silent, "me"], ON_LAN, removed_for=1.4) == Wait()
    assert decide([silent, "me"], ON_LAN, removed_for=1.5) == Leave(DROPPED)
    assert decide([LEFT, "me"], ON_LAN, removed_for=0.0) == Leave(DROPPED)
    kicked = closed(Reason.KICKED)
    assert decide([kicked, "me"], ON_LAN, removed_for=0.0) == Leave(kicked.close_reason)
