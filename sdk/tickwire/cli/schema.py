"""`tickwire schema`, and the file in which it saves a release's schema.

The file is JSON: `{"format": 1, "schema": ...}`, where the schema is its `Terms`. Every later
release must be able to read format 1.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
import typer

import tickwire as tw
from tickwire._schema.compatibility import conflicts
from tickwire._schema.schema import layout
from tickwire._schema.terms import Terms
from tickwire.cli import help, terminal, usercode
from tickwire.cli.typescript import module

_FORMAT = 1


class _Header(msgspec.Struct):
    format: int


class _Saved(_Header):
    schema: Terms


def schema(
    reference: Annotated[str, help.argument("MODULE:NAME")],
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the schema. Do it for each release.")
    ] = None,
    check: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Exit with 1 if it cannot play with this saved schema. May be repeated.",
        ),
    ] = None,
    typescript: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write it as TypeScript, for browsers.")
    ] = None,
) -> None:
    """Save a schema, check it against a saved one, or export it.

    MODULE:NAME is your game's Schema, such as game.py:GAME. It prints the schema's name, version
    and fingerprint.
    """
    found = usercode.find(reference)
    if not isinstance(found, tw.Schema):
        raise tw.ConfigError(f"{reference} is a {type(found).__name__}, not a tickwire.Schema.")
    today = layout(found).terms
    terminal.say(f"'{found.name}' version {found.version}, fingerprint {found.fingerprint}")
    verdicts = [_check(today, path) for path in check or ()]
    if not all(verdicts):
        raise typer.Exit(terminal.FAILED)
    if save is not None:
        _save(today, save)
    if typescript is not None:
        _write_typescript(module.generate(layout(found), reference.rpartition(":")[2]), typescript)


def _check(today: Terms, path: Path) -> bool:
    saved = _read(path)
    reasons = list(conflicts(today, saved, "today", "in the saved one"))
    verdict = "cannot" if reasons else "can"
    terminal.say(f"It {verdict} play with version {saved.version}, in {path}.")
    for reason in reasons:
        terminal.say(f"  - {reason}")
    return not reasons


def _save(today: Terms, path: Path) -> None:
    """A file that holds anything else may be the only record of a release, so it is kept."""
    if not path.exists():
        text = json.dumps(msgspec.to_builtins(_Saved(_FORMAT, today)), indent=2, sort_keys=True)
        with _writing(path):
            path.write_bytes(f"{text}\n".encode())
    elif _read(path) != today:
        raise tw.ConfigError(f"{path} holds another schema. Choose a new name, or delete it first.")
    terminal.say(f"Saved it in {path}.")


def _write_typescript(text: str, path: Path) -> None:
    """It replaces only its own output, so that a slip of the name loses nobody's code."""
    with _writing(path):
        before = path.read_bytes() if path.exists() else b""
        if before.strip() and module.SIGNATURE.encode() not in before:
            raise tw.ConfigError(
                f"{path} was not written by this command. Choose a new name, or delete it first."
            )
        if before != text.encode():  # an unchanged file does not set off a bundler's rebuild
            path.write_bytes(text.encode())
    terminal.say(f"Wrote its TypeScript in {path}.")


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise tw.ConfigError(f"{path} cannot be written: {error.strerror}.") from None


def _read(path: Path) -> Terms:
    try:
        document = json.loads(path.read_bytes())
        written_in = msgspec.convert(document, _Header).format
        if written_in == _FORMAT:
            return msgspec.convert(document, _Saved).schema
    except OSError as error:
        raise tw.ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise tw.ConfigError(
            f"{path} is not a file that `tickwire schema --save` wrote: {error}."
        ) from None
    raise tw.ConfigError(
        f"{path} is in format {written_in}, and this tickwire reads format {_FORMAT}. Upgrade it."
    )
