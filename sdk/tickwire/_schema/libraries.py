"""Converters for pygame's and numpy's types.

Neither library is imported here. A game that has one of their values has imported it already.
"""

import math
import sys
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from tickwire._schema.converter import Converter

_Int32 = Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)]
_Byte = Annotated[int, Meta(ge=0, le=255)]

_PYGAME: dict[str, object] = {
    "Vector2": tuple[float, float],
    "Vector3": tuple[float, float, float],
    "Rect": tuple[_Int32, _Int32, _Int32, _Int32],
    "FRect": tuple[float, float, float, float],
    "Color": Annotated[tuple[_Byte, ...], Meta(min_length=3, max_length=4)],
}

# An array goes as its dtype, its shape, and its items: little-endian, in row-major order.
_Dtype = Literal[
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"
]
_Shape = Annotated[tuple[Annotated[int, Meta(ge=0)], ...], Meta(max_length=32)]
_DTYPES = frozenset(get_args(_Dtype))
_MAX_EMPTY_EXTENT = 65_536  # a shape like (2**40, 0) costs no bytes, and a loop over it never ends

_SCALARS: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float}  # by the dtype's kind


def converter_for(cls: type) -> Converter | None:
    """The converter for exactly this class, if a field may be annotated with it."""
    if is_array(cls):
        return Converter(cls, tuple[_Dtype, _Shape, bytes], _encode_array, _decode_array)
    if cls.__name__ in _PYGAME and cls is getattr(sys.modules.get("pygame"), cls.__name__, None):
        return Converter(cls, _PYGAME[cls.__name__], tuple, lambda items: cls(*items))
    return None


def is_array(cls: type) -> bool:
    return cls is getattr(sys.modules.get("numpy"), "ndarray", None)


def scalar_type(value: Any) -> type | None:
    """bool, int or float, if `value` is a numpy scalar that stands for one."""
    generic = getattr(sys.modules.get("numpy"), "generic", None)
    return _SCALARS.get(value.dtype.kind) if generic and isinstance(value, generic) else None


def _encode_array(value: object) -> tuple[str, tuple[int, ...], bytes]:
    array = sys.modules["numpy"].asarray(value)
    dtype = f"{array.dtype.kind}{array.dtype.itemsize}"
    if dtype not in _DTYPES:
        raise TypeError(f"an array must hold numbers or bools, not {array.dtype}")
    return dtype, array.shape, array.astype(f"<{dtype}", copy=False).tobytes()


def _decode_array(wire: tuple[str, tuple[int, ...], bytes]) -> object:
    dtype, shape, data = wire
    if math.prod(shape) * int(dtype[1:]) != len(data):
        raise ValueError(f"an array's shape does not fit its {len(data):,} bytes")
    if not data and math.prod(filter(None, shape)) > _MAX_EMPTY_EXTENT:
        raise ValueError("an empty array's shape is too large")
    # A bool's byte may be neither 0 nor 1. `astype` mends that, and makes a writable copy.
    items = sys.modules["numpy"].frombuffer(data, "u1" if dtype == "b1" else f"<{dtype}")
    return items.astype(dtype).reshape(shape)
