"""Finding the user's own code by name, and saying in one line where it failed."""

import importlib
import importlib.util
import os
import sys
import sysconfig
import traceback
from pathlib import Path
from types import ModuleType

import tickwire as tw


def find(reference: str, beside: str = "") -> object:
    """The object at `module:name` or `file.py:name`. A bare name is in the module of `beside`.

    Raises:
        ConfigError: It is not there, or its module raised.
    """
    source, _, name = reference.rpartition(":")
    source = source or beside.rpartition(":")[0]
    if not source or not name.isidentifier():
        raise tw.ConfigError(f"Write {reference!r} as file.py:name or module:name.")
    is_file = source.endswith(".py")
    if is_file and not os.path.isfile(source):
        raise tw.ConfigError(f"There is no file {source}.")
    folder = str(Path(source).resolve().parent) if is_file else os.getcwd()
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        module = _load(Path(source).resolve()) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        raise tw.ConfigError(f"{source} could not be loaded. {describe(error)}") from None
    if not hasattr(module, name):
        raise tw.ConfigError(f"{source} has nothing named {name}.")
    return getattr(module, name)


def _load(path: Path) -> ModuleType:
    """Import a file once, under its usual module name, so its classes are not defined twice."""
    for name in (path.stem, str(path)):
        loaded = sys.modules.get(name)
        if loaded is None:
            break
        if (file := getattr(loaded, "__file__", None)) and Path(file).resolve() == path:
            return loaded
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def describe(error: BaseException) -> str:
    """The error, and the last line of the user's own that led to it."""
    not_theirs = ("<", *tw.__path__, sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(not_theirs) and os.path.isabs(frame.filename)
    ]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
