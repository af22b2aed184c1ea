"""Plain values (dicts, lists, strings, numbers and the like) as MessagePack.

Invariants: whatever `encode_plain` makes, `decode_plain` accepts; and the decoder sees only data
that `check_shape` has passed. The decoder recurses on the C stack and allocates an array at its
announced length, so unchecked data could overflow the stack or exhaust memory.
One byte can decode to a 70-byte object, so the number of objects is limited as well.
"""

from typing import Any, Final, final

import msgspec

from tickwire._errors import InvalidMessage
from tickwire._schema.collisions import KeyCheck
from tickwire._schema.hooks import BUILT_IN_HOOKS, Hooks

MAX_DEPTH: Final = 100
MAX_VALUES: Final = 5_000_000  # more than the floats that fit in the largest message
MAX_CONTAINERS: Final = 1_000_000

_TOO_DEEP: Final = f"it is nested more than {MAX_DEPTH} deep"
_CUT_SHORT: Final = "it is cut short"
_TOO_MANY: Final = f"it holds over {MAX_VALUES:,} values, or {MAX_CONTAINERS:,} lists and dicts"

# The first byte of a MessagePack value gives its format. The names are the specification's.
_FIXMAP: Final = 0x80  # below this, a positive fixint
_FIXARRAY: Final = 0x90
_FIXSTR: Final = 0xA0
_NIL: Final = 0xC0
_RESERVED: Final = 0xC1
_BIN8: Final = 0xC4
_EXT8: Final = 0xC7
_FIXEXT1: Final = 0xD4
_STR8: Final = 0xD9
_ARRAY16: Final = 0xDC
_MAP16: Final = 0xDE
_NEGATIVE_FIXINT: Final = 0xE0

# The whole size of each fixed-size value from 0xC0 to 0xDF, and 0 for the others.
_FIXED_SIZES: Final = bytes(
    [1, 0, 1, 1, 0, 0, 0, 0, 0, 0, 5, 9, 2, 3, 5, 9, 2, 3, 5, 9, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]
)
# For the same range, the size of the length that follows the first byte, if there is one.
_LENGTH_SIZES: Final = bytes(
    [0, 0, 0, 0, 1, 2, 4, 1, 2, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4]
)


_decode: Final = msgspec.msgpack.Decoder().decode
_SCALARS: Final = frozenset([str, int, float, bool, type(None), bytes])
PLAIN_TYPES: Final = (dict, list, tuple, str, int, float, bytes, bytearray, memoryview, type(None))
_ANY_KEYS: Final = KeyCheck([Any], [], None)


def encode_plain(value: object, hooks: Hooks = BUILT_IN_HOOKS) -> bytes:
    """Encode a plain value. A tuple arrives as a list, unless it is a dict's key.

    Raises:
        InvalidMessage: The value, or something in it, is not plain or does not fit the format.
    """
    try:
        _check_plain(value, MAX_DEPTH, hooks)
        data = hooks.pack(value)
        if len(data) > MAX_DEPTH:  # anything shorter is within every limit
            check_shape(data, False, _ANY_KEYS)
        return data
    except OverflowError:
        problem = "it holds an int of more than 64 bits"
    except UnicodeEncodeError:
        problem = "it holds a str with a lone surrogate, which is not valid Unicode"
    except (TypeError, ValueError, BufferError, RecursionError, msgspec.EncodeError) as error:
        problem = str(error)
    raise InvalidMessage(
        f"The value cannot be sent: {problem}. Use dict, list, tuple, str, int, float, bool, None "
        "and bytes, or declare a msgspec.Struct or dataclass in a Schema."
    )


def _check_plain(value: object, depth_left: int, hooks: Hooks) -> None:
    if isinstance(value, dict):
        if depth_left == 0:
            raise ValueError(_TOO_DEEP + ", or contains itself")
        for key, item in value.items():
            if type(key) not in _SCALARS:
                _check_key(key, depth_left - 1, hooks)
            if type(item) not in _SCALARS:
                _check_plain(item, depth_left - 1, hooks)
    elif isinstance(value, (list, tuple)):
        if depth_left == 0:
            raise ValueError(_TOO_DEEP + ", or contains itself")
        for item in value:
            if type(item) not in _SCALARS:
                _check_plain(item, depth_left - 1, hooks)
    elif not isinstance(value, PLAIN_TYPES):
        _check_plain(_convert(value, hooks), depth_left, hooks)


def _check_key(key: object, depth_left: int, hooks: Hooks) -> None:
    if not isinstance(key, PLAIN_TYPES):
        key = _convert(key, hooks)
    if isinstance(key, dict):  # a hashable subclass would arrive as a dict, which is no key
        raise TypeError("a dict cannot be a key")
    if isinstance(key, (list, tuple)) and depth_left > 0:
        for item in key:
            _check_key(item, depth_left - 1, hooks)
    else:
        _check_plain(key, depth_left, hooks)


def _convert(value: object, hooks: Hooks) -> object:
    converted = hooks.encode(value)
    if not isinstance(converted, PLAIN_TYPES):
        raise TypeError(f"{type(converted).__name__} is not a plain value")
    return converted


def decode_plain(data: bytes) -> object:
    """Decode what the other end sent.

    Raises:
        ValueError: The data is not exactly one plain value.
    """
    try:
        check_shape(data, False, _ANY_KEYS)
        return _decode(data)
    except (ValueError, TypeError, RecursionError, msgspec.DecodeError) as error:
        raise ValueError(f"not a valid plain value: {error}") from None


@final
class _Watched:
    """A map or array that is large enough to need its keys checked."""

    def __init__(self, depth: int, is_map: bool) -> None:
        self.depth = depth
        self.is_map = is_map
        self.offsets: list[int] = []


def check_shape(data: bytes, extensions: bool, keys: KeyCheck | None = None) -> None:
    """Check that `data` is one whole MessagePack value that is safe to hand to any decoder.

    Raises:
        ValueError: It announces more than it holds, has bytes left over, is nested too deeply, has
            too many parts, fails the check of its `keys`, or uses an extension type (a datetime)
            while `extensions` is false.
    """
    size = len(data)
    offset = 0
    left = 1  # values still to come in the innermost container
    outer: list[int] = []  # the same for each container around it
    values = containers = 0
    watched: list[_Watched] = []
    watched_depth = -1  # that of the last of those
    while left or outer:
        if len(outer) == watched_depth and keys is not None:
            watched[-1].offsets.append(offset)
            if left == 0:
                keys.check(data, watched[-1].is_map, watched.pop().offsets)
                watched_depth = watched[-1].depth if watched else -1
        if left == 0:
            left = outer.pop()
            continue
        if offset >= size:
            raise ValueError(_CUT_SHORT)
        left -= 1
        first = data[offset]
        if first < _FIXMAP or first >= _NEGATIVE_FIXINT:  # a small int
            offset += 1
            continue
        if first < _FIXSTR:  # a small map or array
            offset += 1
            count = first - _FIXARRAY if first >= _FIXARRAY else (first - _FIXMAP) * 2
        elif first < _NIL:  # a short str
            offset += 1 + first - _FIXSTR
            continue
        elif fixed := _FIXED_SIZES[first - _NIL]:
            offset += fixed
            continue
        else:
            start = offset + 1
            offset = start + _LENGTH_SIZES[first - _NIL]
            if offset > size:
                raise ValueError(_CUT_SHORT)
            count = 0
            for index in range(start, offset):
                count = count * 256 + data[index]
            if first < _ARRAY16:
                offset += _body_size(first, count, extensions)
                continue
            if first >= _MAP16:
                count *= 2
            if keys is not None and keys.applies(first >= _MAP16, count):
                watched_depth = len(outer) + 1
                watched.append(_Watched(watched_depth, first >= _MAP16))
        if len(outer) == MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        values += count
        containers += 1
        if values > MAX_VALUES or containers > MAX_CONTAINERS:
            raise ValueError(_TOO_MANY if values <= size else _CUT_SHORT)
        outer.append(left)
        left = count
    if offset != size:
        raise ValueError(_CUT_SHORT if offset > size else "it has bytes after its end")


def _body_size(first: int, length: int, extensions: bool) -> int:
    """The bytes that follow the header of a long str, a bin or an extension."""
    if first >= _STR8 or _BIN8 <= first < _EXT8:
        return length
    if first == _RESERVED:
        raise ValueError("it holds the reserved byte 0xc1")
    if not extensions:
        raise ValueError("it holds an extension type")
    return 1 + (1 << (first - _FIXEXT1) if first >= _FIXEXT1 else length)
