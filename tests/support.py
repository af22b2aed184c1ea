"""What the behaviour tests share: a game loop around real endpoints, and each mode's promise."""

import random
import re
import socket
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import pytest

import tickwire as tw
from tickwire.testing import Network

KIB = 1 << 10
MIB = 1 << 20


class Mode(NamedTuple):
    """One delivery. `name` is also the name of its built-in channel."""

    name: str
    reliable: bool
    complete: bool  # every message arrives
    ordered: bool  # none arrives after a newer one
    keyed: bool

    @property
    def delivery(self):
        return tw.Delivery[self.name.upper()]

    @property
    def limit(self):
        return 32 * MIB if self.reliable else 64 * KIB

    def send(self, sender, message, **options):
        return getattr(sender, f"send_{self.name}")(message, **options)

    def __str__(self):
        return self.name


RELIABLE = Mode("reliable", True, True, True, False)
RELIABLE_UNORDERED = Mode("reliable_unordered", True, True, False, False)
RELIABLE_SEQUENCED = Mode("reliable_sequenced", True, False, True, True)
UNRELIABLE = Mode("unreliable", False, False, False, False)
UNRELIABLE_SEQUENCED = Mode("unreliable_sequenced", False, False, True, True)
MODES = [RELIABLE, RELIABLE_UNORDERED, RELIABLE_SEQUENCED, UNRELIABLE, UNRELIABLE_SEQUENCED]


def check_promise(mode, sent, arrived):
    """Assert that `arrived` is what `mode` allows for `sent`: distinct, hashable messages."""
    place = {message: index for index, message in enumerate(sent)}
    assert len(place) == len(sent), "the test must send distinct messages"
    strangers = sum(message not in place for message in arrived)
    assert not strangers, f"{mode}: {strangers} messages arrived that were never sent"
    order = [place[message] for message in arrived]
    assert len(set(order)) == len(order), f"{mode}: a message arrived twice"
    if mode.ordered:
        assert order == sorted(order), f"{mode}: a message arrived after a newer one"
    if mode.complete:
        assert len(order) == len(sent), f"{mode}: {len(order)} of {len(sent)} arrived"
    if mode.reliable and sent:
        assert len(sent) - 1 in order, f"{mode}: the newest message did not arrive"


def numbered(number, size=4):
    """A message of `size` bytes that carries its number."""
    return number.to_bytes(4, "big").ljust(size, bytes([number % 251]))


def number_of(message):
    return int.from_bytes(message[:4], "big")


def noise(size, seed=0):
    """Bytes in which a misplaced fragment shows."""
    return random.Random(seed).randbytes(size)


def offer(mode, sender, backlog):
    """Send from the front of a deque until it is empty or the channel is full."""
    with suppress(tw.QueueFull):
        while backlog:
            mode.send(sender, backlog[0])
            backlog.popleft()


def tight(**settings):
    """A `Config` whose buffers are quick to fill."""
    small = {"max_message_size": 64 * KIB, "send_buffer": 512 * KIB, "receive_buffer": 512 * KIB}
    return tw.Config(**small | settings)


DEVELOPERS_WORDS = re.compile(
    r"\b(tickwire|rendezvous|relay|schema|handshake|greeting|protocol|peer|client|member|session|"
    r"roster|node|endpoint|socket|websocket|webtransport|tunnel|r?udp|tcp|quic|tls|https?|url|port|"
    r"datagram|channel|stage|byte|buffer|token|jwt|fingerprint|certificate|exception|config|type)"
    r"s?\b|[_=`]|\(\)|--|://",
    re.IGNORECASE,
)


def check_sentence(detail):
    """Assert that `detail` is something to show to a player. Only its cause may be technical."""
    for_player = detail.partition(" Details: ")[0]
    assert not DEVELOPERS_WORDS.search(for_player), detail
    assert for_player.endswith("."), detail
    assert detail.isprintable(), detail
    assert len(detail.split()) >= 3, detail
    assert detail[0].isupper(), detail
    assert detail.endswith("."), detail


def can_bind(ip):
    family = socket.AF_INET6 if ":" in ip else socket.AF_INET
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.bind((ip, 0))
    except OSError:
        return False
    return True


class Pair(NamedTuple):
    """A connection. `peer` is the client, as the server sees it."""

    server: object
    client: object
    peer: object

    def way(self, direction):
        """The sending `Peer` and the receiving endpoint; "up" is from client to server."""
        return {"up": (self.client.server, self.server), "down": (self.peer, self.client)}[
            direction
        ]

    def ends(self, direction):
        """The sending and the receiving endpoint."""
        return {"up": (self.client, self.server), "down": (self.server, self.client)}[direction]


class Loop:
    """Polls its endpoints once a frame and keeps their events. Subclasses supply the clock."""

    patience = 30.0

    def __init__(self, transport, frame):
        self.transport = transport
        self.frame = frame
        self.polled = []
        self._log = defaultdict(list)
        self._times = defaultdict(list)
        self._inbox = defaultdict(list)
        self._cleanup = ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def add(self, endpoint):
        """Poll `endpoint` from now on, and close it at the end."""
        self.polled.append(endpoint)
        self._cleanup.callback(endpoint.close, linger=0)
        return endpoint

    def join(self, server, target=None, **options):
        """Connect one more client, and run until both ends have reported it."""
        client = self.connect(target or server, **options)

        def admitted():
            return [e.peer for e in self.events(server, tw.Connected) if e.peer.id == client.id]

        self.until(lambda: self.events(client, tw.Connected) and admitted())
        return Pair(server, client, admitted()[0])

    def pair(self, schema=None, *, config=None, server_config=None, client_config=None):
        """A new server with one client. `config` is for an end that has none of its own."""
        server = self.listen(schema=schema, config=server_config or config)
        return self.join(server, schema=schema, config=client_config or config)

    def refusal(self, target, **options):
        """The `ConnectError` that a blocking connect must raise."""
        with pytest.raises(tw.ConnectError) as caught:
            self.connect(target, **options)
        return caught.value

    def poll(self, endpoint, timeout=0.0):
        events = endpoint.poll(timeout)
        if events:
            self._log[endpoint] += events
            self._times[endpoint] += [self.time()] * len(events)
            self._inbox[endpoint] += [e.message for e in events if isinstance(e, tw.Received)]
        return events

    def step(self):
        """One frame: poll every endpoint in `polled`, then let `frame` seconds pass."""
        for endpoint in self.polled:
            self.poll(endpoint)
        self.wait(self.frame)

    def run(self, seconds, each_frame=None):
        end = self.time() + seconds - 1e-9
        while self.time() < end:
            if each_frame:
                each_frame()
            self.step()

    def until(self, done, timeout=None):
        """Run until `done()` is true and return its value; fail after `timeout` seconds."""
        timeout = timeout or self.patience
        end = self.time() + timeout
        while not (result := done()):
            assert self.time() < end, f"not done after {timeout} s: {self._summary()}"
            self.step()
        return result

    def expect(self, endpoint, kind, timeout=None):
        """Run until `endpoint` has reported an event of `kind`, and return the first."""
        return self.until(lambda: self.events(endpoint, kind), timeout)[0]

    def receive(self, endpoint, count, timeout=None):
        """Run until `endpoint` has had `count` messages in all, and return all that it has had."""
        self.until(lambda: self.count(endpoint) >= count, timeout)
        return self.messages(endpoint)

    def stream(self, mode, sender, messages):
        """Send one message a frame, and return when each was sent."""
        sent_at = {}
        for message in messages:
            sent_at[message] = self.time()
            mode.send(sender, message)
            self.step()
        return sent_at

    def delays(self, endpoint, sent_at):
        """How long each of the messages in `sent_at` that reached `endpoint` took."""
        arrivals = zip(self._inbox[endpoint], self.times(endpoint, tw.Received), strict=True)
        return [when - sent_at[message] for message, when in arrivals if message in sent_at]

    def check_talks(self, pair):
        """Assert that a stream message and a datagram message get through, each way."""
        word = f"still here at {self.time()}".encode()
        for sender in (pair.client, pair.peer):
            assert sender.send_reliable(word) == 1
            assert sender.send_reliable_unordered(word) == 1
        ends = (pair.server, pair.client)
        self.until(lambda: all(self._inbox[end].count(word) == 2 for end in ends))
        assert pair.client.connected
        assert pair.peer.connected

    @contextmanager
    def unpolled(self, *endpoints):
        """Leave these endpoints to their service thread for a while."""
        for endpoint in endpoints:
            self.polled.remove(endpoint)
        try:
            yield
        finally:
            self.polled += endpoints

    def events(self, endpoint, kind=object):
        return [event for event in self._log[endpoint] if isinstance(event, kind)]

    def kinds(self, endpoint):
        return [type(event) for event in self._log[endpoint]]

    def times(self, endpoint, kind=object):
        """When each of `events(endpoint, kind)` was returned, on this loop's clock."""
        timed = zip(self._times[endpoint], self._log[endpoint], strict=True)
        return [when for when, event in timed if isinstance(event, kind)]

    def messages(self, endpoint, channel=None):
        if channel is None:
            return list(self._inbox[endpoint])
        return [e.message for e in self.events(endpoint, tw.Received) if e.channel == channel]

    def count(self, endpoint):
        return len(self._inbox[endpoint])

    def forget(self, endpoint):
        """Drop the record of an endpoint's events so far."""
        for record in (self._log, self._times, self._inbox):
            record.pop(endpoint, None)

    def _summary(self):
        return [
            (
                type(endpoint).__name__,
                f"{self.count(endpoint)} messages",
                [event for event in log if not isinstance(event, tw.Received)][-4:],
            )
            for endpoint, log in list(self._log.items())
        ]


class World(Loop):
    """Endpoints on a simulated network, each on a host of its own, in virtual time."""

    def __init__(self, transport="rudp", link=None, *, seed=0, frame=0.01):
        super().__init__(transport, frame)
        self.net = Network(seed=seed, link=link)
        self.hosts = {}
        self.muted = set()  # all that these send is lost; they need `background=False`

    def time(self):
        return self.net.time()

    def wait(self, seconds):
        self.net.advance(seconds)

    def poll(self, endpoint, timeout=0.0):
        if endpoint not in self.muted:
            return super().poll(endpoint, timeout)
        with self.blackout():
            return super().poll(endpoint, timeout)

    @contextmanager
    def blackout(self):
        """Lose every datagram that is sent meanwhile."""
        link, self.net.link = self.net.link, tw.Link(loss=1.0)
        try:
            yield
        finally:
            self.net.link = link

    def crash(self, endpoint):
        """End an endpoint as a killed process ends: nobody is told."""
        host = self.hosts[endpoint]
        host.online = False
        endpoint.close(linger=0)
        self.polled.remove(endpoint)
        return host

    def listen(self, address=":7777", schema=None, *, host=None, **options):
        host = host or self.net.host()
        server = tw.listen(address, schema, network=host, **options)
        self.hosts[server] = host
        return self.add(server)

    def connect(self, target, schema=None, *, host=None, **options):
        """`target` is a `Server`, or whatever `tw.connect` takes."""
        host = host or self.net.host()
        if isinstance(target, tw.Server):
            target = target.invite()
        options.setdefault("transport", self.transport)
        client = tw.connect(target, schema, network=host, **options)
        self.hosts[client] = host
        return self.add(client)


class Loopback(Loop):
    """Endpoints on real loopback sockets, in real time."""

    def __init__(self, transport="rudp", *, frame=0.002):
        super().__init__(transport, frame)

    def time(self):
        return time.monotonic()

    def wait(self, seconds):
        time.sleep(seconds)

    def listen(self, address="127.0.0.1:0", schema=None, **options):
        return self.add(tw.listen(address, schema, **options))

    def connect(self, target, schema=None, **options):
        """A blocking connect polls no server: pass `wait=False` where there is `authenticate`."""
        if isinstance(target, tw.Server):
            host = target.address[0]
            target = target.invite(host if host in ("127.0.0.1", "::1") else "127.0.0.1")
        options.setdefault("transport", self.transport)
        return self.add(tw.connect(target, schema, **options))
