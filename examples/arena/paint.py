"""Colours, text, controls and glows. All of the art is drawn by code."""

import functools
from typing import NamedTuple

import pygame

from .protocol import HEIGHT, WIDTH, printable

Rgb = tuple[int, int, int]
Point = tuple[float, float]

BAR = 56  # the height of the strip of scores
FIELD = pygame.Rect(0, BAR, WIDTH, HEIGHT)
FOOTER = pygame.Rect(0, FIELD.bottom, WIDTH, 96)
SCREEN = (WIDTH, FOOTER.bottom)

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


class Notice(NamedTuple):
    title: str
    text: str


def mix(a: Rgb, b: Rgb, share: float) -> Rgb:
    red, green, blue = (round(x + (y - x) * share) for x, y in zip(a, b, strict=True))
    return red, green, blue


@functools.cache
def _font(size: int) -> pygame.Font:
    return pygame.Font(None, size * FINE)


@functools.lru_cache(maxsize=256)
def _label(words: str, size: int, colour: Rgb) -> pygame.Surface:
    words = printable(words)  # much of it comes from the network
    font = _font(size)
    label = font.render(words if font.size(words)[0] else " ", True, colour)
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


def panel(surface: pygame.Surface, area: pygame.Rect, edge: Rgb = EDGE, fill: Rgb = NIGHT) -> None:
    glass = pygame.Surface(area.size, pygame.SRCALPHA)
    pygame.draw.rect(glass, (*fill, 240), glass.get_rect(), border_radius=10)
    pygame.draw.rect(glass, edge, glass.get_rect(), width=1, border_radius=10)
    surface.blit(glass, area)


def notice(surface: pygame.Surface, what: Notice, colour: Rgb, width: int, **anchor: Point) -> None:
    """A card that is as tall as its text needs, placed as in `midtop=(x, y)`."""
    lines = _wrap(what.text[:600], 22, width - 36)
    card = pygame.Rect(0, 0, width, 54 + 21 * len(lines)).move_to(**anchor)
    card.clamp_ip(surface.get_rect().inflate(0, -16))
    panel(surface, card, mix(EDGE, colour, 0.5))
    text(surface, what.title, 26, colour, topleft=(card.x + 18, card.y + 16))
    for row, line in enumerate(lines):
        at = (card.x + 18, card.y + 44 + 21 * row)
        text(surface, line, 22, mix(DIM, WHITE, 0.6), topleft=at)


@functools.lru_cache(maxsize=8)
def _wrap(words: str, size: int, width: int) -> list[str]:
    """A word that is wider than a line, such as an invite, is broken where the line ends."""
    lines = [""]
    for character in printable(words):
        lines[-1] += character
        if _font(size).size(lines[-1])[0] > width * FINE:
            start, space, rest = lines[-1].rpartition(" ")
            lines[-1:] = [start, rest] if space else [rest[:-1], rest[-1]]
    return lines


def button(
    surface: pygame.Surface, area: pygame.Rect, words: str, colour: Rgb, pointer: Point
) -> None:
    shade = mix(colour, WHITE, 0.3 * area.collidepoint(pointer))
    pygame.draw.rect(surface, shade, area, border_radius=10)
    text(surface, words, 28, NIGHT, center=area.center)


def checkbox(surface: pygame.Surface, area: pygame.Rect, words: str, ticked: bool) -> None:
    box = pygame.Rect(0, 0, 18, 18).move_to(midleft=(area.x + 2, area.centery))
    pygame.draw.rect(surface, PINK if ticked else DIM, box, width=2, border_radius=5)
    if ticked:
        pygame.draw.rect(surface, PINK, box.inflate(-8, -8), border_radius=2)
    text(surface, words, 22, WHITE if ticked else DIM, midleft=(box.right + 9, box.centery + 1))


def field(
    surface: pygame.Surface, area: pygame.Rect, words: str, hint: str, focus: bool, blink: bool
) -> None:
    panel(surface, area, CYAN if focus else EDGE)
    shown = fit(words or hint, 26, area.w - 36)
    drawn = text(surface, shown, 26, WHITE if words else DIM, midleft=(area.x + 16, area.centery))
    if focus and blink:
        surface.fill(CYAN, (drawn.right + 1 if words else drawn.x - 4, area.y + 13, 2, 22))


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
