"""`tickwire doctor`."""

import os
import platform
import shutil
import sys
import sysconfig
from importlib import metadata
from typing import NamedTuple

import typer
from rich.text import Text

import tickwire as tw
from tickwire._api.report import build
from tickwire.cli import options, terminal
from tickwire_transports import net

_LIBRARIES = ("aioquic", "cryptography", "msgspec")
_TIMEOUT = 5.0


class Finding(NamedTuple):
    name: str
    ok: bool
    why: str


def doctor(as_json: options.Json = False) -> None:
    """Say which build and which fast paths are in use, and why.

    It also connects to itself on each transport, over loopback, and exits with 1 if that fails.
    A fast path that is off only costs speed.
    """
    paths = [_compilation(), *(Finding(*path) for path in net.io_paths())]
    checks = [_check_transport(transport.value) for transport in options.Transport]
    versions = {"tickwire": tw.__version__, **{name: _version(name) for name in _LIBRARIES}}
    python = f"{platform.python_implementation()} {platform.python_version()}"
    system = f"{platform.system()} {platform.release()} {platform.machine()}"
    if as_json:
        terminal.print_json(
            {
                "build": build(),
                "python": python,
                "system": system,
                "versions": versions,
                "paths": {name: {"in_use": ok, "why": why} for name, ok, why in paths},
                "transports": {name: {"works": ok, "why": why} for name, ok, why in checks},
            }
        )
    else:
        terminal.say(f"tickwire {tw.__version__}, {build()} build", "bold")
        terminal.say(f"{python} on {system}")
        terminal.say(", ".join(f"{name} {versions[name]}" for name in _LIBRARIES))
        _show(("Fast path", "In use", "Why"), paths, "yellow")
        _show(("Transport", "Works", "Test"), checks, "bold red")
    if not all(check.ok for check in checks):
        raise typer.Exit(terminal.FAILED)


def _compilation() -> Finding:
    if build() == "compiled":
        return Finding("compiled core", True, "mypyc has turned the hot modules into machine code")
    return Finding("compiled core", False, _why_interpreted())


def _why_interpreted() -> str:
    """The installer does not record why it did not compile, so check what compiling needs."""
    if platform.python_implementation() != "CPython":
        return "only CPython can load it"
    if os.path.exists(os.path.join(tw.__path__[0], "..", "..", "setup.py")):
        return "this runs from the sources; `pip install .` makes a compiled copy"
    if sys.platform == "win32":
        return "it was installed uncompiled; install Microsoft's C++ Build Tools, then reinstall"
    compiler = (os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc").split()[0]
    if not shutil.which(compiler):
        return f"there is no C compiler ({compiler}); install one, then reinstall tickwire"
    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        return "Python's C headers are missing; install them, then reinstall tickwire"
    return "it was installed uncompiled; reinstall with TICKWIRE_COMPILE=1 and --no-cache-dir"


def _check_transport(transport: str) -> Finding:
    config = tw.Config(connect_timeout=_TIMEOUT)
    try:
        with (
            tw.listen("127.0.0.1:0", transports=[transport]) as server,
            tw.connect(server.invite(), transport=transport, config=config) as client,
        ):
            client.send_reliable(b"hello")
            client.flush()
            deadline = server.time() + _TIMEOUT
            while server.time() < deadline:
                if any(isinstance(event, tw.Received) for event in server.poll(timeout=0.05)):
                    return Finding(transport, True, "connected and delivered, over loopback")
    except (tw.Error, OSError, ImportError) as error:
        return Finding(transport, False, terminal.explain(error))
    return Finding(transport, False, "it connected, but a message did not arrive")


def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "unknown"


def _show(headings: tuple[str, ...], findings: list[Finding], failure_style: str) -> None:
    table = terminal.table(*headings)
    for name, ok, why in findings:
        table.add_row(name, Text("yes", "green") if ok else Text("no", failure_style), why)
    terminal.console().print("", table)
