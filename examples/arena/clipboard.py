"""The system's clipboard, which some desktops do not offer."""

import pygame


def copy(text: str) -> bool:
    """Returns whether `text` is on the clipboard now."""
    try:
        pygame.scrap.put_text(text)
    except pygame.error:
        return False
    return paste() == text


def paste() -> str:
    try:
        return pygame.scrap.get_text()
    except pygame.error:
        return ""
