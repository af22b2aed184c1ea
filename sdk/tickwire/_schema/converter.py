"""How a class that msgspec does not know goes on the wire."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec import inspect as kinds

from tickwire import _checks as checks
from tickwire._errors import ConfigError

# msgspec encodes their subclasses by itself, and never asks a converter.
_CONTAINERS = (list, tuple, dict, set, frozenset)


@dataclass(frozen=True)
class Converter:
    """Lets messages have fields of the class `cls`. List it in `Schema.converters`.

    Attributes:
        cls: The class. An instance of a subclass is encoded in the same way.
        wire: The type that is sent in its place, such as `tuple[int, int]`. What arrives is
            validated against this type before `decode` sees it.
        encode: Turns an instance into a `wire` value.
        decode: Turns a `wire` value into an instance. An exception makes the message invalid.

    Raises:
        ConfigError: A value has the wrong type, or `cls` is one that needs no converter, such as a
            dataclass, an enum or a container.
    """

    cls: type[Any]
    wire: Any
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]

    def __post_init__(self) -> None:
        if not isinstance(self.cls, type):
            raise checks.refusal("Converter.cls", "a class", self.cls)
        for name in ("encode", "decode"):
            if not callable(getattr(self, name)):
                raise checks.refusal(f"Converter.{name}", "a function", getattr(self, name))
        if not _is_convertible(self.cls):
            raise ConfigError(
                f"{self.cls.__name__} has a wire form of its own, so its Converter would never "
                "run. Leave it out, and convert the classes of its fields or items instead."
            )


def _is_convertible(cls: type) -> bool:
    if cls is object or issubclass(cls, _CONTAINERS):
        return False
    try:
        return isinstance(kinds.type_info(cls), kinds.CustomType)
    except (TypeError, NameError):  # msgspec looked inside it, so it is one of msgspec's kinds
        return False
