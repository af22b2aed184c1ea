"""The strip under the field: the join code, buttons that copy it and the invite, and the keys."""

import pygame

from . import paint
from .match import Match
from .paint import DIM, EDGE, FOOTER, GOLD, GREEN, NIGHT, WHITE

CARD = pygame.Rect(14, FOOTER.y + 10, 372, FOOTER.h - 20)
BUTTONS = {
    "code": pygame.Rect(CARD.right - 142, CARD.y + 8, 134, 27),
    "invite": pygame.Rect(CARD.right - 142, CARD.bottom - 35, 134, 27),
}
CODE = (38, 212)  # a size at which the widest code fits, and that width
SHORTCUTS = {"code": "F3", "invite": "F2"}
KEYS = [
    [("WASD", "move"), ("Click", "fire"), ("Space", "dash")],
    [("Enter", "chat"), ("Tab", "graphs"), ("Esc", "leave")],
]


def draw(screen: pygame.Surface, match: Match, copied: str | None) -> None:
    """`copied` names the button that has just been used."""
    screen.fill(NIGHT, FOOTER)
    paint.panel(screen, CARD, EDGE, paint.mix(NIGHT, GOLD, 0.05 * bool(match.code)))
    paint.text(screen, "JOIN CODE", 19, DIM, midleft=(CARD.x + 14, CARD.y + 19))
    at = (CARD.x + 14, CARD.y + 50)
    if match.code:
        paint.text(screen, paint.fit(match.code, *CODE), CODE[0], GOLD, midleft=at)
    else:
        waiting = match.server and match.server.awaiting_code
        paint.text(screen, "Getting one…" if waiting else "None. F3 says why", 26, DIM, midleft=at)

    for what, text in (("code", match.code), ("invite", match.invite)):
        area = BUTTONS[what]
        if what == copied:
            pygame.draw.rect(screen, GREEN, area, border_radius=10)
            paint.text(screen, "Copied", 22, NIGHT, center=area.center)
        else:
            paint.panel(screen, area, EDGE, paint.mix(NIGHT, EDGE, 0.5 * bool(text)))
            middle = area.centery + 1
            paint.text(screen, SHORTCUTS[what], 20, DIM, midleft=(area.x + 12, middle))
            colour = WHITE if text else paint.mix(EDGE, DIM, 0.4)
            paint.text(screen, f"Copy {what}", 20, colour, midleft=(area.x + 38, middle))

    for column, keys in enumerate(KEYS):
        for row, (key, action) in enumerate(keys):
            x, y = FOOTER.right - 162 + 94 * column, FOOTER.y + 25 + 24 * row
            paint.text(screen, key, 19, midright=(x, y))
            paint.text(screen, action, 19, DIM, midleft=(x + 6, y))
