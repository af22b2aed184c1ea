"""Releases of one game, with every kind of change that the rules for mixed versions know."""

from typing import Literal

from msgspec import defstruct

import tickwire as tw

TEXT, MOOD = ("text", str), ("mood", int, 0)
LOBBY = tw.Channel("lobby", tw.Delivery.RELIABLE)
PING = defstruct("Ping", [])


def release(version=1, fields=(TEXT,), *, struct=None, rules=None, more=(), name="caves", **rest):
    chat = tw.MessageType(defstruct("Chat", fields, **struct or {}), **rules or {})
    given = {"oldest": 1, "channels": [LOBBY], "messages": [chat, PING, *more]}
    return tw.Schema(name, version, **given | rest)


def many(kind):
    """Enough that the outline is abridged."""
    fields = [(f"field_with_a_long_name_{number}", int) for number in range(40)]
    return [
        defstruct(f"Big{number}", [*fields, ("last", kind if number == 7 else int)])
        for number in range(45)
    ]


RELEASES = {
    "none": None,
    "first": release(),
    "strict": release(oldest=None),
    "strict_changed": release(2, [("text", bytes), MOOD], oldest=None, channels=[]),
    "other_game": release(name="mines"),
    "optional_field": release(2, [TEXT, MOOD]),
    "required_field": release(2, [TEXT, ("mood", int)]),
    "retyped": release(1, [("text", int)]),
    "cut_off": release(5, oldest=3),
    "closed": release(3, struct={"forbid_unknown_fields": True}),
    "array": release(3, struct={"array_like": True}),
    "longer_array": release(4, [TEXT, MOOD], struct={"array_like": True}),
    "limits": release(2, rules={"max_size": 20, "max_rate": 2.5}),
    "routed": release(2, rules={"channel": "lobby", "sender": "client"}),
    "grown": release(
        3,
        more=[defstruct("Aim", [("at", int)])],
        channels=[
            tw.Channel("bulk", tw.Delivery.RELIABLE, pipeline=[tw.Compress()]),
            tw.Channel("lobby", tw.Delivery.RELIABLE, capacity=5),
        ],
    ),
    "nested_only": release(2, messages=[defstruct("Say", [("chat", defstruct("Chat", [TEXT]))])]),
    "untyped": release(2, messages=[]),
    "no_bytes": release(2, raw_bytes=False),
    "synced": release(2, entities=[defstruct("Ship", [("x", float)])]),
    "enum": release(2, [("text", Literal[tuple(range(40))])]),
    "longer_enum": release(2, [("text", Literal[tuple(range(41))])]),
    "large": release(more=many(int), oldest=None),
    "large_changed": release(more=many(str), oldest=None),
}
