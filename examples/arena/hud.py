"""The words over the arena: scores, the round's clock, chat, and the download's progress bar."""

import math

import pygame

from . import paint
from .client import ArenaClient
from .paint import BAR, CYAN, DIM, EDGE, FIELD, GOLD, NIGHT, PINK, SCREEN, TEAMS, WHITE

WIDTH, HEIGHT = SCREEN
CHAT_SECONDS = 12.0


def loading(screen: pygame.Surface, client: ArenaClient, rejoining: bool) -> None:
    card = pygame.Rect(0, 0, 620, 190).move_to(center=(WIDTH // 2, HEIGHT // 2))
    track = pygame.Rect(card.x + 40, card.y + 96, card.w - 80, 12)
    paint.panel(screen, card)
    title, share, amount = "Getting back in…" if rejoining else "Connecting…", 0.0, ""
    if client.level:
        title, share = f"Entering {client.level.name}", 1.0
    elif client.endpoint.connected:
        title = "Downloading the map"
        if progress := client.download():
            received, total = progress
            share, amount = received / total, f"{received // 1000} of {total // 1000} kB"
    paint.text(screen, title, 38, midleft=(track.x, card.y + 56))
    paint.text(screen, amount, 24, CYAN, midleft=(track.x, card.y + 144))
    paint.text(screen, "Esc cancels", 22, DIM, midright=(track.right, card.y + 144))
    pygame.draw.rect(screen, EDGE, track, border_radius=6)
    pygame.draw.rect(screen, CYAN, track.move_to(w=round(track.w * share)), border_radius=6)
    paint.ship(screen, CYAN, (track.x + track.w * share, track.centery), 0)


def scores(screen: pygame.Surface, client: ArenaClient) -> None:
    screen.fill(NIGHT, (0, 0, WIDTH, BAR))
    board = client.board
    left = max(0, math.ceil(board.until - client.endpoint.server.remote_time()))
    clock = f"{left // 60}:{left % 60:02}"
    paint.text(screen, clock, 44, PINK if left <= 10 else WHITE, midright=(WIDTH - 20, BAR / 2 + 2))

    width = min(190, (WIDTH - 120) // max(1, len(board.scores)))
    for place, score in enumerate(board.scores):
        chip = pygame.Rect(14 + place * width, 10, width - 10, BAR - 20)
        colour, mine = TEAMS[score.colour], score.id == client.endpoint.id
        if score.away:
            colour = paint.mix(EDGE, DIM, 0.7)
        paint.panel(screen, chip, colour if mine else EDGE, paint.mix(NIGHT, colour, 0.13))
        name = paint.fit(score.name, 24, chip.w - 70)
        paint.text(screen, name, 24, colour, midleft=(chip.x + 13, chip.centery + 1))
        figure = colour if score.away else WHITE
        paint.text(
            screen, str(score.points), 28, figure, midright=(chip.right - 13, chip.centery + 1)
        )

    if client.interrupted:
        _banner(screen, "Waiting for the server…", "Esc leaves, and gives up your seat", PINK)
    elif not board.playing and board.scores:
        winner = board.scores[0]
        _banner(screen, f"{winner.name} wins", f"Next round in {left}", TEAMS[winner.colour])


def _banner(screen: pygame.Surface, title: str, note: str, colour: paint.Rgb) -> None:
    card = pygame.Rect(0, 0, 620, 140).move_to(center=FIELD.center)
    paint.panel(screen, card, colour)
    paint.text(screen, title, 60, colour, center=(card.centerx, card.y + 54))
    paint.text(screen, note, 26, DIM, center=(card.centerx, card.y + 104))


def chat(screen: pygame.Surface, client: ArenaClient, typing: str | None) -> None:
    y = FIELD.bottom + 6
    if typing is not None:
        y -= 34
        paint.panel(screen, pygame.Rect(14, y - 16, 700, 30), GOLD)
        paint.text(screen, typing + "|", 24, midleft=(24, y))
    for arrived, line in reversed(client.chat):
        if typing is None and client.endpoint.time() - arrived > CHAT_SECONDS:
            break
        y -= 25
        x = 24
        if line.name:
            x = paint.text(screen, line.name, 24, TEAMS[line.colour], midleft=(x, y - 8)).right + 9
        paint.text(screen, line.text, 24, WHITE if line.name else DIM, midleft=(x, y - 8))
