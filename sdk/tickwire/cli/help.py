"""How `--help` looks, on every version of typer that tickwire allows.

Recent versions of typer's rich help give a type for every option, so that a flag seems to take a
`<bool>`, their own `--help` included. The plain help knows a flag from an option, so it is used.
Its list of arguments differs between versions, and on some it lacks their help. So each command
describes its arguments in its docstring, and hides them from that list.
"""

from typing import Any

import typer
from typer.core import TyperCommand


def argument(name: str) -> Any:
    return typer.Argument(metavar=name, hidden=True)


class Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Recent versions put braces round an argument, which look as if they must be typed."""
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]

    def get_help(self, ctx: Any) -> str:
        """Old versions escape `[default: ...]` for rich, even in the plain help."""
        return super().get_help(ctx).replace("\\[", "[")
