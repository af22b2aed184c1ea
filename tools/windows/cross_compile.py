"""Builds setup.py's extensions for Windows, with mingw. Run it from the project's root.

Usage: cross_compile.py WINDOWS_PYTHON_FOLDER OUTPUT_FOLDER
"""

import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

# This build is only for tests, and optimising would triple the time that it takes.
_COMPILER = ["x86_64-w64-mingw32-gcc", "-shared", "-O0", "-DMS_WIN64", "-DNDEBUG"]


def build(extension: Any, python: Path, output: Path) -> None:
    folders = [python / "include", *extension.include_dirs]
    command = [
        *_COMPILER,
        *(f"-I{folder}" for folder in folders),
        *extension.sources,
        python / f"python3{sys.version_info.minor}.dll",
        *(f"-l{library}" for library in extension.libraries),
        *("-o", output / f"{extension.name.replace('.', '/')}.pyd"),
    ]
    subprocess.run(command, check=True)


def main() -> None:
    python, output = map(Path, sys.argv[1:])
    extensions = runpy.run_path("setup.py")["extensions"]("win32")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda extension: build(extension, python, output), extensions))


if __name__ == "__main__":
    main()
