"""An entity between two commits, as a replica draws it and a host rewinds it."""

import copy
import math
from typing import Any

from tickwire.sync._rows import Row


def gap(start: Any, end: Any, wrap: float) -> list[float]:
    """How far each coordinate of a `Smooth` value is from `start` to `end`, the short way round."""
    pairs = [(start, end)] if isinstance(start, int | float) else zip(start, end, strict=False)
    gaps = [last - first if math.isfinite(last - first) else 0.0 for first, last in pairs]
    return [math.remainder(each, wrap) for each in gaps] if wrap else gaps


def moved(value: Any, by: list[float], wrap: float, near: Any) -> Any:
    """`value` plus `by`. An angle stays in the usual range that it and `near` are both in."""
    if not isinstance(value, int | float):
        parts = zip(value, by, near, strict=False)
        return type(value)([moved(part, [step], wrap, other) for part, step, other in parts])
    result = value + (round(by[0]) if isinstance(value, int) else by[0])
    if wrap and result != value:
        if 0 <= value <= wrap and 0 <= near <= wrap:
            return type(value)(result % wrap)
        if abs(value) <= wrap / 2 and abs(near) <= wrap / 2:
            return type(value)(math.remainder(result, wrap))
    return result


def blends(start: Row, end: Row) -> bool:
    """Whether the entity is drawn moving from one row to the other."""
    if start is end or start.kind is not end.kind or start.teleports() != end.teleports():
        return False
    return bool(start.kind.declared.smooth)


def between(start: Row, end: Row, fraction: float) -> Any:
    """Only for rows that `blends` allows. Fields that are not `Smooth` are those of `start`."""
    first, last, declared = start.shared(), end.shared(), start.kind.declared
    values = {}
    for name, wrap in declared.smooth.items():
        old, new = getattr(first, name), getattr(last, name)
        if not wrap and type(old) is float and math.isfinite(new - old):  # by far the most common
            values[name] = old + (new - old) * fraction
        else:
            values[name] = moved(old, [each * fraction for each in gap(old, new, wrap)], wrap, new)
    entity = copy.copy(first)
    declared.update(entity, values)
    return entity
