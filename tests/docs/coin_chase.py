"""Plays the tutorial's game, which other pages build on."""

from pathlib import Path

TUTORIAL = "docs/tutorial.md"
PLACEHOLDER = "paste the invite here"
EARNED = r"([3-9]|\d\d+)"  # a score that nobody gets by standing where a coin appears
BOT = Path(__file__).with_name("coin_chase_bot.py")


def prepare(page):
    """Give another page the tutorial's files, and a rendezvous."""
    page.build_on(TUTORIAL)
    page.fill(PLACEHOLDER, page.rendezvous())


def host(page, main="main.py"):
    """Start a bot that hosts. Returns it and its code."""
    bot = page.start(BOT, main, "host")
    return bot, bot.expect(r"^The code is (\S+)$")[1]


def join(page, code, main="main.py"):
    return page.start(BOT, main, "join", code)
