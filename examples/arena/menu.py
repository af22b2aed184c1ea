"""The first screen: host a game, pick one on the LAN, or paste an invite. Nothing here waits."""

import pygame

import tickwire as tw

from . import paint
from .options import Options
from .paint import CYAN, DIM, EDGE, GOLD, GREEN, NIGHT, PINK, WHITE
from .play import Play
from .protocol import ARENA, MAX_NAME, printable

NAME = pygame.Rect(680, 112, 290, 48)
HOST = pygame.Rect(982, 112, 198, 48)
GAMES = [pygame.Rect(680, 222 + 60 * row, 500, 52) for row in range(4)]
INVITE = pygame.Rect(680, 516, 390, 48)
JOIN = pygame.Rect(1082, 516, 98, 48)
NOTICE = pygame.Rect(680, 584, 500, 90)


class Menu:
    def __init__(self, options: Options, notice: str = "") -> None:
        self.options = options
        self.notice = notice
        self.invite = ""
        self.games: list[tw.Listing] = []
        self.chosen: Play | None = None
        self._naming = False  # whether typing goes to the name, or to the invite
        self._pointer = (0, 0)
        self._time = 0.0
        self._discovery = tw.discover(ARENA, network=options.network) if options.lan else None

    def close(self) -> None:
        if self._discovery:
            self._discovery.close()

    def start(self, invite: str | None) -> None:
        """Join a game, or with None host one. A mistake becomes a notice."""
        if self.chosen:
            return
        try:
            if invite is None:
                self.chosen = Play.host(self.options)
            else:
                self.chosen = Play.join(invite.strip(), self.options)
        except (tw.ConfigError, tw.ListenError) as error:
            self.notice = str(error)

    def handle(self, event: pygame.Event) -> None:
        match event.type:
            case pygame.MOUSEMOTION:
                self._pointer = event.pos
            case pygame.MOUSEBUTTONDOWN if event.button == 1:
                self._click(event.pos)
            case pygame.TEXTINPUT:
                self._edit(self._field() + event.text)
            case pygame.KEYDOWN if event.key == pygame.K_BACKSPACE:
                self._edit(self._field()[:-1])
            case pygame.KEYDOWN if event.key == pygame.K_RETURN:
                self.start(self.invite or None)
            case pygame.KEYDOWN if event.key == pygame.K_v:
                if event.mod & (pygame.KMOD_CTRL | pygame.KMOD_GUI):
                    self._naming = False
                    self._edit(pygame.scrap.get_text())

    def update(self, dt: float) -> None:
        self._time += dt
        if self._discovery:
            servers = [game for game in self._discovery.poll() if game.code is None]
            self.games = sorted(servers, key=lambda game: not game.compatible)[: len(GAMES)]

    def _field(self) -> str:
        return self.options.name if self._naming else self.invite

    def _edit(self, words: str) -> None:
        if self._naming:
            self.options.name = printable(words)[:MAX_NAME]
        else:
            self.invite = printable(words)[:400]

    def _click(self, at: tuple[int, int]) -> None:
        self._naming = NAME.collidepoint(at)
        if HOST.collidepoint(at):
            self.start(None)
        elif JOIN.collidepoint(at) and self.invite:
            self.start(self.invite)
        for row, game in zip(GAMES, self.games, strict=False):
            if row.collidepoint(at):
                self.start(game.invite)

    def draw(self, screen: pygame.Surface) -> None:
        self._draw_title(screen)
        headings = {"YOUR NAME": NAME, "GAMES ON THIS NETWORK": GAMES[0], "INVITE": INVITE}
        for heading, area in headings.items():
            paint.text(screen, heading, 20, DIM, bottomleft=(area.x + 2, area.y - 8))
        self._draw_field(screen, NAME, self.options.name, "", self._naming)
        self._draw_field(screen, INVITE, self.invite, "Paste one with Ctrl+V", not self._naming)
        for area, words, colour in ((HOST, "Host a game", PINK), (JOIN, "Join", CYAN)):
            lit = area.collidepoint(self._pointer)
            pygame.draw.rect(screen, paint.mix(colour, WHITE, 0.3 * lit), area, border_radius=10)
            paint.text(screen, words, 28, NIGHT, center=area.center)

        for row in GAMES[len(self.games) :]:
            paint.panel(screen, row, paint.mix(NIGHT, EDGE, 0.4))
        for row, game in zip(GAMES, self.games, strict=False):
            paint.panel(screen, row, CYAN if row.collidepoint(self._pointer) else EDGE)
            name = paint.fit(game.name, 28, 330)
            paint.text(screen, name, 28, midleft=(row.x + 16, row.centery))
            seats = f"{game.players} / {game.max_players} players"
            words, colour = (seats, GREEN) if game.compatible else ("other version", DIM)
            paint.text(screen, words, 22, colour, midright=(row.right - 16, row.centery))
        if len(self.games) < len(GAMES):
            row = GAMES[len(self.games)]
            words = "Looking" + "." * int(self._time * 2 % 4) if self._discovery else "Turned off"
            paint.text(screen, words, 24, DIM, midleft=(row.x + 16, row.centery))
        paint.paragraph(screen, self.notice, GOLD, NOTICE)

    def _draw_title(self, screen: pygame.Surface) -> None:
        for number, colour in enumerate((PINK, CYAN, GOLD)):
            for age in range(24, -1, -1):
                angle = self._time * 40 + number * 120 - age * 2.4
                x, y = pygame.Vector2(330, 350) + pygame.Vector2(235, 0).rotate(angle)
                paint.glow(screen, colour, (x, y), 28 - age)
            paint.ship(screen, colour, (x, y), angle + 90, size=2)
        paint.text(screen, "ARENA", 132, center=(330, 336))
        link = ", on a bad link" if self.options.link else ""
        words = f"tickwire over {self.options.transport.upper()}{link}"
        paint.text(screen, words, 26, DIM, center=(330, 398))

    def _draw_field(
        self, screen: pygame.Surface, area: pygame.Rect, words: str, hint: str, focus: bool
    ) -> None:
        paint.panel(screen, area, CYAN if focus else EDGE)
        shown = paint.fit(words or hint, 26, area.w - 36)
        at = (area.x + 16, area.centery)
        drawn = paint.text(screen, shown, 26, WHITE if words else DIM, midleft=at)
        if focus and self._time % 1 < 0.6:
            screen.fill(CYAN, (drawn.right + 1 if words else drawn.x - 4, area.y + 13, 2, 22))
