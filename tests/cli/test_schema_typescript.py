"""`tickwire schema --typescript`. The tests in `web/` compile and run what it writes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from cli_support import tickwire

EVERY_FIELD = Path(__file__).parents[2] / "web" / "test" / "schema" / "every_field.py"
GAME = """
import enum, itertools, math, msgspec, random, time
from dataclasses import dataclass, field
from typing import Annotated
from msgspec import Meta, Struct, defstruct
import tickwire as tw

class Team(enum.Enum):
    RED = 1

class Roll(Struct, frozen=True):
    pips: float = msgspec.field(default_factory=random.random)

class Secret(tw.Stage):
    pass

class Watch(tw.Stage):
    changes_wire = False

class Smaller(tw.Compress):
    pass

@dataclass
class Chat:
    {field}

GAME = tw.Schema(
    "caves",
    channels=[tw.Channel("lobby", tw.Delivery.RELIABLE, pipeline=[{stages}])],
    messages=[Chat, {more}],
)
"""


@pytest.fixture
def generate(tmp_path):
    def run(field="text: str", stages="", more="", out="game.ts"):
        source = tmp_path / f"game_{len(list(tmp_path.iterdir()))}.py"
        source.write_text(GAME.format(field=field, stages=stages, more=more), "utf-8")
        return tickwire("schema", f"{source}:GAME", "--typescript", tmp_path / out)

    return run


@pytest.mark.once
@pytest.mark.parametrize("hash_seed", ["1", pytest.param("2", marks=pytest.mark.slow)])
def test_every_run_writes_the_file_that_the_client_is_tested_with(tmp_path, hash_seed):
    pytest.importorskip("numpy")
    pytest.importorskip("pygame")
    out = tmp_path / "new" / "game.ts"
    command = [sys.executable, "-m", "tickwire", "schema", f"{EVERY_FIELD}:GAME", "--typescript"]
    subprocess.run([*command, out], env={**os.environ, "PYTHONHASHSEED": hash_seed}, check=True)
    assert out.read_text("utf-8") == EVERY_FIELD.with_suffix(".generated.ts").read_text("utf-8")


def test_it_replaces_its_own_file_and_no_other(generate, tmp_path):
    for name in ("text", "words"):
        assert generate(f"{name}: str").code == 0
        assert f"  {name}: string;" in (tmp_path / "game.ts").read_text()
    (tmp_path / "main.ts").write_text("play();")
    outcome = generate(out="main.ts")
    assert outcome.code == 2
    assert "was not written by this command" in outcome.words
    assert (tmp_path / "main.ts").read_text() == "play();"
    assert "cannot be written" in generate(out=".").words


def pattern(text):
    return {"field": f"text: Annotated[str, Meta(pattern={text!r})]"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"stages": "Secret()"}, "Channel 'lobby' has the stage Secret"),
        ({"stages": "Smaller()"}, "Channel 'lobby' has the stage Smaller"),
        (pattern("(a)?(?(1)b)"), "Chat.text has a conditional group"),
        (pattern(r"(a)?\1"), "a backreference to an optional group"),
        (pattern(r"(?i)(a)\1"), "a backreference that ignores case"),
        (pattern("(?<=(?>a))"), "an atomic group in a lookbehind"),
        ({"more": "defstruct('bytes', [])"}, "Rename the class bytes"),
    ],
)
def test_what_cannot_be_carried_is_named_and_nothing_is_written(generate, tmp_path, change, words):
    outcome = generate(**change)
    assert outcome.code == 2
    assert words in outcome.words
    assert not (tmp_path / "game.ts").exists()


def test_a_stage_that_only_watches_is_left_out(generate, tmp_path):
    assert generate(stages="Watch(), tw.Compress()").code == 0
    assert "pipeline: $.compress(1)" in (tmp_path / "game.ts").read_text()


@pytest.mark.parametrize(
    ("annotation", "factory", "default"),
    [
        ("list[int]", "lambda: list(range(2))", "920001"),
        ("set[Team]", "lambda: {Team.RED}", "9101"),
        ("float", "lambda: math.pi", "cb400921fb54442d18"),
        ("int", "lambda: int(time.time())", None),
        ("float", "lambda: random.random()", None),
        ("int", "itertools.count().__next__", None),
        ("int", "lambda counter=itertools.count(): next(counter)", None),
        ("Roll", "Roll", None),
        ("int", "lambda: None", None),
    ],
)
def test_only_a_constant_valid_default_is_built_in(
    generate, tmp_path, annotation, factory, default
):
    assert generate(f"value: {annotation} = field(default_factory={factory})").code == 0
    text = (tmp_path / "game.ts").read_text()
    assert (f'default: "{default}"' if default else "  value?: ") in text
