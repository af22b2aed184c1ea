"""The rules by which two versions of a schema may play together.

The rules are symmetric, so both ends reach the same answer from the same two `Terms`. Any
difference that is not allowed here is a conflict, so a new kind of part or property is strict until
it is listed. The other end's terms may hold anything.
"""

from collections.abc import Iterator

from tickwire import _checks as checks
from tickwire._schema.channels import MAX_CAPACITY
from tickwire._schema.outline import clip, compare_part
from tickwire._schema.terms import Terms

_MAY_BE_NEW = ("type ", "channel ", "entity ")
_LIMITS = {"max_size": checks.MAX_MESSAGE_SIZE, "capacity": MAX_CAPACITY, "max_rate": float("inf")}
_MESSAGE_RULES = ("sender", "channel", "key")


def is_message(part: dict[str, str]) -> bool:
    """Whether the type may be sent by itself, and is not only nested in others."""
    return "sender" in part


def limit(part: dict[str, str], name: str) -> float | None:
    """The part's `max_size`, `max_rate` or `capacity`, if it has a usable one."""
    try:
        value = float(part[name]) if name == "max_rate" else int(part[name])
    except (KeyError, ValueError):
        return None
    return value if 0 < value <= _LIMITS[name] else None


def conflicts(ours: Terms, theirs: Terms, us: str, them: str) -> Iterator[str]:
    """Why the two cannot play together. `us` and `them` are places, such as "on the server"."""
    if ours.name != theirs.name:
        yield f"the game is '{clip(ours.name)}' {us} but '{clip(theirs.name)}' {them}"
        return
    if (ours.version, ours.parts) == (theirs.version, theirs.parts):  # one fingerprint
        return
    yield from _of_range(ours, theirs, us)
    yield from _of_range(theirs, ours, them)
    for label in sorted(ours.parts.keys() | theirs.parts.keys()):
        if label in ours.parts and label in theirs.parts:
            for finding in _of_part(label, ours, theirs, us, them):
                yield f"{clip(label)}: {finding}"
        elif not label.startswith(_MAY_BE_NEW):
            yield f"{clip(label)} exists only {us if label in ours.parts else them}"


def _of_range(side: Terms, other: Terms, place: str) -> Iterator[str]:
    if side.oldest is None:
        yield f"Schema.oldest is not set {place}"
    elif other.version < side.oldest:
        yield f"version {other.version} is older than the oldest allowed {place}, {side.oldest}"


def _of_part(label: str, ours: Terms, theirs: Terms, us: str, them: str) -> Iterator[str]:
    here, there = ours.parts[label], theirs.parts[label]
    if here == there:
        return
    allowed = {name for name in _LIMITS if name not in there or limit(there, name) is not None}
    if is_message(here) != is_message(there):
        allowed.update(_MESSAGE_RULES)
    if label not in ours.closed and label not in theirs.closed:
        allowed.update(set(ours.optional.get(label, ())) - there.keys())
        allowed.update(set(theirs.optional.get(label, ())) - here.keys())
    if _one_extends_the_other(here.get("array order"), there.get("array order")):
        allowed.add("array order")
    yield from compare_part(_without(here, allowed), _without(there, allowed), us, them)


def _one_extends_the_other(order: str | None, other: str | None) -> bool:
    if order is None or other is None:
        return False
    shorter, longer = sorted((order, other), key=len)
    return not shorter or longer.startswith(f"{shorter}, ")


def _without(part: dict[str, str], items: set[str]) -> dict[str, str]:
    return {item: value for item, value in part.items() if item not in items}
