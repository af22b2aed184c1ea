"""The rate controller, the policer detector and the bottleneck detector, each on its own."""

import heapq
import itertools
import random

import pytest

from tickwire_transports.pacing.bottleneck import BottleneckDetector, PathSignals
from tickwire_transports.pacing.policing import PolicerDetector
from tickwire_transports.pacing.rate import RateController
from tickwire_transports.wire import NEVER

PACKET = 1200


class Bottleneck:
    """A queue without a limit, and senders that always send at their controller's rate."""

    def __init__(self, rate, rtt):
        self.rate, self.rtt = rate, rtt
        self.now = self.free_at = 0.0
        self.queues = []
        self._events = []
        self._order = itertools.count()

    def add(self, rate=50_000.0):
        controller = RateController(PACKET, rate, NEVER)
        self._at(self.now, self._send, controller, 0)
        return controller

    def _at(self, when, *call):
        heapq.heappush(self._events, (when, next(self._order), call))

    def _send(self, controller, total):
        controller.on_limited(self.now)
        controller.on_bulk(self.now)
        self.queues.append(max(0.0, self.free_at - self.now))
        self.free_at = max(self.free_at, self.now) + PACKET / self.rate
        self._at(self.free_at, self._deliver, controller, self.now, total + PACKET)
        next_at = self.now + PACKET / controller.pacing_rate(self.now)
        self._at(next_at, self._send, controller, total + PACKET)

    def _deliver(self, *packet):
        self._at(self.now + self.rtt, self._ack, *packet)

    def _ack(self, controller, sent_at, total):
        rtt = self.now - sent_at
        controller.on_ack(sent_at, total, PACKET, rtt, rtt, self.now)

    def run(self, seconds):
        """Returns the share of the line that was used, and the longest queue."""
        first, end = len(self.queues), self.now + seconds
        while self._events[0][0] < end:
            self.now, _, (action, *arguments) = heapq.heappop(self._events)
            action(*arguments)
        sent = self.queues[first:]
        return len(sent) * PACKET / seconds / self.rate, max(sent)


class HalfDuplex(Bottleneck):
    """Acks wait in the same queue as the data, so they come back in bunches."""

    def _deliver(self, *packet):
        self.free_at = max(self.free_at, self.now) + 60 / self.rate
        self._at(self.free_at + self.rtt, self._ack, *packet)


@pytest.mark.parametrize("rate", [30_000, 100_000])
def test_acks_that_come_in_bunches_do_not_raise_the_rate(rate):
    line = HalfDuplex(rate, 0.002)
    line.add(3 * rate)
    line.run(10)
    used, queue = line.run(30)
    assert used > 0.8
    assert queue < 0.03 + 5 * PACKET / rate


@pytest.mark.parametrize("rtt", [0.005, 0.05, 0.25])
@pytest.mark.parametrize("rate", [30_000, 300_000])
def test_it_fills_the_line_and_keeps_the_queue_short(rate, rtt):
    line = Bottleneck(rate, rtt)
    line.add()
    line.run(10)
    used, queue = line.run(10)
    assert used > 0.9
    assert queue < 0.03 + 3 * PACKET / rate


def test_its_own_queue_never_becomes_its_minimum():
    line = Bottleneck(300_000, 0.04)
    controller = line.add()
    line.run(3)
    line.rate = 30_000
    for _ in range(30):
        line.run(2)
        assert controller.min_delay < 0.05
    assert line.run(5)[1] < 0.15


def test_a_longer_route_becomes_its_minimum_and_a_shorter_one_too():
    line = Bottleneck(300_000, 0.03)
    controller = line.add()
    line.run(3)
    line.rtt = 0.2
    line.run(2)
    assert controller.min_delay == pytest.approx(0.2, abs=0.02)
    assert line.run(3)[0] > 0.85
    line.rtt = 0.03
    assert line.run(2)[1] < 0.1
    assert controller.min_delay == pytest.approx(0.03, abs=0.01)


def test_latecomers_find_the_true_minimum_and_an_equal_share():
    line = Bottleneck(300_000, 0.04)
    controllers = []
    for _ in range(4):
        controllers.append(line.add())
        line.run(2.3)
    line.run(20)
    assert max(each.min_delay for each in controllers) < 0.06
    assert min(each.rate for each in controllers) > 0.5 * max(each.rate for each in controllers)
    assert line.run(5)[1] < 0.08


def drive(detector, loses, seconds=20, wanted=500_000):
    """Send at `wanted` or the cap, with an ack for each packet. Returns the last half's figures."""
    now, fates = 0.0, []
    download = RateController(PACKET, wanted, 0.04)
    while now < seconds:
        now += PACKET / min(wanted, detector.cap(now))
        lost = loses(now)
        fates += [lost] * (now > seconds / 2)
        if lost:
            detector.on_missing(now, PACKET)
        elif detector.sampling:
            detector.on_delivered(now, PACKET)
            download.on_bulk(now)
            download.on_limited(now)
            detector.judge(download, now, 0.04, 1.0, now)
    return fates.count(False) * PACKET / (seconds / 2), fates.count(True) / len(fates)


def test_a_policer_is_capped_near_its_rate():
    full_at = 0.0

    def policer(now):
        nonlocal full_at
        if (full_at - now) * 100_000 > 20_000:
            return True
        full_at = max(full_at, now) + PACKET / 100_000
        return False

    goodput, loss = drive(PolicerDetector(), policer)
    assert goodput > 90_000
    assert loss < 0.1


@pytest.mark.parametrize("loss", [0.02, 0.1, 0.3])
def test_random_loss_is_not_taken_for_a_policer(loss):
    rng = random.Random(1)
    goodput, _ = drive(PolicerDetector(), lambda now: rng.random() < loss)
    assert goodput > 0.9 * (1 - loss) * 500_000


def test_an_outage_sets_no_cap():
    detector = PolicerDetector()
    drive(detector, lambda now: 1 < now < 1.2, seconds=1.5)
    assert not detector.has_cap()


def paths(count):
    detector, made = BottleneckDetector(), [PathSignals() for _ in range(count)]
    detector.paths = dict.fromkeys(made)
    return detector, made


def test_a_delay_is_shared_only_as_far_as_a_second_path_confirms_it():
    detector, (one, other) = paths(2)
    assert detector.shared_delay(one, 0.5, 1.0) == 0
    assert detector.shared_delay(other, 0.02, 1.1) == 0.02
    assert detector.shared_delay(one, 0.5, 1.2) == 0.02
    assert detector.shared_delay(one, 0.5, 9.0) == 0


def test_a_path_that_most_others_queue_past_is_outside_until_it_is_delayed_too():
    detector, (near, *far) = paths(3)
    for now in (1.0, 1.3):
        detector.shared_delay(near, 0.0, now)
        shared = [detector.shared_delay(path, 0.1, now) for path in far]
    assert near.outside
    assert shared[-1] == 0.1
    detector.shared_delay(near, 0.1, 1.4)
    assert not near.outside


def test_loss_is_shared_only_if_most_paths_have_it():
    detector, made = paths(3)
    for path in made:
        detector.shared_delay(path, 0.0, 1.0)
    made[0].loss = 0.6
    assert not detector.shares_loss(0.3, 1.0)
    made[1].loss = 0.2
    assert detector.shares_loss(0.3, 1.0)
