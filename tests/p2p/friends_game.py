"""Three releases of one game. Today's still plays with last month's."""

from typing import NamedTuple

from msgspec import defstruct

import tickwire as tw


class Release(NamedTuple):
    schema: tw.Schema
    Chat: type


def _release(version, oldest, *added):
    chat = defstruct("Chat", [("number", int), *added])
    return Release(tw.Schema("caves", version, messages=[chat], oldest=oldest), chat)


LAST_YEAR = _release(1, 1)
LAST_MONTH = _release(2, 1)
TODAY = _release(3, 2, ("mood", str, "calm"))
