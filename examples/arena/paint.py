"""Colours, text and glows. All of the art is drawn by code."""

import functools

import pygame

from .protocol import HEIGHT, WIDTH, printable

Rgb = tuple[int, int, int]
Point = tuple[float, float]

BAR = 56  # the strip of scores above the arena
SCREEN = (WIDTH, HEIGHT + BAR)

FINE = 3  # text and ships are drawn this much larger, and shrunk, which makes them smooth

BLACK = (0, 0, 0)
NIGHT = (9, 11, 26)
EDGE = (52, 60, 108)
DIM = (140, 150, 192)
WHITE = (238, 242, 255)
CYAN = (64, 224, 255)
PINK = (255, 84, 150)
GOLD = (255, 204, 72)
GREEN = (104, 240, 140)
VIOLET = (180, 134, 255)
TEAMS = [PINK, GOLD, GREEN, CYAN, VIOLET, (255, 138, 64), (96, 140, 255), (225, 230, 240)]


def mix(a: Rgb, b: Rgb, share: float) -> Rgb:
    red, green, blue = (round(x + (y - x) * share) for x, y in zip(a, b, strict=True))
    return red, green, blue


@functools.cache
def _font(size: int) -> pygame.Font:
    return pygame.Font(None, size * FINE)


@functools.lru_cache(maxsize=256)
def _label(words: str, size: int, colour: Rgb, wrap: int = 0) -> pygame.Surface:
    words = printable(words)  # much of it comes from the network
    font = _font(size)
    label = font.render(words if font.size(words)[0] else " ", True, colour, None, wrap * FINE)
    return pygame.transform.smoothscale_by(label, 1 / FINE)


def text(
    surface: pygame.Surface, words: str, size: int, colour: Rgb = WHITE, **anchor: Point
) -> pygame.Rect:
    """Draw one line, placed as in `midleft=(x, y)`."""
    label = _label(words, size, colour)
    return surface.blit(label, label.get_rect(**anchor))


@functools.lru_cache(maxsize=64)
def fit(words: str, size: int, width: int) -> str:
    """`words`, cut short if they are wider than `width`."""
    words = shown = printable(words)[:200]
    while words and _font(size).size(shown)[0] > width * FINE:
        words = words[:-2]
        shown = words + "…"
    return shown


def paragraph(surface: pygame.Surface, words: str, colour: Rgb, area: pygame.Rect) -> None:
    surface.blit(_label(fit(words, 22, 3 * area.w), 22, colour, area.w), area)


def panel(surface: pygame.Surface, area: pygame.Rect, edge: Rgb = EDGE, fill: Rgb = NIGHT) -> None:
    glass = pygame.Surface(area.size, pygame.SRCALPHA)
    pygame.draw.rect(glass, (*fill, 240), glass.get_rect(), border_radius=10)
    pygame.draw.rect(glass, edge, glass.get_rect(), width=1, border_radius=10)
    surface.blit(glass, area)


@functools.cache
def _halo(colour: Rgb, radius: int) -> pygame.Surface:
    halo = pygame.Surface((2 * radius, 2 * radius))
    for ring in range(radius, 0, -1):
        shade = mix(BLACK, colour, 0.6 * (1 - ring / radius) ** 2)
        pygame.draw.circle(halo, shade, (radius, radius), ring)
    return halo


def glow(surface: pygame.Surface, colour: Rgb, at: Point, radius: int) -> None:
    corner = (at[0] - radius, at[1] - radius)
    surface.blit(_halo(colour, radius), corner, special_flags=pygame.BLEND_RGB_ADD)


@functools.cache
def _hull(colour: Rgb) -> pygame.Surface:
    hull = pygame.Surface((160, 160), pygame.SRCALPHA)
    hull.fill((*colour, 0))
    outline = [(150, 80), (26, 132), (52, 80), (26, 28)]
    pygame.draw.polygon(hull, colour, outline)
    pygame.draw.polygon(hull, mix(colour, NIGHT, 0.4), outline[:3])
    pygame.draw.polygon(hull, WHITE, [(116, 80), (80, 92), (70, 80), (80, 68)])
    return hull


def ship(surface: pygame.Surface, colour: Rgb, at: Point, degrees: float, size: int = 1) -> None:
    glow(surface, colour, at, 54 * size)
    turned = pygame.transform.rotozoom(_hull(colour), -degrees, 1)
    sprite = pygame.transform.smoothscale_by(turned, size / FINE)
    surface.blit(sprite, sprite.get_rect(center=at))
