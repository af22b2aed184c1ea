"""Releases of one game. Each call makes its own classes, as another build would have."""

from types import SimpleNamespace

from msgspec import defstruct

import tickwire as tw

RELIABLE = tw.Delivery.RELIABLE


def release(version, oldest=1, *, name="caves", chat=(), rules=(), more=(), channel=(), **settings):
    """Version 2 adds a field, a type and a channel that sort first. Version 3 drops `Wave`."""
    fields = [("text", str), *([("mood", str, "calm")] if version >= 2 else [])]
    game = SimpleNamespace(
        Chat=defstruct("Chat", **{"fields": fields, **dict(chat)}),
        Move=defstruct("Move", [("id", int), ("x", float)], array_like=True),
        Wave=defstruct("Wave", []),
        Boost=defstruct("Boost", [("power", int)]),
    )
    channels = [
        tw.Channel("lobby", **{"delivery": RELIABLE, **dict(channel)}),
        tw.Channel("state", tw.Delivery.UNRELIABLE_SEQUENCED),
        tw.Channel("world", RELIABLE, pipeline=[tw.Compress()]),
    ]
    messages = [
        tw.MessageType(game.Chat, **{"channel": "lobby", **dict(rules)}),
        tw.MessageType(game.Move, channel="state", key="id"),
        *more,
    ]
    if version >= 2:
        channels.append(tw.Channel("extras", tw.Delivery.RELIABLE_UNORDERED))
        messages.append(game.Boost)
    if version < 3:
        messages.append(game.Wave)
    game.schema = tw.Schema(
        name, version, channels=channels, messages=messages, oldest=oldest, **settings
    )
    return game
