"""Checks on settings. Each returns the value in its plain type or raises `ConfigError`."""

import math
import numbers
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from tickwire._errors import ConfigError
from tickwire_transports import printable

T = TypeVar("T")

MAX_MESSAGE_SIZE = 32 << 20
MAX_PACKET_BUDGET = 9000
MAX_INT = 2**63 - 1
MAX_NAME = 128

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 100


def shown(value: object) -> str:
    """A short `repr` that is safe to print."""
    try:
        return printable(_brief.repr(value))
    except ValueError:  # Python refuses to print an int of thousands of digits
        return f"a huge {type(value).__name__}"


def refusal(what: str, wanted: str, value: object) -> ConfigError:
    """The error for a setting called `what` that should have been `wanted`."""
    return ConfigError(f"{what} must be {wanted}, not {shown(value)}.")


def integer(what: str, value: object, low: float, high: float = MAX_INT) -> int:
    """An int from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise refusal(what, "an int", value)
    result = int(value)
    if result < low and high == MAX_INT:
        raise refusal(what, f"at least {low:,}", value)
    if not low <= result <= high:
        raise refusal(what, f"from {low:,} to {high:,}", value)
    return result


def _finite(what: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise refusal(what, "a number", value)
    try:
        result = float(value)
    except OverflowError:
        result = math.inf
    if not math.isfinite(result):
        raise refusal(what, "a finite number", value)
    return result


def at_least(what: str, value: object, low: float) -> float:
    """A finite number of `low` or more."""
    result = _finite(what, value)
    if result < low:
        raise refusal(what, f"at least {low:g}", value)
    return result


def positive(what: str, value: object) -> float:
    """A finite number above zero."""
    result = _finite(what, value)
    if result <= 0:
        raise refusal(what, "above 0", value)
    return result


def probability(what: str, value: object) -> float:
    """A number from 0 to 1."""
    result = _finite(what, value)
    if not 0 <= result <= 1:
        raise refusal(what, "a probability from 0 to 1 (5% is 0.05)", value)
    return result


def flag(what: str, value: object) -> bool:
    """True or False."""
    if not isinstance(value, bool):
        raise refusal(what, "True or False", value)
    return value


def choice(what: str, value: object, *choices: str) -> str:
    """One of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise refusal(what, " or ".join(map(repr, choices)), value)
    return value


def name(what: str, value: object) -> str:
    """A short, printable text that is not blank."""
    if not (
        isinstance(value, str) and value.strip() and value.isprintable() and len(value) <= MAX_NAME
    ):
        raise refusal(what, f"a str of 1 to {MAX_NAME} printable characters", value)
    return str.__str__(value)


def instance(what: str, value: object, kind: type[T]) -> T:
    """An instance of one of tickwire's classes."""
    if isinstance(value, kind):
        return value
    if isinstance(value, type) and issubclass(value, kind):
        raise ConfigError(f"{what} must be an instance, not a class: write {value.__name__}(...).")
    raise refusal(what, f"a tickwire.{kind.__name__}", value)


def items(what: str, value: object) -> tuple[object, ...]:
    """The members of a list or a similar collection."""
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise refusal(what, "a list", value)
    return tuple(value)


def instances(what: str, value: object, kind: type[T]) -> tuple[T, ...]:
    """A list of instances of one of tickwire's classes."""
    return tuple(
        instance(f"{what}[{index}]", item, kind) for index, item in enumerate(items(what, value))
    )


class Fields:
    """Checks the fields of a frozen dataclass, and stores each in its plain type."""

    def __init__(self, owner: object, prefix: str) -> None:
        self._owner = owner
        self._prefix = prefix

    def check(self, field: str, check: Callable[..., object], *bounds: object) -> None:
        """Replace the field with `check(its name, its value, *bounds)`."""
        value = check(self._prefix + field, getattr(self._owner, field), *bounds)
        object.__setattr__(self._owner, field, value)

    def optional(self, field: str, check: Callable[..., object], *bounds: object) -> None:
        """The same, for a field that may be None."""
        if getattr(self._owner, field) is not None:
            self.check(field, check, *bounds)


def own_subclass(subclass: type) -> None:
    """Refuse a subclass of a final class, unless it is one of tickwire's own."""
    if not subclass.__module__.startswith("tickwire."):
        raise TypeError(
            f"{subclass.__base__} is final. Keep it in an attribute of {subclass.__name__}, or "
            "keep your own object in Peer.user."
        )
