"""Flow control: windows, window extensions and the shared budget, and both ends together."""

import random

import pytest

from protocol_parts import greeted_sender, next_packet, queue, settings_with
from tickwire_transports.channels.flow_control import FlowController
from tickwire_transports.channels.message import OVERHEAD
from tickwire_transports.channels.receiver import Receiver
from tickwire_transports.channels.recv_channel import RecvChannel
from tickwire_transports.counters import Budget, Counters
from tickwire_transports.frames import CREDIT
from tickwire_transports.settings import RELIABLE, STAGE_SLACK
from tickwire_transports.wire import NEVER, Malformed, Reader

KIB = 1024
WINDOW = 16 * KIB
SHARED = 64 * KIB
MAX_MESSAGE = 100 * KIB
SETTINGS = settings_with(*[RELIABLE] * 3, receive_buffer=128 * KIB, max_message_size=MAX_MESSAGE)


class Receiving:
    """A flow controller with three lanes."""

    def __init__(self, total=None):
        self.total = total or Budget(1 << 30)
        self.sender = greeted_sender(SETTINGS)
        self.flow = FlowController(SETTINGS, self.total, self.sender)
        self.lanes = [RecvChannel(n, spec, WINDOW) for n, spec in enumerate(SETTINGS.channels)]
        self.flow.recv_channels.extend(self.lanes)

    def want(self, lane, credit):
        self.flow.handle_want(self.lanes[lane], credit)

    def consume(self, lane, cost):
        self.flow.consume(self.lanes[lane], cost)

    def credits(self, now=0.0):
        """Update if that is due, as a receiver does. Returns the credit sent for each lane."""
        if self.flow.due or self.flow.deadline <= now:
            self.flow.update_credit(now)
        sent = {}
        for frame in next_packet(self.sender, now):
            reader = Reader(frame.data)
            assert reader.byte() == CREDIT
            lane = reader.byte()
            sent[lane] = reader.varint()
        return sent


@pytest.fixture
def end():
    return Receiving()


def test_half_of_the_buffer_is_windows_and_half_is_shared():
    assert (SETTINGS.window, SETTINGS.extendable) == (WINDOW, SHARED)


def test_credit_is_topped_up_once_a_quarter_of_the_window_is_consumed(end):
    end.consume(0, WINDOW // 4 - 1)
    assert end.credits() == {}
    end.consume(0, 1)
    assert end.credits() == {0: WINDOW // 4 + WINDOW}
    assert end.total.used == 0


def test_an_extension_is_charged_to_the_budget_until_it_is_consumed(end):
    end.want(0, WINDOW + 40 * KIB)
    assert end.credits() == {0: WINDOW + 40 * KIB}
    assert end.total.used == 40 * KIB
    end.consume(0, 30 * KIB)
    assert end.credits() == {}
    assert end.total.used == 10 * KIB


def test_a_repeated_or_older_want_is_ignored(end):
    end.want(0, 50 * KIB)
    end.credits()
    end.want(0, 50 * KIB)
    end.want(0, 40 * KIB)
    assert end.credits() == {}


def test_wants_are_granted_whole_and_in_order(end):
    end.want(0, WINDOW + 40 * KIB)
    end.want(1, WINDOW + 40 * KIB)
    end.want(2, WINDOW + KIB)
    assert end.credits() == {0: WINDOW + 40 * KIB}
    end.consume(0, 16 * KIB - 1)
    assert end.credits() == {}
    end.consume(0, 1)
    assert end.credits() == {1: WINDOW + 40 * KIB}
    end.consume(0, KIB)
    assert end.credits() == {2: WINDOW + KIB}


def test_a_lane_keeps_its_window_while_the_shared_room_is_taken(end):
    end.want(0, WINDOW + SHARED)
    end.want(1, WINDOW + SHARED)
    end.credits()
    end.consume(2, WINDOW)
    assert end.credits() == {2: 2 * WINDOW}


def test_a_message_larger_than_the_shared_room_is_granted_only_alone(end):
    end.want(0, WINDOW + KIB)
    end.want(1, MAX_MESSAGE)
    assert end.credits() == {0: WINDOW + KIB}
    end.consume(0, KIB)
    assert end.credits() == {1: MAX_MESSAGE}


def test_a_want_beyond_the_largest_message_is_malformed(end):
    furthest = WINDOW + MAX_MESSAGE + STAGE_SLACK + OVERHEAD
    end.want(0, furthest)
    with pytest.raises(Malformed):
        end.want(1, furthest + 1)


def test_a_want_that_another_connection_blocks_is_retried_on_a_timer():
    total = Budget(SHARED)
    first, second = Receiving(total), Receiving(total)
    for each in first, second:
        each.want(0, WINDOW + 40 * KIB)
    assert first.credits()
    assert second.credits() == {}
    first.flow.discard()
    assert total.used == 0
    assert second.flow.deadline < 1.0
    assert second.credits(second.flow.deadline) == {0: WINDOW + 40 * KIB}
    assert second.flow.deadline == NEVER


def test_unreliable_messages_keep_one_window_and_share_what_is_free(end):
    assert end.flow.reserve_unreliable(WINDOW)
    assert end.flow.reserve_unreliable(SHARED - WINDOW)
    assert not end.flow.reserve_unreliable(1)
    end.flow.release_unreliable(SHARED)
    end.want(0, WINDOW + SHARED)
    assert end.credits()
    assert end.flow.reserve_unreliable(WINDOW - 1)
    assert end.flow.reserve_unreliable(1)
    assert not end.flow.reserve_unreliable(1)


@pytest.mark.parametrize(("arrived", "stalled"), [(16 * KIB - 1, True), (16 * KIB, False)])
def test_a_grant_is_stalled_if_under_16_kib_arrives_in_20_seconds(end, arrived, stalled):
    end.want(0, WINDOW + SHARED)
    end.credits(0.0)
    end.lanes[0].arrived = arrived
    assert not end.flow.grant_stalled(19.0, 0.1)
    assert end.flow.grant_stalled(20.0, 0.1) == stalled


def test_one_outage_restarts_the_grant_period_and_a_second_does_not(end):
    end.want(0, WINDOW + SHARED)
    end.credits(0.0)
    assert not end.flow.grant_stalled(25.0, 10.0)
    assert end.flow.grant_stalled(50.0, 10.0)


@pytest.mark.parametrize("seed", range(20))
def test_grants_agree_with_a_queue_for_the_shared_room(end, seed):
    """The model has each lane's credit and consumption, and the wants in their order."""
    rng = random.Random(seed)
    credit, consumed, wants = [WINDOW] * 3, [0] * 3, {}

    def extensions(credit):
        return sum(max(0, credit[n] - consumed[n] - WINDOW) for n in range(3))

    for _ in range(200):
        lane = rng.randrange(3)
        if lane not in wants and rng.random() < 0.5:
            wants[lane] = rng.randint(credit[lane], consumed[lane] + WINDOW + SHARED - 1) + 1
            end.want(lane, wants[lane])
        else:
            cost = rng.randint(0, credit[lane] - consumed[lane])
            consumed[lane] += cost
            end.consume(lane, cost)
        before = list(credit)
        for n, wanted in list(wants.items()):
            if wanted > credit[n]:
                granted = [*credit[:n], max(wanted, consumed[n] + WINDOW), *credit[n + 1 :]]
                if extensions(granted) > SHARED:
                    break
                credit = granted
            del wants[n]
        for n in range(3):
            if credit[n] - consumed[n] <= WINDOW * 3 / 4:
                credit[n] = consumed[n] + WINDOW
        assert end.credits() == {n: credit[n] for n in range(3) if credit[n] != before[n]}
        assert end.total.used == extensions(credit)
        if credit[lane] == consumed[lane] + WINDOW + SHARED:  # leave room for a next want
            consumed[lane] += 1
            end.consume(lane, 1)


class End:
    def __init__(self):
        self.total = Budget(1 << 30)
        self.sender = greeted_sender(SETTINGS)
        self.receiver = Receiver(SETTINGS, self.total, Counters(), self.sender, 0)
        self.receiver.open = True
        self.on_the_way = []

    def step(self, other, rng):
        """Send some packets, and let some frames be lost, arrive out of order or arrive twice."""
        self.receiver.prepare(0.0)
        for _ in range(8):
            self.on_the_way += [(frame, frame.data) for frame in next_packet(self.sender, 0.0)]
        rng.shuffle(self.on_the_way)
        for _ in range(rng.randint(0, len(self.on_the_way))):
            frame, data = self.on_the_way.pop()
            if rng.random() < 0.9:
                other.receiver.handle_frame(data[0], Reader(data, 1), 0.0)
                if rng.random() < 0.9:
                    self.sender.handle_acked(frame, 0.0)
            self.sender.handle_missing(frame)


@pytest.mark.parametrize("seed", range(10))
def test_a_slow_reader_gets_every_message_in_order_within_its_buffer(seed):
    rng = random.Random(seed)
    writer, reader = End(), End()
    sent, received = [[], [], []], [[], [], []]
    for _ in range(40):
        channel = rng.randrange(3)
        size = rng.choice([0, 50, 3 * KIB, WINDOW - OVERHEAD, WINDOW, 40 * KIB, MAX_MESSAGE])
        sent[channel].append(rng.randbytes(size))
        queue(writer.sender, channel, sent[channel][-1])

    for _ in range(5000):
        writer.step(reader, rng)
        reader.step(writer, rng)
        lanes = reader.receiver.flow_control.recv_channels
        beyond_windows = sum(max(0, lane.started - lane.consumed - WINDOW) for lane in lanes)
        assert beyond_windows <= reader.total.used <= MAX_MESSAGE + STAGE_SLACK + OVERHEAD - WINDOW
        if reader.receiver.waiting() and rng.random() < 0.1:
            message = reader.receiver.take()
            received[message.lane].append(message.data)
            reader.receiver.consumed(message, True)
        if sum(map(len, received)) == 40:
            break
    assert received == sent
    reader.receiver.prepare(0.0)
    assert reader.total.used == 0
