"""The round-trip estimator and the probe timeout, against RFC 9002 sections 5.3 and 6.2.1."""

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tickwire_transports.packet.acks import MAX_ACK_DELAY
from tickwire_transports.packet.timing import RttEstimator

POLL_INTERVAL = 0.02
GRANULARITY = 0.002


def steady(rtt):
    estimator = RttEstimator()
    for _ in range(100):
        estimator.sample(rtt, 0.0)
    return estimator


def test_the_first_sample_replaces_the_initial_guess():
    estimator = RttEstimator()
    assert (estimator.measured, estimator.smoothed) == (False, 0.1)
    estimator.sample(0.3, 0.0)
    assert (estimator.measured, estimator.smoothed, estimator.rttvar) == (True, 0.3, 0.15)


@given(st.lists(st.tuples(st.floats(0.001, 2), st.floats(0, 0.2)), min_size=1, max_size=50))
def test_the_estimates_are_the_moving_averages_of_samples_net_of_ack_delay(samples):
    estimator = RttEstimator()
    smoothed = rttvar = None
    for rtt, ack_delay in samples:
        estimator.sample(rtt + ack_delay, ack_delay)
        if smoothed is None:
            smoothed, rttvar = rtt, rtt / 2
        else:
            rttvar = 3 / 4 * rttvar + 1 / 4 * abs(smoothed - rtt)
            smoothed = 7 / 8 * smoothed + 1 / 8 * rtt
        found = estimator.latest, estimator.smoothed, estimator.rttvar
        assert found == approx((rtt, smoothed, rttvar))
        assert estimator.pto(False) >= estimator.pto(True) > smoothed + 4 * rttvar + ack_delay


def test_only_a_packet_that_is_not_urgent_waits_out_the_ack_delay():
    estimator = steady(0.05)
    assert estimator.pto(True) == approx(0.05 + GRANULARITY + POLL_INTERVAL)
    assert estimator.pto(False) == approx(estimator.pto(True) + MAX_ACK_DELAY)


def test_slow_acks_lengthen_the_timeout_until_they_stop():
    estimator = steady(0.05)
    usual = estimator.pto(True)
    estimator.sample(0.25, 0.2)
    assert estimator.pto(True) > 0.25
    for _ in range(100):
        estimator.sample(0.05, 0.0)
    assert estimator.pto(True) == approx(usual)


def test_an_impossible_ack_delay_leaves_the_estimates_positive_and_bounded():
    estimator = RttEstimator()
    estimator.sample(10.0, 1e9)
    assert estimator.smoothed > 0
    assert estimator.pto(True) < 0.5
