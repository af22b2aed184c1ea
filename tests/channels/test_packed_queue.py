"""The packed queue: the C module against its Python twin, and the twin against the frame format."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tickwire as tw
from support import numbered
from tickwire_transports.channels import packed
from tickwire_transports.channels.message import read_message
from tickwire_transports.wire import Reader

# Each side of every change in a varint's length, and of the buffer's first and kept capacities.
SIZES = st.sampled_from([0, 1, 63, 64, 111, 112, 113, 1024, 4080, 5000, 16383, 16384])
TAGS = st.sampled_from([0, 15, 16, 4095, 4096, (1 << 28) - 1, 1 << 28, (1 << 60) - 1])
NUMBERS = st.sampled_from([0, 63, 64, 16384, 1 << 30, (1 << 62) - 1])
ROOMS = st.integers(0, 70) | st.sampled_from([1200, 20_000, 1 << 60])
APPEND = st.tuples(st.just("append"), SIZES | st.integers(0, 40), TAGS, st.integers(1, 70))
TAKE = st.tuples(st.just("take"), NUMBERS, ROOMS, st.integers(0, 80))

built = pytest.mark.skipif(
    packed.PackedQueue is packed.PythonPackedQueue, reason="the C module is not built"
)


@built
@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(APPEND | TAKE, max_size=20))
def test_the_c_module_makes_the_same_frames_as_its_twin(steps):
    native, twin = packed.PackedQueue(), packed.PythonPackedQueue()
    for verb, *numbers in [*steps, ("take", 0, 1 << 60, 1 << 60)]:
        if verb == "take":
            assert native.take(b"\1\7", *numbers) == twin.take(b"\1\7", *numbers)
            continue
        size, tag, count = numbers
        for index in range(count):
            data = (bytes([index, size % 251, 255]) * size)[:size]
            native.append(data, tag)
            twin.append(data, tag)


@built
@pytest.mark.parametrize(
    ("method", "arguments", "error"),
    [
        ("append", (b"",), TypeError),
        ("append", ("text", 0), TypeError),
        ("append", (b"", None), TypeError),
        ("append", (b"", -1), OverflowError),
        ("append", (b"", 1 << 60), OverflowError),
        ("take", (b"", 0, 0), TypeError),
        ("take", (None, 0, 9, 9), TypeError),
        ("take", (b"", 1 << 62, 9, 9), OverflowError),
        ("take", (b"", 0, -1, 9), OverflowError),
    ],
)
def test_the_c_module_refuses_bad_arguments_and_keeps_its_messages(method, arguments, error):
    queue = packed.PackedQueue()
    queue.append(b"kept", 0)
    with pytest.raises(error):
        getattr(queue, method)(*arguments)
    assert queue.take(b"", 0, 99, 99) == (b"\0\1\4\0kept", 1, 4)


def test_a_frame_holds_the_messages_that_fit_and_the_rest_wait():
    queue = packed.PackedQueue()
    for tag, data in enumerate([b"a" * 70, b"", b"ccc"]):
        queue.append(data, tag)
    assert queue.take(b"", 0, 72, 9)[1:] == (0, 0)
    frame, count, size = queue.take(b"\1\0", 300, 79, 9)
    reader = Reader(frame, 2)
    assert (reader.varint(), reader.varint(), count, size) == (300, 2, 2, 70)
    messages = [read_message(reader, 0, reader.varint()) for _ in range(count)]
    assert [(message.tag, message.data) for message in messages] == [(0, b"a" * 70), (1, b"")]
    assert not reader.more()
    assert queue.take(b"", 0, 5, 9) == (b"\0\1\3\10ccc", 1, 3)


@pytest.mark.parametrize("method", ["send_reliable", "send_unreliable"])
def test_packed_messages_keep_their_place_among_all_other_kinds(world, method):
    server, client, _ = world.pair()
    send = getattr(client, method)
    odd_ones = {3: ["a value"], 9: numbered(9, 1025), 20: numbered(20, 3000), 21: b""}
    sent = [odd_ones.get(number, numbered(number, 8 + number)) for number in range(60)]
    for number, message in enumerate(sent):
        send(message, receipt=number if number in (6, 45) else None)
        if number in (7, 40):
            client.flush()
    assert world.receive(server, len(sent)) == sent
    world.until(lambda: len(world.events(client, tw.Delivered)) == 2)
    assert server.peers[0].stats.messages_received == len(sent)
    world.until(lambda: client.server.stats.queued_bytes == 0)
