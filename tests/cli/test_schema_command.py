"""`tickwire schema`."""

import json
from pathlib import Path

import pytest
from cli_support import tickwire

FORMAT_1 = Path(__file__).with_name("saved-schema-format-1.json")
GAME = """
from dataclasses import dataclass
import tickwire as tw

@dataclass
class Chat:
    text: str
    {field}

GAME = tw.Schema(
    "caves",
    {version},
    channels=[tw.Channel("lobby", tw.Delivery.RELIABLE)],
    messages=[tw.MessageType(Chat, channel="lobby", max_size=256)],
    oldest={oldest},
)
"""


@pytest.fixture
def game(tmp_path_factory):
    def write(version=1, oldest=1, field="mood: int = 0"):
        path = tmp_path_factory.mktemp("release") / "caves_schema.py"
        path.write_text(GAME.format(version=version, oldest=oldest, field=field))
        return f"{path}:GAME"

    return write


def test_it_saves_what_format_1_holds_and_never_overwrites_another_schema(game, tmp_path):
    path = tmp_path / "schemas" / "1.json"
    for _ in range(2):
        assert tickwire("schema", game(), "--save", path).code == 0
    outcome = tickwire("schema", game(2), "--save", path)
    assert outcome.code == 2
    assert "holds another schema" in outcome.words
    assert json.loads(path.read_text()) == json.loads(FORMAT_1.read_text())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_compatible_patch_passes(game, tmp_path, encoding):
    path = tmp_path / "1.json"
    path.write_text(FORMAT_1.read_text(), encoding, newline="\r\n")
    outcome = tickwire("schema", game(2, field="shout: bool = False"), "--check", path)
    assert outcome.code == 0
    assert "It can play with version 1" in outcome.words


def test_an_incompatible_patch_fails_with_every_reason_and_is_not_saved(game, tmp_path):
    path = tmp_path / "2.json"
    outcome = tickwire("schema", game(2, 2, "to: int"), "--check", FORMAT_1, "--save", path)
    assert outcome.code == 1
    assert "version 1 is older than the oldest allowed today, 2" in outcome.words
    assert "type Chat: field to (int) exists only today" in outcome.words
    assert not path.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "cannot be read"), ("", "is not a file"), ('{"format": 2}', "Upgrade")],
)
def test_a_file_that_cannot_work_is_named(game, tmp_path, content, cause):
    path = tmp_path / "1.json"
    if content is not None:
        path.write_text(content)
    outcome = tickwire("schema", game(), "--check", path)
    assert outcome.code == 2
    assert cause in outcome.words
