"""Draws the arena: the map, the ships, the bullets and the sparks."""

import math
import random
from dataclasses import dataclass

import pygame
from pygame import Vector2

from . import paint
from .client import ArenaClient
from .paint import BLACK, GOLD, NIGHT, TEAMS, WHITE, Rgb, mix
from .protocol import CLOUDS_SIZE, HEIGHT, STARS_SIZE, WIDTH, Bullet, Level, Ship
from .rules import HEALTH, RECHARGE, in_play

WALL = (126, 118, 255)


def sky(level: Level, size: tuple[int, int]) -> pygame.Surface:
    """The level's two images, coloured, with a grid over them."""
    clouds = pygame.image.frombytes(level.clouds, CLOUDS_SIZE, "P")
    clouds.set_palette([mix((10, 14, 34), (36, 20, 66), (n / 255) ** 2) for n in range(256)])
    surface = pygame.transform.smoothscale(clouds.convert(32), size)
    stars = pygame.image.frombytes(level.stars, STARS_SIZE, "P")
    stars.set_palette([(n, n, n) for n in range(256)])
    light = pygame.transform.scale(stars.convert(32), size)
    for x in range(0, size[0], 64):
        pygame.draw.line(light, (7, 9, 17), (x, 0), (x, size[1]))
    for y in range(12, size[1], 64):
        pygame.draw.line(light, (7, 9, 17), (0, y), (size[0], y))
    surface.blit(light, (0, 0), special_flags=pygame.BLEND_RGB_ADD)
    return surface


def _floor(level: Level) -> pygame.Surface:
    floor = sky(level, (WIDTH, HEIGHT))
    boxes = [pygame.Rect(w.left, w.top, w.right - w.left, w.bottom - w.top) for w in level.walls]
    light = pygame.Surface(floor.size)
    for reach in range(18, 0, -1):
        shade = mix(BLACK, WALL, 0.3 * (1 - reach / 18) ** 2)
        pygame.draw.rect(light, shade, light.get_rect(), width=reach)
        for box in boxes:
            pygame.draw.rect(light, shade, box.inflate(2 * reach, 2 * reach), 0, 6 + reach)
    pygame.draw.aacircle(light, (22, 22, 48), light.get_rect().center, 76, 2)
    floor.blit(light, (0, 0), special_flags=pygame.BLEND_RGB_ADD)
    for box in boxes:
        pygame.draw.rect(floor, (20, 20, 54), box, border_radius=6)
        pygame.draw.rect(floor, WALL, box, width=2, border_radius=6)
        pygame.draw.rect(floor, (38, 37, 92), box.inflate(-20, -20), border_radius=3)
    return floor


@dataclass
class Spark:
    at: Vector2
    velocity: Vector2
    colour: Rgb
    life: float  # seconds


class Scene:
    def __init__(self, level: Level) -> None:
        self._floor = _floor(level)
        self._sparks: list[Spark] = []
        self._blasts: list[Spark] = []
        self._trails: dict[int, list[Vector2]] = {}
        self._shake = 0.0

    def update(self, client: ArenaClient, dt: float) -> None:
        self._shake *= 0.001**dt
        drawn = {ship.player: ship for ship in client.ships}
        for hit in client.hits:
            if victim := drawn.get(hit.victim):
                self._burst(Vector2(victim.x, victim.y), TEAMS[victim.colour], hit.fatal)
            if hit.victim == client.endpoint.id:
                self._shake = 14 if hit.fatal else 6
        for spark in self._sparks + self._blasts:
            spark.at += spark.velocity * dt
            spark.velocity *= 0.04**dt
            spark.life -= dt
        self._sparks = [spark for spark in self._sparks if spark.life > 0]
        self._blasts = [blast for blast in self._blasts if blast.life > 0]
        self._trails = {
            ship.player: [*self._trails.get(ship.player, [])[-22:], Vector2(ship.x, ship.y)]
            for ship in client.ships
            if in_play(ship)
        }

    def draw(self, surface: pygame.Surface, client: ArenaClient) -> None:
        surface.blit(self._floor, (0, 0))
        for prize in client.prizes:
            _prize(surface, Vector2(prize.x, prize.y), client.endpoint.time())
        for bullet in client.bullets:
            _bullet(surface, bullet)
        for ship in client.ships:
            if ship.away:
                _held_seat(surface, ship, client)
            elif ship.health:
                self._ship(surface, ship, client)
        for blast in self._blasts:
            paint.glow(surface, blast.colour, (blast.at.x, blast.at.y), 20 * int(blast.life * 16))
            shade = mix(NIGHT, blast.colour, min(1, blast.life * 2.5))
            pygame.draw.aacircle(surface, shade, blast.at, 90 - 320 * blast.life**2, 2)
        for spark in self._sparks:
            shade = mix(NIGHT, spark.colour, min(1, spark.life * 4))
            pygame.draw.aaline(surface, shade, spark.at, spark.at - spark.velocity * 0.045, 2)
        if self._shake > 1:
            surface.scroll(*(round(random.uniform(-1, 1) * self._shake) for _ in "xy"))

    def _burst(self, at: Vector2, colour: Rgb, fatal: bool) -> None:
        if fatal:
            self._blasts.append(Spark(at.copy(), Vector2(), colour, 0.5))
        for _ in range(56 if fatal else 12):
            velocity = Vector2(random.uniform(90, 560), 0).rotate(random.uniform(0, 360))
            shade = mix(colour, WHITE, random.random() ** 3)
            self._sparks.append(Spark(at.copy(), velocity, shade, random.uniform(0.25, 0.7)))

    def _ship(self, surface: pygame.Surface, ship: Ship, client: ArenaClient) -> None:
        colour, trail = TEAMS[ship.colour], self._trails.get(ship.player, [])
        for index, point in enumerate(reversed(trail)):
            paint.glow(surface, mix(BLACK, colour, 0.36), (point.x, point.y), 19 - index // 2)
        paint.ship(surface, colour, (ship.x, ship.y), math.degrees(ship.aim))
        x, y = _label_place(ship)
        if score := client.score(ship.player):
            paint.text(surface, score.name, 20, colour, midbottom=(x, y))
        for pip in range(HEALTH):
            shade = colour if pip < ship.health else paint.EDGE
            pygame.draw.rect(surface, shade, (x - 19 + 13 * pip, y + 2, 11, 4), 0, 2)
        if ship is client.me:
            ready = 1 - ship.recharge / RECHARGE  # the ring fills for a dash
            ring = [Vector2(0, -28).rotate(9 * step * ready) for step in range(41)]
            centre = Vector2(ship.x, ship.y)
            pygame.draw.aalines(surface, colour, False, [centre + point for point in ring])


def _label_place(ship: Ship) -> paint.Point:
    """Above the ship, unless the edge of the field would cut the name off."""
    return min(max(ship.x, 50), WIDTH - 50), ship.y - 37 if ship.y > 56 else ship.y + 52


def _held_seat(surface: pygame.Surface, ship: Ship, client: ArenaClient) -> None:
    colour, at = TEAMS[ship.colour], Vector2(ship.x, ship.y)
    paint.ship(surface, mix(NIGHT, colour, 0.35), (at.x, at.y), math.degrees(ship.aim))
    for dot in range(12):
        turned = Vector2(28, 0).rotate(30 * dot + 40 * client.endpoint.time())
        pygame.draw.aacircle(surface, colour, at + turned, 2)
    x, y = _label_place(ship)
    if score := client.score(ship.player):
        paint.text(surface, score.name, 20, colour, midbottom=(x, y - 4))
    paint.text(surface, "seat held", 18, WHITE, midtop=(x, y - 4))


def _bullet(surface: pygame.Surface, bullet: Bullet) -> None:
    colour, head = TEAMS[bullet.colour], Vector2(bullet.x, bullet.y)
    back = Vector2(-1, 0).rotate_rad(bullet.angle)
    paint.glow(surface, colour, (bullet.x, bullet.y), 22)
    pygame.draw.aaline(surface, mix(colour, NIGHT, 0.5), head, head + back * 30, 2)
    pygame.draw.aaline(surface, colour, head, head + back * 16, 4)
    pygame.draw.aacircle(surface, WHITE, head, 3)


def _prize(surface: pygame.Surface, at: Vector2, now: float) -> None:
    paint.glow(surface, GOLD, (at.x, at.y), 50)
    pygame.draw.aacircle(surface, GOLD, at, 17, 2)
    for third in range(3):
        pygame.draw.aacircle(surface, WHITE, at + Vector2(7, 0).rotate(now * 160 + third * 120), 3)
