"""Graphs of round trip, loss and bandwidth, all from `Peer.stats`."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import pygame

import tickwire as tw

from . import paint
from .paint import BLACK, CYAN, DIM, FOOTER, GREEN, PINK, VIOLET, Rgb

INTERVAL = 0.125  # seconds between samples
SAMPLES = 80
WINDOW = 8  # samples that bandwidth is averaged over
PLOTS = [pygame.Rect(406 + 220 * column, FOOTER.y + 32, 200, 54) for column in range(3)]


class Sample(NamedTuple):
    rtt: float  # ms
    loss: float  # per cent of the packets sent
    down: float  # kB/s
    up: float


class Graphs:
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

    def draw(self, screen: pygame.Surface, server: tw.Peer) -> None:
        if not self.samples:
            return
        rtt, loss, down, up = zip(*self.samples, strict=True)
        rows = [
            ("round trip", f"{rtt[-1]:.0f} ms", 50, [(rtt, CYAN)]),
            ("loss", f"{loss[-1]:.1f}%", 10, [(loss, PINK)]),
            ("down / up", f"{down[-1]:.1f} / {up[-1]:.1f} kB/s", 5, [(down, GREEN), (up, VIOLET)]),
        ]
        for plot, (title, figure, least, series) in zip(PLOTS, rows, strict=True):
            paint.text(screen, title, 20, DIM, bottomleft=(plot.x, plot.y - 4))
            paint.text(screen, figure, 22, series[0][1], bottomright=(plot.right, plot.y - 4))
            screen.fill((16, 19, 42), plot)
            top = 1.25 * max(least, *(max(values) for values, _ in series))
            for values, colour in series:
                _graph(screen.subsurface(plot), [value / top for value in values], colour)
        paint.text(screen, _path(server), 19, bottomleft=(PLOTS[0].x + 7, PLOTS[0].bottom - 5))


def _path(server: tw.Peer) -> str:
    if server.via == "local":
        return "You are the host"
    route = "relayed" if server.route == "relay" else "direct"
    return f"{server.transport.upper() if server.via == 'udp' else 'WebSocket'}, {route}"


def _graph(plot: pygame.Surface, shares: Sequence[float], colour: Rgb) -> None:
    right, floor, step = plot.width - 1, plot.height - 1, (plot.width - 1) / (SAMPLES - 1)
    line = [(right - age * step, floor * (1 - share)) for age, share in enumerate(shares[::-1])]
    if len(line) > 1:
        tint = pygame.Surface(plot.size)
        area = [*line, (line[-1][0], floor), (right, floor)]
        pygame.draw.polygon(tint, paint.mix(BLACK, colour, 0.13), area)
        plot.blit(tint, (0, 0), special_flags=pygame.BLEND_RGB_ADD)
        pygame.draw.aalines(plot, colour, False, line)
