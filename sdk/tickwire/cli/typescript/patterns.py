r"""Translates a Python regular expression for JavaScript's `u` flag.

The same text means different things in the two. In Python, `\w` and `\d` cover all of Unicode, and
`$` also matches before a final newline. So each element is written out as what Python means by it.
`re._parser` is private, but is the only parser that is sure to agree with `re`.
"""

import functools
import importlib
import re
import sys
from collections.abc import Iterable
from typing import Any

_parser: Any = importlib.import_module("re._parser")

_CATEGORIES = {  # each in Unicode, and under re.ASCII
    "DIGIT": (r"\p{Nd}", "0-9"),
    "SPACE": (r"\t-\r\x1c-\x1f\x85\p{Z}", r"\t-\r "),
    "WORD": (r"\p{L}\p{N}_", r"\w"),
}
_LAST_CASED = 0x1FFFF  # no later plane has a script with upper and lower case


class Untranslatable(Exception):
    """The text names what JavaScript lacks."""


def translate(pattern: str) -> str:
    """A pattern whose `test` is Python's `re.search`. Raises `Untranslatable`."""
    parsed = _parser.parse(pattern)
    # An engine may otherwise try an empty match between the halves of a surrogate pair.
    return "(?:^|(?<=[^]))" + _Translator().group(parsed, parsed.state.flags)


class _Translator:
    def __init__(self) -> None:
        self._matched: set[int] = set()  # the groups that are sure to have matched by here
        self._atoms = 0

    def group(self, items: Iterable[tuple[Any, Any]], flags: int) -> str:
        return "".join(self._element(op.name, argument, flags) for op, argument in items)

    def _optional(self, items: Any, flags: int) -> str:
        """A group that a match need not pass through."""
        before = set(self._matched)
        text = self.group(items, flags)
        self._matched = before
        return text

    def _element(self, op: str, argument: Any, flags: int) -> str:
        match op:
            case "LITERAL" | "NOT_LITERAL":
                return _one_of([(argument, argument)], [], op == "NOT_LITERAL", flags)
            case "IN":
                return _set(argument, flags)
            case "ANY":
                return "[^]" if flags & re.DOTALL else r"[^\n]"
            case "AT":
                return _anchor(argument.name, flags)
            case "FAILURE":
                return "[]"
            case "BRANCH":
                return f"(?:{'|'.join(self._optional(each, flags) for each in argument[1])})"
            case "SUBPATTERN":
                return self._subpattern(argument, flags)
            case "MAX_REPEAT" | "MIN_REPEAT":
                return self._repeat(argument, flags) + ("?" if op == "MIN_REPEAT" else "")
            case "POSSESSIVE_REPEAT":
                return self._atomic(self._repeat(argument, flags))
            case "ATOMIC_GROUP":
                return self._atomic(self.group(argument, flags))
            case "ASSERT" | "ASSERT_NOT":
                return self._lookaround(argument, op == "ASSERT", flags)
            case "GROUPREF":
                return self._backreference(argument, flags)
        raise Untranslatable("a conditional group" if op == "GROUPREF_EXISTS" else op)

    def _subpattern(self, argument: Any, flags: int) -> str:
        number, added, removed, items = argument
        if added & re.UNICODE:
            removed |= re.ASCII
        text = self.group(items, (flags | added) & ~removed)
        if number is None:
            return f"(?:{text})"
        self._matched.add(number)
        return f"(?<g{number}>{text})"

    def _repeat(self, argument: Any, flags: int) -> str:
        least, most, items = argument
        text = (self.group if least else self._optional)(items, flags)
        return f"(?:{text}){{{least},{'' if most == _parser.MAXREPEAT else most}}}"

    def _atomic(self, text: str) -> str:
        """JavaScript never backtracks into a lookahead."""
        self._atoms += 1
        return rf"(?=(?<a{self._atoms}>{text}))\k<a{self._atoms}>"

    def _lookaround(self, argument: Any, positive: bool, flags: int) -> str:
        direction, items = argument
        text = (self.group if positive else self._optional)(items, flags)
        if direction < 0 and r"\k<" in text:  # JavaScript matches a lookbehind from right to left
            raise Untranslatable("a backreference or an atomic group in a lookbehind")
        return f"(?{'<' if direction < 0 else ''}{'=' if positive else '!'}{text})"

    def _backreference(self, number: int, flags: int) -> str:
        if flags & re.IGNORECASE:
            raise Untranslatable("a backreference that ignores case")
        if number not in self._matched:  # Python would fail there, and JavaScript would not
            raise Untranslatable("a backreference to an optional group")
        return rf"\k<g{number}>"


def _anchor(name: str, flags: int) -> str:
    word = _category("CATEGORY_WORD", flags)
    boundary = f"(?:(?<={word})(?!{word})|(?<!{word})(?={word}))"
    lines = flags & re.MULTILINE
    return {
        "AT_BEGINNING": r"(?<![^\n])" if lines else "^",
        "AT_BEGINNING_STRING": "^",
        "AT_END": r"(?![^\n])" if lines else r"(?=\n?$)",
        "AT_END_STRING": "$",
        "AT_BOUNDARY": boundary,
        "AT_NON_BOUNDARY": f"(?!{boundary}{'|^$' if sys.version_info < (3, 14) else ''})",
    }[name]


def _category(name: str, flags: int) -> str:
    members = _CATEGORIES[name.rpartition("_")[2]][bool(flags & re.ASCII)]
    return f"[{'^' if '_NOT_' in name else ''}{members}]"


def _set(items: list[tuple[Any, Any]], flags: int) -> str:
    ranges = [(one, one) for op, one in items if op.name == "LITERAL"]
    ranges += [span for op, span in items if op.name == "RANGE"]
    categories = [_category(one.name, flags) for op, one in items if op.name == "CATEGORY"]
    return _one_of(ranges, categories, items[0][0].name == "NEGATE", flags)


def _one_of(ranges: list[tuple[int, int]], categories: list[str], negated: bool, flags: int) -> str:
    """One character that is in, or is not in, any of the ranges and categories."""
    if ranges and flags & re.IGNORECASE:
        ranges = ranges + _other_cases(ranges, flags)
    listed = "".join(
        _character(low) if low == high else f"{_character(low)}-{_character(high)}"
        for low, high in ranges
    )
    if not categories:
        return listed if len(listed) == 1 and not negated else f"[{'^' if negated else ''}{listed}]"
    choices = [f"[{listed}]", *categories] if listed else categories
    if len(choices) == 1 and not negated:
        return choices[0]
    return f"(?{'!' if negated else '='}{'|'.join(choices)})[^]"


def _other_cases(ranges: list[tuple[int, int]], flags: int) -> list[tuple[int, int]]:
    listed = "".join(rf"\U{low:08x}-\U{high:08x}" for low, high in ranges)
    found = re.findall(f"[{listed}]", _cased(), re.IGNORECASE | flags & re.ASCII)
    codes = map(ord, found)
    return [(code, code) for code in codes if not any(low <= code <= high for low, high in ranges)]


@functools.cache
def _cased() -> str:
    characters = map(chr, range(_LAST_CASED + 1))
    return "".join(char for char in characters if char.lower() != char or char.upper() != char)


def _character(code: int) -> str:
    char = chr(code)
    return char if char.isascii() and char.isalnum() else rf"\u{{{code:x}}}"
