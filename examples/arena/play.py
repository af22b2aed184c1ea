"""The screen on which the game is played: controls in, pictures out."""

import math

import pygame

from . import clipboard, footer, hud, paint
from .graphs import Graphs
from .match import Match
from .options import NO_RENDEZVOUS
from .paint import FIELD, GOLD, Notice
from .protocol import MAX_CHAT, Command, printable
from .scene import Scene

NOTICE_SECONDS = 10.0
COPIED_SECONDS = 2.0


class Play:
    def __init__(self, match: Match) -> None:
        self.match = match
        self.client = match.client
        self.graphs = Graphs()
        self.notice: Notice | None = None
        self.copied: str | None = None  # "code" or "invite", just after it has been copied
        self._clear_in = 0.0  # seconds until those two go
        self._problem = ""  # the server's, as last shown
        self._show_graphs = True
        self._scene: Scene | None = None
        self._typing: str | None = None
        self._held: set[int] = set()  # scancodes, so that WASD is in place on any layout
        self._pointer = FIELD.center
        self._firing = False

    def close(self) -> None:
        self.match.close()

    def handle(self, event: pygame.Event) -> None:
        match event.type:
            case pygame.MOUSEMOTION:
                self._pointer = event.pos
            case pygame.MOUSEBUTTONDOWN if event.button == 1:
                self._click(event.pos)
            case pygame.MOUSEBUTTONUP if event.button == 1:
                self._firing = False
            case pygame.KEYUP:
                self._held.discard(event.scancode)
            case pygame.KEYDOWN if self._typing is None:
                self._press(event)
            case pygame.KEYDOWN if event.key == pygame.K_BACKSPACE and self._typing:
                self._typing = self._typing[:-1]
            case pygame.KEYDOWN if event.key in (pygame.K_RETURN, pygame.K_ESCAPE):
                if event.key == pygame.K_RETURN and self._typing:
                    self.client.say(self._typing)
                self._typing = None
            case pygame.TEXTINPUT if self._typing is not None:
                self._typing = (self._typing + printable(event.text))[:MAX_CHAT]

    def update(self, dt: float) -> None:
        self.match.update(self._command())
        if not (self.client.level and self.client.me):
            return
        self._clear_in -= dt
        if self._clear_in <= 0:
            self.notice = self.copied = None
        if self._scene is None:
            self._scene = Scene(self.client.level)
            if self.match.rejoining and not self.client.endpoint.rejoined:
                self._tell("A new ship", "The game was no longer holding your seat.")
        if self.match.server and self.match.server.problem != self._problem:
            self._problem = self.match.server.problem
            self._tell("Friends can still join by your invite", self._problem)
        self._scene.update(self.client, dt)
        self.graphs.update(self.client.endpoint)

    def draw(self, screen: pygame.Surface) -> None:
        if self._scene is None:
            hud.loading(screen, self.client, self.match.rejoining)
            return
        self._scene.draw(screen.subsurface(FIELD), self.client)
        hud.scores(screen, self.client)
        hud.chat(screen, self.client, self._typing)
        footer.draw(screen, self.match, self.copied)
        if self._show_graphs:
            self.graphs.draw(screen, self.client.endpoint.server)
        if self.notice:
            paint.notice(screen, self.notice, GOLD, 720, midtop=(FIELD.centerx, FIELD.y + 16))

    def _tell(self, title: str, text: str) -> None:
        self.notice, self.copied, self._clear_in = Notice(title, text), None, NOTICE_SECONDS

    def _copy(self, what: str) -> None:
        text = printable((self.match.code if what == "code" else self.match.invite) or "")
        if not text:
            self._tell(f"No {what} to copy", self._why_no(what))
        elif clipboard.copy(text):
            self.notice, self.copied, self._clear_in = None, what, COPIED_SECONDS
        else:
            print(text, flush=True)
            self._tell(
                "The clipboard is not available", f"The {what} is in the terminal too: {text}"
            )

    def _why_no(self, what: str) -> str:
        server = self.match.server
        if what == "invite":
            return "You joined by the code. Pass that on, or ask the host for an invite."
        if server is None:
            return "The host has no join code. Pass on the invite."
        if server.awaiting_code:
            return "The rendezvous has not answered yet."
        return server.problem if self.match.options.rendezvous else NO_RENDEZVOUS

    def _click(self, at: tuple[int, int]) -> None:
        self._firing = FIELD.collidepoint(at)
        for what, area in footer.BUTTONS.items():
            if self._scene and area.collidepoint(at):
                self._copy(what)

    def _press(self, event: pygame.Event) -> None:
        self._held.add(event.scancode)
        match event.key:
            case pygame.K_ESCAPE:
                self.client.ended = ""
            case pygame.K_RETURN if self._scene:
                self._typing = ""
            case pygame.K_TAB:
                self._show_graphs = not self._show_graphs
            case pygame.K_F2:
                self._copy("invite")
            case pygame.K_F3:
                self._copy("code")

    def _command(self) -> Command:
        if self.client.me is None:
            return Command()
        x, y = self.client.me.x, self.client.me.y
        held = self._held
        return Command(
            x=(pygame.KSCAN_D in held) - (pygame.KSCAN_A in held),
            y=(pygame.KSCAN_S in held) - (pygame.KSCAN_W in held),
            aim=math.atan2(self._pointer[1] - FIELD.y - y, self._pointer[0] - x),
            fire=self._firing,
            dash=pygame.KSCAN_SPACE in held,
        )
