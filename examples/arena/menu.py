"""The first screen: host a game, join one, or get back into one. Nothing here waits."""

import re
from collections.abc import Callable
from pathlib import Path

import pygame

import tickwire as tw

from . import clipboard, paint, saved_seats
from .lobby import Lobby
from .match import Match
from .options import NO_RENDEZVOUS, Options
from .paint import CYAN, DIM, EDGE, GOLD, GREEN, NIGHT, PINK, VIOLET, Notice
from .protocol import MAX_NAME, printable

NAME = pygame.Rect(680, 76, 320, 48)
HOST = pygame.Rect(1012, 76, 208, 48)
PUBLIC = pygame.Rect(1012, 132, 208, 28)
TARGET = pygame.Rect(680, 196, 420, 48)
JOIN = pygame.Rect(1112, 196, 108, 48)
GAMES = [pygame.Rect(680, 316 + 58 * row, 540, 50) for row in range(5)]
RENDEZVOUS = (680, 628)
CARDS = [pygame.Rect(60, 528 + 80 * row, 560, 70) for row in range(3)]  # offers, then the notice
OFFERS = CARDS[:2]

MAX_TARGET = 400  # characters
LOOK_FOR_SEATS_EVERY = 0.5  # seconds


class Menu:
    def __init__(self, options: Options, notice: Notice | None = None) -> None:
        self.options = options
        self.notice = notice
        self.target = ""
        self.lobby = Lobby(options)
        self.offers = saved_seats.abandoned(options.seats)
        self.chosen: Match | None = None
        self._naming = False  # whether typing goes to the name, or to the code or invite
        self._scrolled = 0  # games above the first row
        self._pointer = (0, 0)
        self._time = self._looked_at = 0.0

    def close(self) -> None:
        self.lobby.close()

    def host(self) -> None:
        self._start("Could not host", lambda: Match.host(self.options))

    def join(self, target: str) -> None:
        target = target.strip()
        if not self.options.rendezvous and re.fullmatch(r"\w{4}-\w{4}", target):
            words = "Start the arena with the same --rendezvous as the host, or ask for an invite."
            self.notice = Notice("A join code needs a rendezvous", words)
        else:
            self._start("Could not join", lambda: Match.join(target, self.options))

    def rejoin(self, path: Path) -> None:
        seat = self.offers[path]
        self._start("Could not get back in", lambda: Match.rejoin(path, seat, self.options))

    def join_or_rejoin(self, target: str) -> None:
        """Running the same command again after a crash gets the same seat."""
        for path, seat in self.offers.items():
            if (seat.name, seat.target) == (self.options.name, target.strip()):
                self.rejoin(path)
        self.join(target)

    def _start(self, failure: str, begin: Callable[[], Match]) -> None:
        try:
            self.chosen = self.chosen or begin()
        except (tw.ConfigError, tw.ListenError) as error:
            self.notice = Notice(failure, str(error))
        except OSError:
            self.notice = Notice(failure, "Another window has just taken that seat.")

    def handle(self, event: pygame.Event) -> None:
        match event.type:
            case pygame.MOUSEMOTION:
                self._pointer = event.pos
            case pygame.MOUSEBUTTONDOWN if event.button == 1:
                self._click(event.pos)
            case pygame.MOUSEWHEEL:
                self._scrolled -= event.y
            case pygame.TEXTINPUT:
                self._edit(self._field() + event.text)
            case pygame.KEYDOWN if event.key == pygame.K_BACKSPACE:
                self._edit(self._field()[:-1])
            case pygame.KEYDOWN if event.key == pygame.K_RETURN and self.target:
                self.join(self.target)
            case pygame.KEYDOWN if event.key == pygame.K_RETURN:
                self.host()
            case pygame.KEYDOWN if event.key == pygame.K_v:
                if event.mod & (pygame.KMOD_CTRL | pygame.KMOD_GUI):
                    self._paste()

    def update(self, dt: float) -> None:
        self._time += dt
        self.lobby.update()
        self._scrolled = max(0, min(self._scrolled, len(self.lobby.games) - len(GAMES)))
        if self._time - self._looked_at >= LOOK_FOR_SEATS_EVERY:
            self._looked_at = self._time
            self.offers = saved_seats.abandoned(self.options.seats)

    def _field(self) -> str:
        return self.options.name if self._naming else self.target

    def _edit(self, words: str) -> None:
        if self._naming:
            self.options.name = printable(words)[:MAX_NAME]
        else:
            self.target = printable(words)[:MAX_TARGET]

    def _paste(self) -> None:
        self._naming = False
        if words := clipboard.paste():
            self._edit(words)
        else:
            self.notice = Notice("Nothing to paste", "The clipboard is empty, or not available.")

    def _rows(self) -> list[tuple[pygame.Rect, tw.Listing]]:
        return list(zip(GAMES, self.lobby.games[self._scrolled :], strict=False))

    def _can_be_public(self) -> bool:
        return bool(self.options.rendezvous) and self.options.lan

    def _click(self, at: tuple[int, int]) -> None:
        self._naming = NAME.collidepoint(at)
        if HOST.collidepoint(at):
            self.host()
        elif JOIN.collidepoint(at) and self.target:
            self.join(self.target)
        elif PUBLIC.collidepoint(at) and self._can_be_public():
            self.options.public = not self.options.public
        for row, game in self._rows():
            if row.collidepoint(at):
                self.join(game.code or game.invite or "")
        for card, path in zip(OFFERS, self.offers, strict=False):
            if card.collidepoint(at):
                self.rejoin(path)

    def draw(self, screen: pygame.Surface) -> None:
        self._draw_title(screen)
        headings = {"YOUR NAME": NAME, "JOIN CODE OR INVITE": TARGET, "GAMES": GAMES[0]}
        for heading, area in headings.items():
            paint.text(screen, heading, 20, DIM, bottomleft=(area.x + 2, area.y - 8))
        blink = self._time % 1 < 0.6
        paint.field(screen, NAME, self.options.name, "", self._naming, blink)
        hint = "Type it, or paste it with Ctrl+V"
        paint.field(screen, TARGET, self.target, hint, not self._naming, blink)
        paint.button(screen, HOST, "Host a game", PINK, self._pointer)
        paint.button(screen, JOIN, "Join", CYAN, self._pointer)
        if self._can_be_public():
            paint.checkbox(screen, PUBLIC, "List it for anyone", self.options.public)
        self._draw_games(screen)
        self._draw_rendezvous(screen)
        self._draw_offers(screen)
        if self.notice:
            card = CARDS[min(len(self.offers), len(OFFERS))]
            paint.notice(screen, self.notice, GOLD, card.w, topleft=card.topleft)

    def _draw_title(self, screen: pygame.Surface) -> None:
        centre = pygame.Vector2(340, 266 if self.notice or self.offers else 400)
        for number, colour in enumerate((PINK, CYAN, GOLD)):
            for age in range(24, -1, -1):
                angle = self._time * 40 + number * 120 - age * 2.8
                x, y = centre + pygame.Vector2(200, 0).rotate(angle)
                paint.glow(screen, colour, (x, y), 28 - age)
            paint.ship(screen, colour, (x, y), angle + 90, size=2)
        paint.text(screen, "ARENA", 112, center=(centre.x, centre.y - 10))
        link = ", on a bad link" if self.options.link else ""
        words = f"tickwire over {self.options.transport.upper()}{link}"
        paint.text(screen, words, 24, DIM, center=(centre.x, centre.y + 42))

    def _draw_games(self, screen: pygame.Surface) -> None:
        rows, count = self._rows(), len(self.lobby.games)
        for row, game in rows:
            paint.panel(screen, row, CYAN if row.collidepoint(self._pointer) else EDGE)
            where, colour = ("PUBLIC", VIOLET) if game.code else ("LAN", CYAN)
            paint.text(screen, where, 19, colour, midleft=(row.x + 16, row.centery + 1))
            name = paint.fit(game.name, 28, 310)
            paint.text(screen, name, 28, midleft=(row.x + 88, row.centery + 1))
            colour = GREEN if game.players < game.max_players else GOLD
            seats = f"{game.players} / {game.max_players} players"
            words, colour = (seats, colour) if game.compatible else ("other version", DIM)
            paint.text(screen, words, 22, colour, midright=(row.right - 16, row.centery + 1))
        for row in GAMES[len(rows) :]:
            paint.panel(screen, row, paint.mix(NIGHT, EDGE, 0.4))
        if count > len(GAMES):
            words = (
                f"{self._scrolled + 1} to {self._scrolled + len(rows)} of {count}. Scroll for more"
            )
            paint.text(screen, words, 20, DIM, bottomright=(GAMES[0].right - 2, GAMES[0].y - 8))
        elif count < len(GAMES):
            row = GAMES[count]
            paint.text(screen, self._looking(), 24, DIM, midleft=(row.x + 16, row.centery + 1))

    def _looking(self) -> str:
        places = {"on this network": self.options.lan, "for public games": self.options.rendezvous}
        if searched := " and ".join(place for place, on in places.items() if on):
            return f"Looking {searched}" + "." * int(self._time * 2 % 4)
        return "Not looking for games, because of --no-lan"

    def _draw_rendezvous(self, screen: pygame.Surface) -> None:
        colour = DIM
        if self.lobby.problem:
            notice, colour = Notice("Some games cannot be listed", self.lobby.problem), GOLD
        elif self.options.rendezvous:
            words = "Host a game to get one. Friends need the same rendezvous."
            notice = Notice("Join codes are on", words)
        else:
            notice = Notice("Want a join code?", NO_RENDEZVOUS)
        paint.notice(screen, notice, colour, GAMES[0].w, topleft=RENDEZVOUS)

    def _draw_offers(self, screen: pygame.Surface) -> None:
        for card, seat in zip(OFFERS, self.offers.values(), strict=False):
            paint.panel(screen, card, GREEN, paint.mix(NIGHT, GREEN, 0.08))
            title = paint.fit(f"Get back in as {seat.name}", 30, card.w - 170)
            paint.text(screen, title, 30, GREEN, midleft=(card.x + 18, card.y + 25))
            words = "The game keeps your ship and score for a minute."
            paint.text(screen, words, 21, DIM, midleft=(card.x + 18, card.y + 50))
            button = pygame.Rect(0, 0, 112, 44).move_to(midright=(card.right - 13, card.centery))
            paint.button(screen, button, "Rejoin", GREEN, self._pointer)
