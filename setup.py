"""Compiles the hot modules with mypyc, and a few leaf routines from C.

Both are optional: with no compiler, or with TICKWIRE_COMPILE=0, the same source runs interpreted.
TICKWIRE_COMPILE=1 makes a failure to compile an error.
"""

import ast
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SDK = [
    *["_api/event_factory", "_engine/broadcast", "_engine/context", "_engine/core"],
    *["_engine/event_factory", "_engine/inbox", "_engine/outbox", "_engine/remote"],
    *["_api/sending", "_engine/requests"],
    *["_schema/codec", "_schema/collisions", "_schema/dialect", "_schema/values"],
    *["p2p/rendezvous/_relay", "p2p/rendezvous/_rooms", "p2p/rendezvous/_token_bucket"],
    *["p2p/wire/_datagrams"],
    *["sync/_audience", "sync/_deltas", "sync/_feed", "sync/_frames", "sync/_numbers"],
    *["sync/_parity", "sync/_rows", "sync/_sheets", "sync/_store", "sync/_tables"],
]
TRANSPORTS = [
    *["pacing/bottleneck", "pacing/pacer", "pacing/policing", "pacing/rate", "pacing/uplink"],
    *["base_connection", "connection", "counters", "endpoint", "frames", "local", "router"],
    *["packet_kinds", "settings", "wire"],
    *["channels/flow_control", "channels/lane", "channels/message", "channels/receipts"],
    *["channels/receiver", "channels/recv_channel", "channels/reliable", "channels/scheduler"],
    *["channels/send_buffer", "channels/sender", "channels/sent_frames", "channels/stall"],
    *["channels/unreliable"],
    *["packet/acks", "packet/congestion", "packet/connection", "packet/liveness"],
    *["packet/goodbye", "packet/monitor", "packet/mtu", "packet/pieces", "packet/probing"],
    *["packet/protection", "packet/recovery", "packet/redundancy", "packet/timing"],
    *["packet/transmitter", "quic/carrier", "quic/handshake", "quic/pings", "quic/streams"],
]
C_MODULES = [  # each has a twin in Python
    "sdk/tickwire/_runtime/_lock.c",
    "sdk/tickwire/sync/_speedups.c",
    "transports/tickwire_transports/channels/_packed.c",
    "transports/tickwire_transports/net/_batch.c",
]
CHOICE = os.environ.get("TICKWIRE_COMPILE", "")


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")


def has_compiler() -> bool:
    """Windows has no quick way to ask, so there the build finds out."""
    return sys.platform == "win32" or shutil.which(compiler()[0]) is not None


def parallel_flags() -> list[str]:
    """mypyc makes one large C file. GCC's link-time optimiser can share it among the cores."""
    flags = [f"-flto={os.cpu_count() or 1}"]
    with tempfile.TemporaryDirectory() as folder:
        trial = [*compiler(), *flags, "-shared", "-x", "c", "-", "-o", f"{folder}/trial.so"]
        result = subprocess.run(trial, input=b"int trial;", capture_output=True, check=False)
    return [] if result.returncode else flags


def should_compile() -> bool:
    if CHOICE == "0" or platform.python_implementation() != "CPython":
        return False
    if sysconfig.get_config_var("Py_GIL_DISABLED"):  # the C module's buffers rely on the GIL
        return False
    if {"egg_info", "dist_info", "sdist"} & {*sys.argv} and "bdist_wheel" not in sys.argv:
        return False  # mypyc is slow, and its output has no place in an sdist
    # In an editable install, a compiled module would hide every later edit to its source.
    return CHOICE == "1" or ("editable_wheel" not in sys.argv and has_compiler())


def keep_docstrings(code: str) -> str:
    """mypyc drops docstrings. Put those of the public send methods into the C that it has made."""
    tree = ast.parse(Path("sdk/tickwire/_api/sending.py").read_bytes())
    methods = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    docs = {method.name: json.dumps(ast.get_docstring(method) or "") for method in methods}
    entry = re.compile(r'___Sends___(\w+),[^}]*?PyDoc_STR\(".*?"(?=\)})')
    return entry.sub(lambda found: found[0] + docs[found[1]], code)


def leave_glue_unoptimised(code: str) -> str:
    """Over a third of mypyc's C runs only at import, or when interpreted code calls in.

    Optimising it would take GCC as long as all the rest. The send methods are the one hot way in.
    """
    glue = r"char CPyDef_\w+___top_level__|PyObject \*CPyPy_(?!sending___)\w+|\w+_[gs]et_\w+"
    macro = (
        "#if defined(__GNUC__) && !defined(__clang__)\n"
        '#define GLUE __attribute__((optimize("O0")))\n#else\n#define GLUE\n#endif\n'
    )
    return macro + re.sub(rf"^(?=({glue})\(.*\s\{{$)", "GLUE ", code, flags=re.MULTILINE)


def c_module(source: Path, target: str) -> Extension:
    uses_winsock = target == "win32" and source.stem == "_batch"
    return Extension(
        ".".join(source.with_suffix("").parts[1:]),
        [source.as_posix()],
        depends=[header.as_posix() for header in source.parent.glob(f"{source.stem}_*.h")],
        libraries=["ws2_32", "iphlpapi"] if uses_winsock else [],
    )


def extensions(target: str) -> list[Extension]:
    """`target` is the `sys.platform` that they will run on."""
    if not should_compile():
        return []
    from mypyc.build import mypycify

    sources = [f"sdk/tickwire/{name}.py" for name in SDK]
    sources += [f"transports/tickwire_transports/{name}.py" for name in TRANSPORTS]
    try:
        found: list[Extension] = mypycify(
            ["--follow-imports=silent", "--cache-dir=build/mypy", f"--platform={target}", *sources],
            opt_level="2",
            debug_level="0",
            group_name="tickwire_transports.compiled",
        )
    except SystemExit:  # a newer mypy, or a dependency's newer types, may object to the source
        if CHOICE == "1":
            raise
        found = []
    for library in found[:1]:  # the other extensions only import it
        for source in map(Path, library.sources):
            code = leave_glue_unoptimised(keep_docstrings(source.read_text("utf-8")))
            source.write_text(code, "utf-8")
        if target == "linux":
            flags = ["-fno-semantic-interposition", "-fno-plt"]  # calls then go direct
            flags.append("-Wno-misleading-indentation")  # GCC would reread the file for each `if`
            parallel = parallel_flags()
            library.extra_compile_args = [*library.extra_compile_args, *flags, *parallel]
            library.extra_link_args = [*library.extra_link_args, *parallel]
    if target in ("linux", "darwin", "win32"):
        found += [c_module(Path(source), target) for source in C_MODULES]
    return found


class AllOrNothing(build_ext):
    """Compiled modules call each other directly, so half a build must not be installed."""

    def run(self) -> None:
        self.parallel = os.cpu_count()  # the many small extensions, beside the library
        try:
            super().run()
        except Exception as error:
            if CHOICE == "1":
                raise
            for extension in self.extensions:
                Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)
            self.extensions = []
            self.warn(f"tickwire will run interpreted, as it could not be compiled: {error}")


if __name__ == "__main__":
    setup(ext_modules=extensions(sys.platform), cmdclass={"build_ext": AllOrNothing})
