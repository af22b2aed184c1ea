"""Shows either the menu or the game, and goes from the one to the other."""

import random
from collections.abc import Iterable

import pygame

from . import level, paint, scene
from .client import ArenaClient
from .menu import Menu
from .options import Options
from .paint import Notice
from .play import Play


class App:
    def __init__(self, options: Options, target: str | None = None, host: bool = False) -> None:
        """`target` and `host` are the command line's `--join` and `--host`."""
        self.options = options
        menu = Menu(options)
        self.showing: Menu | Play = menu
        self._sky = scene.sky(level.generate(random.Random(0)), paint.SCREEN)
        if host:
            menu.host()
        elif target:
            menu.join_or_rejoin(target)

    def update(self, events: Iterable[pygame.Event], dt: float) -> None:
        showing = self.showing
        for event in events:
            showing.handle(event)
        showing.update(dt)
        if isinstance(showing, Menu) and showing.chosen:
            showing.close()
            self.showing = Play(showing.chosen)
        elif isinstance(showing, Play) and showing.client.ended is not None:
            showing.close()
            self.showing = Menu(self.options, _why_it_ended(showing.client))

    def draw(self, screen: pygame.Surface) -> None:
        screen.blit(self._sky, (0, 0))
        self.showing.draw(screen)

    def close(self) -> None:
        self.showing.close()


def _why_it_ended(client: ArenaClient) -> Notice | None:
    if not client.ended:
        return None
    return Notice("Disconnected" if client.level else "Could not join", client.ended)
