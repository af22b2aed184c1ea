"""The arena's server and clients, with no window, at 10% loss each way."""

import copy
import math
from itertools import pairwise

import pytest
from examples.arena import bots
from examples.arena import server as arena_server
from examples.arena.client import ArenaClient, dial
from examples.arena.options import Options
from examples.arena.protocol import HEIGHT, MAX_CHAT, WIDTH, Command, Say
from examples.arena.rules import HEALTH, SPEED, TICK, steer
from examples.arena.server import ArenaServer

import tickwire as tw
from tickwire.testing import Network

pytestmark = pytest.mark.once

LOSSY = tw.Link(latency=0.04, jitter=0.005, loss=0.1)
rudp_only = pytest.mark.parametrize("transport", ["rudp"])  # for rules that no transport affects


def at(ship):
    return ship.x, ship.y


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
        self.until(lambda: client.me)
        self.move(client, x, y)
        self.until(lambda: at(client.me) == (x, y))
        return client

    def move(self, client, x, y):
        player = self.truth(client)
        player.ship.x, player.ship.y = float(x), float(y)
        self.server.world.teleport(player.ship_id)

    def truth(self, client):
        return self.server.game.players[client.endpoint.id]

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
    match.until(lambda: progress.append(red.download()) or (red.me and blue.me))
    assert red.level == blue.level == match.server.game.level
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
    walls, ideal = red.level.walls, copy.copy(match.truth(red).ship)  # as with no network at all
    commands = [Command(x=1, y=turn % 3 - 1, dash=turn == 2) for turn in range(8)]
    for number, command in enumerate(command for command in commands for _ in range(15)):
        match.pressing[red], match.pressing[blue] = command, Command(x=number // 15 % 2, y=-1)
        match.frame()
        before = at(ideal)
        steer(ideal, command, walls)
        drawn = at(red.me)  # it is on its way from the one place to the other
        detour = math.dist(before, drawn) + math.dist(drawn, at(ideal))
        assert detour == pytest.approx(math.dist(before, at(ideal)), abs=1e-6)
        assert (red.me.vx, red.me.vy) == (ideal.vx, ideal.vy)
        assert red.me.x > match.truth(red).ship.x
    assert red.endpoint.server.stats.packets_lost > 5

    match.pressing[red] = match.pressing[blue] = Command()
    match.run(1)
    match.truth(red).ship.x += 60  # not a teleport, so it is eased in
    steps = [b - a for a, b in pairwise(red.me.x for _ in match.frames(1.5))]
    assert sum(steps) == pytest.approx(60, abs=0.1)
    assert max(steps) < 15
    match.move(red, WIDTH - 60, 40)
    assert len({round(red.me.x, 1) for _ in match.frames(1)}) == 2
    for client, other in ((red, blue), (blue, red)):
        true = match.truth(client).ship
        assert at(client.me) == pytest.approx(at(true), abs=0.01)
        (seen,) = [ship for ship in other.ships if ship.player == client.endpoint.id]
        assert (seen.x, seen.y) == pytest.approx((true.x, true.y), abs=1)


def test_other_ships_move_evenly_although_packets_are_lost(match):
    red, blue = match.join("red", 60, 40), match.join("blue", 60, HEIGHT - 40)
    match.pressing[red] = Command(x=1)
    match.run(1)
    xs = [blue.ships[0].x for _ in match.frames(2)]
    steps = [b - a for a, b in pairwise(xs)]
    assert min(steps) >= 0
    assert sum(abs(step - SPEED * TICK) < 2.5 for step in steps) > 0.9 * len(steps)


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
    assert blue.me.health == HEALTH
    match.until(lambda: red.board.playing)
    assert [score.points for score in red.board.scores] == [0, 0]


@rudp_only
def test_a_shot_hits_a_moving_ship_where_its_shooter_saw_it(match):
    red, blue = match.join("red", 640, 110), match.join("blue", 450, 40)
    match.until(lambda: red.ships[0].x == 450)
    match.pressing[blue] = Command(x=1)
    match.until(lambda: red.ships[0].x >= 615)
    assert match.truth(blue).ship.x > red.me.x  # in truth it has already gone by
    match.pressing[red] = Command(aim=-math.pi / 2, fire=True)
    match.run(2 * TICK)
    match.pressing[red] = Command()
    match.run(1)
    assert match.truth(red).points == 10


@rudp_only
def test_neither_many_commands_nor_slow_frames_change_a_ships_speed(match):
    eager, slow, usual = (match.join(name, 60, 40) for name in ("eager", "slow", "usual"))
    del match.pressing[slow]
    match.pressing[eager] = match.pressing[usual] = Command(x=1)
    for number, _ in enumerate(match.frames(2)):
        for _ in range(5):
            eager.replica.input(Command(x=1), catch_up=True)
        if number % 3 == 0:
            slow.update(Command(x=1))
    xs = [match.truth(client).ship.x for client in (eager, slow, usual)]
    assert min(xs) > 500
    assert max(xs) - min(xs) <= 5 * SPEED * TICK


@rudp_only
def test_a_player_sees_its_own_shot_at_once_and_once(match):
    red, blue = match.join("red", 60, 40), match.join("blue", 60, HEIGHT - 40)
    match.pressing[red] = Command(fire=True)
    match.frame()
    match.pressing[red] = Command()
    assert (len(red.bullets), len(blue.bullets)) == (1, 0)
    assert {len(red.bullets) for _ in match.frames(0.6)} == {1}
    assert [bullet.colour for bullet in blue.bullets] == [red.me.colour]


@rudp_only
def test_the_prize_repairs_a_ship_and_triples_its_shots(match):
    red = match.join("red", 60, 40)
    (prize,) = red.prizes
    match.truth(red).ship.health = 1
    match.move(red, *at(prize))
    match.until(lambda: not red.prizes)
    match.pressing[red] = Command(fire=True)
    match.frame()
    assert (red.me.health, len(red.bullets)) == (HEALTH, 3)


@rudp_only
def test_bots_with_connections_of_their_own_find_and_hit_each_other(match):
    options = [Options(name=bots.login(n), network=match.net.host()) for n in range(2)]
    clients = [dial(match.server.endpoint.invite(), each) for each in options]
    for _ in match.frames(15):
        for client in clients:
            events = client.poll()
            if client.connected:
                bots.play(client, events)
        if any(score.points for score in match.server.game.scores()):
            return
    pytest.fail("no bot scored")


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
        ("Say message is invalid", lambda end: end.send(Say("x" * (MAX_CHAT + 1)))),
        ("not part of this game", lambda end: end.send(b"raw")),
        ("not part of this game", lambda end: end.request(Say("hello?"))),
    ]
    for command in (Command(aim=math.nan), Command(x=50)):  # the server checks these again
        with pytest.raises(tw.InvalidMessage):
            red.update(command)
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
