"""What a fuzz target is, and how one input becomes a sequence of steps."""

from collections.abc import Callable
from typing import NamedTuple

_BETWEEN = b"\xfe\xed"  # a separator survives mutation better than a length does
_MOST_STEPS = 24


class Target(NamedTuple):
    run: Callable[[bytes], None]
    """Returns for any input. Whatever it raises is a finding."""
    seeds: Callable[[], list[bytes]]
    weight: int = 1  # its share of the time


def script(*steps: bytes) -> bytes:
    return _BETWEEN.join(steps)


def steps_of(data: bytes) -> list[bytes]:
    return [step for step in data.split(_BETWEEN)[:_MOST_STEPS] if step]


def check_text(text: str) -> None:
    """Text from outside must be safe to print. Joiners are let through on purpose."""
    assert text.replace("\u200c", "").replace("\u200d", "").isprintable(), ascii(text)
