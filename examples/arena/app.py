"""The window and its frame loop, which shows either the menu or the game."""

import random
from collections.abc import Iterable

import pygame

from . import level, paint, scene
from .menu import Menu
from .options import Options
from .play import Play


class App:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.showing: Menu | Play = Menu(options)
        self._sky = scene.sky(level.generate(random.Random(0)), paint.SCREEN)

    def update(self, events: Iterable[pygame.Event], dt: float) -> None:
        showing = self.showing
        for event in events:
            showing.handle(event)
        showing.update(dt)
        if isinstance(showing, Menu) and showing.chosen:
            showing.close()
            self.showing = showing.chosen
        elif isinstance(showing, Play) and showing.client.ended is not None:
            showing.close()
            self.showing = Menu(self.options, showing.client.ended)

    def draw(self, screen: pygame.Surface) -> None:
        screen.blit(self._sky, (0, 0))
        self.showing.draw(screen)

    def close(self) -> None:
        self.showing.close()


def run(options: Options, invite: str | None, host: bool) -> None:
    pygame.display.init()
    pygame.font.init()
    pygame.display.set_caption("tickwire arena")
    screen = pygame.display.set_mode(paint.SCREEN, pygame.SCALED | pygame.RESIZABLE)
    app = App(options)
    if (invite or host) and isinstance(app.showing, Menu):
        app.showing.start(invite)
    clock = pygame.Clock()
    try:
        while True:
            events = pygame.event.get()
            if any(event.type == pygame.QUIT for event in events):
                return
            app.update(events, clock.get_time() / 1000)
            app.draw(screen)
            pygame.display.flip()
            clock.tick(60)
    finally:
        app.close()
        pygame.quit()
