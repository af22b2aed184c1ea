"""The arena's server and clients, with no window, at 10% loss each way."""

import math
from itertools import pairwise

import pytest
from examples.arena import server as arena_server
from examples.arena.client import ArenaClient, dial
from examples.arena.options import Options
from examples.arena.protocol import HEIGHT, MAX_COMMANDS, WIDTH, Command, Inputs, Say, Ship
from examples.arena.rules import HEALTH, SPEED, TICK
from examples.arena.server import ArenaServer

import tickwire as tw
from tickwire.testing import Network

pytestmark = pytest.mark.once

LOSSY = tw.Link(latency=0.04, jitter=0.005, loss=0.1)
rudp_only = pytest.mark.parametrize("transport", ["rudp"])  # for rules that no transport affects


class Match:
    def __init__(self, transport):
        self.transport = transport
        self.net = Network(seed=3, link=LOSSY)
        self.server = ArenaServer(Options(bots=0, seed=1, lan=False, network=self.net.host()))
        self.pressing = {}

    def dial(self, name):
        options = Options(name=name, transport=self.transport, network=self.net.host())
        client = ArenaClient(dial(self.server.endpoint.invite(), options))
        self.pressing[client] = Command()
        return client

    def join(self, name, x, y):
        """A player, put on the top or the bottom lane, which no wall crosses."""
        client = self.dial(name)
        self.until(lambda: client.predictor)
        self.truth(client).ship = Ship(x, y, HEALTH)
        self.until(lambda: math.dist(client.predictor.position, (x, y)) < 1)
        return client

    def truth(self, client):
        return self.server.world.players[client.endpoint.id]

    def frame(self):
        self.server.update()
        for client, command in self.pressing.items():
            client.update(command)
        self.net.advance(TICK)

    def frames(self, seconds):
        for _ in range(round(seconds / TICK)):
            self.frame()
            yield

    def run(self, seconds):
        list(self.frames(seconds))

    def until(self, done):
        assert any(done() for _ in self.frames(15))


@pytest.fixture
def match(transport):
    return Match(transport)


def test_the_map_arrives_with_progress_and_then_chat_in_order(match):
    red, blue = match.dial("red"), match.dial("blue")
    progress = []
    match.until(lambda: progress.append(red.download()) or (red.predictor and blue.predictor))
    assert red.level == blue.level == match.server.world.level
    shares = [received / total for received, total in filter(None, progress)]
    assert shares == sorted(shares)
    assert 0 <= shares[0] < shares[-1] <= 1
    assert red.endpoint.server.transport == match.transport

    for line in ("one", "t\x1bwo", "three"):
        red.say(line)
    match.run(2)
    said = [(line.name, line.text) for _, line in blue.chat if line.name]
    assert said == [("red", "one"), ("red", "two"), ("red", "three")]


def test_prediction_leads_the_server_and_converges_after_a_surprise(match):
    red, blue = match.join("red", 100, 40), match.join("blue", 100, HEIGHT - 40)
    match.pressing[red] = Command(x=1)
    match.run(3 * TICK)
    assert red.predictor.ship.x > match.truth(red).ship.x == 100

    errors = []
    for turn in range(8):
        match.pressing[red] = Command(x=1, y=turn % 3 - 1, dash=turn == 2)
        match.pressing[blue] = Command(x=turn % 2, y=-1)
        errors += [red.predictor.error + blue.predictor.error for _ in match.frames(0.25)]
    assert max(errors) == 0
    assert red.endpoint.server.stats.packets_lost > 5

    match.pressing[red] = match.pressing[blue] = Command()
    match.truth(red).ship = Ship(WIDTH - 60, 40, HEALTH)
    assert max(red.predictor.error for _ in match.frames(1.5)) > 50
    for client, other in ((red, blue), (blue, red)):
        true = match.truth(client).ship
        assert client.predictor.position == pytest.approx((true.x, true.y), abs=0.01)
        (seen,) = [ship for ship in other.ships if ship.id == client.endpoint.id]
        assert (seen.x, seen.y) == pytest.approx((true.x, true.y), abs=1)


def test_other_ships_move_evenly_although_snapshots_are_lost(match):
    red, blue = match.join("red", 60, 40), match.join("blue", 60, HEIGHT - 40)
    match.pressing[red] = Command(x=1)
    match.run(1)
    xs = [blue.ships[0].x for _ in match.frames(2)]
    steps = [b - a for a, b in pairwise(xs)]
    assert min(steps) >= 0
    assert sum(abs(step - SPEED * TICK) < 2.5 for step in steps) > 0.8 * len(steps)


def test_hits_score_and_the_round_ends_with_a_winner(transport, monkeypatch):
    monkeypatch.setattr(arena_server, "ROUND", 7.0)
    monkeypatch.setattr(arena_server, "PAUSE", 0.5)
    match = Match(transport)
    red, blue = match.join("red", 700, 40), match.join("blue", 400, 40)
    match.pressing[red] = Command(aim=math.pi, fire=True)
    hits = []
    match.until(lambda: hits.extend(blue.hits) or len(hits) == HEALTH)
    match.pressing[red] = Command()
    assert {(hit.shooter, hit.victim) for hit in hits} == {(red.endpoint.id, blue.endpoint.id)}
    assert sum(hit.fatal for hit in hits) == 1

    match.until(lambda: not red.board.playing and not blue.board.playing)
    for client in (red, blue):
        assert [(s.name, s.points) for s in client.board.scores] == [("red", 70), ("blue", 0)]
    assert blue.predictor.ship.health == HEALTH
    match.until(lambda: red.board.playing)
    assert [score.points for score in red.board.scores] == [0, 0]


@rudp_only
def test_a_shot_hits_a_moving_ship_where_its_shooter_saw_it(match):
    red, blue = match.join("red", 640, 110), match.join("blue", 450, 40)
    match.until(lambda: red.ships[0].x == 450)
    match.pressing[blue] = Command(x=1)
    match.until(lambda: red.ships[0].x >= 615)
    assert match.truth(blue).ship.x > 650  # in truth it has already gone by
    match.pressing[red] = Command(aim=-math.pi / 2, fire=True)
    match.run(2 * TICK)
    match.pressing[red] = Command()
    match.run(1)
    assert match.truth(red).points == 10


@rudp_only
def test_flooding_the_server_with_commands_gains_no_speed(match):
    cheat, honest = match.join("cheat", 60, 40), match.join("honest", 60, HEIGHT - 40)
    del match.pressing[cheat]
    match.pressing[honest] = Command(x=1)
    first = 10_000
    for _ in match.frames(2):
        for _ in range(3):
            cheat.endpoint.send(Inputs(first, (Command(x=1),) * MAX_COMMANDS, 0.0))
            first += MAX_COMMANDS
        cheat.endpoint.poll()
    lead = match.truth(cheat).ship.x - match.truth(honest).ship.x
    assert 0 <= lead <= (MAX_COMMANDS + 4) * SPEED * TICK  # the saved credit, spent once
    assert match.server.endpoint.peers[0].stats.dropped_on_receive > 0


@rudp_only
def test_a_chat_flood_is_slowed_to_the_schemas_rate(match):
    red = match.join("red", 60, 40)
    for number in range(500):
        red.say(str(number))
    match.run(2)
    assert 2 <= int(red.chat[-1][1].text) <= 6
    assert red.ended is None


def test_a_client_that_breaks_the_rules_is_dropped_and_the_game_goes_on(match):
    match.net.link = None  # each offence is sent once
    red = match.join("red", 60, 40)
    offences = [
        (
            "Inputs message is invalid",
            lambda end: end.send(Inputs(1, (Command(aim=math.nan),), 0.0)),
        ),
        ("Inputs message is invalid", lambda end: end.send(Inputs(1, (Command(x=50),), 0.0))),
        ("Inputs message is invalid", lambda end: end.send(Inputs(1, (), math.inf))),
        ("not part of this game", lambda end: end.send(b"raw")),
        ("not part of this game", lambda end: end.request(Say("hello?"))),
    ]
    cheats = [match.dial("cheat") for _ in offences]
    nameless = match.dial("\n")
    match.until(lambda: all(cheat.endpoint.connected for cheat in cheats))
    for cheat, (_, offend) in zip(cheats, offences, strict=True):
        offend(cheat.endpoint)
    match.until(lambda: all(cheat.ended for cheat in [*cheats, nameless]))
    for cheat, (named, _) in zip(cheats, offences, strict=True):
        assert named in cheat.ended
    assert "Choose a name" in nameless.ended
    match.until(lambda: [score.name for score in red.board.scores] == ["red"])


@rudp_only
def test_bots_and_the_host_count_towards_a_full_arena(match):
    match.server = ArenaServer(Options(bots=7, lan=False, network=match.net.host()))
    host = ArenaClient(match.server.endpoint.connect_local("host"))
    match.pressing[host] = Command()
    match.until(lambda: len(host.ships) == 8)
    late = match.dial("late")
    match.until(lambda: late.ended)
    assert "full" in late.ended
