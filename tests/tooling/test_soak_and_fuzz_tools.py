"""The soak and the fuzzers still run, and the soak's checks can fail."""

from types import SimpleNamespace

import pytest
from tools.fuzz.catalogue import TARGETS
from tools.soak import real, virtual
from tools.soak.profiles import PROFILES
from tools.soak.promises import LANES, Broken, Flow
from tools.soak.seats import HeldSeats

import tickwire as tw
from support import numbered

pytestmark = pytest.mark.once

LANE = {lane.name: lane for lane in LANES}


@pytest.mark.parametrize("name", TARGETS)
def test_a_fuzz_target_passes_its_first_seeds_and_nothing(name):
    target = TARGETS[name]
    for data in [*target.seeds()[:2], b""]:
        target.run(data)


def test_a_soak_run_is_the_same_each_time(transport):
    run = virtual.Run("crowded-wifi", transport, seed=5, seconds=0.5)
    outcome = virtual.play(run)
    assert not outcome.failure
    assert outcome.tally["messages"] > 500
    assert virtual.play(run) == outcome


def test_the_profiles_reach_the_promised_extremes():
    links = [profile.link for profile in PROFILES.values()]
    assert len(links) >= 20
    for name, extreme in {"latency": 1, "loss": 0.25, "duplicate": 0.25, "reorder": 0.3}.items():
        assert max(getattr(link, name) for link in links) == extreme


def two_sent(name):
    flow = Flow()
    for number in (1, 2):
        flow.sent(number, numbered(number), LANE[name], None, True)
    return flow


@pytest.mark.parametrize(
    ("name", "arrivals"),
    [
        ("reliable", [numbered(2)]),
        ("unreliable", [numbered(1), numbered(1)]),
        ("unreliable", [numbered(3)]),
        ("unreliable", [numbered(1, 5)]),
        ("reliable_sequenced", [numbered(2), numbered(1)]),
        ("unreliable_sequenced", [numbered(2), numbered(1)]),
    ],
)
def test_the_soak_notices_a_wrong_arrival(name, arrivals):
    flow = two_sent(name)
    for message in arrivals[:-1]:
        flow.received(message, name)
    with pytest.raises(Broken):
        flow.received(arrivals[-1], name)


def test_the_soak_notices_what_never_came():
    assert two_sent("reliable_unordered").owed() == [1, 2]
    assert two_sent("reliable_sequenced").owed() == [2]
    assert two_sent("unreliable").owed() == []
    with pytest.raises(Broken, match="before any poll"):
        two_sent("reliable").settled(1, True)
    with pytest.raises(Broken, match="had not come"):
        two_sent("reliable").check_receipts()


def test_the_soak_notices_a_seat_with_no_outcome_or_with_two():
    seats, peer = HeldSeats(), SimpleNamespace(id=1, rejoined=True)
    with pytest.raises(Broken, match="seat_held"):
        seats.handle(tw.Disconnected(peer, tw.Reason.KICKED, "", True))
    seats.handle(tw.Disconnected(peer, tw.Reason.TIMEOUT, "", True))
    with pytest.raises(Broken, match="neither"):
        seats.check_none_held()
    seats.handle(tw.Connected(peer))
    with pytest.raises(Broken, match="held seats"):
        seats.handle(tw.SeatFreed(peer))


def test_the_soak_tells_a_leak_from_warming_up():
    assert real.growth([0, 50, 90, 90, 95, 90, 90, 90]) == 0
    assert real.growth(list(range(0, 80, 10))) == 40
