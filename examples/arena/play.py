"""The screen on which the game is played: controls in, pictures out."""

import math

import pygame

from . import hud, paint
from .client import ArenaClient, dial
from .options import Options
from .overlay import CARD, Overlay
from .protocol import HEIGHT, MAX_CHAT, WIDTH, Command, printable
from .scene import Scene
from .server import ArenaServer


class Play:
    def __init__(self, client: ArenaClient, server: ArenaServer | None = None) -> None:
        self.client = client
        self.server = server
        self.overlay = Overlay()
        self._graphs = True
        self._scene: Scene | None = None
        self._typing: str | None = None
        self._held: set[int] = set()  # scancodes, so that WASD is in place on any layout
        self._pointer = (WIDTH // 2, HEIGHT // 2)
        self._firing = False

    @classmethod
    def join(cls, invite: str, options: Options) -> "Play":
        return cls(ArenaClient(dial(invite, options)))

    @classmethod
    def host(cls, options: Options) -> "Play":
        """The host is a client like any other, so the game has no second code path for it."""
        server = ArenaServer(options)
        if options.link is None:
            return cls(ArenaClient(server.endpoint.connect_local(options.name)), server)
        # Memory is never a bad link. To feel one, the host goes in through its own port.
        wildcard = server.endpoint.address[0] in ("::", "0.0.0.0")
        invite = server.endpoint.invite("127.0.0.1" if wildcard else None)
        return cls(ArenaClient(dial(invite, options)), server)

    def close(self) -> None:
        """The goodbyes are finished in the background, so that leaving never stalls a frame."""
        self.client.endpoint.close(linger=0.5, wait=False)
        if self.server:
            self.server.endpoint.close("The host has left.", linger=0.5, wait=False)

    def handle(self, event: pygame.Event) -> None:
        match event.type:
            case pygame.MOUSEMOTION:
                self._pointer = event.pos
            case pygame.MOUSEBUTTONDOWN | pygame.MOUSEBUTTONUP if event.button == 1:
                self._firing = event.type == pygame.MOUSEBUTTONDOWN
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
        if self.server:
            self.server.update()
        self.client.update(self._command())
        if self.client.level and self.client.me:
            self._scene = self._scene or Scene(self.client.level)
            self._scene.update(self.client, dt)
            self.overlay.update(self.client.endpoint)

    def draw(self, screen: pygame.Surface) -> None:
        if self._scene is None:
            hud.loading(screen, self.client)
            return
        self._scene.draw(screen.subsurface(0, paint.BAR, WIDTH, HEIGHT), self.client)
        if self._graphs:
            hiding = any(CARD.collidepoint(s.x, s.y + paint.BAR) for s in self.client.ships)
            self.overlay.draw(screen, self.client.endpoint.server.transport, faint=hiding)
        hud.scores(screen, self.client)
        hud.chat(screen, self.client, self._typing, hosting=self.server is not None)

    def _press(self, event: pygame.Event) -> None:
        self._held.add(event.scancode)
        match event.key:
            case pygame.K_ESCAPE:
                self.client.ended = ""
            case pygame.K_RETURN if self._scene:
                self._typing = ""
            case pygame.K_TAB:
                self._graphs = not self._graphs
            case pygame.K_F2 if self.server:
                pygame.scrap.put_text(self.server.endpoint.invite())

    def _command(self) -> Command:
        if self.client.me is None:
            return Command()
        x, y = self.client.me.x, self.client.me.y
        held = self._held
        return Command(
            x=(pygame.KSCAN_D in held) - (pygame.KSCAN_A in held),
            y=(pygame.KSCAN_S in held) - (pygame.KSCAN_W in held),
            aim=math.atan2(self._pointer[1] - paint.BAR - y, self._pointer[0] - x),
            fire=self._firing,
            dash=pygame.KSCAN_SPACE in held,
        )
