"""Random schemas, buffers, sends, requests, goodbyes and bad links, checked against a model.

The model is a list of accepted messages for each flow: one player, direction, channel and key.
Whatever happens, a flow's arrivals are intact, accepted, unrepeated and as ordered as its mode
says, and every receipt comes back once, truthfully, before its `Disconnected`. Unless a goodbye
cut the flow short, its reliable messages also arrive and are confirmed once the link heals. A
send that raises is in no flow, and each request finishes once, with its own reply.
"""

import dataclasses
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import count
from typing import NamedTuple

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st
from tools.soak.promises import Numbering

import tickwire as tw
from support import MODES, RELIABLE, Mode, World, check_promise, noise, number_of, numbered

PLAYERS = (0, 1)
CLEAN = tw.Link(latency=0.005)
CRAMPED = tw.Config(max_message_size=80_000, total_buffer=100_000)


class Lane(NamedTuple):
    """A channel. A declared one carries a type of its own, and a built-in one carries bytes."""

    name: str
    mode: Mode
    options: dict
    style: str | None = None
    keyed: bool = True

    def declare(self):
        make = {"struct": msgspec.defstruct, "dataclass": dataclasses.make_dataclass}[self.style]
        kind = make(self.name.title(), [("entity", int), ("body", bytes)])
        key = "entity" if self.keyed and self.mode.keyed else None
        channel = tw.Channel(self.name, self.mode.delivery, **self.options)
        return channel, tw.MessageType(kind, channel=self.name, key=key)


BUILT_IN = [Lane(mode.name, mode, {}) for mode in MODES]


class Flow(NamedTuple):
    player: int
    direction: str
    channel: str
    key: int | None


class Send(NamedTuple):
    route: str
    player: int
    lane: int
    entity: int
    size: int
    repeats: int
    receipt: bool

    def play(self, game):
        lane = game.lanes[self.lane % len(game.lanes)]
        size = min(self.size, lane.mode.limit - 100)
        for _ in range(self.repeats if size < 10_000 else 1):
            game.send(self.route, self.player, lane, self.entity, size, self.receipt)


class Regroup(NamedTuple):
    player: int

    def play(self, game):
        peer = game.pairs[self.player].peer
        (game.group.discard if self.player in game.members else game.group.add)(peer)
        game.members ^= {self.player}


class Ask(NamedTuple):
    player: int
    direction: str
    size: int
    awaited: bool

    def play(self, game):
        game.ask(*self)


class Poll(NamedTuple):
    endpoint: int

    def play(self, game):
        game.poll(game.polled[self.endpoint])


class Wait(NamedTuple):
    seconds: float
    polling: bool

    def play(self, game):
        (game.run if self.polling else game.wait)(self.seconds)


class Weather(NamedTuple):
    link: tw.Link

    def play(self, game):
        game.net.link = self.link


class Leave(NamedTuple):
    player: int
    how: str

    def play(self, game):
        game.leave(self.player, self.how)


class Game(World):
    """A server and two players, with the model beside them."""

    def __init__(self, transport, declared, cramped, seed):
        super().__init__(transport, CLEAN, seed=seed, frame=0.02)
        self.cramped = cramped
        self.members = {0}  # of the group
        self.calls = {}  # until each has finished: the player, and the right reply
        self.unanswered = []
        self.lanes = declared + BUILT_IN
        self.serials = count()
        self.contents = {}  # by serial: the channel, the key and the message
        self.accepted = defaultdict(list)  # by flow: serials
        self.arrived = defaultdict(list)
        self.owed = {}  # by (serial, player): the flow of a receipt that must come back
        self.allowed = set()  # (serial, player) of a receipt that may come back
        self.recipients = {}  # by serial: what a send with a receipt returned
        self.receipts = {}  # by (serial, player): the event's type
        self.polled_by_recipient = set()  # (serial, player)
        self.goodbyes = {player: set() for player in PLAYERS}
        self.ended = set()  # peers whose Disconnected has come
        self.ends = {}  # by peer: the player, and the direction of what it reports as received

    def start(self):
        channels, types = zip(*(lane.declare() for lane in self.lanes if lane.style), strict=True)
        schema = tw.Schema("model", channels=channels, messages=types)
        self.types = {declared.channel: declared.type for declared in types}
        options = {"schema": schema, "config": CRAMPED if self.cramped else None}
        self.server = self.listen(**options)
        self.pairs = [self.join(self.server, **options) for _ in PLAYERS]
        self.group = self.server.group()
        self.group.add(self.pairs[0].peer)
        for player, (_, client, peer) in enumerate(self.pairs):
            self.ends |= {peer: (player, "up"), client.server: (player, "down")}
        self.senders = {
            (player, "down" if direction == "up" else "up"): peer
            for peer, (player, direction) in self.ends.items()
        }

    def send(self, route, player, lane, entity, size, receipt):
        serial = next(self.serials)
        key = entity if lane.mode.keyed and lane.keyed else None
        body = numbered(serial, size) if serial % 2 else numbered(serial) + noise(size - 4, serial)
        message = self.types[lane.name](entity, body) if lane.style else body
        self.contents[serial] = (lane.name, key, message)

        def send_with(sender, **options):
            if receipt:
                options["receipt"] = serial
            if lane.style:
                return sender.send(message, **options)
            if key is not None:
                options["key"] = key
            return lane.mode.send(sender, message, **options)

        if route in ("broadcast", "group", "others"):
            direction = "down"
            recipients, certain, possible = self.broadcast(route, player, lane, send_with)
        else:
            direction = route
            recipients, certain, possible = self.send_to(player, direction, lane, send_with)
        if receipt:
            self.recipients[serial] = recipients
        for player in possible:
            flow = Flow(player, direction, lane.name, key)
            if recipients:
                self.accepted[flow].append(serial)
            if receipt:
                self.allowed.add((serial, player))
                if player in certain:
                    self.owed[serial, player] = flow

    def send_to(self, player, direction, lane, send_with):
        """Returns the send's count, the players that it surely counts, and those that it may."""
        peer, goodbyes = self.senders[player, direction], self.goodbyes[player]
        closed_here = ("close" if direction == "up" else "disconnect") in goodbyes
        held = peer.queued(lane.name)
        try:
            recipients = send_with(peer)
        except tw.NotConnected:
            assert closed_here
            return 0, [], []
        except tw.QueueFull:
            earlier = [
                v for k, v in self.accepted.items() if k[:3] == (player, direction, lane.name)
            ]
            if not self.cramped:
                assert lane.options.get("overflow") is tw.Overflow.FAIL
                assert sum(map(len, earlier)) >= lane.options["capacity"]
            assert peer.queued(lane.name) == held
            return 0, [], []
        if closed_here or peer in self.ended or (direction == "down" and "kick" in goodbyes):
            assert recipients == 0
        elif not goodbyes and lane.options.get("overflow") is not tw.Overflow.DROP_NEWEST:
            assert recipients == 1 or (self.cramped and not lane.mode.reliable)
        if recipients and lane.style and lane.mode.complete:
            assert peer.queued(lane.name) <= lane.options["capacity"]
        return recipients, [player] * recipients, [player]

    def broadcast(self, route, player, lane, send_with):
        """Returns the same as `send_to`."""
        audience = {"broadcast": PLAYERS, "group": set(self.members), "others": [1 - player]}[route]
        options = {"exclude": self.pairs[player].peer} if route == "others" else {}
        try:
            recipients = send_with(self.group if route == "group" else self.server, **options)
        except tw.QueueFull:
            assert self.cramped and lane.mode.reliable
            return 0, [], []
        certain = [each for each in audience if lane.mode.reliable and not self.goodbyes[each]]
        assert len(certain) <= recipients <= len(audience)
        return recipients, certain, audience

    def ask(self, player, direction, size, awaited):
        question = noise(size, next(self.serials))
        try:
            call = self.senders[player, direction].request(question, timeout=600)
        except (tw.NotConnected, tw.QueueFull) as error:
            assert self.cramped if isinstance(error, tw.QueueFull) else self.goodbyes[player]
            return
        self.calls[call] = player, question[::-1]
        if awaited:
            with self.unpolled(self.pairs[player].ends(direction)[0]):
                self.run(0.1)
            with suppress(tw.RequestError):  # its RequestFinished shows whether that was right
                assert call.wait(0.05) == question[::-1]

    def answer(self):
        waiting, self.unanswered = self.unanswered, []
        for event in waiting:
            try:
                event.call.reply(event.message[::-1])
            except tw.QueueFull:
                assert self.cramped
                self.unanswered.append(event)
            except tw.NotConnected:
                assert self.goodbyes[self.ends[event.peer][0]]

    def leave(self, player, how):
        _, client, peer = self.pairs[player]
        if how == "close" and client.connected:
            client.close(linger=60.0, wait=False)
        elif how == "disconnect" and peer.connected:
            peer.disconnect()
        elif how == "kick" and peer.connected:
            self.server.kick(peer)
        else:
            return
        self.goodbyes[player].add(how)

    def poll(self, endpoint, timeout=0.0):
        events = super().poll(endpoint, timeout)
        if self.ends:
            for event in events:
                self.observe(event)
            self.answer()
        return events

    def observe(self, event):
        if isinstance(event, tw.RequestFinished):  # of a request to a peer that has gone, too
            player, reply = self.calls.pop(event.call)
            try:
                assert event.call.result() == reply
            except tw.RequestError:
                assert self.goodbyes[player], f"{event} failed although nobody left"
            return
        assert event.peer not in self.ended, f"{event} came after Disconnected"
        player, direction = self.ends[event.peer]
        match event:
            case tw.Received(_, message, channel):
                serial = number_of(message if isinstance(message, bytes) else message.body)
                sent_on, key, sent = self.contents[serial]
                assert (channel, message) == (sent_on, sent)
                assert not (direction == "up" and "kick" in self.goodbyes[player])
                self.arrived[Flow(player, direction, channel, key)].append(serial)
                self.polled_by_recipient.add((serial, player))
            case tw.Delivered(_, serial) | tw.Unconfirmed(_, serial):
                assert (serial, player) in self.allowed, f"{event} was never asked for"
                assert (serial, player) not in self.receipts, f"{event} came back twice"
                if isinstance(event, tw.Delivered):
                    assert (serial, player) in self.polled_by_recipient, f"{event} is untrue"
                self.receipts[serial, player] = type(event)
            case tw.Requested():
                self.unanswered.append(event)
            case tw.Disconnected(peer, reason):
                assert self.goodbyes[player], f"{event} although nobody left"
                assert reason not in (tw.Reason.PROTOCOL_ERROR, tw.Reason.TOO_SLOW), event
                self.ended.add(peer)
            case _:
                assert isinstance(event, tw.Interrupted | tw.Resumed)

    def settled(self):
        for peer, (player, _) in self.ends.items():
            if self.goodbyes[player]:
                if peer not in self.ended:
                    return False
            elif any(peer.queued(lane.name) for lane in self.lanes):
                return False
        return not self.calls and self.owed.keys() <= self.receipts.keys()

    def finish(self):
        self.net.link = CLEAN
        self.frame = 0.05
        self.until(self.settled, timeout=60.0)
        self.run(1.0)
        self.check_flows()
        for player in PLAYERS:
            self.leave(player, "close")
        self.until(self.settled, timeout=60.0)
        self.run(0.2)
        returned = Counter(serial for serial, _ in self.receipts)
        for serial, recipients in self.recipients.items():
            assert returned[serial] >= recipients, f"message {serial} lacks a receipt"

    def check_flows(self):
        modes = {lane.name: lane.mode for lane in self.lanes}
        for flow in {*self.accepted, *self.arrived}:
            mode, sent, arrived = modes[flow.channel], self.accepted[flow], self.arrived[flow]
            if mode is RELIABLE:
                assert arrived == sent[: len(arrived)], f"{flow} has a gap"
            goodbyes = self.goodbyes[flow.player]
            if goodbyes and (flow.direction, goodbyes) != ("up", {"close"}):
                mode = mode._replace(reliable=False, complete=False)
            check_promise(mode, sent, arrived)
            if mode.reliable and not goodbyes:
                for serial in sent if mode.complete else sent[-1:]:
                    if (serial, flow.player) in self.owed:
                        assert self.receipts[serial, flow.player] is tw.Delivered


def pick(*values):
    return st.sampled_from(values)


STATELESS = [(), (tw.Compress(),)]
STATEFUL = [(Numbering(), tw.Compress()), (tw.Compress(), Numbering())]


@st.composite
def declared_lanes(draw):
    lanes = []
    for number in range(draw(st.integers(1, 5))):
        mode = draw(pick(*MODES))
        options = {
            "capacity": draw(pick(1024, 8, 2, 1)),
            "overflow": tw.Overflow.FAIL if mode.reliable else draw(pick(*tw.Overflow)),
            "resend_interval": draw(pick(None, 0.05, 0.25)) if mode.reliable else None,
            "packet_budget": draw(pick(None, 600, 100)),
            "max_messages_per_packet": draw(pick(None, 3, 1)),
            "priority": draw(pick(0, 1, -1)),
            "pipeline": draw(pick(*STATELESS, *(STATEFUL if mode is RELIABLE else ()))),
        }
        style, keyed = draw(pick("struct", "dataclass")), draw(st.booleans())
        lanes.append(Lane(f"lane{number}", mode, options, style, keyed))
    return lanes


links = st.builds(
    tw.Link,
    latency=pick(0.005, 0.03, 0.12),
    jitter=pick(0.0, 0.02),
    loss=pick(0.1, 0.3, 0.0, 1.0),
    burst=pick(1, 3),
    duplicate=pick(0.0, 0.2),
    reorder=pick(0.0, 0.3),
    bandwidth=pick(None, 200_000),
    max_packets=pick(None, 16),
)
sends = st.builds(
    Send,
    route=pick("up", "down", "broadcast", "group", "others"),
    player=pick(*PLAYERS),
    lane=st.integers(0, 9),
    entity=pick(0, 1, 2),
    size=pick(4, 20, 40, 100, 300, 1100, 1150, 1300, 4000, 9000, 30_000, 70_000),
    repeats=pick(1, 2, 5, 10),
    receipt=st.booleans(),
)
asks = st.builds(Ask, pick(*PLAYERS), pick("up", "down"), pick(8, 2000, 30_000), st.booleans())
regroups = st.builds(Regroup, pick(*PLAYERS))
polls = st.builds(Poll, pick(0, 1, 2))
waits = st.builds(Wait, pick(0.02, 0.06, 0.3), st.booleans())
weathers = st.builds(Weather, links)
leaves = st.builds(Leave, pick(*PLAYERS), pick("close", "disconnect", "kick"))


@st.composite
def scripts(draw):
    """Mostly sends, with up to two goodbyes. The waits add up to less than any timeout."""
    kinds = pick(*[sends] * 5, waits, waits, polls, weathers, asks, regroups)
    steps = draw(st.lists(kinds.flatmap(lambda kind: kind), min_size=12, max_size=36))
    for leave in draw(st.lists(leaves, max_size=2)):
        steps.insert(len(steps) - draw(st.integers(0, len(steps))), leave)
    return [draw(weathers), *steps]


@settings(max_examples=30, print_blob=True)
@given(
    declared=declared_lanes(), script=scripts(), cramped=st.booleans(), seed=st.integers(0, 2**16)
)
def test_every_promise_and_receipt_holds_whatever_happens(
    transport, declared, script, cramped, seed
):
    with Game(transport, declared, cramped, seed) as game:
        game.start()
        for step in script:
            step.play(game)
        game.finish()
