"""Wherever an interrupt lands, a connection goes on with no hole, or ends and says why."""

import signal
import sys
import threading
import time
from contextlib import contextmanager, suppress

import msgspec
import pytest

import tickwire as tw
from support import RELIABLE, RELIABLE_UNORDERED, World, check_sentence, numbered
from tickwire.testing import Network

PACKAGES = ("tickwire", "aioquic")
mishaps = []  # each is called, once, by a stage or a decoder that meets the second message


@pytest.fixture(autouse=True)
def usual_handler():
    """A shell's background job inherits an ignored Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
    mishaps.clear()


def press():
    signal.raise_signal(signal.SIGINT)


def throw():
    """What a game's own signal handler may do, and tickwire cannot hold back."""
    raise KeyboardInterrupt


def hang():
    press()
    time.sleep(60)


def stumble(data):
    if b"two" in data and mishaps:
        mishaps.pop()()
    return data


class Word(msgspec.Struct):
    text: bytes

    def __post_init__(self):
        stumble(self.text)


class Stateless(tw.Stage):
    incoming = staticmethod(stumble)


class Cipher(tw.Stage):
    """Out of step, it garbles messages and raises nothing."""

    def __init__(self, stumbles=""):
        self.stumbles = stumbles
        self.sent = self.received = 0

    def outgoing(self, data):
        self.sent += 1
        if self.stumbles == "out":
            stumble(data)
        return bytes(byte ^ self.sent for byte in data)

    def incoming(self, data):
        self.received += 1
        data = bytes(byte ^ self.received for byte in data)
        return stumble(data) if self.stumbles == "in" else data


def staged(world, stage, mode=RELIABLE, messages=()):
    channel = tw.Channel("lane", mode.delivery, pipeline=[stage])
    return world.pair(tw.Schema("staged", channels=[channel], messages=messages))


def interrupt_the_second(world, pair, words, mishap):
    for word in words:
        pair.client.send(word, channel="lane", receipt=word)
    mishaps.append(mishap)
    with pytest.raises(KeyboardInterrupt):
        world.run(1)


WORDS = [b"one", b"two", b"three"]


@pytest.mark.parametrize("mishap", [press, throw, hang])
@pytest.mark.parametrize("place", ["stage", "decoder"])
def test_an_interrupted_message_is_read_by_the_next_poll(world, place, mishap):
    words = WORDS if place == "stage" else [Word(word) for word in WORDS]
    pair = staged(world, Stateless() if place == "stage" else Cipher(), messages=[Word])
    started = time.monotonic()
    interrupt_the_second(world, pair, words, mishap)
    assert time.monotonic() - started < 30
    assert world.receive(pair.server, 3) == words
    world.until(lambda: len(world.events(pair.client, tw.Delivered)) == 3)


def test_ctrl_c_lets_a_stage_that_keeps_state_finish(world):
    pair = staged(world, Cipher("in"))
    interrupt_the_second(world, pair, WORDS, press)
    assert world.receive(pair.server, 3) == WORDS


@pytest.mark.parametrize("way", ["in", "out"])
def test_a_stage_that_keeps_state_and_is_cut_short_ends_its_connection(world, way):
    pair = staged(world, Cipher(way))
    if way == "in":
        interrupt_the_second(world, pair, WORDS, throw)
    else:
        mishaps.append(throw)
        with pytest.raises(KeyboardInterrupt):
            pair.server.send(b"two", channel="lane")
        assert pair.server.send(b"three", channel="lane") == 0
    for end in pair.server, pair.client:
        ending = world.expect(end, tw.Disconnected)
        assert ending.reason is tw.Reason.PROTOCOL_ERROR
        assert "Ctrl-C" in ending.detail and "'lane'" in ending.detail
        assert world.messages(end) in ([], [b"one"])


def test_the_last_messages_go_after_a_stage_was_cut_short(world):
    pair = staged(world, Cipher("in"))
    interrupt_the_second(world, pair, WORDS, throw)
    pair.server.send_reliable(b"bye")
    assert pair.server.close()
    assert world.receive(pair.client, 1) == [b"bye"]


def test_ctrl_c_in_the_decoder_of_an_awaited_reply_loses_nothing(world):
    pair = staged(world, Stateless(), messages=[Word])
    call = pair.client.request(b"say")
    world.expect(pair.server, tw.Requested).call.reply(Word(b"two"))
    mishaps.append(throw)
    with pytest.raises(KeyboardInterrupt):
        call.wait()
    assert call.wait() == Word(b"two")


def test_ctrl_c_during_a_send_comes_soon_after_it(world):
    pair = staged(world, Cipher("out"))
    mishaps.append(press)
    with pytest.raises(KeyboardInterrupt):
        pair.client.send(b"two", channel="lane")
        time.sleep(30)
    assert world.receive(pair.server, 1) == [b"two"]
    time.sleep(0.02)  # and comes only once


def test_a_games_own_handler_is_left_alone(world):
    presses = []
    signal.signal(signal.SIGINT, handler := lambda *_: presses.append(1))
    pair = staged(world, Stateless())
    mishaps.append(press)
    pair.client.send(b"two", channel="lane")
    assert world.receive(pair.server, 1) == [b"two"]
    pair.server.close()
    assert presses == [1]
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.once
def test_the_default_handler_is_back_once_every_endpoint_has_closed(spawn):
    child = spawn("""
        import signal
        import tickwire as tw

        signal.signal(signal.SIGINT, signal.default_int_handler)
        with tw.listen("127.0.0.1:0") as server:
            tw.connect(server.invite()).close()
            print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
        print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """)
    assert child.stdout.read().split() == ["False", "True"]


@contextmanager
def on_each_call(act):
    """Call `act(frame)` as each of the protocol's interpreted functions begins."""

    def trace(frame, *_):
        is_tests_clock = frame.f_code is Network.time.__code__
        if frame.f_globals["__name__"].startswith(PACKAGES) and not is_tests_clock:
            act(frame)

    tracer = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(tracer)


def exchange(transport, act):
    """Both ways over a lossy link, with `act` inside the server's polls. Then the server closes."""
    with World(transport, tw.Link(latency=0.01)) as world:
        server, client, peer = world.pair(config=tw.Config(background=False))
        world.net.link = tw.Link(latency=0.01, loss=0.1)
        sent = [numbered(n, 3000 if n % 3 else 10) for n in range(12)]
        interruptions = 0
        with world.unpolled(server):
            for number, message in enumerate(sent):
                for sender in client, peer:
                    (RELIABLE if number % 2 else RELIABLE_UNORDERED).send(sender, message)
                try:
                    with on_each_call(act):
                        world.poll(server)
                except KeyboardInterrupt:
                    interruptions += 1
                world.step()
        world.net.link = tw.Link(latency=0.01)
        world.until(lambda: not peer.connected or world.count(server) == len(sent), 5)
        if not peer.connected:
            return interruptions, world.expect(server, tw.Disconnected)
        server.send_reliable(b"bye")
        server.close(wait=False)
        world.expect(client, tw.Disconnected, 5)
        assert sorted(world.messages(server)) == sent
        assert sorted(world.messages(client)) == [*sent, b"bye"]
        return interruptions, None


def interrupted_exchanges(transport, mishap, every):
    """The outcome of an exchange for each `every`th function that the polls enter."""
    places = {}
    exchange(transport, lambda frame: places.setdefault(frame.f_code))
    for place in list(places)[::every]:
        pending = [place]

        def act(frame, pending=pending):
            if frame.f_code in pending:
                pending.clear()
                sys.settrace(None)  # or the tracer could be taken for a stage that is stuck
                mishap()

        try:
            interruptions, ending = exchange(transport, act)
        except Exception as error:
            error.add_note(f"The interrupt was in {place}.")
            raise
        assert interruptions == 1 - len(pending), place
        yield ending


thoroughly = pytest.mark.parametrize(
    "every", [16, pytest.param(1, marks=[pytest.mark.slow, pytest.mark.once])]
)


@thoroughly
def test_ctrl_c_anywhere_in_a_poll_is_harmless(transport, every):
    assert set(interrupted_exchanges(transport, press, every)) == {None}


@thoroughly
def test_an_exception_anywhere_in_a_poll_is_harmless_or_ends_the_connection(transport, every):
    for ending in filter(None, interrupted_exchanges(transport, throw, every)):
        assert ending.reason is tw.Reason.PROTOCOL_ERROR
        check_sentence(ending.detail)


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
def test_real_interrupts_at_random_moments_lose_nothing_that_was_sent(loopback):
    server, client, _ = loopback.pair()
    sent = 0
    for attempt in range(15):
        arguments = threading.get_ident(), signal.SIGINT
        timer = threading.Timer(0.001 + attempt * 0.0003, signal.pthread_kill, arguments)
        with suppress(KeyboardInterrupt):
            timer.start()
            for _ in range(2000):
                sent += 1
                client.send_reliable(numbered(sent, 100))
                client.poll()
            for _ in range(3000):  # one long sleep could begin just after the signal
                time.sleep(0.01)
            pytest.fail("the interrupt was lost")
    client.send_reliable(b"bye")
    assert client.close(linger=20)
    loopback.expect(server, tw.Disconnected)
    *arrived, last = loopback.messages(server)
    assert last == b"bye"
    assert arrived == sorted(set(arrived))
    assert len(arrived) >= sent - 15  # a send that was interrupted may not have been made
