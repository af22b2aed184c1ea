"""The test's side of `release_game`: endpoints in other processes, and what they must manage."""

import random
import time
from functools import partial

import release_game as game
from release_game import Buy, Chat, Level, Position


class Remote:
    """An endpoint, or a peer of one, in a worker. Attributes too are read by calling: `.id()`."""

    def __init__(self, worker, number, peer_id=None):
        self.worker, self.number, self.peer_id = worker, number, peer_id

    def __getattr__(self, name):
        return partial(self.worker.call, game.use, self.number, self.peer_id, name)


class End(Remote):
    """An endpoint, with the events that it has had and the test has not yet taken."""

    def __init__(self, worker, number):
        super().__init__(worker, number)
        self.events = []

    def peer(self, peer_id):
        return Remote(self.worker, self.number, peer_id)

    def kick(self, peer_id, detail):
        self.worker.call(game.kick, self.number, peer_id, detail)

    def packets_dropped(self):
        return self.worker.call(game.packets_dropped, self.number)

    def seen(self, kind):
        return [event for event in self.events if event.kind == kind]


class Match:
    """Endpoints of any versions, which are all polled while the test waits for something."""

    def __init__(self):
        self.ends = []

    def open(self, worker, opener, *arguments, **options):
        end = End(worker, worker.call(game.open_endpoint, opener, *arguments, **options))
        self.ends.append(end)
        return end

    def crash(self, end):
        self.ends.remove(end)
        end.worker.process.kill()

    def close(self):
        for worker in {end.worker for end in self.ends}:
            worker.call(game.close_all)

    def until(self, condition, timeout=20):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, f"Timed out. Events not taken:\n{self.report()}"
            time.sleep(0.002)
            for end in self.ends:
                end.events += end.worker.call(game.poll, end.number)

    def report(self):
        return "\n".join(
            f"{end.worker.version.name}: {[repr(event)[:160] for event in end.events[-8:]]}"
            for end in self.ends
        )

    def take(self, end, kind, count):
        """Wait for `count` events of a kind, and take them. There must be no more."""
        self.until(lambda: len(end.seen(kind)) >= count)
        found = end.seen(kind)
        end.events = [event for event in end.events if event.kind != kind]
        assert len(found) == count, found
        return found

    def next(self, end, kind):
        return self.take(end, kind, 1)[0]

    def receive(self, end, count):
        return [event.message for event in self.take(end, "Received", count)]


def check_traffic(match, peer, sender, receiver):
    """Everything that `sender` can send to its `peer` reaches `receiver`, as promised."""
    check_reliable(match, peer, receiver)
    check_newest(match, peer, receiver)
    check_requests_and_receipts(match, peer, sender, receiver)
    check_unreliable(match, peer, receiver)


def check_reliable(match, peer, receiver):
    noise = random.Random(1).randbytes
    ordered = [*(Chat(f"h\u00e9llo {n}") for n in range(20)), b"", noise(300_000), Chat("last")]
    for message in ordered:
        peer.send_reliable(message)
    assert match.receive(receiver, len(ordered)) == ordered

    unordered = [noise(size) for size in (1, 100, 1_100, 1_300, 70_000)]
    for message in unordered:
        peer.send_reliable_unordered(message)
    assert sorted(match.receive(receiver, len(unordered)), key=len) == unordered

    level = Level("caves", [n % 7 for n in range(20_000)])
    peer.send(level)
    event = match.next(receiver, "Received")
    assert (event.message, event.channel) == (level, "levels")


def check_newest(match, peer, receiver):
    """On the reliable sequenced channels, each key's last message comes, and none comes late."""
    for step in range(10):
        for entity in (1, 70_000):
            peer.send(Position(entity, step))
        peer.send_reliable_sequenced(bytes([step]) * 2_000, 5)
    newest = [Position(1, 9), Position(70_000, 9), bytes([9]) * 2_000]
    match.until(lambda: all(message in arrived(receiver) for message in newest))
    steps = {}
    for message in match.receive(receiver, len(arrived(receiver))):
        key, step = (5, message[0]) if type(message) is bytes else (message.entity, message.step)
        assert step > steps.get(key, -1)
        steps[key] = step


def check_requests_and_receipts(match, peer, sender, receiver):
    peer.request(Buy(3))
    assert match.next(sender, "RequestFinished").result == Chat("Sold 3.")
    peer.request(Buy(0))
    assert "Buy at least one." in match.next(sender, "RequestFinished").result

    peer.send_reliable(Chat("Sign here."), receipt="signed")
    assert match.receive(receiver, 1) == [Chat("Sign here.")]
    assert match.next(sender, "Delivered").receipt == "signed"


def check_unreliable(match, peer, receiver):
    """Any of these may be lost, so they are sent until one of each sort has come."""
    sorts = {
        (channel, size)
        for channel in ("unreliable", "unreliable_sequenced")
        for size in (10, 3_000)  # in one packet, and in several
    }
    sent = []

    def all_sorts_came():
        missing = sorts - {(e.channel, len(e.message)) for e in receiver.seen("Received")}
        for channel, size in missing:
            sent.append(random.Random(len(sent)).randbytes(size))
            if channel == "unreliable":
                peer.send_unreliable(sent[-1])
            else:
                peer.send_unreliable_sequenced(sent[-1], size)
        time.sleep(0.01)
        return not missing

    match.until(all_sorts_came)
    messages = arrived(receiver)
    assert len(set(messages)) == len(messages)
    assert set(messages) <= set(sent)


def arrived(end):
    return [event.message for event in end.seen("Received")]
