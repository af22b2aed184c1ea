"""The arena as a player meets it: keys and clicks in, pixels out, on a simulated network."""

import pytest

import tickwire as tw
from tickwire.testing import Network

pygame = pytest.importorskip("pygame", reason="needs pygame-ce")

from examples.arena import menu, overlay, paint  # noqa: E402
from examples.arena.app import App  # noqa: E402
from examples.arena.options import BAD_LINK, Options  # noqa: E402
from examples.arena.play import Play  # noqa: E402

pytestmark = pytest.mark.once


class Desk:
    def __init__(self):
        pygame.display.init()
        pygame.font.init()
        self.screen = pygame.display.set_mode(paint.SCREEN)
        self.net = Network(seed=1)
        self.apps = []

    def open(self, name, **options):
        self.apps.append(App(Options(name=name, seed=1, network=self.net.host(), **options)))
        return self.apps[-1]

    def until(self, done):
        def frame():
            for app in self.apps:
                app.update([], 0.01)

        return self.net.run_until(done, step=frame, timeout=15)

    def shows(self, app, colour, area):
        """Whether `app` draws anything of that colour in `area`."""
        app.draw(self.screen)
        return pygame.mask.from_threshold(self.screen.subsurface(area), colour, (40,) * 3).count()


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
    (game,) = desk.until(lambda: guest.showing.games)
    assert game.name == "red's arena"
    assert desk.shows(guest, paint.GREEN, menu.GAMES[0])

    click(guest, menu.GAMES[0])
    client = guest.showing.client
    bar = pygame.Rect(370, 362, 540, 8)
    empty = desk.shows(guest, paint.CYAN, bar)
    desk.until(lambda: (client.download() or [0])[0] > 100_000)
    assert desk.shows(guest, paint.CYAN, bar) > empty + 1000

    desk.until(lambda: playing(guest))
    assert host.showing.client.endpoint.server.transport == "local"
    start = client.me.y
    press(guest, pygame.K_w, pygame.KSCAN_W if start > 300 else pygame.KSCAN_S)
    truth = host.showing.server.game.players[client.endpoint.id]
    desk.until(lambda: abs(truth.ship.y - start) > 30)
    press(guest, pygame.K_RETURN)
    enter(guest, "hello")
    desk.until(lambda: host.showing.client.chat[-1][1].text == "hello")

    desk.until(lambda: len(guest.showing.overlay.samples) > 12)
    sample = guest.showing.overlay.samples[-1]
    assert 70 < sample.rtt < 200
    assert min(sample.loss, sample.down, sample.up) > 0
    guest.draw(desk.screen)
    graphs = pygame.image.tobytes(desk.screen.subsurface(overlay.CARD), "RGB")
    press(guest, pygame.K_TAB)
    guest.draw(desk.screen)
    assert pygame.image.tobytes(desk.screen.subsurface(overlay.CARD), "RGB") != graphs

    guest.showing.client.endpoint.simulator.link = tw.Link()  # so that the goodbye is not lost
    press(host, pygame.K_ESCAPE)
    desk.until(lambda: not playing(guest))
    assert guest.showing.notice == "The host has left."


def test_a_copied_invite_can_be_pasted_and_a_host_can_feel_a_bad_link(desk):
    host, guest = desk.open("red", link=BAD_LINK), desk.open("blue")
    click(host, menu.HOST)
    press(host, pygame.K_F2)
    press(guest, pygame.K_v, mod=pygame.KMOD_LCTRL)
    click(guest, menu.JOIN)
    desk.until(lambda: playing(host) and playing(guest))
    assert host.showing.client.endpoint.server.stats.rtt > 0.07


def test_the_menu_never_waits_and_says_what_went_wrong(desk):
    app = desk.open("red")
    enter(app, "non\0sense")
    assert "nonsense" in app.showing.notice
    assert desk.shows(app, paint.GOLD, menu.NOTICE)

    app.showing.invite = ""
    enter(app, f"tickwire://10.7.7.7:7777#{tw.Identity.generate().fingerprint}")
    assert isinstance(app.showing, Play)
    assert desk.net.time() == 0  # any wait would have moved the virtual clock
    desk.until(lambda: isinstance(app.showing, menu.Menu))
    assert "did not answer" in app.showing.notice
