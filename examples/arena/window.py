"""The window and its frame loop. The game draws at one size, which is scaled to fit the window."""

from contextlib import suppress

import pygame

from .app import App
from .options import Options
from .paint import NIGHT, SCREEN


def picture_in(size: tuple[int, int]) -> pygame.Rect:
    """Where the picture goes in a window of that size: all of it shows, undistorted."""
    return pygame.Rect((0, 0), SCREEN).fit((0, 0), size)


def show_frame(app: App, canvas: pygame.Surface, dt: float) -> bool:
    """Returns False once the player has closed the window."""
    events = pygame.event.get()  # first, as a resize takes effect here
    window = pygame.display.get_surface()
    assert window is not None
    area = picture_in(window.size)
    for event in events:
        if event.type == pygame.QUIT:  # SDL makes one of SIGTERM too
            return False
        if hasattr(event, "pos"):
            event.pos = (pygame.Vector2(event.pos) - area.topleft) * SCREEN[0] / max(1, area.w)
    app.update(events, dt)
    app.draw(canvas)
    window.fill(NIGHT)
    pygame.transform.smoothscale(canvas, area.size, window.subsurface(area))
    pygame.display.flip()
    return True


def run(options: Options, target: str | None, host: bool) -> None:
    pygame.display.init()
    pygame.font.init()
    pygame.display.set_caption("tickwire arena")
    width, height = pygame.display.get_desktop_sizes()[0]
    room = (min(SCREEN[0], width), min(SCREEN[1], height - 100))  # less a title bar and a task bar
    pygame.display.set_mode(picture_in(room).size, pygame.RESIZABLE, depth=32)
    canvas = pygame.Surface(SCREEN).convert()
    app = App(options, target, host)
    clock = pygame.Clock()
    with suppress(KeyboardInterrupt):
        while show_frame(app, canvas, clock.tick(60) / 1000):
            pass
    app.close()  # not in a `finally`: after a crash, a goodbye would give up the seat
    pygame.quit()
