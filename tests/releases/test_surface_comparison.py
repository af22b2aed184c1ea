"""The guard itself: it notices what breaks a program, allows additions, and checks its imports."""

import dataclasses
import subprocess
import types

import pytest
import typer
from release_support import TODAY
from release_surface import breaches, describe_command, describe_module

pytestmark = pytest.mark.once

IMPORTS = "import enum, typer; from dataclasses import dataclass; from msgspec import Struct\n"
FUNCTION = "def x(a, b=1, *, c=2): ..."
EVENT = "class x(Struct, frozen=True): a: int; b: int"
SETTINGS = "@dataclass\nclass x: a: int = 1; b: int = 2"
METHOD = "class x:\n def m(self, a): ..."
PROPERTY = "class x: p = property(id, id)"
ENUM = "class x(enum.Enum): A = 1; B = 2"
COUNT = "count: int = typer.Option(5, '--count', '-n', min=1)"
TIME = "time: float = typer.Option({!r}, parser=lambda text: float(text.removesuffix('s')))"


def surface(source):
    module = types.ModuleType("game")
    exec(IMPORTS + source, vars(module))
    module.__all__ = ["x"]
    return dict(describe_module(module))


def command_line(parameters):
    namespace, app = {}, typer.Typer(add_completion=False)
    exec(f"{IMPORTS}def x({parameters}): ...", namespace)
    app.command()(namespace["x"])
    return dict(describe_command("x", typer.main.get_command(app)))


@pytest.mark.parametrize(
    ("released", "later", "breach"),
    [
        (FUNCTION, "def x(z, b=1, *, c=2): ...", "no longer takes a"),
        (FUNCTION, "def x(a, /, b=1, *, c=2): ...", "no longer takes a"),
        (FUNCTION, "def x(a, *, b=1, c=2): ...", "no longer takes b"),
        (FUNCTION, "def x(a, z=0, b=1, *, c=2): ...", "no longer takes b"),
        (FUNCTION, "def x(a, b=1): ...", "no longer takes c"),
        (FUNCTION, "def x(a, b=1, *, c=3): ...", "default c=2"),
        (FUNCTION, "def x(a, b, *, c=2): ...", "default b=1"),
        (FUNCTION, "def x(a, b=1, *, c=2, z): ...", "now requires z"),
        (FUNCTION, f"async {FUNCTION}", "is an async function"),
        ("def x(*a): ...", "def x(a=0): ...", "no longer takes a"),
        (EVENT, "class x(Struct, frozen=True): b: int; a: int", "matches as ('b', 'a')"),
        (EVENT, f"{EVENT}; z: int", "now requires z"),
        (EVENT, "class x(Struct): a: int; b: int", "no longer hashable"),
        (SETTINGS, "@dataclass\nclass x: a: int = 1; b: int = 3", "default b=2"),
        (SETTINGS, "@dataclass\nclass x: a: int = 1", "x.b is gone"),
        (METHOD, "class x:\n def m(self): ...", "x.m no longer takes a"),
        (METHOD, "class x: m = property(id)", "is an attribute"),
        (PROPERTY, "class x: p = property(id)", "no longer writable"),
        ("class x:\n def __enter__(self): ...", "class x: ...", "x.__enter__ is gone"),
        (ENUM, "class x(enum.Enum): A = 1", "x.B is gone"),
        (ENUM, "class x(enum.Enum): A = 1; B = 3", "worth 3"),
        ("class x(OSError): ...", "class x(Exception): ...", "subclass of OSError"),
        ("x = int | str | bytes", "x = int | str", "of bytes"),
    ],
)
def test_a_breaking_change_is_found(released, later, breach):
    assert breach in "\n".join(breaches(surface(released), surface(later)))


@pytest.mark.parametrize(
    ("released", "later"),
    [
        (FUNCTION, "def x(a=0, b=1, *, z=None, c=2): ..."),
        (EVENT, f"{EVENT}; z: bool = False"),
        (SETTINGS, f"{SETTINGS}; z: int = 3"),
        (METHOD, f"{METHOD}\n def z(self): ..."),
        (PROPERTY, "class x: __slots__ = ('p',)"),
        (ENUM, f"{ENUM}; Z = 3"),
        ("x = int | str", "x = int | str | bytes"),
    ],
)
def test_an_addition_is_allowed(released, later):
    assert breaches(surface(released), surface(later)) == []


@pytest.mark.parametrize(
    ("later", "breach"),
    [
        (COUNT.replace(" '-n',", ""), "x -n is gone"),
        (COUNT.replace("5", "6"), "default count_option=5"),
        (COUNT.replace("min=1", "min=2"), "no longer able to be 1"),
        (f"path: str, {COUNT}", "now requires path"),
        ("count: bool = False", "is a flag"),
    ],
)
def test_a_breaking_change_to_a_command_is_found(later, breach):
    assert breach in "\n".join(breaches(command_line(COUNT), command_line(later)))


def test_a_command_may_gain_an_option():
    assert breaches(command_line(COUNT), command_line(f"web: bool = False, {COUNT}")) == []


@pytest.mark.parametrize(
    ("later", "found"), [("2s", []), ("2.5s", ["x no longer has the default time_option=2"])]
)
def test_a_default_with_a_unit_is_compared_by_its_value(later, found):
    assert breaches(command_line(TIME.format(2)), command_line(TIME.format(later))) == found


@pytest.mark.parametrize("package", ["sdk", "transports"])
def test_a_process_that_loaded_another_version_stops(package, tmp_path):
    version = dataclasses.replace(TODAY, **{package: tmp_path})
    with version.start("tickwire", "--version", stderr=subprocess.PIPE, text=True) as process:
        output, complaint = process.communicate(timeout=30)
    assert (process.returncode, output) == (1, "")
    assert f"in place of {tmp_path}" in complaint
