"""Makes a map. Only the server does; each client downloads the result."""

import math
import random

from .protocol import CLOUDS_SIZE, HEIGHT, STARS_SIZE, WIDTH, Level, Wall

# Walls keep out of the lanes that these lie on.
SPAWNS = [(x, y) for x in (60, WIDTH // 2, WIDTH - 60) for y in (50, HEIGHT - 50)]
SPAWNS += [(60, HEIGHT // 2), (WIDTH - 60, HEIGHT // 2)]
CENTRE = (WIDTH // 2, HEIGHT // 2)

_CELLS = [(220, 190), (460, 190), (220, HEIGHT - 190), (460, HEIGHT - 190)]
_SHAPES = [(16, 76), (76, 16), (34, 34), (16, 56)]


def generate(rng: random.Random) -> Level:
    """A map that looks the same from either end, so that no side has the better cover."""
    walls = []
    for (x, y), (dx, dy) in zip(_CELLS, rng.sample(_SHAPES, len(_CELLS)), strict=True):
        x, y = x + rng.randint(-20, 20), y + rng.randint(-16, 16)
        for cx, cy in ((x, y), (WIDTH - x, HEIGHT - y)):
            walls.append(Wall(cx - dx, cy - dy, cx + dx, cy + dy))

    # Nearly all black, and left uncompressed so that the progress bar has something to show.
    stars = bytearray(math.prod(STARS_SIZE))
    for _ in range(420):
        stars[rng.randrange(len(stars))] = int(20 + 130 * rng.random() ** 3)

    first = rng.choice(["Cobalt", "Violet", "Silent", "Broken", "Outer"])
    second = rng.choice(["Drift", "Reach", "Foundry", "Expanse", "Relay"])
    clouds = rng.randbytes(math.prod(CLOUDS_SIZE))
    return Level(f"{first} {second}", tuple(walls), clouds, bytes(stars))
