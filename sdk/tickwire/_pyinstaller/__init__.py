"""Tells PyInstaller what it cannot see: the imports that compiled modules make from C."""

import ast
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import resolve_name
from pathlib import Path

import tickwire
import tickwire_transports


def hook_dirs() -> list[str]:
    """PyInstaller finds this through the `pyinstaller40` entry point."""
    return [str(Path(__file__).parent)]


def hidden_imports() -> list[str]:
    """Every extension module, and whatever the source that is installed beside it imports."""
    found = set()
    for package in (tickwire, tickwire_transports):
        root = Path(package.__path__[0])
        for path in root.rglob("*"):
            if path.name.endswith(tuple(EXTENSION_SUFFIXES)):
                parent = ".".join(path.parent.relative_to(root.parent).parts)
                name = path.name.partition(".")[0]
                found.add(f"{parent}.{name}")
                if (source := path.with_name(f"{name}.py")).is_file():
                    found.update(_imports(source, parent, root.parent))
    return sorted(found)


def _imports(source: Path, parent: str, site: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), parent)
            yield module
            for alias in node.names:
                if site.joinpath(*module.split("."), f"{alias.name}.py").is_file():
                    yield f"{module}.{alias.name}"
