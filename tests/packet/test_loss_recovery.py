"""Loss detection: the two thresholds, missing against lost, reordering and the probe timeout."""

import random

import pytest
from pytest import approx

from protocol_parts import (
    PACKET_SIZE,
    greeted_sender,
    lone_controller,
    next_packet,
    queue,
    settings_with,
)
from tickwire_transports.channels.receipts import encode_outcome
from tickwire_transports.counters import Counters
from tickwire_transports.packet.congestion import SentPacket
from tickwire_transports.packet.recovery import Recovery
from tickwire_transports.packet.timing import RttEstimator
from tickwire_transports.settings import RELIABLE, UNRELIABLE
from tickwire_transports.wire import NEVER

RTT = 0.08
SIZE = 100
RELIABLE_CHANNEL, UNRELIABLE_CHANNEL = 0, 1


class Sending:
    """One end's recovery over a real sender. Its packets are numbered from 0."""

    def __init__(self):
        self.sender = greeted_sender(settings_with(RELIABLE, UNRELIABLE))
        self.rtt = RttEstimator()
        self.congestion = lone_controller(PACKET_SIZE)
        self.counters = Counters()
        self.recovery = Recovery(self.sender, self.rtt, self.congestion, self.counters)
        self.packets = []

    def send(self, now, count=1, channel=RELIABLE_CHANNEL, receipt=0):
        """Send `count` packets, each with one new message."""
        for _ in range(count):
            queue(self.sender, channel, b"message", receipt)
            self.transmit(now)

    def transmit(self, now):
        """Send what the sender has, if anything, and return its frames."""
        frames = next_packet(self.sender, now)
        if frames:
            packet = SentPacket(len(self.packets), SIZE, now)
            packet.frames = frames
            self.packets.append(packet)
            self.recovery.handle_sent(packet)
        return frames

    def ack(self, now, *numbers, ack_delay=0.0):
        bounds = [bound for number in sorted(numbers, reverse=True) for bound in (number, number)]
        self.recovery.handle_ack(bounds, ack_delay, now, now)

    def in_flight(self):
        numbers = [packet.number for packet in self.recovery.sent_packets]
        assert self.congestion.bytes_in_flight == SIZE * len(numbers)
        return numbers


@pytest.fixture
def end():
    return Sending()


def test_an_ack_frees_the_packets_in_its_ranges_and_their_messages(end):
    end.send(0.0, 6)
    end.recovery.handle_ack([4, 3, 1, 0], 0.0, RTT, RTT)
    assert end.in_flight() == [2, 5]
    assert end.sender.buffered(RELIABLE_CHANNEL) == 2


def test_only_a_newly_acknowledged_largest_packet_gives_an_rtt_sample(end):
    end.send(0.0, 2)
    end.ack(RTT + 0.03, 1, ack_delay=0.03)
    assert end.rtt.latest == approx(RTT)
    end.ack(0.5, 0, 1)
    assert end.rtt.latest == approx(RTT)


def test_a_packet_is_resent_once_the_third_after_it_is_acknowledged(end):
    end.send(0.0, 4)
    end.ack(RTT, 1, 2)
    assert end.transmit(RTT) == []
    end.ack(RTT, 1, 2, 3)
    assert end.in_flight() == []
    assert end.transmit(RTT) == end.packets[0].frames


def test_an_overtaken_packet_is_missing_after_nine_eighths_of_a_round_trip(end):
    end.send(0.0, 2)
    end.ack(RTT, 1)
    deadline = end.recovery.deadline()
    assert deadline == approx(RTT * 9 / 8)
    end.recovery.handle_timer(deadline - 0.001)
    assert end.in_flight() == [0]
    end.recovery.handle_timer(deadline)
    assert end.in_flight() == []


def test_a_packet_that_nothing_overtakes_stays_in_flight_for_30_seconds(end):
    end.send(0.0)
    end.recovery.handle_timer(29.0)
    assert end.in_flight() == [0]
    end.recovery.handle_timer(30.0)
    assert end.in_flight() == []


def test_a_missing_packet_is_lost_two_ptos_later_and_its_receipt_fails(end):
    receipt = end.sender.receipts.issue()
    end.send(0.0, channel=UNRELIABLE_CHANNEL, receipt=receipt)
    end.send(0.0, 3)
    end.ack(RTT, 1, 2, 3)
    assert end.transmit(RTT) == []
    deadline = end.recovery.deadline()
    assert deadline == approx(RTT + 2 * end.rtt.pto(True))
    end.recovery.handle_timer(deadline - 0.001)
    assert (end.counters.packets_lost, end.sender.receipts.outcomes) == (0, [])
    end.recovery.handle_timer(deadline)
    assert (end.counters.packets_lost, end.recovery.last_loss) == (1, deadline)
    assert end.sender.receipts.outcomes == [encode_outcome(receipt, False)]
    assert end.recovery.deadline() == NEVER


def test_a_late_ack_cancels_the_resend_and_the_loss(end):
    end.send(0.0, 4)
    end.ack(RTT, 1, 2, 3)
    end.ack(RTT + 0.005, 0, 1, 2, 3)
    assert end.transmit(RTT + 0.005) == []
    end.recovery.handle_timer(10.0)
    assert end.counters.packets_lost == 0
    assert end.sender.all_acked()


def test_after_reordering_the_same_reordering_causes_no_resend(end):
    end.send(0.0, 6)
    end.ack(RTT, 1, 2, 3, 4, 5)
    assert end.in_flight() == []
    end.ack(RTT + 0.03, 0)
    end.send(1.0, 6)
    end.ack(1.0 + RTT, 7, 8, 9, 10, 11)
    end.recovery.handle_timer(1.0 + RTT + 0.029)
    assert end.in_flight() == [6]


def test_a_frame_already_resent_on_its_timer_is_not_resent_for_the_old_packet(end):
    end.send(0.0)
    end.send(0.0, 3, channel=UNRELIABLE_CHANNEL)
    assert end.sender.handle_timeout(0.5, 0.2, PACKET_SIZE) == 1
    assert end.transmit(0.5) == end.packets[0].frames
    end.ack(0.51, 1, 2, 3)
    assert end.in_flight() == [4]
    assert end.transmit(0.51) == []


def test_probes_back_off_to_one_second_and_an_ack_resets_them(end):
    assert end.recovery.probe_time(0.1) == NEVER
    end.send(5.0, 2)
    waits = []
    for _ in range(5):
        waits.append(end.recovery.probe_time(0.1) - 5.0)
        end.recovery.pto_count += 1
    assert waits == approx([0.2, 0.4, 0.8, 1.0, 1.0])
    end.ack(5.0 + RTT, 0)
    assert end.recovery.probe_time(0.1) == approx(5.2)


@pytest.mark.parametrize("seed", range(20))
def test_on_a_path_that_keeps_order_detection_is_that_of_rfc_9002(end, seed):
    """The model knows which packets the path dropped, and applies the RFC's two thresholds."""
    rng = random.Random(seed)
    sent_at, now = [], 0.0
    for _ in range(150):
        now += rng.choice([0.0007, 0.0031, 0.0293])
        sent_at.append(now)
    dropped = {number for number in range(149) if rng.random() < 0.2}
    events = [(at, "send", number) for number, at in enumerate(sent_at)]
    events += [(at + RTT, "ack", n) for n, at in enumerate(sent_at) if n not in dropped]

    expected, largest = set(), -1
    for now, event, number in sorted(events):
        if event == "send":
            end.send(now, channel=UNRELIABLE_CHANNEL)
            expected.add(number)
        else:
            end.ack(now, number)
            expected.remove(number)
            largest = number
        end.recovery.handle_timer(now)
        expected -= {
            n
            for n in expected
            if n < largest and (largest - n >= 3 or now - sent_at[n] >= RTT * 9 / 8)
        }
        assert end.in_flight() == sorted(expected)
    while end.recovery.deadline() != NEVER:
        end.recovery.handle_timer(end.recovery.deadline())
    assert end.counters.packets_lost == len(dropped)


@pytest.mark.parametrize("seed", range(20))
def test_under_loss_and_reordering_every_message_is_acknowledged_and_only_losses_count(end, seed):
    rng = random.Random(seed)
    acks, dropped, routed = [], 0, 0
    for tick in range(600):
        now = tick * 0.01
        if tick < 100:
            end.send(now)
        elif not end.transmit(now) and tick < 400:
            end.send(now, channel=UNRELIABLE_CHANNEL)  # its ack exposes a lost tail
        for packet in end.packets[routed:]:
            if tick < 300 and rng.random() < 0.2:
                dropped += 1
            else:
                acks.append((now + RTT + rng.uniform(0, 0.04), packet.number))
        routed = len(end.packets)
        arrived = [number for at, number in acks if at <= now]
        acks = [(at, number) for at, number in acks if at > now]
        if arrived:
            end.ack(now, *arrived)
        end.recovery.handle_timer(now)
    assert end.in_flight() == []
    assert end.sender.all_acked()
    assert end.counters.packets_lost == dropped
