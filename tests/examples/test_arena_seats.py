"""Finding a game, joining it by its code and getting back in, with no window, on a lossy link."""

import os
import time

import pytest
from examples.arena.lobby import Lobby
from examples.arena.match import Match
from examples.arena.options import Options
from examples.arena.protocol import HOLD_SEAT, SILENCE, Command
from examples.arena.rules import HEALTH
from examples.arena.saved_seats import Seat, SeatFile, abandoned

import tickwire as tw
from tickwire.testing import Network

pytestmark = pytest.mark.once


class Evening:
    """Players in homes of their own, who share one folder of seats as windows on a machine do."""

    def __init__(self, folder):
        self.folder = folder
        self.net = Network(seed=5, link=tw.Link(latency=0.03, jitter=0.005, loss=0.1))
        self.pressing = {}

    def options(self, name, nat="port-restricted", **more):
        shared = {"rendezvous": self.net.rendezvous(), "seats": self.folder, "bots": 0, "seed": 1}
        return Options(name=name, network=self.net.host(nat=nat), **shared | more)

    def enter(self, match):
        self.pressing[match] = Command()
        self.until(lambda: match.client.me and match.code)
        return match

    def crash(self, match):
        match.options.network.online = False
        match.seat_file.release()
        del self.pressing[match]

    def rejoin(self, **options):
        ((path, seat),) = abandoned(self.folder).items()
        return self.enter(Match.rejoin(path, seat, self.options("Pilot", **options)))

    def until(self, done, frame=1 / 30):
        end = self.net.time() + 100
        while not (result := done()):
            assert self.net.time() < end
            for match, command in self.pressing.items():
                match.update(command)
            self.net.advance(frame)
        return result


@pytest.fixture
def evening(tmp_path):
    return Evening(tmp_path / "seats")


def news(match):
    return [line.text for _, line in match.client.chat]


def board(match):
    return {score.name: (score.points, score.away) for score in match.client.board.scores}


def test_a_player_who_came_by_the_code_crashes_and_gets_its_ship_and_score_back(
    evening, monkeypatch
):
    monkeypatch.setattr("examples.arena.server.MAX_PLAYERS", 3)
    host = evening.enter(Match.host(evening.options("host")))
    red = evening.enter(Match.join(host.code, evening.options("red", nat="symmetric")))
    blue = evening.enter(Match.join(host.code, evening.options("blue")))
    assert red.client.endpoint.server.route == "relay"
    assert not abandoned(evening.folder)  # nobody is offered the seat of a window that is open

    victim, shooter = (host.server.game.players[m.client.endpoint.id] for m in (red, blue))
    victim.points = 70
    victim.ship.x, victim.ship.y, shooter.ship.x, shooter.ship.y = 300.0, 40.0, 200.0, 40.0
    evening.crash(red)
    evening.until(lambda: board(blue)["red"] == (70, True))
    evening.pressing[blue] = Command(fire=True)
    evening.until(lambda: any(300 < bullet.x < 340 for bullet in host.client.bullets))
    assert victim.ship.health == HEALTH
    evening.pressing[blue] = Command()

    late = Match.join(host.code, evening.options("late"))
    evening.pressing[late] = Command()
    evening.until(lambda: late.client.ended)
    assert late.client.reason is tw.Reason.FULL

    back = evening.rejoin(rendezvous=None)
    assert (back.client.me.x, back.client.me.colour) == (300, red.client.me.colour)
    evening.until(lambda: board(blue)["red"] == board(back)["red"] == (70, False))
    evening.pressing[back] = Command(x=1)
    evening.until(lambda: victim.ship.x > 350 and news(blue)[-1] == "red is back")

    back.close()
    del evening.pressing[back]
    assert not abandoned(evening.folder)
    evening.until(lambda: news(blue)[-1] == "red left")


def test_a_lost_connection_keeps_the_ticket_until_the_server_frees_the_seat(evening, transport):
    host = evening.enter(Match.host(evening.options("host", nat=None)))
    red = evening.enter(Match.join(host.invite, evening.options("red", transport=transport)))
    red.options.network.online = False
    evening.until(lambda: red.client.ended and "seat is held" in news(host)[-1], frame=1)
    red.close()
    del evening.pressing[red]

    back = evening.rejoin(transport=transport)
    assert back.client.endpoint.rejoined
    evening.crash(back)
    crashed_at = evening.net.time()
    evening.until(lambda: news(host)[-1] == "red left", frame=1)
    assert evening.net.time() - crashed_at == pytest.approx(SILENCE + HOLD_SEAT, abs=4)
    assert list(board(host)) == ["host"]


def test_the_list_has_each_lan_and_public_game_once_and_no_private_one(evening):
    near = evening.options("near", public=True)
    games = [near, evening.options("far", public=True), evening.options("private")]
    _, far, _ = [evening.enter(Match.host(options)) for options in games]
    evening.net.link = None
    lobby = Lobby(Options(rendezvous=near.rendezvous, network=evening.net.host(nat=near.network)))
    end = evening.net.time() + 4
    evening.until(lambda: lobby.update() or evening.net.time() > end, frame=0.25)
    listed = [(game.name, game.code) for game in lobby.games]
    assert listed == [("near's arena", None), ("far's arena", far.code)]
    lobby.close()


def test_a_folder_that_cannot_be_written_costs_only_the_ticket(evening, caplog):
    evening.folder.write_text("a file is in the way")
    host = evening.enter(Match.host(evening.options("host")))
    evening.enter(Match.join(host.code, evening.options("red")))
    assert caplog.text.count("The ticket cannot be saved") == 1
    assert not abandoned(evening.folder)


def test_only_whole_recent_and_unlocked_seats_are_offered(tmp_path):
    def saved(name, age):
        file = SeatFile.create(tmp_path)
        file.write(Seat(name, "K7QM-4XPD", None, "ticket"))
        file.release()
        os.utime(file.path, (time.time() - age,) * 2)
        return file.path

    older, newer, expired = saved("older", 30), saved("newer", 1), saved("expired", 100)
    version_1 = '{"name":"kept","target":"K7QM-4XPD","rendezvous":null,"ticket":"t","version":1}'
    texts = [version_1, version_1.replace(":1}", ":2}"), version_1[:20], '{"name":"\xff"}', ""]
    for number, text in enumerate(texts):
        (tmp_path / f"{number}.seat").write_text(text, "latin-1")
    assert [seat.name for seat in abandoned(tmp_path).values()] == ["kept", "newer", "older"]
    assert not expired.exists()
    assert os.name == "nt" or older.stat().st_mode & 0o077 == 0

    taken = SeatFile(newer)
    assert newer not in abandoned(tmp_path)
    with pytest.raises(OSError, match=r"unavailable|denied"):
        SeatFile(newer)
    taken.release()


def test_junk_in_the_folder_is_never_offered_and_is_cleared_away_in_time(tmp_path):
    (tmp_path / "deep.seat").write_text('{"more":' + "[" * 100_000)
    (tmp_path / "empty.seat").touch()
    assert not abandoned(tmp_path)
    assert len(list(tmp_path.iterdir())) == 2
    for path in tmp_path.iterdir():
        os.utime(path, (time.time() - 100,) * 2)
    assert not abandoned(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_read_has_no_seats(tmp_path):
    assert not abandoned(tmp_path / ("long" * 100))
