"""Finds the samples in a Markdown page.

A Python block is one of three things, by its first line:

    # server.py ...       a file, which the page's test runs with the page's other files
    # In server.py ...    a fragment, which the page's test splices into that file
    anything else         a whole program, which test_manual.py runs by itself

In a shell block, each command is a sample. A block that holds only `--8<-- "path"` is that file.
"""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [
    page.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "docs/**/*.md", "web/*.md", "examples/*.md", "deploy/**/*.md")
    for page in sorted(ROOT.glob(pattern))
]

FENCE = re.compile(
    r"^[ \t]*(?P<fence>`{3,}|~{3,})[ {.]*(?P<language>\w*)(?P<options>[^\n`]*)\n"
    r"(?P<body>.*?)^[ \t]*(?P=fence)[ \t]*$",
    re.MULTILINE | re.DOTALL,
)
LANGUAGES = {"py": "python", "python3": "python", "bash": "sh", "shell": "sh"}
HEADER = re.compile(r"(#|//) (?P<fragment>In )?(?P<name>[\w/-]+\.[a-z]+)\b")
TITLE = re.compile(r'title="(?P<name>[\w/-]+\.[a-z]+)"')
INCLUDE = re.compile(r'--8<-- "(?P<path>[^"]+)"')
COMMAND = re.compile(r"^[^#\s](?:.*\\\n)*.*", re.MULTILINE)


class Sample(NamedTuple):
    page: str
    line: int
    language: str
    kind: str  # "file", "fragment", "command" or "block"
    text: str
    name: str = ""  # of the file that it is, or that it goes into
    source: str = ""  # the path that it is included from

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def stands_alone(self):
        return self.language == "python" and self.kind == "block"


def parse(text, page=""):
    """The samples in Markdown text. `text` blocks hold diagrams and output, and are left out."""
    for block in FENCE.finditer(text):
        line = text.count("\n", 0, block.start()) + 1
        language = LANGUAGES.get(block["language"], block["language"])
        body = textwrap.dedent(block["body"])
        if include := INCLUDE.fullmatch(body.strip()):
            path = ROOT / include["path"]
            body = path.read_text("utf-8")
            yield Sample(page, line, language, "file", body, path.name, include["path"])
        elif language == "sh":
            for command in COMMAND.finditer(body):
                below = body.count("\n", 0, command.start()) + 1
                words = re.sub(r"\s*\\\n\s*|\s+# .*", " ", command[0]).strip()
                yield Sample(page, line + below, language, "command", words)
        elif language == "text":
            continue
        elif header := HEADER.match(body):
            kind = "fragment" if header["fragment"] else "file"
            yield Sample(page, line, language, kind, body, header["name"])
        elif title := TITLE.search(block["options"]):
            yield Sample(page, line, language, "file", body, title["name"])
        else:
            yield Sample(page, line, language, "block", body)


def samples(page):
    return list(parse((ROOT / page).read_text("utf-8"), page))


def select(among, key):
    """The files that are called `key`, or else the samples that are `key`, or else hold it."""
    found = (
        [each for each in among if each.kind == "file" and each.name == key]
        or [each for each in among if each.text == key]
        or [each for each in among if key in each.text]
    )
    assert found, f"no sample has {key!r}"
    return found


def promised(page, *keys):
    """The samples that a test marked `runs(page, *keys)` must run. With no keys, it is all."""
    among = [each for each in samples(page) if not each.stands_alone]
    return {each for key in keys for each in select(among, key)} if keys else set(among)
