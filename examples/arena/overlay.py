"""Graphs of round trip, loss and bandwidth, all from `Peer.stats`."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import pygame

import tickwire as tw

from . import paint
from .paint import BLACK, CYAN, DIM, GREEN, PINK, SCREEN, VIOLET, Rgb

INTERVAL = 0.125  # seconds between samples
SAMPLES = 80
WINDOW = 8  # samples that bandwidth is averaged over
CARD = pygame.Rect(SCREEN[0] - 284, SCREEN[1] - 272, 268, 256)


class Sample(NamedTuple):
    rtt: float  # ms
    loss: float  # per cent of the packets sent
    down: float  # kB/s
    up: float


class Overlay:
    def __init__(self) -> None:
        self.samples: deque[Sample] = deque(maxlen=SAMPLES)
        self._readings: deque[tuple[float, tw.PeerStats]] = deque(maxlen=WINDOW)

    def update(self, client: tw.Client) -> None:
        """The counters run from the start of the connection, so a rate is a difference of two."""
        now = client.time()
        if self._readings and now - self._readings[-1][0] < INTERVAL:
            return
        new = client.server.stats
        if self._readings:
            then, old = self._readings[0]
            self.samples.append(
                Sample(
                    rtt=1000 * new.rtt,
                    loss=100 * new.loss,
                    down=(new.bytes_received - old.bytes_received) / (now - then) / 1000,
                    up=(new.bytes_sent - old.bytes_sent) / (now - then) / 1000,
                )
            )
        self._readings.append((now, new))

    def draw(self, screen: pygame.Surface, transport: str, faint: bool) -> None:
        if self.samples:
            layer = screen.subsurface(CARD).copy()
            self._draw_card(layer, transport)
            layer.set_alpha(90 if faint else 255)
            screen.blit(layer, CARD)

    def _draw_card(self, screen: pygame.Surface, transport: str) -> None:
        card = screen.get_rect()
        paint.panel(screen, card)
        paint.text(screen, "NETWORK", 19, DIM, midleft=(card.x + 14, card.y + 21))
        paint.text(screen, transport.upper(), 21, midright=(card.right - 14, card.y + 21))

        rtt, loss, down, up = zip(*self.samples, strict=True)
        rows = [
            ("round trip", f"{rtt[-1]:.0f} ms", 50, [(rtt, CYAN)]),
            ("loss", f"{loss[-1]:.1f}%", 10, [(loss, PINK)]),
            ("down / up", f"{down[-1]:.1f} / {up[-1]:.1f} kB/s", 5, [(down, GREEN), (up, VIOLET)]),
        ]
        for row, (title, figure, least, series) in enumerate(rows):
            plot = pygame.Rect(card.x + 14, card.y + 60 + 71 * row, card.w - 28, 40)
            paint.text(screen, title, 20, DIM, bottomleft=(plot.x, plot.y - 4))
            paint.text(screen, figure, 22, series[0][1], bottomright=(plot.right, plot.y - 4))
            screen.fill((16, 19, 42), plot)
            top = 1.25 * max(least, *(max(values) for values, _ in series))
            for values, colour in series:
                _graph(screen, plot, [value / top for value in values], colour)


def _graph(screen: pygame.Surface, plot: pygame.Rect, shares: Sequence[float], colour: Rgb) -> None:
    right, floor, step = plot.right - 1, plot.bottom - 1, (plot.w - 1) / (SAMPLES - 1)
    line = [(right - age * step, floor - share * plot.h) for age, share in enumerate(shares[::-1])]
    if len(line) > 1:
        tint = pygame.Surface(screen.size)
        area = [*line, (line[-1][0], floor), (right, floor)]
        pygame.draw.polygon(tint, paint.mix(BLACK, colour, 0.13), area)
        screen.blit(tint, (0, 0), special_flags=pygame.BLEND_RGB_ADD)
        pygame.draw.aalines(screen, colour, False, line)
