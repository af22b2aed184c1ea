"""Refuses a dict or set whose keys were chosen to collide, before the decoder builds it.

Python salts the hashes of str and bytes, but not those of numbers, tuples, UUIDs and the like. A
sender can choose such keys so that each insertion passes all the earlier ones, which takes
quadratic time. The hashes need not be equal for that: it is enough that their probe sequences
meet. So the keys are first put in a model of CPython's table, which gives up once it has taken
more than a fixed number of probes for each key.
"""

from collections.abc import Callable, Iterable
from typing import Any, Final, final

import msgspec

MAX_UNCHECKED_KEYS: Final = 128  # so few take linear time, however they collide
_MAX_UNCHECKED_INTS: Final = 2048  # passing an int is so quick that the check would cost as much

_PROBES_PER_KEY: Final = 64  # most keys take two or three
_BATCH: Final = 64
_UNSIGNED: Final = (1 << 64) - 1
_MAP16: Final = b"\xde"
_NIL: Final = b"\xc0"

# From CPython's dictobject.c and setobject.c.
_PERTURB_SHIFT: Final = 5
_SET_LINEAR_PROBES: Final = 9
_SET_SLOW_GROWTH: Final = 50_000


@final
class _Table:
    """A dict's or a set's hash table, which counts its probes."""

    def __init__(self, is_dict: bool) -> None:
        self._is_dict = is_dict
        self._keys: list[object] = []
        self._hashes: list[int] = []
        self._slots = [-1] * 8  # indices into those two
        self._allowance = MAX_UNCHECKED_KEYS * _PROBES_PER_KEY

    def add_batch(self, keys: dict[object, None], count: int) -> None:
        """Add `count` keys, of which `keys` are the distinct ones. Raises ValueError."""
        longest = 0
        for key in keys:
            self._keys.append(key)
            self._hashes.append(hash(key))
            longest = max(longest, self._place(len(self._keys) - 1))
            self._grow_if_full()
        for _ in range(count - len(keys)):  # any of them may be the one that was repeated
            self._spend(longest)

    def _place(self, index: int) -> int:
        """Give a key its slot, or forget it if an equal one has one. Returns the probes taken."""
        slots = self._slots
        mask = len(slots) - 1
        code = self._hashes[index]
        start = code & mask
        perturb = code if code >= 0 else code & _UNSIGNED
        probes = 0
        while True:
            probes += 1
            linear = not self._is_dict and start + _SET_LINEAR_PROBES <= mask
            for slot in range(start, start + 1 + (_SET_LINEAR_PROBES if linear else 0)):
                other = slots[slot]
                if other < 0:
                    slots[slot] = index
                    return self._spend(probes)
                if self._hashes[other] == code:
                    probes += 1
                    if index == len(self._keys) - 1 and self._keys[other] == self._keys[index]:
                        self._keys.pop()
                        self._hashes.pop()
                        return self._spend(probes)
            perturb >>= _PERTURB_SHIFT
            start = (start * 5 + 1 + (perturb & mask)) & mask

    def _spend(self, probes: int) -> int:
        self._allowance += _PROBES_PER_KEY - probes
        if self._allowance < 0:
            raise ValueError("the keys of a dict or set in it collide")
        return probes

    def _grow_if_full(self) -> None:
        used, size = len(self._keys), len(self._slots)
        if self._is_dict:
            if used <= size * 2 // 3:
                return
            size *= 2
            order = list(range(used))
        else:
            if used * 5 < (size - 1) * 3:
                return
            while size <= used * (2 if used > _SET_SLOW_GROWTH else 4):
                size *= 2
            order = [index for index in self._slots if index >= 0]
        self._slots = [-1] * size
        for index in order:
            self._place(index)


@final
class _KeyType:
    def __init__(self, annotation: object, dec_hook: Callable[[Any, Any], object] | None) -> None:
        mapping: Any = dict
        decoder = msgspec.msgpack.Decoder(mapping[annotation, None], dec_hook=dec_hook)
        self.decode_batch: Any = decoder.decode
        self.is_literal = annotation in (Any, int)  # an int stays an int, and a str a str


@final
class KeyCheck:
    """The check for one type of message, given the types of its dicts' keys and its sets' members.

    It does not know which field a map or array is for, so it tries each of those types.
    """

    def __init__(
        self,
        dict_keys: Iterable[object],
        set_members: Iterable[object],
        dec_hook: Callable[[Any, Any], object] | None,
    ) -> None:
        self._for_maps = [_KeyType(kind, dec_hook) for kind in dict_keys]
        self._for_arrays = [_KeyType(kind, dec_hook) for kind in set_members]

    def applies(self, is_map: bool, count: int) -> bool:
        """Whether a map or array of `count` values, keys included, needs the check."""
        if is_map:
            return count > 2 * MAX_UNCHECKED_KEYS and len(self._for_maps) > 0
        return count > MAX_UNCHECKED_KEYS and len(self._for_arrays) > 0

    def check(self, data: bytes, is_map: bool, offsets: list[int]) -> None:
        """`offsets` are where each of its values starts, and then its end. Raises ValueError."""
        step = 2 if is_map else 1
        for kind in self._for_maps if is_map else self._for_arrays:
            if not (kind.is_literal and _are_harmless(data, offsets, step)):
                _fill(_Table(is_map), kind.decode_batch, data, offsets, step)


def _are_harmless(data: bytes, offsets: list[int], step: int) -> bool:
    """Whether the keys are all strings, but for a few ints. Most games' are."""
    ints = 0
    for index in range(0, len(offsets) - 1, step):
        first = data[offsets[index]]  # it gives the value's MessagePack format
        if first < 0x80 or first >= 0xE0 or 0xCC <= first <= 0xD3:
            ints += 1
        elif not (0xA0 <= first <= 0xBF or 0xD9 <= first <= 0xDB):
            return False
    return ints <= _MAX_UNCHECKED_INTS


def _fill(table: _Table, decode: Any, data: bytes, offsets: list[int], step: int) -> None:
    end = len(offsets) - 1
    for first in range(0, end, _BATCH * step):
        last = min(first + _BATCH * step, end)
        keys = [data[offsets[index] : offsets[index + 1]] for index in range(first, last, step)]
        try:
            batch = decode(_MAP16 + len(keys).to_bytes(2, "big") + _NIL.join(keys) + _NIL)
        except Exception:  # they are not of this type, so the real decoder gets no further either
            return
        table.add_batch(batch, len(keys))
