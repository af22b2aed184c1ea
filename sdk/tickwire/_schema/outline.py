"""A schema's outline: all that two ends must agree on, in a form that can be compared.

The fingerprint is the hash of the whole outline. Ends with one fingerprint always match.
The outline that is sent may be shortened to fit, and serves only to explain a mismatch.
"""

import base64
import hashlib
from collections.abc import Iterable, Iterator
from itertools import zip_longest

import msgspec

from tickwire._schema.channels import Channel
from tickwire._schema.hooks import Hooks
from tickwire._schema.message_type import MessageType
from tickwire._schema.shapes import Description, Parts, describe
from tickwire._schema.values import check_shape
from tickwire_transports import printable

MAX_OUTLINE = 60_000

_MAX_TEXT = 499
_FORMAT = 1


class _Outline(msgspec.Struct, array_like=True):
    format: int
    name: str
    version: int
    parts: Parts | None  # None if there are too many to list
    digests: dict[str, bytes]  # stands in for `parts` if those are too long


_encode = msgspec.msgpack.Encoder(order="deterministic").encode
_decode = msgspec.msgpack.Decoder(_Outline).decode


def describe_all(
    channels: Iterable[Channel],
    types: Iterable[MessageType],
    others: Iterable[type],
    hooks: Hooks,
    raw_bytes: bool,
) -> Description:
    """All of a schema but its name and versions. `types` and `others` are sorted by name."""
    types = tuple(types)
    description = describe([*(message.type for message in types), *others], hooks)
    parts = description.parts
    if not raw_bytes:
        parts["the setting raw_bytes=False"] = {}
    for channel in channels:
        stages = [type(stage).__name__ for stage in channel.pipeline if stage.changes_wire]
        parts[f"channel '{channel.name}'"] = _without_none(
            delivery=channel.delivery.name,
            capacity=channel.capacity,
            pipeline=", ".join(stages) or None,
        )
    for message in types:
        parts[f"type {message.type.__name__}"] |= _without_none(
            channel=message.channel,
            max_size=message.max_size,
            sender=message.sender,  # always set, which marks this as a message, not a nested type
            key=message.key,
            max_rate=message.max_rate,
        )
    return description


def build(name: str, version: int, parts: Parts) -> tuple[str, bytes]:
    """The fingerprint, and the outline to send."""
    outline = _encode(_Outline(_FORMAT, name, version, parts, {}))
    fingerprint = base64.b32encode(hashlib.sha256(outline).digest()[:20]).decode().lower()
    if len(outline) > MAX_OUTLINE:
        outline = _encode(_Outline(_FORMAT, name, version, None, _digests(parts)))
    if len(outline) > MAX_OUTLINE:
        outline = _encode(_Outline(_FORMAT, name, version, None, {}))
    return fingerprint, outline


def differences(ours: bytes, theirs: bytes, us: str = "here", them: str = "there") -> str:
    """Say in under 500 printable characters how two outlines differ. `theirs` may be anything.

    `us` and `them` say where each side is, such as "on the server" and "on the client".
    """
    mine, other = _read(ours), _read(theirs)
    text = f"The schemas differ: {_describe_schema(mine)} {us}, {_describe_schema(other)} {them}."
    if mine is None or other is None or not mine.name or not other.name:
        return text
    return summarise(text, list(_compare(mine, other, us, them)))


def title(data: bytes) -> tuple[str, int | None]:
    """The schema's name and version. An outline that is unreadable, or of no schema, has none."""
    outline = _read(data)
    return (outline.name, outline.version) if outline and outline.name else ("", None)


def summarise(text: str, findings: list[str]) -> str:
    """`text`, and then as many findings as fit in under 500 characters."""
    for index, finding in enumerate(findings):
        sentence = f" {finding[0].upper()}{finding[1:]}."
        if len(text) + len(sentence) > _MAX_TEXT - len(" And 99,999 more."):
            return f"{text} And {len(findings) - index:,} more."
        text += sentence
    return text


def _without_none(**settings: object) -> dict[str, str]:
    return {name: str(value) for name, value in settings.items() if value is not None}


def _digests(parts: Parts) -> dict[str, bytes]:
    return {label: hashlib.sha256(_encode(part)).digest()[:6] for label, part in parts.items()}


def _read(data: bytes) -> _Outline | None:
    if len(data) > MAX_OUTLINE:
        return None
    try:
        check_shape(data, False)
        outline = _decode(data)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    return outline if outline.format == _FORMAT else None


def clip(text: str, limit: int = 50) -> str:
    text = "".join(char if char.isprintable() else " " for char in printable(text[: limit + 1]))
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _describe_schema(outline: _Outline | None) -> str:
    if outline is None:
        return "a schema that cannot be read"
    return f"'{clip(outline.name)}' version {outline.version}" if outline.name else "no schema"


def _compare(mine: _Outline, other: _Outline, us: str, them: str) -> Iterator[str]:
    if any(side.parts is None and not side.digests for side in (mine, other)):
        yield "they are too large to compare in detail"
        return
    ours, theirs = (side.digests or _digests(side.parts or {}) for side in (mine, other))
    for label in sorted(ours.keys() | theirs.keys()):
        thing = clip(label)
        if label not in ours or label not in theirs:
            yield f"{thing} exists only {us if label in ours else them}"
        elif ours[label] == theirs[label]:
            continue
        elif mine.parts and other.parts and label in mine.parts and label in other.parts:
            for finding in compare_part(mine.parts[label], other.parts[label], us, them):
                yield f"{thing}: {finding}"
        else:
            yield f"{thing} differs"


def compare_part(ours: dict[str, str], theirs: dict[str, str], us: str, them: str) -> Iterator[str]:
    for item in sorted(ours.keys() | theirs.keys()):
        here, there = ours.get(item), theirs.get(item)
        if here is None or there is None:
            value, side = (here, us) if there is None else (there, them)
            yield f"{clip(item)} ({clip(value or '')}) exists only {side}"
        elif here != there:
            # Long texts, such as an enum's values, are shown from just before they differ.
            pairs = enumerate(zip_longest(here, there))
            same = next(index for index, (one, other) in pairs if one != other)
            if same > 30:
                here, there = "..." + here[same - 10 :], "..." + there[same - 10 :]
            yield f"{clip(item)} is {clip(here)} {us} but {clip(there)} {them}"
