"""Runs the tutorial's game with no screen, as in `python coin_chase_bot.py main.py host`.

Whenever the picture changes, other than by movement, it prints a line such as
`gold=5 tomato:0 white:2`: how many things there are of each colour, and the score on each player.

It takes orders on stdin. A colour makes it steer to the nearest thing of that colour, and "quit"
closes the window.
"""

import math
import os
import runpy
import sys
import threading
from collections import Counter, defaultdict

import pygame

PLAYERS = ("white", "tomato")
order = None
circles, scores = [], []
keys = defaultdict(bool)
last_picture = None
draw_circle = pygame.draw.circle


class Font(pygame.font.Font):
    def render(self, text, *style):
        scores.append(f"{circles[-1][0]}:{text}")
        return super().render(text, *style)


def circle(screen, colour, centre, radius):
    circles.append((colour, centre))
    return draw_circle(screen, colour, centre, radius)


def end_frame():
    global last_picture
    things = Counter(colour for colour, _ in circles if colour not in PLAYERS)
    picture = " ".join(sorted([*(f"{colour}={n}" for colour, n in things.items()), *scores]))
    if picture != last_picture:
        print(last_picture := picture)
    press_keys()
    circles.clear()
    scores.clear()
    if order == "quit":
        pygame.event.post(pygame.event.Event(pygame.QUIT))


def press_keys():
    keys.clear()
    me = dict(circles).get("white")
    targets = [centre for colour, centre in circles if colour == order]
    if me and targets:
        x, y = min(targets, key=lambda target: math.dist(me, target))
        keys[pygame.K_LEFT], keys[pygame.K_RIGHT] = x < me[0] - 8, x > me[0] + 8
        keys[pygame.K_UP], keys[pygame.K_DOWN] = y < me[1] - 8, y > me[1] + 8


def read_orders():
    global order
    while line := os.read(0, 4096):  # sys.stdin's lock must not be held when Python exits
        order = line.decode().split()[-1]


pygame.font.Font, pygame.draw.circle, pygame.display.flip = Font, circle, end_frame
pygame.key.get_pressed = lambda: keys
threading.Thread(target=read_orders, daemon=True).start()
del sys.argv[0]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
