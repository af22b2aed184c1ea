"""What msgspec calls for the values and types that it does not know."""

from collections.abc import Callable, Iterable
from typing import Any, get_origin

import msgspec

from tickwire._schema import libraries
from tickwire._schema.converter import Converter

_UNWRAP: dict[type, Callable[[Any], object]] = {
    float: float,
    int: int,
    str: "".join,
    bytes: memoryview,
}


class Hooks:
    """A schema's converters, in front of the built-in ones.

    Only a field that is annotated as an array turns back into one, so where there is no such field
    `arrays` is false, and an array is refused.
    """

    def __init__(self, converters: Iterable[Converter] = (), arrays: bool = False) -> None:
        self.converters = tuple(converters)
        self.pack = msgspec.msgpack.Encoder(enc_hook=self.encode).encode
        self._arrays = arrays
        self._by_class: dict[type, Converter | None] = {one.cls: one for one in self.converters}
        self._encoders: dict[type, Callable[[Any], object]] = {}

    def find(self, cls: type) -> Converter | None:
        """The converter for a field that is annotated with `cls`."""
        if cls not in self._by_class:
            self._by_class[cls] = libraries.converter_for(cls)
        return self._by_class[cls]

    def encode(self, value: object) -> object:
        """What goes in place of `value`. Raises TypeError."""
        encoder = self._encoders.get(type(value))
        if encoder is None:
            encoder = self._encoders[type(value)] = self._choose_encoder(value)
        try:
            return encoder(value)
        except Exception as error:  # a game's converter may raise anything
            raise TypeError(f"{type(value).__name__} was not converted: {error!r}") from error

    def _choose_encoder(self, value: object) -> Callable[[Any], object]:
        for cls in type(value).__mro__:
            converter = self.find(cls)
            if converter is not None and (self._arrays or not libraries.is_array(cls)):
                return converter.encode
            if cls in _UNWRAP:
                return _UNWRAP[cls]
        scalar = libraries.scalar_type(value)
        if scalar is None:
            raise TypeError(f"{type(value).__name__} is not a plain value")
        return scalar

    def decode(self, annotation: Any, value: object) -> object:
        """The value of a field with that annotation. Raises ValueError."""
        converter = self.find(get_origin(annotation) or annotation)
        if converter is None:  # `object`, which msgspec treats as a class like any other
            return value
        try:
            wire = msgspec.convert(
                value, converter.wire, builtin_types=(bytes, bytearray), dec_hook=self.decode
            )
            return converter.decode(wire)
        except Exception as error:  # msgspec adds the field's path only to a ValueError's text
            cause = str(error).replace(" - at `$", " - in `")[:150] or type(error).__name__
            raise ValueError(f"Not a valid {converter.cls.__name__} ({cause})") from None


BUILT_IN_HOOKS = Hooks()
