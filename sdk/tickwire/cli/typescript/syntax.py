"""TypeScript's literals, names and comments. Every text from a schema passes through here."""

import json
import math
import unicodedata
from collections.abc import Iterable, Mapping

from tickwire_transports import printable

MAX_SAFE_INTEGER = 2**53 - 1

_WIDTH = 100

# JavaScript's reserved words, TypeScript's built-in types, and what compiled output relies on.
_RESERVED = frozenset(
    """
    arguments await break case catch class const continue debugger default delete do else enum eval
    export extends false finally for function if implements import in instanceof interface let new
    null package private protected public return static super switch this throw true try typeof var
    void while with yield
    abstract any as asserts async bigint boolean declare infer intrinsic is keyof module namespace
    never number object of readonly satisfies string symbol type undefined unique unknown
    Infinity NaN Object Promise __esModule __proto__ exports globalThis require
    """.split()  # noqa: SIM905
)


class Code(str):
    """TypeScript that `expression` leaves as it is."""

    __slots__ = ()


def expression(value: object, indent: str = "") -> str:
    """A literal. A container that is too long for one line gets a line for each item."""
    if isinstance(value, Code):
        return value.replace("\n", f"\n{indent}")
    inner = indent + "  "
    if isinstance(value, Mapping):
        pairs = [f"{_key(key)}: {expression(item, inner)}" for key, item in value.items()]
        return _enclose("{ ", pairs, " }", indent) if pairs else "{}"
    if isinstance(value, list | tuple):
        return _enclose("[", [expression(item, inner) for item in value], "]", indent)
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, int) and abs(value) > MAX_SAFE_INTEGER:
        return f"{int(value)}n"
    return json.dumps(value)  # it escapes all but ASCII, and so U+2028


def options(**values: object) -> dict[str, object]:
    """The ones that are not None."""
    return {name: value for name, value in values.items() if value is not None}


def call(function: str, *arguments: object) -> Code:
    """A call of one of the client's functions. Empty options at the end are left out."""
    given = arguments[:-1] if arguments and arguments[-1] == {} else arguments
    return Code(f"$.{function}({', '.join(map(expression, given))})")


def union(types: Iterable[str]) -> str:
    return " | ".join(dict.fromkeys(types)) or "never"


def member(name: str) -> str:
    """A property's name in an interface."""
    return name if name.isascii() and name.isidentifier() else json.dumps(name)


def _key(name: str) -> str:
    """A property's name in an object, where a plain `__proto__` would set the prototype."""
    return '["__proto__"]' if name == "__proto__" else member(name)


def _enclose(start: str, items: list[str], end: str, indent: str) -> str:
    line = f"{start}{', '.join(items)}{end}"
    if "\n" not in line and len(indent + line) <= _WIDTH - 10:  # a name may come before it
        return line
    lines = "".join(f"{indent}  {item},\n" for item in items)
    return f"{start.strip()}\n{lines}{indent}{end.strip()}"


def comment(text: str | None, indent: str = "") -> str:
    """A doc comment with its newline, or nothing if there is no text."""
    if not text:
        return ""
    # An "@" could begin a directive to the compiler.
    safe = text.replace("*/", "*\\/").replace("@", "\\@")
    lines = [printable(line) for line in safe.split("\n")]
    if len(lines) == 1:
        return f"{indent}/** {lines[0]} */\n"
    body = "".join(f"{indent} * {line}".rstrip() + "\n" for line in lines)
    return f"{indent}/**\n{body}{indent} */\n"


def identifier(name: str) -> str:
    """The nearest name that TypeScript allows. It has no `$`, which the generator keeps."""
    safe = "".join(char if _may_be_in_name(char) else "_" for char in name)
    if not safe.isidentifier():
        safe = f"_{safe}"
    return f"{safe}_" if safe in _RESERVED else safe


def _may_be_in_name(char: str) -> bool:
    """It asks an old version of Unicode, which every Python and every compiler knows."""
    category = unicodedata.ucd_3_2_0.category(char)
    return (category[0] == "L" or category in ("Mn", "Mc", "Nd")) and f"a{char}".isidentifier()


class Names:
    """Gives out each name once, and numbers any repeat."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def take(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            number += 1
            name = f"{wanted}_{number}"
        self._taken.add(name)
        return name
