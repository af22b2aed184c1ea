"""The arena as a player meets it: keys and clicks in, pixels out, on a simulated network."""

import random

import pytest

import tickwire as tw
from tickwire.testing import Network

pygame = pytest.importorskip("pygame", reason="needs pygame-ce")

from examples.arena import footer, graphs, menu, paint, saved_seats, window  # noqa: E402
from examples.arena.app import App  # noqa: E402
from examples.arena.options import BAD_LINK, Options  # noqa: E402
from examples.arena.play import Play  # noqa: E402
from examples.arena.protocol import Scoreboard  # noqa: E402
from examples.arena.server import ArenaServer  # noqa: E402

pytestmark = pytest.mark.once


class Desk:
    def __init__(self):
        pygame.display.init()
        pygame.font.init()
        self.screen = pygame.display.set_mode(paint.SCREEN)
        self.net = Network(seed=1)
        self.apps = []

    def open(self, name, **options):
        options = {"network": self.net.host(), "bots": 0} | options
        self.apps.append(App(Options(name=name, seed=1, **options)))
        return self.apps[-1]

    def until(self, done, dt=0.01):
        def frame():
            for app in self.apps:
                app.update([], dt)

        return self.net.run_until(done, step=frame, timeout=15)

    def shows(self, app, colour, area):
        """Whether `app` draws anything of that colour in `area`."""
        app.draw(self.screen)
        return pygame.mask.from_threshold(self.screen.subsurface(area), colour, (40,) * 3).count()

    def pixels(self, app, area):
        random.seed(0)  # a hit shakes the picture
        app.draw(self.screen)
        return pygame.image.tobytes(self.screen.subsurface(area), "RGB")


@pytest.fixture
def desk():
    return Desk()


def press(app, key, scancode=0, mod=0):
    app.update([pygame.Event(pygame.KEYDOWN, key=key, scancode=scancode, mod=mod)], 0)


def click(app, area):
    app.update([pygame.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=area.center)], 0)


def enter(app, text):
    app.update([pygame.Event(pygame.TEXTINPUT, text=text)], 0)
    press(app, pygame.K_RETURN)


def playing(app):
    return isinstance(app.showing, Play) and app.showing.client.ships


def test_a_guest_finds_the_host_on_the_lan_downloads_plays_and_sees_it_leave(desk, transport):
    host = desk.open("red", bots=1)
    guest = desk.open("blue", transport=transport, link=BAD_LINK)
    click(host, menu.HOST)
    (game,) = desk.until(lambda: guest.showing.lobby.games)
    assert game.name == "red's arena"
    assert desk.shows(guest, paint.GREEN, menu.GAMES[0])

    click(guest, menu.GAMES[0])
    client = guest.showing.client
    bar = pygame.Rect(370, 410, 540, 8)
    empty = desk.shows(guest, paint.CYAN, bar)
    desk.until(lambda: (client.download() or [0])[0] > 100_000)
    assert desk.shows(guest, paint.CYAN, bar) > empty + 1000

    desk.until(lambda: playing(guest))
    assert host.showing.client.endpoint.server.transport == "local"
    start = client.me.y
    press(guest, pygame.K_w, pygame.KSCAN_W if start > 300 else pygame.KSCAN_S)
    truth = host.showing.match.server.game.players[client.endpoint.id]
    desk.until(lambda: abs(truth.ship.y - start) > 30)
    press(guest, pygame.K_RETURN)
    enter(guest, "hello")
    desk.until(lambda: host.showing.client.chat[-1][1].text == "hello")

    desk.until(lambda: len(guest.showing.graphs.samples) > 12)
    sample = guest.showing.graphs.samples[-1]
    assert 70 < sample.rtt < 200
    assert min(sample.loss, sample.down, sample.up) > 0
    before = desk.pixels(guest, paint.FIELD), desk.pixels(guest, graphs.PLOTS[0])
    guest.showing.handle(pygame.Event(pygame.KEYDOWN, key=pygame.K_TAB, scancode=0))
    assert desk.pixels(guest, paint.FIELD) == before[0]  # the graphs were not over the field
    assert desk.pixels(guest, graphs.PLOTS[0]) != before[1]

    guest.showing.client.endpoint.simulator.link = tw.Link()  # so that the goodbye is not lost
    press(host, pygame.K_ESCAPE)
    desk.until(lambda: not playing(guest))
    assert guest.showing.notice == ("Disconnected", "The host has left.")


def test_a_copied_invite_can_be_pasted_and_a_host_can_feel_a_bad_link(desk):
    host, guest = desk.open("red", link=BAD_LINK), desk.open("blue")
    click(host, menu.HOST)
    press(host, pygame.K_F2)
    assert host.showing.copied == "invite"
    press(guest, pygame.K_v, mod=pygame.KMOD_LCTRL)
    click(guest, menu.JOIN)
    desk.until(lambda: playing(host) and playing(guest))
    assert host.showing.client.endpoint.server.stats.rtt > 0.07


def test_the_menu_never_waits_and_says_what_went_wrong(desk):
    app = desk.open("red")
    enter(app, "non\0sense")
    assert "nonsense" in app.showing.notice.text
    assert desk.shows(app, paint.GOLD, menu.CARDS[0])

    app.showing.target = ""
    enter(app, "K7QM-4XPD")
    assert "--rendezvous" in app.showing.notice.text

    app.showing.target = ""
    enter(app, f"tickwire://10.7.7.7:7777#{tw.Identity.generate().fingerprint}")
    client = app.showing.client
    assert desk.net.time() == 0  # any wait would have moved the virtual clock
    desk.until(lambda: isinstance(app.showing, menu.Menu))
    assert client.reason is tw.Reason.UNREACHABLE
    assert app.showing.notice == ("Could not join", client.ended)


def test_a_code_is_copied_typed_in_and_after_a_crash_offered_again(desk, tmp_path):
    options = {"rendezvous": desk.net.rendezvous(), "seats": tmp_path, "lan": False}
    host, guest = desk.open("red", **options), desk.open("blue", **options)
    click(host, menu.HOST)
    assert desk.net.time() == 0
    code = desk.until(lambda: playing(host) and host.showing.match.code)
    button = footer.BUTTONS["code"]
    assert not desk.shows(host, paint.GREEN, button)
    click(host, button)
    assert pygame.scrap.get_text() == code
    assert desk.shows(host, paint.GREEN, button)
    desk.until(lambda: not host.showing.copied, dt=0.5)

    enter(guest, code.lower().replace("-", " "))
    desk.until(lambda: playing(guest))
    again = desk.open("Pilot", seats=tmp_path, lan=False)  # the file has the rendezvous too
    assert not again.showing.offers
    guest.options.network.online = False
    guest.showing.match.seat_file.release()
    desk.apps.remove(guest)
    desk.until(lambda: again.showing.offers)
    assert desk.shows(again, paint.GREEN, menu.OFFERS[0])
    click(again, menu.OFFERS[0])
    desk.until(lambda: playing(again))
    assert again.showing.client.endpoint.id == guest.showing.client.endpoint.id
    assert again.showing.notice is None

    press(again, pygame.K_ESCAPE)
    assert (again.showing.offers, again.showing.notice) == ({}, None)


def test_a_seat_that_is_gone_gives_a_new_ship_and_says_so(desk, tmp_path):
    host = desk.open("red")
    click(host, menu.HOST)
    file = saved_seats.SeatFile.create(tmp_path)
    file.write(saved_seats.Seat("blue", host.showing.match.invite, None, "no longer a ticket"))
    file.release()
    guest = desk.open("blue", seats=tmp_path)
    click(guest, menu.OFFERS[0])
    desk.until(lambda: playing(guest))
    assert guest.showing.notice.title == "A new ship"


def test_without_a_clipboard_or_a_code_the_host_is_told(desk, monkeypatch, capsys):
    def refuse(*_):
        raise pygame.error("no clipboard")

    monkeypatch.setattr(pygame.scrap, "put_text", refuse)
    monkeypatch.setattr(pygame.scrap, "get_text", refuse)
    nobody = f"tickwire://10.7.7.7:7700#{tw.Identity.generate().fingerprint}"
    host = desk.open("red", rendezvous=nobody)
    press(host, pygame.K_v, mod=pygame.KMOD_LCTRL)
    assert "not available" in host.showing.notice.text
    click(host, menu.HOST)
    desk.until(lambda: playing(host))
    assert host.showing.match.server.awaiting_code  # and the game is on meanwhile

    press(host, pygame.K_F2)
    invite = host.showing.match.invite
    assert host.showing.copied is None
    assert invite in host.showing.notice.text
    assert capsys.readouterr().out == f"{invite}\n"

    desk.net.advance(11)
    host.update([], 11)
    with pytest.raises(tw.ConnectError) as failure:
        tw.listen(":0", rendezvous=nobody, network=desk.net.host())
    assert failure.value.detail in host.showing.notice.text


def test_the_list_scrolls_to_a_public_game_and_joins_it(desk):
    options = {"rendezvous": desk.net.rendezvous(), "public": True, "bots": 0}
    homes = [desk.net.host(nat="port-restricted") for _ in range(len(menu.GAMES) + 1)]
    servers = [ArenaServer(Options(network=home, **options)) for home in homes]
    app = desk.open("red", **options)
    desk.until(lambda: [s.update() for s in servers] and len(app.showing.lobby.games) == len(homes))
    last = app.showing.lobby.games[-1]
    app.update([pygame.Event(pygame.MOUSEWHEEL, y=-9)], 0)
    click(app, menu.GAMES[-1])
    (server,) = [each for each in servers if each.endpoint.code == last.code]
    desk.until(lambda: server.update() or playing(app))


@pytest.mark.parametrize("size", [(640, 480), (1920, 400), (300, 900)])
def test_a_window_of_any_size_shows_the_whole_picture_and_takes_clicks(desk, size):
    app, canvas = desk.open("red"), desk.screen.copy()
    area = window.picture_in(size)
    assert pygame.display.set_mode(size, depth=32).get_rect().contains(area)
    assert area.w / area.h == pytest.approx(canvas.width / canvas.height, rel=0.01)
    at = area.topleft + pygame.Vector2(menu.HOST.center) * area.w / canvas.width
    pygame.event.post(pygame.Event(pygame.MOUSEBUTTONDOWN, button=1, pos=at))
    assert window.show_frame(app, canvas, 0)
    assert isinstance(app.showing, Play)


def test_the_widest_code_is_shown_whole(desk):
    assert paint.fit("WWWW-WWWW", *footer.CODE) == "WWWW-WWWW"


def test_a_hosts_control_characters_never_reach_the_clipboard(desk):
    host = desk.open("red")
    click(host, menu.HOST)
    desk.until(lambda: playing(host))
    match = host.showing.match
    match.server.endpoint.send(Scoreboard((), True, 0.0, "K7QM\0-4XPD\x1b\n"))
    desk.until(lambda: match.code)
    press(host, pygame.K_F3)
    assert pygame.scrap.get_text() == "K7QM-4XPD"
